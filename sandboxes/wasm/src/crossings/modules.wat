;; Code that does next to nothing but cross. Each loop returns how many of its calls did their work.
(module
  (type $sum (func (param i32 i32) (result i32)))
  (import "host" "add" (func $host-add (type $sum)))
  (import "host" "now" (func $now (result i64)))
  (import "host" "nothing" (func $nothing))
  ;; Exported, so that the compiler cannot know what it holds.
  (table (export "table") 2 funcref)
  (elem (i32.const 0) $add $host-add)

  (func $add (export "add") (type $sum) (i32.add (local.get 0) (local.get 1)))

  (func (export "add-through") (param $index i32) (param i32 i32) (result i32)
    (call_indirect (type $sum) (local.get 1) (local.get 2) (local.get $index)))

  (func (export "callback") (param $count i32) (result i32) (local $done i32)
    (loop $again
      (local.set $done (call_indirect (type $sum) (local.get $done) (i32.const 1) (i32.const 1)))
      (br_if $again (local.tee $count (i32.sub (local.get $count) (i32.const 1)))))
    (local.get $done))

  (func (export "system call") (param $count i32) (result i32) (local $done i32)
    (loop $again
      (local.set $done (i32.add (local.get $done) (i64.ne (call $now) (i64.const 0))))
      (br_if $again (local.tee $count (i32.sub (local.get $count) (i32.const 1)))))
    (local.get $done))

  (func (export "plain host call") (param $count i32) (result i32) (local $done i32)
    (loop $again
      (call $nothing)
      (br_if $again (i32.ne (local.tee $done (i32.add (local.get $done) (i32.const 1))) (local.get $count))))
    (local.get $done)))
