//! Calls Wasmtime's preview 1 with no engine.

use std::path::Path;

use tokio::runtime::Runtime;
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p1::wasi_snapshot_preview1::{self as calls, WasiSnapshotPreview1};
use wasmtime_wasi::p2::pipe::{MemoryInputPipe, MemoryOutputPipe};
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};
use wiggle::GuestMemory;

use crate::rig::Call;
use crate::rig::words::{ARGUMENTS, BODY, MEMORY_BYTES, VARIABLES};

/// How much the peer may allocate for a call: more than any that fits in the memory needs.
const FUEL: usize = 16 << 20;

/// Some of its calls are `async` and some are not. `M` keeps the two implementations apart.
trait Finish<M> {
    async fn finish(self) -> Option<i32>;
}

impl<E> Finish<()> for Result<i32, E> {
    async fn finish(self) -> Option<i32> {
        self.ok()
    }
}

impl<E, F: Future<Output = Result<i32, E>>> Finish<[E; 0]> for F {
    async fn finish(self) -> Option<i32> {
        self.await.ok()
    }
}

macro_rules! dispatch {
    ($($group:ident { $($name:ident($($parameter:ident: $type:ty),*);)* })*) => {
        async fn dispatch(host: &mut WasiP1Ctx, memory: &mut GuestMemory<'_>, call: &Call) -> Option<i32> {
            match call.name {
                $($(stringify!($name) => {
                    calls::$name(host, memory, $((call.get(stringify!($parameter)) as $type).cast_signed()),*)
                        .finish()
                        .await
                })*)*
                name => panic!("there is no {name}"),
            }
        }
    };
}
berth_host::for_each_call!(dispatch);

pub struct Host {
    context: WasiP1Ctx,
    output: MemoryOutputPipe,
    seen: usize,
}

impl Host {
    pub fn new(assets: &Path, scratch: &Path) -> Self {
        let (mut builder, output) = (WasiCtxBuilder::new(), MemoryOutputPipe::new(usize::MAX));
        builder
            .allow_blocking_current_thread(true)
            .max_random_size(MEMORY_BYTES)
            .args(&ARGUMENTS)
            .envs(&VARIABLES.map(|variable| variable.split_once('=').unwrap()))
            .stdin(MemoryInputPipe::new(BODY.concat()))
            .stdout(output.clone());
        builder.preopened_dir(assets, "/assets", FsPerms::ReadOnly).unwrap();
        builder.preopened_dir(scratch, "/tmp", FsPerms::ReadWrite).unwrap();
        Self { context: builder.build_p1(), output, seen: 0 }
    }

    /// The errno, or `None` for a trap.
    pub fn call(&mut self, runtime: &Runtime, call: &Call, memory: &mut [u8]) -> Option<i32> {
        self.context.set_hostcall_fuel(FUEL);
        runtime.block_on(dispatch(&mut self.context, &mut GuestMemory::Unshared(memory), call))
    }

    /// What has gone to standard output since this was last asked.
    pub fn printed(&mut self) -> Vec<u8> {
        let all = self.output.contents();
        all[std::mem::replace(&mut self.seen, all.len())..].to_vec()
    }
}
