//! Starts a project.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::{Language, carried};

/// Writes a project for the function `name` in `folder`, and lists its files. It replaces none.
pub fn create(folder: &Path, language: Language, name: &str) -> Result<Vec<PathBuf>> {
    let manifest = format!(
        "name = {}\nlang = \"{language}\"\n\n# Where the function may connect.\n\
         # allow_outbound = [\"https://api.example.com\"]\n\n\
         # Keep secrets out of this file, with `berth secret set`.\n[env]\nGREETING = \"Hello\"\n",
        toml::Value::from(name)
    );
    let mut files = carried::below(&format!("templates/{language}"));
    // One that is there is the developer's own choice.
    files.retain(|(path, _)| *path != ".gitignore" || !folder.join(path).exists());
    let files: Vec<_> = files
        .into_iter()
        .chain([("berth.toml", &manifest[..])])
        .map(|(path, text)| (folder.join(path), text))
        .collect();
    for (path, _) in &files {
        ensure!(
            path.symlink_metadata().is_err(),
            "{} is there already; choose another folder",
            path.display()
        );
    }
    files.into_iter().map(|(path, text)| carried::write(&path, text).map(|()| path)).collect()
}
