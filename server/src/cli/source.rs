//! What a deploy takes from the disk: an artifact, or a project to build one from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use berth_toolchain::Project;

use super::manifest::{self, Manifest};
use super::output::note;
use crate::config::cache_folder;
use crate::folder::parent;
use crate::name::Name;

pub(super) struct Source {
    path: PathBuf,
    pub manifest: Manifest,
}

pub(super) fn project(folder: &Path) -> Result<Project> {
    Project::at(folder, &cache_folder().context("there is no cache folder; set HOME")?)
}

impl Source {
    pub fn at(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return Ok(Self {
                path: path.to_owned(),
                manifest: Manifest::read(path)?.unwrap_or_default(),
            });
        }
        path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        // One that names another artifact describes another function.
        let same = |named: &PathBuf| named.canonicalize().ok() == path.canonicalize().ok();
        let manifest = if path.is_file() { Manifest::read(parent(path))? } else { None };
        let manifest = manifest.filter(|manifest| manifest.artifact.as_ref().is_none_or(same));
        if manifest.is_some() {
            note(&format!("Using {}", parent(path).join(manifest::FILE).display()));
        }
        Ok(Self { path: path.to_owned(), manifest: manifest.unwrap_or_default() })
    }

    pub fn name(&self) -> Result<Name> {
        let of_path = if self.path.is_dir() { Name::of_folder } else { Name::of_file };
        let name = self.manifest.name().map_or_else(|| of_path(&self.path), Ok);
        name.map_err(|error| anyhow!("{error}; choose one with --name, or in {}", manifest::FILE))
    }

    /// Builds it, unless it is a file or the manifest names one.
    pub fn artifact(&self) -> Result<PathBuf> {
        match &self.manifest.artifact {
            _ if !self.path.is_dir() => Ok(self.path.clone()),
            Some(named) => Ok(named.clone()),
            None => project(&self.path)?.build(&self.manifest.recipe()),
        }
    }
}
