//! From one source file to one object, by way of the rewriter.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, anyhow, ensure};

use super::Target;
use super::rewrite::rewrite;
use crate::cache;
use crate::tool::Tool;

const INSTALL: &str = "sudo apt-get install build-essential";

/// The assembly of a source file that is larger than this is kept.
const LARGE_BYTES: u64 = 32 << 10;

const FLAGS: &[&str] = &[
    "-O2",
    // Addresses are then offsets in the slot, the same in every slot, so that nothing is relocated.
    "-fno-pic",
    "-fno-pie",
    // Each of these would use %fs or %r11, or make code that nothing needs.
    "-fno-stack-protector",
    "-fno-stack-clash-protection",
    "-fcf-protection=none",
    "-fno-asynchronous-unwind-tables",
    "-U_FORTIFY_SOURCE",
    "-ffunction-sections",
    "-fdata-sections",
    // There is one thread.
    "-D__thread=",
    "-D_Thread_local=",
    "-D__BERTH__",
];

pub(super) fn tool(program: &str) -> Tool {
    Tool::new(program, INSTALL, Path::new("."))
}

/// A source file, and flags for it alone.
pub(super) struct Unit {
    pub source: PathBuf,
    pub flags: Vec<OsString>,
}

impl Unit {
    pub fn new(source: impl AsRef<Path>) -> Self {
        // So that GCC takes no name for a flag.
        let is_like_flag = source.as_ref().as_os_str().as_encoded_bytes().starts_with(b"-");
        let start = Path::new(if is_like_flag { "." } else { "" });
        Self { source: start.join(source), flags: Vec::new() }
    }
}

pub(super) struct Compiler {
    pub target: Target,
    /// All that its output depends on, other than its input.
    pub identity: String,
    own_headers: PathBuf,
    kept: PathBuf,
}

impl Compiler {
    pub fn find(target: Target, cache: &Path) -> Result<Self> {
        let machine = tool("gcc").arg("-dumpmachine").read()?;
        ensure!(
            machine.starts_with("x86_64") && machine.contains("linux"),
            "native artifacts are built with a gcc for x86-64 Linux, and this one is for {machine}"
        );
        Ok(Self {
            target,
            identity: format!(
                "{} {FLAGS:?} {:?}",
                tool("gcc").arg("--version").read()?,
                target.flags()
            ),
            own_headers: tool("gcc").arg("-print-file-name=include").read()?.into(),
            kept: cache.join("assembly"),
        })
    }

    /// The flags with which a program sees only these headers, and GCC's own.
    pub fn with_headers(&self, headers: &Path) -> Vec<OsString> {
        let folders = [headers, &self.own_headers].map(|folder| ["-isystem".into(), folder.into()]);
        std::iter::once("-nostdinc".into()).chain(folders.into_iter().flatten()).collect()
    }

    /// Gives the objects, which are in `work`. It uses every core.
    pub fn compile_all(
        &self,
        units: &[Unit],
        flags: &[OsString],
        work: &Path,
    ) -> Result<Vec<PathBuf>> {
        let objects: Vec<_> =
            (0..units.len()).map(|index| work.join(format!("{index}.o"))).collect();
        let next = AtomicUsize::new(0);
        let take_turns = || loop {
            let index = next.fetch_add(1, Relaxed);
            let Some(unit) = units.get(index) else { return anyhow::Ok(()) };
            self.compile(unit, flags, &objects[index])
                .inspect_err(|_| next.store(units.len(), Relaxed))?;
        };
        std::thread::scope(|scope| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let threads: Vec<_> = (0..cores).map(|_| scope.spawn(take_turns)).collect();
            threads.into_iter().try_for_each(|thread| {
                thread.join().map_err(|_| anyhow!("the rewriter panicked"))?
            })
        })?;
        Ok(objects)
    }

    fn compile(&self, unit: &Unit, flags: &[OsString], object: &Path) -> Result<()> {
        let assembly = match unit.source.extension() {
            Some(end) if end == "s" => fs::read_to_string(&unit.source)?,
            _ => self.assembly(unit, flags)?,
        };
        let rewritten = rewrite(self.target, &assembly)
            .with_context(|| format!("{} cannot be sandboxed", unit.source.display()))?;
        let text = object.with_extension("s");
        fs::write(&text, rewritten)?;
        tool("as").args(self.target.assembler_flags()).args([&*text, Path::new("-o"), object]).run()
    }

    fn assembly(&self, unit: &Unit, flags: &[OsString]) -> Result<String> {
        let gcc = || {
            tool("gcc")
                .args(FLAGS)
                .args(self.target.flags())
                .args(&unit.flags)
                .args(flags)
                .arg(&unit.source)
        };
        let compile = || gcc().args(["-S", "-o", "-"]).read();
        if fs::metadata(&unit.source)?.len() <= LARGE_BYTES {
            return compile();
        }
        // Folders for headers have had their effect by now.
        let options = unit.flags.iter().chain(flags).map(|flag| flag.as_encoded_bytes());
        let options = options.filter(|flag| flag.starts_with(b"-") && !flag.starts_with(b"-I"));
        let source = gcc().args(["-E", "-P"]).read()?;
        let kept = self
            .kept
            .join(cache::digest(options.chain([self.identity.as_bytes(), source.as_bytes()])));
        let _lock = cache::lock(&kept)?;
        fs::read_to_string(&kept).or_else(|_| {
            let (assembly, part) = (compile()?, kept.with_extension("part"));
            fs::write(&part, &assembly).and_then(|()| fs::rename(part, &kept))?;
            Ok(assembly)
        })
    }
}
