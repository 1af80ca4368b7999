//! A component's transitions: through the canonical ABI, and on a fiber.

use berth_sandbox::Crossing;
use wasmtime::Engine;
use wasmtime::component::{Component, Linker};

use super::{ZeroCost, crossing, store};
use crate::instance::at_once;

const GUEST: &str = r#"
    (component
      (import "host" (func $host))
      (core func $host (canon lower (func $host)))
      (core module $guest
        (import "host" "nothing" (func $host))
        (func (export "nothing"))
        (func (export "call-host") (param $count i32)
          (loop $again
            (call $host)
            (br_if $again (local.tee $count (i32.sub (local.get $count) (i32.const 1)))))))
      (core instance $guest (instantiate $guest (with "host" (instance (export "nothing" (func $host))))))
      (func (export "nothing") (canon lift (core func $guest "nothing")))
      (func (export "call-host") (param "count" u32) (canon lift (core func $guest "call-host"))))"#;

pub(super) fn crossings(engine: &Engine) -> wasmtime::Result<[Crossing; 2]> {
    let (component, mut linker) =
        (Component::new(engine, wat::parse_str(GUEST)?)?, Linker::new(engine));
    linker.root().func_wrap("host", |_, (): ()| Ok(()))?;
    let (mut entering, mut calling) = (store(engine, ()), store(engine, ()));
    let nothing = linker
        .instantiate(&mut entering, &component)?
        .get_typed_func::<(), ()>(&mut entering, "nothing")?;
    let call_host = linker
        .instantiate(&mut calling, &component)?
        .get_typed_func::<(u32,), ()>(&mut calling, "call-host")?;
    Ok([
        crossing::<ZeroCost>("entry into a component", move |count| {
            (0..count).try_for_each(|_| at_once(nothing.call_async(&mut entering, ())))
        }),
        crossing::<ZeroCost>("host call from a component", move |count| {
            at_once(call_host.call_async(&mut calling, (count,)))
        }),
    ])
}
