//! The transitions of a Wasm backend, for the benchmarks. No request runs any of this.

mod components;
#[cfg(target_arch = "x86_64")]
mod heavyweight;
mod modules;
mod script;

use berth_sandbox::Crossing;
use wasmtime::{Engine, Store};

use crate::engine::{Isolation, Model};

/// What is done at the border between host and guest, besides Wasmtime's own call.
trait Transition: Sized + 'static {
    const KIND: &'static str;

    fn new() -> wasmtime::Result<Self>;

    /// Runs `guest`, which calls into Wasm.
    fn enter<T>(&mut self, guest: impl FnOnce() -> T) -> T;

    /// Runs `host` for a guest that has been entered.
    fn leave<T>(host: impl FnOnce() -> T) -> T;
}

/// Nothing is. A request on `striped` also switches keys as it enters, which is left out.
struct ZeroCost;

impl Transition for ZeroCost {
    const KIND: &'static str = Crossing::ZERO_COST;

    fn new() -> wasmtime::Result<Self> {
        Ok(Self)
    }

    fn enter<T>(&mut self, guest: impl FnOnce() -> T) -> T {
        guest()
    }

    fn leave<T>(host: impl FnOnce() -> T) -> T {
        host()
    }
}

fn store<T>(engine: &Engine, data: T) -> Store<T> {
    let mut store = Store::new(engine, data);
    store.set_epoch_deadline(1);
    store
}

fn crossing<T: Transition>(
    name: &'static str,
    mut repeat: impl FnMut(u32) -> wasmtime::Result<()> + 'static,
) -> Crossing {
    let repeat = Box::new(move |count| repeat(count).map_err(|error| format!("{error:#}")));
    Crossing { name, kind: T::KIND, host_calls: None, repeat }
}

pub(crate) fn crossings(isolation: Isolation) -> Result<Vec<Crossing>, String> {
    let all = || -> wasmtime::Result<_> {
        let engine = Engine::new(&isolation.config(Model::Plain))?;
        let mut all = modules::crossings::<ZeroCost>(&engine)?;
        all.extend(components::crossings(&engine)?);
        all.extend(script::crossings::<ZeroCost>(&engine)?);
        #[cfg(target_arch = "x86_64")]
        {
            all.extend(modules::crossings::<heavyweight::Heavyweight>(&engine)?);
            all.extend(script::crossings::<heavyweight::Heavyweight>(&engine)?);
        }
        Ok(all)
    };
    all().map_err(|error| format!("{error:#}"))
}
