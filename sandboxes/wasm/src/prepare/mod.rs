//! Turns an artifact into images and machine code. This runs in the confined compiling process.

mod bulk;
mod code;
mod component;
mod data;
mod inline;
mod model;
mod module;
mod names;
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
use berth_sandbox::{Format, Refusal};
use wasmparser::Parser;
use wasmtime::{Engine, bail, ensure};

use crate::engine::{Isolation, Model};
use crate::format::Memory;
use data::Data;
pub(crate) use survey::{MAX_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};

/// Wasmtime copies such data for every request, and cannot be interrupted while it does.
const MAX_UNMOVED_DATA_BYTES: usize = 4 << 20;
const MAX_KEPT_SEGMENTS: usize = 10_000;

/// How much more memory the images may take than twice the artifact, since data can be sparse.
const SPARE_IMAGE_BYTES: usize = 16 << 20;

pub(crate) fn prepare(isolation: Isolation, artifact: &[u8]) -> Result<Vec<u8>, Refusal> {
    let model = if Parser::is_component(artifact) { model::of(artifact) } else { Model::Plain };
    let engine = Engine::new(&isolation.config(model))
        .map_err(|error| Refusal::Host(format!("{error:#}")))?;
    compile(&engine, model, artifact).map_err(|error| Refusal::Artifact(format!("{error:#}")))
}

/// Makes machine code of what has been rewritten.
type Compiler<'a> = &'a dyn Fn(&[u8]) -> wasmtime::Result<Vec<u8>>;

pub(crate) fn compile(engine: &Engine, model: Model, artifact: &[u8]) -> wasmtime::Result<Vec<u8>> {
    match artifact {
        _ if Parser::is_component(artifact) => {
            component::compile(&|wasm| engine.precompile_component(wasm), model, artifact)
        }
        _ if Parser::is_core_wasm(artifact) => {
            module::compile(&|wasm| engine.precompile_module(wasm), artifact)
        }
        _ if Format::of(artifact) == Format::Native => {
            bail!(
                "the artifact is native code, and this backend runs WebAssembly; choose the backend lfi"
            )
        }
        _ => bail!(
            "the artifact is not a WebAssembly component or module: it lacks the Wasm header; upload the built .wasm file"
        ),
    }
}

/// The memories of `instances`, which are in the order of instantiation, if their data is within the caps.
fn images<'a>(artifact: &[u8], instances: &[&Data<'a>]) -> wasmtime::Result<Vec<Memory<&'a [u8]>>> {
    let memories: Vec<_> =
        instances.iter().flat_map(|data| data.memories.iter().cloned()).collect();
    let unmoved: usize = instances.iter().map(|data| data.unmoved_bytes).sum();
    let segments: usize = instances.iter().map(|data| data.kept_segments).sum();
    ensure!(
        segments <= MAX_KEPT_SEGMENTS,
        "the artifact needs {segments} data segments at run time, and the limit is {MAX_KEPT_SEGMENTS}"
    );
    let images: usize = memories.iter().map(|memory| Image::footprint(&memory.segments)).sum();
    let allowed = 2 * artifact.len() + SPARE_IMAGE_BYTES;
    ensure!(
        images <= allowed,
        "the artifact's initial data is spread over {} MiB, and the limit for an artifact of its size is {} MiB; \
         link its data at consecutive addresses",
        images.div_ceil(1 << 20),
        allowed >> 20,
    );
    ensure!(
        unmoved <= MAX_UNMOVED_DATA_BYTES,
        "the artifact would copy {unmoved} bytes of data on every request, and the limit is {MAX_UNMOVED_DATA_BYTES}; \
         link it statically, so that its data has constant addresses within its own memory"
    );
    Ok(memories)
}
