//! Artifacts for native backends, which are built here as `berth build` would.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use berth_native::Scheme;
use berth_sandbox::Format;
use berth_toolchain::{Native, Target};

use super::Subject;
use crate::bench::Bench;

const LOAD: &str = include_str!("../../guests/native-load/load.c");

/// A third-party C program, as `scripts/programs` leaves it.
pub struct Program {
    pub folder: PathBuf,
    pub inputs: Vec<PathBuf>,
    pub flags: Vec<OsString>,
}

impl Program {
    pub(super) fn at(folder: PathBuf) -> Result<Self> {
        let list = folder.join("arguments");
        let text =
            fs::read_to_string(&list).with_context(|| format!("cannot read {}", list.display()))?;
        let (flags, inputs): (Vec<_>, Vec<_>) =
            text.lines().partition(|line| line.starts_with('-'));
        let (inputs, flags) =
            (inputs.into_iter().map(Into::into), flags.into_iter().map(Into::into));
        Ok(Self { folder, inputs: inputs.collect(), flags: flags.collect() })
    }
}

impl Bench<'_> {
    pub fn is_native(&self, backend: &str) -> bool {
        self.registered.iter().any(|known| known.name == backend && known.takes == Format::Native)
    }

    /// The file lasts as long as the run.
    pub fn build_native(
        &self,
        target: Target,
        inputs: &[PathBuf],
        flags: &[OsString],
    ) -> Result<PathBuf> {
        let cache = self.home.with_file_name("toolchains");
        let artifact = self
            .cores
            .all()
            .inherited_by(|| Native { target, inputs, flags, cache: &cache }.build())??;
        self.keep("artifact", &artifact)
    }

    pub fn keep(&self, name: &str, contents: &[u8]) -> Result<PathBuf> {
        let path = self.folder()?.keep().join(name);
        Ok(fs::write(&path, contents).map(|()| path)?)
    }

    /// The source of the native twin of the load guest.
    pub fn load_source(&self) -> Result<PathBuf> {
        self.keep("load.c", LOAD.as_bytes())
    }

    /// The load guest, as a backend takes it.
    pub fn load_guest(&self, backend: &str) -> Result<PathBuf> {
        match Scheme::named(backend) {
            Some(scheme) => self.build_native(scheme.into(), &[self.load_source()?], &[]),
            None => self.guests.load(),
        }
    }

    /// The subject, as a backend takes it. For a native one that is made of a CGI script.
    pub fn artifact_for(&self, backend: &str, subject: &Subject) -> Result<PathBuf> {
        match Scheme::named(backend) {
            Some(scheme) if Format::of(&subject.bytes()?) == Format::Wasm => {
                self.translate(scheme.into(), subject)
            }
            _ => subject.artifact().map(Path::to_owned),
        }
    }

    pub fn translate(&self, target: Target, subject: &Subject) -> Result<PathBuf> {
        let backend = target.scheme.name();
        let script = match &subject.script {
            Some(name) => self.guests.build(name)?.context("a download failed")?,
            None => subject.artifact()?.to_owned(),
        };
        self.progress(format_args!("{}: building for {backend}", subject.name));
        self.build_native(target, &[script], &[])
            .with_context(|| format!("{backend} cannot run {}", subject.name))
    }
}
