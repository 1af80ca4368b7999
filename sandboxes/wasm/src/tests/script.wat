;; The frame of a scripted guest. `script.rs` fills in each word in capitals.
(component
  (import "wasi:io/error@0.2.0" (instance $errors (export "error" (type (sub resource)))))
  (alias export $errors "error" (type $io-error))
  (import "wasi:io/poll@0.2.0" (instance $poll
    (export "pollable" (type $pollable (sub resource)))
    (export "[method]pollable.block" (func (param "self" (borrow $pollable))))))
  (alias export $poll "pollable" (type $io-pollable))
  (import "wasi:io/streams@0.2.0" (instance $streams
    (export "input-stream" (type $input (sub resource)))
    (export "output-stream" (type $output (sub resource)))
    (export "pollable" (type $pollable (eq $io-pollable)))
    (export "error" (type $error (eq $io-error)))
    (type $cases (variant (case "last-operation-failed" (own $error)) (case "closed")))
    (export "stream-error" (type $stream-error (eq $cases)))
    (export "[method]input-stream.subscribe" (func (param "self" (borrow $input)) (result (own $pollable))))
    (export "[method]output-stream.blocking-write-and-flush"
      (func (param "self" (borrow $output)) (param "contents" (list u8)) (result (result (error $stream-error)))))))
  (alias export $streams "input-stream" (type $io-input))
  (alias export $streams "output-stream" (type $io-output))
  (import "wasi:cli/stdout@0.2.0" (instance $stdout
    (export "output-stream" (type $output (eq $io-output)))
    (export "get-stdout" (func (result (own $output))))))
  (import "wasi:cli/environment@0.2.0" (instance $environment
    (export "get-environment" (func (result (list (tuple string string)))))))
  (import "wasi:http/types@0.2.0" (instance $http
    (export "input-stream" (type $input (eq $io-input)))
    (export "fields" (type $fields (sub resource)))
    (export "incoming-request" (type $request (sub resource)))
    (export "incoming-body" (type $body (sub resource)))
    (export "response-outparam" (type (sub resource)))
    (export "[constructor]fields" (func (result (own $fields))))
    (export "[method]incoming-request.path-with-query" (func (param "self" (borrow $request)) (result (option string))))
    (export "[method]incoming-request.consume" (func (param "self" (borrow $request)) (result (result (own $body)))))
    (export "[method]incoming-body.stream" (func (param "self" (borrow $body)) (result (result (own $input)))))))
  (alias export $http "fields" (type $fields))
  (alias export $http "incoming-request" (type $request))
  (alias export $http "response-outparam" (type $outparam))

  (core module $heap
    (memory (export "memory") PAGES)
    DATA
    (global $top (mut i32) (i32.const 64))
    (func (export "realloc") (param i32 i32 i32 i32) (result i32)
      (global.get $top)
      (global.set $top (i32.and (i32.add (global.get $top) (i32.add (local.get 3) (i32.const 7))) (i32.const 1016)))))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))

  (core func $block (canon lower (func $poll "[method]pollable.block")))
  (core func $subscribe (canon lower (func $streams "[method]input-stream.subscribe")))
  (core func $write (canon lower (func $streams "[method]output-stream.blocking-write-and-flush") (memory $memory)))
  (core func $stdout (canon lower (func $stdout "get-stdout")))
  (core func $variables (canon lower (func $environment "get-environment") (memory $memory) (realloc $realloc)))
  (core func $open (canon lower (func $http "[constructor]fields")))
  (core func $path
    (canon lower (func $http "[method]incoming-request.path-with-query") (memory $memory) (realloc $realloc)))
  (core func $consume (canon lower (func $http "[method]incoming-request.consume") (memory $memory)))
  (core func $stream (canon lower (func $http "[method]incoming-body.stream") (memory $memory)))
  (core func $close (canon resource.drop $fields))
  (core func $close-output (canon resource.drop $io-output))
  (core func $close-request (canon resource.drop $request))
  (core func $close-outparam (canon resource.drop $outparam))

  ;; One module with two instances, each with state that it does not export.
  (core module $counter
    (global $count (mut i32) (i32.const 0))
    (func (export "count") (result i32)
      (global.set $count (i32.add (global.get $count) (i32.const 1)))
      (global.get $count)))
  (core instance $one (instantiate $counter))
  (core instance $other (instantiate $counter))
  OUTER

  (core module $main
    (import "host" "memory" (memory $memory 1))
    (import "host" "block" (func $block (param i32)))
    (import "host" "subscribe" (func $subscribe (param i32) (result i32)))
    (import "host" "write" (func $write (param i32 i32 i32 i32)))
    (import "host" "stdout" (func $stdout (result i32)))
    (import "host" "variables" (func $variables (param i32)))
    (import "host" "open" (func $open (result i32)))
    (import "host" "path" (func $path (param i32 i32)))
    (import "host" "consume" (func $consume (param i32 i32)))
    (import "host" "stream" (func $stream (param i32 i32)))
    (import "host" "close" (func $close (param i32)))
    (import "host" "close-output" (func $close-output (param i32)))
    (import "host" "close-request" (func $close-request (param i32)))
    (import "host" "close-outparam" (func $close-outparam (param i32)))
    (import "one" "count" (func $one (result i32)))
    (import "other" "count" (func $other (result i32)))
    IMPORTS
    (global $digest (mut i64) (i64.const 0))
    (global $request (mut i32) (i32.const 0))
    (global $outparam (mut i32) (i32.const 0))
    FIELDS

    (func $mix (param i64)
      (global.set $digest (i64.rotl (i64.mul (i64.add (global.get $digest) (local.get 0)) (i64.const 0x100000001b3)) (i64.const 5))))
    (func $note (param i32) (result i32) (call $mix (i64.extend_i32_u (local.get 0))) (local.get 0))

    (func $wait
      (call $consume (global.get $request) (i32.const 16))
      (if (i32.load8_u (i32.const 16)) (then return))
      (call $stream (call $note (i32.load (i32.const 20))) (i32.const 16))
      (call $block (call $note (call $subscribe (call $note (i32.load (i32.const 20)))))))

    (func $report (local $at i32) (local $output i32)
      (loop $words
        (call $mix (i64.load (local.get $at)))
        (local.set $at (i32.add (local.get $at) (i32.const 8)))
        (br_if $words (i32.lt_u (local.get $at) (i32.shl (memory.size) (i32.const 16)))))
      LOOK
      (local.set $output (call $note (call $stdout)))
      (i64.store (i32.const 0) (global.get $digest))
      (call $write (local.get $output) (i32.const 0) (i32.const 8) (i32.const 16))
      (call $close-output (local.get $output)))

    (func $act (param $letter i32) ACTIONS)

    (func (export "handle") (param i32 i32) (local $at i32) (local $end i32)
      (global.set $request (call $note (local.get 0)))
      (global.set $outparam (call $note (local.get 1)))
      (call $report)
      (call $path (local.get 0) (i32.const 16))
      (local.set $end (i32.add (local.tee $at (i32.load (i32.const 20))) (i32.load (i32.const 24))))
      (loop $letters
        (call $act (i32.load8_u (local.get $at)))
        (br_if $letters (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 1))) (local.get $end))))
      (call $report)))
  (core instance $main (instantiate $main
    (with "one" (instance $one))
    (with "other" (instance $other))
    (with "host" (instance
      (export "memory" (memory $memory))
      (export "block" (func $block))
      (export "subscribe" (func $subscribe))
      (export "write" (func $write))
      (export "stdout" (func $stdout))
      (export "variables" (func $variables))
      (export "open" (func $open))
      (export "path" (func $path))
      (export "consume" (func $consume))
      (export "stream" (func $stream))
      (export "close" (func $close))
      (export "close-output" (func $close-output))
      (export "close-request" (func $close-request))
      (export "close-outparam" (func $close-outparam))
      EXPORTS))))

  (func $handle (param "request" (own $request)) (param "response-out" (own $outparam))
    (canon lift (core func $main "handle")))
  (instance $handler (export "handle" (func $handle)))
  (export "wasi:http/incoming-handler@0.2.0" (instance $handler)))
