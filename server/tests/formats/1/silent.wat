;; The artifact of every stored version. Its digest is in the records, so it must never change.
(component
  (import "wasi:http/types@0.2.0" (instance
    (export "incoming-request" (type (sub resource)))
    (export "response-outparam" (type (sub resource)))))
  (alias export 0 "incoming-request" (type))
  (alias export 0 "response-outparam" (type))
  (core module (func (export "handle") (param i32 i32)))
  (core instance (instantiate 0))
  (func (param "request" (own 1)) (param "response-out" (own 2)) (canon lift (core func 0 "handle")))
  (instance (export "handle" (func 0)))
  (export "wasi:http/incoming-handler@0.2.0" (instance 1)))
