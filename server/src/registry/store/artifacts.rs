//! Artifacts, as files named by their digest. An upload goes straight to disk, and never into memory.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use sha2::{Digest as _, Sha256};
use tempfile::TempPath;
use tokio::io::AsyncWriteExt;

use crate::folder::{Folder, sync_parent};
use crate::registry::Digest;

pub struct Artifacts(pub Folder);

/// An artifact that is arriving. Dropping it removes the file.
pub struct Upload {
    file: tokio::fs::File,
    path: TempPath,
    folder: Folder,
    hasher: Sha256,
    pub size: usize,
}

/// An artifact that is whole and on disk, but that no version has yet. Dropping it removes the file.
#[derive(Clone)]
pub struct Staged {
    path: Arc<TempPath>,
    pub digest: Digest,
    pub size: usize,
}

impl Upload {
    pub async fn write(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        self.hasher.update(bytes);
        self.size += bytes.len();
        self.file.write_all(bytes).await.context("cannot store the artifact")
    }

    pub async fn finish(mut self) -> anyhow::Result<Staged> {
        // Only flushing reports the failure of the last write.
        self.file
            .flush()
            .await
            .and(self.file.sync_all().await)
            .context("cannot store the artifact")?;
        self.folder.check_room(0).context("cannot store the artifact")?;
        Ok(Staged { path: self.path.into(), digest: self.hasher.into(), size: self.size })
    }
}

impl Staged {
    pub fn open(&self) -> io::Result<File> {
        File::open(&*self.path)
    }
}

impl Artifacts {
    pub fn path(&self, digest: Digest) -> PathBuf {
        self.0.artifacts().join(digest.hex())
    }

    pub fn has(&self, digest: Digest) -> bool {
        self.path(digest).exists()
    }

    pub fn upload(&self) -> anyhow::Result<Upload> {
        let (file, path) = self.0.temporary().context("cannot store the artifact")?.into_parts();
        Ok(Upload {
            file: file.into(),
            path,
            folder: self.0.clone(),
            hasher: Sha256::new(),
            size: 0,
        })
    }

    /// Replaces any file of the same digest, so that a redeploy mends a damaged one. Blocks.
    pub fn keep(&self, staged: &Staged) -> anyhow::Result<()> {
        let path = self.path(staged.digest);
        fs::rename(&*staged.path, &path)
            .and_then(|()| sync_parent(&path))
            .context("cannot store the artifact")
    }

    /// Opens an artifact, having checked all of it. Blocks.
    pub fn open(&self, digest: Digest) -> anyhow::Result<File> {
        let mut hasher = Sha256::new();
        let checked = File::open(self.path(digest)).and_then(|mut file| {
            io::copy(&mut file, &mut hasher)?;
            file.rewind().map(|()| file)
        });
        let file = checked
            .with_context(|| format!("cannot read the artifact {digest}; deploy it again"))?;
        ensure!(
            Digest::from(hasher) == digest,
            "the stored artifact {digest} is damaged; deploy it again"
        );
        Ok(file)
    }
}
