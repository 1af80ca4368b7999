;; Makes one kind of call many times, and traps if any fails. Descriptor 3 is /assets and 4 is /tmp.
;; The suite fills in the two words in capitals.
(module
  (import "wasi_snapshot_preview1" "sched_yield" (func $yield (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $fd_read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_close" (func $fd_close (param i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_filestat_get" (func $fd_stat (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_filestat_get"
    (func $path_stat (param i32 i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open"
    (func $path_open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (memory (export "memory") 1)
  ;; Two iovecs: 64 bytes at 1024, and the answer. Results go to 16.
  (data (i32.const 0) "\00\04\00\00\40\00\00\00" "\40\00\00\00\12\00\00\00")
  (data (i32.const 32) "file")
  (data (i32.const 64) "Status: 200\n\ndone\n")
  (global $file (mut i32) (i32.const 0))

  (func $expect (param $got i32) (param $wanted i32)
    (if (i32.ne (local.get $got) (local.get $wanted)) (then unreachable)))
  (func $ok (param $errno i32) (call $expect (local.get $errno) (i32.const 0)))
  (func $open-in (param $folder i32) (param $how i32) (param $rights i64) (result i32)
    (call $ok (call $path_open (local.get $folder) (i32.const 1) (i32.const 32) (i32.const 4)
      (local.get $how) (local.get $rights) (i64.const 0) (i32.const 0) (i32.const 16)))
    (i32.load (i32.const 16)))
  (func $open-asset (result i32) (call $open-in (i32.const 3) (i32.const 0) (i64.const 2)))

  (func $null (call $ok (call $yield)))
  (func $read
    (if (i32.eqz (global.get $file)) (then (global.set $file (call $open-asset))))
    (call $ok (call $fd_read (global.get $file) (i32.const 0) (i32.const 1) (i32.const 16)))
    (call $expect (i32.load (i32.const 16)) (i32.const 64)))
  (func $write
    (if (i32.eqz (global.get $file))
      (then (global.set $file (call $open-in (i32.const 4) (i32.const 9) (i64.const 64)))))
    (call $ok (call $fd_write (global.get $file) (i32.const 0) (i32.const 1) (i32.const 16)))
    (call $expect (i32.load (i32.const 16)) (i32.const 64)))
  (func $stat
    (call $ok (call $path_stat (i32.const 3) (i32.const 1) (i32.const 32) (i32.const 4) (i32.const 128))))
  (func $fstat
    (if (i32.eqz (global.get $file)) (then (global.set $file (call $open-asset))))
    (call $ok (call $fd_stat (global.get $file) (i32.const 128))))
  (func $open (call $ok (call $fd_close (call $open-asset))))

  (func (export "_start") (local $done i32)
    (loop $again
      (call $KIND)
      (br_if $again (i32.lt_u (local.tee $done (i32.add (local.get $done) (i32.const 1))) (i32.const COUNT))))
    (call $ok (call $fd_write (i32.const 1) (i32.const 8) (i32.const 1) (i32.const 16)))))
