//! Tells which components need Wasmtime's event loop.

use wasmparser::{Parser, Payload, Validator};

use crate::engine::Model;

/// The event loop makes every call dearer, so it is only for a component that is
/// not valid without it, or that imports something of WASI 0.3.
pub(super) fn of(component: &[u8]) -> Model {
    let mut validator = Validator::new_with_features(Model::Plain.features());
    let is_plain = Parser::new(0).parse_all(component).all(|payload| {
        payload.is_ok_and(|payload| validator.payload(&payload).is_ok() && !imports_0_3(payload))
    });
    if is_plain { Model::Plain } else { Model::Concurrent }
}

fn imports_0_3(payload: Payload<'_>) -> bool {
    let Payload::ComponentImportSection(imports) = payload else { return false };
    let mut names = imports.into_iter().flatten().map(|import| import.name.name);
    names.any(|name| name.starts_with("wasi:") && name.contains("@0.3."))
}
