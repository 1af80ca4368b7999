;; Makes COUNT host calls that do nothing, and answers. The suite fills in the number.
(module
  (import "wasi_snapshot_preview1" "sched_yield" (func $yield (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\10\00\00\00\12\00\00\00")
  (data (i32.const 16) "Status: 200\n\ndone\n")
  (func (export "_start") (local $left i32)
    (local.set $left (i32.const COUNT))
    (block $done
      (loop $again
        (br_if $done (i32.eqz (local.get $left)))
        (drop (call $yield))
        (local.set $left (i32.sub (local.get $left) (i32.const 1)))
        (br $again)))
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))
