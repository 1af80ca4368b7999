//! Prepares a component.

use berth_sandbox::Obstacle;
use wasmtime::format_err;

use super::survey::{self, Survey};
use super::{Compiler, images, rewind, rewrite};
use crate::engine::Model;
use crate::format::Contents;

pub(super) fn compile(
    compiler: Compiler<'_>,
    model: Model,
    artifact: &[u8],
) -> wasmtime::Result<Vec<u8>> {
    let Survey { instances, types, adapts } = survey::survey(artifact, model)?;
    let rewritten = rewrite::component(artifact)?;
    let data = instances.iter().map(|offset| {
        rewritten
            .modules
            .get(offset)
            .ok_or_else(|| format_err!("no module starts at byte {offset}"))
    });
    let memories = images(artifact, &data.collect::<Result<Vec<_>, _>>()?)?;
    let obstacle = rewind::inspect(artifact)?.or(adapts.then_some(Obstacle::Composed));
    let woven =
        obstacle.is_none().then(|| rewind::weave(&rewritten.bytes, types.as_ref())).transpose()?;
    // What is added counts towards the caps, and the component runs without it if that is too much.
    let woven = woven.flatten().filter(|woven| survey::count(woven, model).is_ok());
    let obstacle = obstacle.or(woven.is_none().then_some(Obstacle::TooLarge));
    let code = compiler(woven.as_ref().unwrap_or(&rewritten.bytes))?;
    Contents { memories, obstacle, model, code: &code }.encode()
}
