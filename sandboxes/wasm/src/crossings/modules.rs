//! A module's transitions: the four in Table 1 of the zero-cost paper, and a plain host call.

use berth_sandbox::Crossing;
use wasmtime::{Engine, Linker, Module, WasmParams, ensure};

use super::{Transition, crossing, store};

/// Where the guest's table has the guest's own `add`.
const ADD_INDEX: u32 = 0;

pub(super) fn crossings<T: Transition>(engine: &Engine) -> wasmtime::Result<Vec<Crossing>> {
    let module = Module::new(engine, wat::parse_str(include_str!("modules.wat"))?)?;
    let mut linker = Linker::new(engine);
    linker.func_wrap("host", "add", |a: u32, b: u32| T::leave(|| a.wrapping_add(b)))?;
    linker.func_wrap("host", "now", || T::leave(Crossing::read_clock))?;
    linker.func_wrap("host", "nothing", || T::leave(|| ()))?;
    let guest = Guest { linker, module };
    Ok(vec![
        guest.inward::<T, _>("direct call", "add", |sum| (sum, 1_u32))?,
        guest.inward::<T, _>("indirect call", "add-through", |sum| (ADD_INDEX, sum, 1_u32))?,
        guest.outward::<T>("callback")?,
        guest.outward::<T>("system call")?,
        guest.outward::<T>("plain host call")?,
    ])
}

struct Guest {
    linker: Linker<()>,
    module: Module,
}

impl Guest {
    /// The host loops, and has `export` add one each time.
    fn inward<T: Transition, P: WasmParams + 'static>(
        &self,
        name: &'static str,
        export: &str,
        arguments: impl Fn(u32) -> P + 'static,
    ) -> wasmtime::Result<Crossing> {
        let (mut store, mut transition) = (store(self.module.engine(), ()), T::new()?);
        let instance = self.linker.instantiate(&mut store, &self.module)?;
        let add = instance.get_typed_func::<P, u32>(&mut store, export)?;
        Ok(crossing::<T>(name, move |count| {
            let mut sum = 0;
            for _ in 0..count {
                sum = transition.enter(|| add.call(&mut store, arguments(sum)))?;
            }
            ensure!(sum == count, "the guest gave a wrong answer");
            Ok(())
        }))
    }

    /// The guest loops, in the export of this name.
    fn outward<T: Transition>(&self, name: &'static str) -> wasmtime::Result<Crossing> {
        let (mut store, mut transition) = (store(self.module.engine(), ()), T::new()?);
        let instance = self.linker.instantiate(&mut store, &self.module)?;
        let repeat = instance.get_typed_func::<u32, u32>(&mut store, name)?;
        Ok(crossing::<T>(name, move |count| {
            let done = transition.enter(|| repeat.call(&mut store, count))?;
            ensure!(done == count, "the guest gave a wrong answer");
            Ok(())
        }))
    }
}
