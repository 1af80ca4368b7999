//! One module for each language's tools.

pub(crate) mod c;
pub(crate) mod go;
pub(crate) mod javascript;
pub(crate) mod python;
pub(crate) mod rust;

/// What a build calls its result, in a folder of the cache.
const ARTIFACT: &str = "function.wasm";
