;; Copies standard input to standard output in upper case, `$piece` bytes at a time. A failed call traps.
(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  ;; An iovec at 0, a call's result at 8, and the piece from 16.
  (memory (export "memory") 1)

  (func (export "shout") (param $piece i32) (local $len i32) (local $at i32) (local $byte i32)
    (i32.store (i32.const 0) (i32.const 16))
    (loop $pieces
      (i32.store (i32.const 4) (local.get $piece))
      (if (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)) (then unreachable))
      (if (i32.eqz (local.tee $len (i32.load (i32.const 8)))) (then return))
      (local.set $at (i32.const 0))
      (loop $bytes
        (local.set $byte (i32.load8_u offset=16 (local.get $at)))
        (i32.store8 offset=16 (local.get $at)
          (select (i32.sub (local.get $byte) (i32.const 32)) (local.get $byte)
            (i32.lt_u (i32.sub (local.get $byte) (i32.const 97)) (i32.const 26))))
        (br_if $bytes (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 1))) (local.get $len))))
      (i32.store (i32.const 4) (local.get $len))
      (if (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)) (then unreachable))
      (br $pieces))))
