//! Keeps of a module's names only what a backtrace shows, and only so much of each.

use wasm_encoder::{NameMap, NameSection};
use wasmparser::{Name, NameSectionReader};

/// Every trap copies the name of each frame several times, on a worker and at nobody's cost.
const MAX_NAME_BYTES: usize = 1024;

/// As in Wasmtime, a fault in the section only loses the names that follow it.
pub(super) fn shortened(names: NameSectionReader<'_>) -> NameSection {
    let short = |name: &str| name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned();
    let mut kept = NameSection::new();
    for part in names.map_while(Result::ok) {
        match part {
            Name::Module { name, .. } => kept.module(&short(name)),
            Name::Function(functions) => {
                let mut map = NameMap::new();
                for naming in functions.into_iter().map_while(Result::ok) {
                    map.append(naming.index, &short(naming.name));
                }
                kept.functions(&map);
            }
            _ => {}
        }
    }
    kept
}
