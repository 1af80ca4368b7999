//! Gets a library's source package. Where it comes from does not matter, since its hash is pinned.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use sha2::{Digest, Sha256};

use crate::tool::{Tool, say};

pub(super) struct Package {
    /// The variable in which the user may name a copy.
    pub variable: &'static str,
    /// Its place in a mirror of Debian.
    pub in_debian: &'static str,
    pub upstream: &'static str,
    pub sha256: &'static str,
}

/// Those that this machine installs from, if it is Debian.
fn mirrors() -> Vec<String> {
    let mut apt = Tool::new("apt-get", "", Path::new(".")).args([
        "indextargets",
        "--format",
        "$(REPO_URI)",
        "Label: Debian",
    ]);
    let listed = apt.attempt().map(|output| output.stdout).unwrap_or_default();
    let mut all: Vec<_> = String::from_utf8_lossy(&listed).lines().map(String::from).collect();
    all.dedup();
    all
}

impl Package {
    fn is_in(&self, file: &Path) -> bool {
        fs::read(file).is_ok_and(|bytes| hex::encode(Sha256::digest(bytes)) == self.sha256)
    }

    /// The archive, which is kept in `folder`.
    pub fn fetch(&self, folder: &Path) -> Result<PathBuf> {
        let Self { variable, in_debian, upstream, sha256 } = self;
        if let Some(own) = std::env::var_os(variable).map(PathBuf::from) {
            ensure!(
                self.is_in(&own),
                "{variable} must name a copy of {upstream}, with the SHA-256 {sha256}"
            );
            return Ok(std::path::absolute(own)?);
        }
        let file =
            std::path::absolute(folder.join(Path::new(upstream).file_name().unwrap_or_default()))?;
        let mut places =
            mirrors().into_iter().map(|mirror| mirror + in_debian).chain([(*upstream).into()]);
        while !self.is_in(&file) {
            let Some(url) = places.next() else {
                bail!(
                    "cannot download {upstream}. Get it some other way, and name the file in {variable}"
                );
            };
            say(&format!("Downloading {}", file.file_name().unwrap_or_default().display()));
            Tool::new("curl", "sudo apt-get install curl", folder)
                .args([
                    "--fail",
                    "--silent",
                    "--location",
                    "--connect-timeout",
                    "20",
                    "--max-time",
                    "600",
                    "--output",
                ])
                .arg(&file)
                .args(["--url", &url])
                .attempt()?;
        }
        Ok(file)
    }
}
