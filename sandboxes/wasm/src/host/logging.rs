//! `wasi:logging`, which goes to the function's log as standard error does, and under the same limit.

use berth_pool::heap::unmeasured;
use berth_sandbox::Stream;
use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Lift, Linker};

use super::Host;

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[expect(dead_code, reason = "Wasmtime makes them of the guest's numbers")]
enum Level {
    #[component(name = "trace")]
    Trace,
    #[component(name = "debug")]
    Debug,
    #[component(name = "info")]
    Info,
    #[component(name = "warn")]
    Warn,
    #[component(name = "error")]
    Error,
    #[component(name = "critical")]
    Critical,
}

const LEVELS: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "CRITICAL"];

fn log(
    mut store: StoreContextMut<'_, Host>,
    (level, context, message): (Level, String, String),
) -> wasmtime::Result<()> {
    let joint = if context.is_empty() { "" } else { ": " };
    let line = format!("{} {context}{joint}{message}\n", LEVELS[level as usize]);
    // Another thread frees what the log allocates.
    store
        .data_mut()
        .grant
        .services()
        .inspect(|services| unmeasured(|| services.log(Stream::Err, line.as_bytes())));
    Ok(())
}

pub(super) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    linker.instance("wasi:logging/logging@0.1.0-draft")?.func_wrap("log", log)?;
    // wasmCloud's older guests import it with no version.
    linker.instance("wasi:logging/logging")?.func_wrap("log", log)
}
