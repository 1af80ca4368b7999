//! Binds a core module's imports to our own preview 1 host.

use berth_host::for_each_call;
use berth_host::preview1::{Errno, MODULE, Process};
use berth_policy::Memory;
use wasmtime::{Caller, Engine, Linker, format_err};
use wasmtime_wasi::I32Exit;

use super::Host;

/// The guest does not run until the call returns, so its memory stays as it is even if the call waits.
fn parts<'a>(caller: &'a mut Caller<'_, Host>) -> wasmtime::Result<(&'a mut Process, Memory<'a>)> {
    let early = || format_err!("the module calls WASI from its start section, before `_start`");
    let Some(memory) = caller.data().memory else {
        caller.data_mut().grant.table();
        return Err(early());
    };
    let (bytes, host) = memory.data_and_store_mut(caller);
    Ok((host.grant.process.as_deref_mut().ok_or_else(early)?, Memory::new(bytes, None)))
}

pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    macro_rules! define {
        (now { $($now:ident($($a:ident: $at:ty),*);)* } waiting { $($waiting:ident($($b:ident: $bt:ty),*);)* }) => {
            $(linker.func_wrap(MODULE, stringify!($now), |mut caller: Caller<'_, Host>, $($a: $at),*| {
                let (process, mut memory) = parts(&mut caller)?;
                wasmtime::error::Ok(u32::from(Errno::code(process.$now(&mut memory, $($a),*))))
            })?;)*
            $(linker.func_wrap_async(MODULE, stringify!($waiting), |mut caller: Caller<'_, Host>, ($($b,)*): ($($bt,)*)| {
                Box::new(async move {
                    let (process, mut memory) = parts(&mut caller)?;
                    wasmtime::error::Ok(u32::from(Errno::code(process.$waiting(&mut memory, $($b),*).await)))
                })
            })?;)*
        };
    }
    for_each_call!(define);
    linker.func_wrap(MODULE, "proc_exit", |status: i32| -> wasmtime::Result<()> {
        Err(I32Exit(status).into())
    })?;
    Ok(linker)
}
