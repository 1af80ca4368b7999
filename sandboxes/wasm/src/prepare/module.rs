//! Prepares a core module. It has no handles, so its globals are all that it needs code to rewind.

use berth_sandbox::Obstacle;

use super::relay::takes_reference_to_import;
use super::{Compiler, images, rewind, rewrite, survey};
use crate::engine::Model;
use crate::format::Contents;

pub(super) fn compile(compiler: Compiler<'_>, artifact: &[u8]) -> wasmtime::Result<Vec<u8>> {
    survey::module(artifact)?;
    let (rewritten, data) = rewrite::module(artifact, takes_reference_to_import(artifact)?)?;
    let memories = images(artifact, &[&data])?;
    let obstacle = rewind::inspect(artifact)?;
    let woven = obstacle
        .is_none()
        .then(|| rewind::with_save_and_restore(&rewritten))
        .transpose()?
        .flatten();
    let obstacle = obstacle.or(woven.is_none().then_some(Obstacle::TooLarge));
    let code = compiler(woven.as_ref().unwrap_or(&rewritten))?;
    Contents { memories, obstacle, model: Model::Plain, code: &code }.encode()
}
