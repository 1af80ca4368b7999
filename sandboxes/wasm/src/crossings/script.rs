//! A whole workload with many host calls: a module that filters a body through our preview 1 host.
//!
//! It runs as a request's script does, on a fiber and with calls that may wait. It has a linker of its
//! own so that the one that serves requests need not know of [`Transition`].

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use berth_host::Pipe;
use berth_host::preview1::{Errno, MODULE, Process, Strings};
use berth_policy::Memory;
use berth_sandbox::{Bare, Crossing, RequestBody};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use wasmtime::{Caller, Engine, Linker, Module, bail, ensure, format_err};

use super::{Transition, crossing, store};
use crate::instance::at_once;

/// A whole number of pieces, and more than the pipe holds, so that the guest has to wait.
const BODY_BYTES: u32 = 128 << 10;
const PIECES: [(&str, u32); 3] =
    [("16-byte pieces", 16), ("256-byte pieces", 256), ("4096-byte pieces", 4096)];
/// It waits only for a full pipe, so it needs far fewer.
const MAX_TURNS: usize = 100;

#[derive(Default)]
struct Script {
    memory: Option<wasmtime::Memory>,
    process: Option<Process>,
}

fn parts<'a>(
    caller: &'a mut Caller<'_, Script>,
) -> wasmtime::Result<(&'a mut Process, Memory<'a>)> {
    let early = || format_err!("the script has not started");
    let (bytes, script) = caller.data().memory.ok_or_else(early)?.data_and_store_mut(caller);
    Ok((script.process.as_mut().ok_or_else(early)?, Memory::new(bytes, None)))
}

fn linker<T: Transition>(engine: &Engine) -> wasmtime::Result<Linker<Script>> {
    let mut linker = Linker::new(engine);
    macro_rules! define {
        ($call:ident) => {
            linker.func_wrap_async(
                MODULE,
                stringify!($call),
                |mut caller: Caller<'_, Script>, (fd, buffers, count, result)| {
                    Box::new(async move {
                        let (process, mut memory) = parts(&mut caller)?;
                        let mut call = pin!(process.$call(&mut memory, fd, buffers, count, result));
                        let call = poll_fn(|context| T::leave(|| call.as_mut().poll(context)));
                        wasmtime::error::Ok(u32::from(Errno::code(call.await)))
                    })
                },
            )?
        };
    }
    define!(fd_read);
    define!(fd_write);
    Ok(linker)
}

/// Runs `call` to its end, and moves all that it writes from `pipe` to `output`.
fn finish(
    transition: &mut impl Transition,
    call: impl Future<Output = wasmtime::Result<()>>,
    pipe: &Pipe,
    output: &mut Vec<u8>,
) -> wasmtime::Result<()> {
    let (mut call, mut context) = (pin!(call), Context::from_waker(Waker::noop()));
    for _ in 0..MAX_TURNS {
        let polled = transition.enter(|| call.as_mut().poll(&mut context));
        pipe.drain(|bytes, _| output.extend_from_slice(bytes));
        if let Poll::Ready(result) = polled {
            return result;
        }
    }
    bail!("the guest did not finish")
}

pub(super) fn crossings<T: Transition>(engine: &Engine) -> wasmtime::Result<Vec<Crossing>> {
    let module = Module::new(engine, wat::parse_str(include_str!("script.wat"))?)?;
    let linker = linker::<T>(engine)?;
    let body: Bytes = (b' '..=b'~').cycle().take(BODY_BYTES as usize).collect();
    let in_pieces = |(name, piece): (&'static str, u32)| {
        let (mut store, mut transition) = (store(engine, Script::default()), T::new()?);
        let instance = at_once(linker.instantiate_async(&mut store, &module))?;
        store.data_mut().memory = instance.get_memory(&mut store, "memory");
        let shout = instance.get_typed_func::<u32, ()>(&mut store, "shout")?;
        let (body, right, mut output) = (body.clone(), body.to_ascii_uppercase(), Vec::new());
        let (pipe, services) = (Pipe::default(), Arc::new(Bare::default()));
        let mut once = move || {
            let input = RequestBody::new(Full::new(body.clone()).map_err(|never| match never {}));
            let none = Strings::default;
            store.data_mut().process =
                Some(Process::new(none(), none(), input, pipe.clone(), services.clone()));
            output.clear();
            finish(&mut transition, shout.call_async(&mut store, piece), &pipe, &mut output)?;
            ensure!(output == right, "the guest gave a wrong answer");
            Ok(())
        };
        // A read and a write for each piece, and the read that finds the end.
        let host_calls = Some(2 * BODY_BYTES / piece + 1);
        let repeat = move |count| (0..count).try_for_each(|_| once());
        Ok(Crossing { host_calls, ..crossing::<T>(name, repeat) })
    };
    PIECES.into_iter().map(in_pieces).collect()
}
