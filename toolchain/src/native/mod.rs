//! Makes a native artifact of C, or of a WASI preview 1 module.
//!
//! ```text
//! module ──wasm2c──▶ C ──gcc──▶ assembly ──rewrite──▶ assembly ──as, ld──▶ ELF ──finish, verify──▶ artifact
//! ```

mod compile;
mod finish;
mod libc;
mod module;
mod package;
mod rewrite;
mod target;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use berth_native::abi::{CODE, PAGE_BYTES, seg32};
use berth_native::{Executable, Rule, Scheme};

use self::compile::{Compiler, Unit};
pub use self::target::Target;
use crate::carried;

const STACK_BYTES: usize = 1 << 20;
/// With this much heap from the start, most requests need not grow their memory.
const HEAP_BYTES: usize = 256 << 10;

/// What `berth build` is given.
pub struct Native<'a> {
    /// What to build for.
    pub target: Target,
    /// Files of C or assembly, or else one module.
    pub inputs: &'a [PathBuf],
    /// Further ones for GCC.
    pub flags: &'a [OsString],
    /// Where the C library and slow compilations are kept.
    pub cache: &'a Path,
}

/// What there is to compile, and where its linear memory's data starts if it has one.
struct Program {
    units: Vec<Unit>,
    linear_start: Option<usize>,
}

impl Native<'_> {
    /// Gives an artifact that the verifier accepts.
    pub fn build(&self) -> Result<Vec<u8>> {
        let work = tempfile::tempdir().context("cannot make a temporary folder")?;
        let (compiler, work) = (Compiler::find(self.target, self.cache)?, work.path());
        let program = self.program(work)?;
        let libc = libc::provide(&compiler, self.cache)?;
        let mut flags = compiler.with_headers(&libc.join("include"));
        flags.extend_from_slice(self.flags);
        let objects = compiler.compile_all(&program.units, &flags, work)?;

        let (script, output) = (work.join("slot.ld"), work.join("program"));
        carried::write(&script, carried::text("native/slot.ld"))?;
        let scheme = self.target.scheme;
        let symbols = [
            ("CODE", CODE),
            ("DATA", scheme.data()),
            ("GATE", seg32::GATE),
            ("PAGE", PAGE_BYTES),
            ("STACK", STACK_BYTES),
            ("HEAP", if program.linear_start.is_some() { 0 } else { HEAP_BYTES }),
            ("LINEAR_START", program.linear_start.unwrap_or(0)),
        ];
        compile::tool("ld")
            .args(self.target.linker_flags())
            .args(["-static", "--gc-sections", "-z", "noexecstack", "--build-id=none"])
            .args(symbols.map(|(name, value)| format!("--defsym=BERTH_{name}={value}")))
            .args([Path::new("-T"), &script, Path::new("-o"), &output])
            .args(objects)
            .arg(libc.join("libc.a"))
            .run()
            .context("cannot link: the only library is the C library, so name every source file")?;
        let artifact = finish::finish(scheme, fs::read(output)?)?;
        explain(scheme, &artifact).map(|()| artifact)
    }

    fn program(&self, work: &Path) -> Result<Program> {
        let is = |path: &Path, ends: &[&str]| {
            ends.iter().any(|end| path.extension() == Some(end.as_ref()))
        };
        for input in self.inputs {
            ensure!(input.is_file(), "{} is not a file", input.display());
        }
        match self.inputs {
            [module] if is(module, &["wasm"]) => {
                module::translate(self.target.scheme, &fs::read(module)?, work)
                    .with_context(|| format!("cannot translate {}", module.display()))
            }
            inputs => match inputs.iter().find(|input| !is(input, &["c", "s"])) {
                Some(other) => bail!(
                    "{} cannot be built: give files that end in .c or .s, or one that ends in .wasm",
                    other.display()
                ),
                None => Ok(Program {
                    units: inputs.iter().map(Unit::new).collect(),
                    linear_start: None,
                }),
            },
        }
    }
}

/// Runs the verifier, and says what in the source its rejection may come from.
fn explain(scheme: Scheme, artifact: &[u8]) -> Result<()> {
    Executable::read(scheme, artifact).and_then(Executable::verify).map(drop).map_err(|rejection| {
        let advice = match rejection.rule {
            Rule::Format => "Look for sections of the program's own, or for more data than a slot holds",
            _ => "Look there for inline assembly, data among the code, or a built-in function or flag for extensions beyond AVX2",
        };
        anyhow!("the program cannot be sandboxed: {rejection}. {advice}")
    })
}
