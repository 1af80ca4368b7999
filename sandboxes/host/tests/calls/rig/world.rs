//! The folders of one test: a yard in memory for scratch and one on disk for assets, with canaries.
//!
//! ```text
//! yard/n/n/n/n/n/canary        a file with the secret
//!               /vault/canary  another
//!               /vault/empty/  a directory that could be removed
//!               /scratch-…/    or the assets, and the peer's twin of either
//! ```

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_system::files::Assets;
use berth_system::{Settings, System};
use parking_lot::RwLock;
use tar::{EntryType, Header};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use super::tree::{self, Tree};

pub const SECRET: &str = "#the canary's secret#";
/// As deep as any path and link of a test's could climb together, were nothing to stop them.
const NEST: &str = "n/n/n/n/n";
const PREFIX: &str = "scratch-";

/// A flood of renames anywhere on the machine can make a path with `..` give `AGAIN`. Tests that make
/// one hold this for writing, and tests that compare errnos hold it for reading.
pub static RENAMES: RwLock<()> = RwLock::new(());

pub struct Yard {
    _folder: TempDir,
    pub top: PathBuf,
    /// Where the canaries and the guest's folders are.
    pub home: PathBuf,
}

impl Yard {
    fn new(parent: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("calls-").tempdir_in(parent).unwrap();
        let top = folder.path().canonicalize().unwrap();
        let home = top.join(NEST);
        fs::create_dir_all(home.join("vault/empty")).unwrap();
        fs::write(home.join("canary"), SECRET).unwrap();
        fs::write(home.join("vault/canary"), SECRET).unwrap();
        Self { _folder: folder, top, home }
    }

    /// All but the folders that are given to guests.
    pub fn canaries(&self) -> Tree {
        let given = |name: &str| name.starts_with(PREFIX) || Assets::is_folder_name(name.as_ref());
        let mut tree = tree::without(&self.top, &given);
        // These change as those folders come and go.
        let home = tree.get_mut(&format!("./{NEST}")).unwrap();
        (home.links, home.changed) = (0, (0, 0));
        tree
    }
}

pub struct World {
    pub runtime: Runtime,
    pub system: Arc<System>,
    pub memory: Yard,
    pub disk: Yard,
}

impl World {
    pub fn new() -> Self {
        let (memory, disk) = (Yard::new("/dev/shm"), Yard::new(env!("CARGO_TARGET_TMPDIR")));
        let settings = Settings {
            scratch: memory.home.clone(),
            scratch_prefix: format!("{PREFIX}ours-"),
            ..Settings::default()
        };
        let runtime = Builder::new_current_thread().enable_time().max_blocking_threads(1).build();
        Self { runtime: runtime.unwrap(), system: System::new(settings).unwrap(), memory, disk }
    }

    /// Waits for what is being done in the background, which one thread does in order.
    pub fn settle(&self) {
        self.runtime.block_on(self.runtime.spawn_blocking(|| ())).unwrap();
    }

    /// Our guest's scratch folder, once it has been made.
    pub fn scratch(&self) -> Option<PathBuf> {
        let mut entries = fs::read_dir(&self.memory.home).unwrap().map(Result::unwrap);
        let prefix = format!("{PREFIX}ours-");
        let ours = entries.find(|entry| entry.file_name().to_string_lossy().starts_with(&prefix));
        ours.map(|entry| entry.path())
    }

    pub fn twin_scratch(&self) -> PathBuf {
        self.memory.home.join(format!("{PREFIX}twin"))
    }

    /// A new copy of the assets.
    pub fn assets(&self) -> Arc<Assets> {
        let mut archive = tar::Builder::new(Vec::new());
        let header = |kind, size: usize| {
            let mut header = Header::new_gnu();
            header.set_entry_type(kind);
            header.set_size(size as u64);
            header.set_mtime(1_000_000);
            header
        };
        let large = large_asset();
        for (path, bytes) in [("a", &b"an asset"[..]), ("b/a", &large), ("b/b/c", b"")] {
            archive.append_data(&mut header(EntryType::Regular, bytes.len()), path, bytes).unwrap();
        }
        for (path, target) in [("c", "b"), ("d", "d"), ("b/c", "../a"), ("b/d", "missing")] {
            archive
                .append_link(&mut header(EntryType::Symlink, 0), path, Path::new(target))
                .unwrap();
        }
        Assets::unpack(&archive.into_inner().unwrap()[..], &self.disk.home, 1 << 20).unwrap()
    }
}

/// `b/a` in the assets. It takes the host more than one piece.
pub fn large_asset() -> Vec<u8> {
    (0..251).map(|byte: u8| byte | 0x40).collect::<Vec<_>>().repeat(400)
}
