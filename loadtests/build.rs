//! Lists the sources of the guests, so that an installed binary can build them.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

const SOURCES: [&str; 5] = [
    "scripts/guests",
    "scripts/programs",
    "examples",
    "loadtests/guests",
    "server/tests/guests/probe",
];
/// What building a guest in place leaves behind.
const BUILT: [&str; 4] = ["target", "build", "node_modules", "__pycache__"];

fn list(root: &Path, path: &str, output: &mut String) -> Result<(), Box<dyn Error>> {
    let whole = root.join(path);
    if whole.is_file() {
        return Ok(writeln!(output, "({path:?}, include_bytes!({whole:?})),")?);
    }
    for entry in fs::read_dir(whole)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') && !name.ends_with(".wasm") && !BUILT.contains(&name.as_str()) {
            list(root, &format!("{path}/{name}"), output)?;
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let (root, mut output) =
        (Path::new(&env::var("CARGO_MANIFEST_DIR")?).join(".."), String::new());
    for source in SOURCES {
        println!("cargo::rerun-if-changed={}", root.join(source).display());
        list(&root, source, &mut output)?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("sources.rs"), format!("&[{output}]"))?)
}
