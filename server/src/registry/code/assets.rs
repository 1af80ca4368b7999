//! Unpacks the assets that go with a function's code.

use std::collections::HashMap;
use std::fs::{self, File};
use std::sync::{Arc, Weak};

use berth_sandbox::Refusal;
use berth_system::files::{Assets, BadArchive, remove_tree};

use crate::config::MAX_MIB;
use crate::folder::Folder;
use crate::name::Name;
use crate::registry::records::Bundle;
use crate::registry::{Digest, Error, Registry, Staged};

/// How many archives are unpacked at once.
pub(in crate::registry) const MAX_UNPACKS: usize = 4;

/// One tenant's assets that are in use. Its functions share them, since its quota counts each archive
/// once. It is locked while one is unpacked, so that no tenant takes more than one of the turns.
pub(in crate::registry) type Unpacked = tokio::sync::Mutex<HashMap<Digest, Weak<Assets>>>;

/// Removes, in the background, what the last server had unpacked.
pub(in crate::registry) fn clear_unpacked(folder: &Folder) -> std::io::Result<()> {
    let entries = fs::read_dir(folder.unpacked())?.flatten();
    // The folder may have been somebody else's first.
    let old: Vec<_> = entries.filter(|entry| Assets::is_folder_name(&entry.file_name())).collect();
    tokio::task::spawn_blocking(move || {
        old.iter().for_each(|entry| drop(remove_tree(&entry.path())))
    });
    Ok(())
}

impl Registry {
    /// Checks an upload by unpacking it.
    pub(in crate::registry) async fn unpack_staged(
        self: &Arc<Self>,
        tenant: &Name,
        staged: &Staged,
    ) -> Result<(Bundle, Arc<Assets>), Error> {
        let archive = staged.open().map_err(anyhow::Error::from)?;
        let assets = self.unpack(tenant, staged.digest, Some(archive)).await?;
        let bytes = assets.bytes().try_into().map_err(anyhow::Error::from)?;
        Ok((
            Bundle {
                digest: staged.digest,
                archive_bytes: staged.size,
                files: assets.files(),
                bytes,
            },
            assets,
        ))
    }

    /// The assets in `upload`, or else in the store.
    pub(super) async fn unpack(
        self: &Arc<Self>,
        tenant: &Name,
        digest: Digest,
        upload: Option<File>,
    ) -> Result<Arc<Assets>, Error> {
        let tenant = self.tenant(tenant)?;
        let (unpacked, locker) = (tenant.unpacked.clone(), tenant.share.locker.clone());
        let mut unpacked = unpacked.lock_owned().await;
        unpacked.retain(|_, assets| assets.strong_count() > 0);
        if let Some(assets) = unpacked.get(&digest).and_then(Weak::upgrade) {
            return Ok(assets);
        }
        let turn = self.unpacks.clone().acquire_owned().await;
        let (archive, most_mib) = match upload {
            Some(archive) => (archive, self.config.limits.assets_mib),
            // They were within the limit when they were deployed, and it may have been lowered since.
            None => (self.stored_artifact(digest).await?, MAX_MIB),
        };
        self.blocking(move |registry| {
            let (_turn, folder) = (turn, &registry.artifacts.0);
            let locker = locker.open(&folder.unpacked()).map_err(anyhow::Error::from)?;
            let made = Assets::unpack(archive, &locker, (most_mib as u64) << 20);
            match made.and_then(|assets| Ok(folder.check_room(0).map(|()| assets)?)) {
                Ok(assets) => {
                    unpacked.insert(digest, Arc::downgrade(&assets));
                    Ok(assets)
                }
                Err(BadArchive::Refused(reason)) => Err(Refusal::Artifact(reason).into()),
                Err(host) => Err(anyhow::Error::from(host).into()),
            }
        })
        .await
    }
}
