//! The verifier accepts what the compiler makes, and rejects that same code once it is broken.

mod damage;
mod listing;
mod mutants;
mod random;
mod unusual;

use berth_verify::{Checked, Rejection};
use wasmtime::{Config, Engine};

use crate::engine::{Isolation, Model};
use crate::format::Contents;
use crate::prepare;

const LAYOUTS: [Isolation; 3] = [Isolation::Checks, Isolation::Guards, Isolation::Keys];

/// The extensions that Cranelift uses, in the order in which processors got them.
const EXTENSIONS: [&str; 5] = [
    "sse3 ssse3",
    "sse41 sse42 popcnt",
    "avx",
    "avx2 fma bmi1 bmi2 lzcnt",
    "avx512f avx512vl avx512dq avx512vbmi avx512bitalg",
];

/// For a processor that has the first `generation` groups of extensions. The code is never run.
#[expect(unsafe_code)]
fn engine(mut config: Config, generation: usize) -> Engine {
    config.target("x86_64-unknown-linux-gnu").unwrap();
    for name in EXTENSIONS[..generation].iter().flat_map(|names| names.split(' ')) {
        // SAFETY: nothing that this engine compiles is loaded.
        unsafe { config.cranelift_flag_enable(&format!("has_{name}")) };
    }
    Engine::new(&config).unwrap()
}

/// The verdict on a module as a deploy would prepare it, unless that refuses it.
fn verdict(
    layout: Isolation,
    generation: usize,
    wasm: &[u8],
) -> Option<Result<Checked, Rejection>> {
    let engine = engine(layout.config(Model::Plain), generation);
    let prepared = prepare::compile(&engine, Model::Plain, wasm).ok()?;
    let code = Contents::decode(&prepared).unwrap().code;
    Some(berth_verify::verify(code, layout.faulting_reach()))
}
