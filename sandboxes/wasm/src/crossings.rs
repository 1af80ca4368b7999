//! The bare transitions of a Wasm backend, for the benchmarks: code that does nothing but cross.

use berth_sandbox::Crossing;
use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, Func, Instance, Module, Store};

use crate::engine::Isolation;
use crate::instance::at_once;

const CORE: &str = r#"
    (import "host" "nothing" (func $host))
    (func (export "nothing"))
    (func (export "call-host") (param $count i32)
      (loop $again
        (call $host)
        (br_if $again (local.tee $count (i32.sub (local.get $count) (i32.const 1))))))"#;

fn store(engine: &Engine) -> Store<()> {
    let mut store = Store::new(engine, ());
    store.set_epoch_deadline(1);
    store
}

fn crossing(
    name: &'static str,
    mut repeat: impl FnMut(u32) -> wasmtime::Result<()> + 'static,
) -> Crossing {
    Crossing {
        name,
        repeat: Box::new(move |count| repeat(count).map_err(|error| format!("{error:#}"))),
    }
}

fn of_modules(engine: &Engine) -> wasmtime::Result<[Crossing; 2]> {
    let module = Module::new(engine, wat::parse_str(format!("(module {CORE})"))?)?;
    let instantiate = || -> wasmtime::Result<_> {
        let mut store = store(engine);
        let host = Func::wrap(&mut store, || ());
        Ok((Instance::new(&mut store, &module, &[host.into()])?, store))
    };
    let ((one, mut entering), (other, mut calling)) = (instantiate()?, instantiate()?);
    let nothing = one.get_typed_func::<(), ()>(&mut entering, "nothing")?;
    let call_host = other.get_typed_func::<u32, ()>(&mut calling, "call-host")?;
    Ok([
        crossing("entry into a module", move |count| {
            (0..count).try_for_each(|_| nothing.call(&mut entering, ()))
        }),
        crossing("host call from a module", move |count| call_host.call(&mut calling, count)),
    ])
}

/// As a request makes them: through the canonical ABI, and on a stack of the guest's own.
fn of_components(engine: &Engine) -> wasmtime::Result<[Crossing; 2]> {
    let text = format!(
        r#"(component
             (import "host" (func $host))
             (core func $host (canon lower (func $host)))
             (core module $guest {CORE})
             (core instance $guest (instantiate $guest (with "host" (instance (export "nothing" (func $host))))))
             (func (export "nothing") (canon lift (core func $guest "nothing")))
             (func (export "call-host") (param "count" u32) (canon lift (core func $guest "call-host"))))"#
    );
    let (component, mut linker) =
        (Component::new(engine, wat::parse_str(text)?)?, Linker::new(engine));
    linker.root().func_wrap("host", |_, (): ()| Ok(()))?;
    let (mut entering, mut calling) = (store(engine), store(engine));
    let nothing = linker
        .instantiate(&mut entering, &component)?
        .get_typed_func::<(), ()>(&mut entering, "nothing")?;
    let call_host = linker
        .instantiate(&mut calling, &component)?
        .get_typed_func::<(u32,), ()>(&mut calling, "call-host")?;
    Ok([
        crossing("entry into a component", move |count| {
            (0..count).try_for_each(|_| at_once(nothing.call_async(&mut entering, ())))
        }),
        crossing("host call from a component", move |count| {
            at_once(call_host.call_async(&mut calling, (count,)))
        }),
    ])
}

pub(crate) fn crossings(isolation: Isolation) -> Result<Vec<Crossing>, String> {
    let all = || -> wasmtime::Result<_> {
        let engine = Engine::new(&isolation.config())?;
        Ok(of_modules(&engine)?.into_iter().chain(of_components(&engine)?).collect())
    };
    all().map_err(|error| format!("{error:#}"))
}
