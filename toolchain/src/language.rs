//! The languages, and how a folder shows which one it is in.

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail};
use serde::Deserialize;

use crate::build::{c, javascript, python};

/// What a project is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names say it")]
pub enum Language {
    Rust,
    #[serde(alias = "javascript")]
    #[value(alias = "javascript")]
    Js,
    #[serde(alias = "typescript")]
    #[value(alias = "typescript")]
    Ts,
    #[serde(alias = "py")]
    #[value(alias = "py")]
    Python,
    Go,
    C,
}

impl fmt::Display for Language {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Language {
    /// Those that `folder` has a sign of. JavaScript stands for TypeScript too, which builds the same way.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let has = |name| folder.join(name).is_file();
        let programs = [
            (Self::Rust, has("Cargo.toml")),
            (Self::Go, has("go.mod")),
            (Self::Js, javascript::entry(folder).is_some()),
            (Self::Python, python::entry(folder).is_some()),
        ];
        // These are often found beside a program in another language.
        let hints = [
            (Self::Js, has("package.json")),
            (Self::Python, has("requirements.txt") || has("pyproject.toml")),
            (Self::C, !c::files(folder).is_empty()),
        ];
        let found = |signs: &[(Self, bool)]| -> Vec<_> {
            signs.iter().filter(|(_, shown)| *shown).map(|(language, _)| *language).collect()
        };
        Some(found(&programs)).filter(|all| !all.is_empty()).unwrap_or_else(|| found(&hints))
    }

    pub(crate) fn of(folder: &Path) -> Result<Self> {
        match Self::all_in(folder)[..] {
            [only] => Ok(only),
            [one, other, ..] => bail!(
                "{} could be a project in {one} or in {other}; write `lang = \"{one}\"` or the other in its berth.toml",
                folder.display()
            ),
            [] => bail!(
                "{} has no project in a language that Berth knows; start one with `berth new`, name a .wasm \
                 file, or write `artifact = \"FILE\"` in its berth.toml",
                folder.display()
            ),
        }
    }
}
