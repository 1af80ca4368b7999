//! A source folder, and its place in the cache.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::build::{c, go, javascript, python, rust};
use crate::{Language, cache, sources};

/// What a project's `berth.toml` says of its build.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    /// With none, it is found from the files.
    pub language: Option<Language>,
    /// The entry point: a file for JavaScript, `module:name` for Python, and a package for Go.
    pub main: Option<String>,
    /// For JavaScript, the store behind each name on `env`.
    pub stores: BTreeMap<String, String>,
}

/// A folder of sources.
pub struct Project {
    pub(crate) folder: PathBuf,
    /// Shared by all projects.
    pub(crate) tools: PathBuf,
    pub(crate) work: PathBuf,
}

impl Project {
    /// Tools and what they make go below `cache`.
    pub fn at(folder: &Path, cache: &Path) -> Result<Self> {
        let folder =
            folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
        let work = cache.join("projects").join(cache::digest([folder.as_os_str().as_bytes()]));
        Ok(Self { folder, tools: cache.join("toolchains"), work })
    }

    /// A place in the cache that is this project's alone.
    pub fn cached(&self, name: &str) -> PathBuf {
        self.work.join(name)
    }

    /// Changes whenever a file does that the developer would edit.
    pub fn state(&self) -> String {
        sources::state(&self.folder)
    }

    /// Gives the artifact's path. The tools' own messages go to standard error.
    pub fn build(&self, recipe: &Recipe) -> Result<PathBuf> {
        let language = recipe.language.map_or_else(|| Language::of(&self.folder), Ok)?;
        ensure!(
            recipe.stores.is_empty() || matches!(language, Language::Js | Language::Ts),
            "[stores] in berth.toml is only for JavaScript and TypeScript; others open a store by its name"
        );
        ensure!(
            recipe.main.is_none() || !matches!(language, Language::Rust | Language::C),
            "`main` in berth.toml is only for JavaScript, TypeScript, Python and Go"
        );
        let (_lock, main) = (cache::lock(&self.work)?, recipe.main.as_deref());
        cache::folder(&self.work)?;
        match language {
            Language::Rust => rust::build(self),
            Language::Js | Language::Ts => javascript::build(self, main, &recipe.stores),
            Language::Python => python::build(self, main),
            Language::Go => go::build(self, main),
            Language::C => c::build(self),
        }
    }
}
