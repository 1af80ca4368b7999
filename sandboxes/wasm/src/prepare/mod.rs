//! Turns an artifact into images and machine code. This runs in the confined compiling process.

mod bulk;
mod code;
mod data;
mod inline;
mod pace;
mod relay;
pub(crate) mod rewind;
mod rewrite;
mod sections;
mod survey;
#[cfg(test)]
mod tests;
mod unroll;

use berth_pool::Image;
use berth_sandbox::{Obstacle, Refusal};
use wasmparser::Parser;
use wasmtime::{Engine, bail, ensure, format_err};

use crate::engine::Isolation;
use crate::format::Contents;
use survey::Survey;
pub(crate) use survey::{MAX_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};

/// Wasmtime copies such data for every request, and cannot be interrupted while it does.
const MAX_UNMOVED_DATA_BYTES: usize = 4 << 20;
const MAX_KEPT_SEGMENTS: usize = 10_000;

/// How much more memory the images may take than twice the artifact, since data can be sparse.
const SPARE_IMAGE_BYTES: usize = 16 << 20;

pub(crate) fn prepare(isolation: Isolation, artifact: &[u8]) -> Result<Vec<u8>, Refusal> {
    let engine =
        Engine::new(&isolation.config()).map_err(|error| Refusal::Host(format!("{error:#}")))?;
    compile(&engine, artifact).map_err(|error| Refusal::Artifact(format!("{error:#}")))
}

fn compile(engine: &Engine, artifact: &[u8]) -> wasmtime::Result<Vec<u8>> {
    if Parser::is_core_wasm(artifact) {
        bail!(
            "the artifact is a WebAssembly core module, not a component; build a wasi:http 0.2 component (in Rust, with --target wasm32-wasip2)"
        );
    }
    ensure!(
        Parser::is_component(artifact),
        "the artifact is not a WebAssembly component: it lacks the Wasm header; upload the built .wasm file"
    );
    let Survey { instances, types, adapts } = survey::survey(artifact)?;
    let rewritten = rewrite::component(artifact)?;
    let (mut memories, mut unmoved, mut segments) = (Vec::new(), 0, 0);
    for offset in instances {
        let module = rewritten
            .modules
            .get(&offset)
            .ok_or_else(|| format_err!("no module starts at byte {offset}"))?;
        memories.extend_from_slice(&module.memories);
        unmoved += module.unmoved_bytes;
        segments += module.kept_segments;
    }
    ensure!(
        segments <= MAX_KEPT_SEGMENTS,
        "the component needs {segments} data segments at run time, and the limit is {MAX_KEPT_SEGMENTS}"
    );
    let images: usize = memories.iter().map(|memory| Image::footprint(&memory.segments)).sum();
    let allowed = 2 * artifact.len() + SPARE_IMAGE_BYTES;
    ensure!(
        images <= allowed,
        "the component's initial data is spread over {} MiB, and the limit for an artifact of its size is {} MiB; \
         link its data at consecutive addresses",
        images.div_ceil(1 << 20),
        allowed >> 20,
    );
    ensure!(
        unmoved <= MAX_UNMOVED_DATA_BYTES,
        "the component would copy {unmoved} bytes of data on every request, and the limit is {MAX_UNMOVED_DATA_BYTES}; \
         link it statically, so that its data has constant addresses within its own memory"
    );
    let obstacle = rewind::inspect(artifact)?.or(adapts.then_some(Obstacle::Composed));
    let woven =
        obstacle.is_none().then(|| rewind::weave(&rewritten.bytes, types.as_ref())).transpose()?;
    // What is added counts towards the caps, and the component runs without it if that is too much.
    let woven = woven.filter(|woven| survey::count(woven).is_ok());
    let obstacle = obstacle.or(woven.is_none().then_some(Obstacle::TooLarge));
    let code = engine.precompile_component(woven.as_ref().unwrap_or(&rewritten.bytes))?;
    Contents { memories, obstacle, code: &code }.encode()
}
