//! Moves a module's data segments into memory images, wherever that cannot change what it sees.

use wasm_encoder::DataSection;
use wasmparser::{ConstExpr, DataKind, Operator};

use crate::format::Memory;

/// A module's initial data.
pub(super) struct Data<'a> {
    /// One for each memory that the module defines.
    pub memories: Vec<Memory<&'a [u8]>>,
    /// What instantiation still has to copy.
    pub unmoved_bytes: usize,
    /// How many segments it still has to set up.
    pub kept_segments: usize,
}

/// Returns the images, and the segments that stay in the module. `memories` has the initial size of
/// each memory that is not imported. With `keep_indices`, every segment keeps its index.
pub(super) fn extract<'a>(
    memories: &[Option<usize>],
    segments: &[wasmparser::Data<'a>],
    module: &[u8],
    keep_indices: bool,
) -> (Data<'a>, DataSection) {
    let empty = |size: &Option<usize>| size.map(|size| Memory { size, segments: Vec::new() });
    let mut images: Vec<Option<Memory<&[u8]>>> = memories.iter().map(empty).collect();
    // An image is applied before any segment. So once one stays, the later ones for its memory do.
    let mut blocked = vec![false; memories.len()];
    let (mut kept, mut unmoved_bytes) = (DataSection::new(), 0);
    for segment in segments {
        if let DataKind::Active { memory_index, offset_expr } = &segment.kind {
            let index = *memory_index as usize;
            // A segment that is out of range stays too, and still fails the instantiation.
            if let Some(image) = images[index].as_mut().filter(|_| !blocked[index])
                && let Some(offset) = constant(offset_expr)
                && offset + segment.data.len() <= image.size
            {
                image.segments.push((offset, segment.data));
                if keep_indices {
                    // Once applied, an active segment behaves exactly like an empty passive one.
                    kept.passive([]);
                }
                continue;
            }
            blocked[index] = true;
            unmoved_bytes += segment.data.len();
        }
        kept.raw(&module[segment.range.clone()]);
    }
    let memories = images.into_iter().flatten().collect();
    (Data { memories, unmoved_bytes, kept_segments: kept.len() as usize }, kept)
}

fn constant(expression: &ConstExpr<'_>) -> Option<usize> {
    let mut operators = expression.get_operators_reader();
    match (operators.read().ok()?, operators.read().ok()?) {
        (Operator::I32Const { value }, Operator::End) => Some(value.cast_unsigned() as usize),
        _ => None,
    }
}
