//! A disk that can fill up, or turn read-only.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::{KIB, Launch, skip};

/// A small file system that only this test can see, for as long as the process that mounted it lives.
pub struct Disk(Child, PathBuf);

impl Disk {
    /// Puts the data folder of `launch` on one, or says that a test is skipped.
    pub fn under(launch: &Launch) -> Option<Self> {
        let Some(disk) = Self::mount(&launch.home().join("disk")) else {
            skip("a disk that fails", "this host does not let `unshare` mount a tmpfs");
            return None;
        };
        std::os::unix::fs::symlink(&disk.1, launch.data()).unwrap();
        Some(disk)
    }

    fn mount(at: &Path) -> Option<Self> {
        fs::create_dir(at).unwrap();
        let script = r#"mount -t tmpfs -o size=24m berth "$0" && echo mounted &&
            while read -r mode; do mount -o "remount,$mode" "$0"; echo $?; done"#;
        let mut unshare = Command::new("unshare");
        unshare.args(["--user", "--map-root-user", "--mount", "sh", "-c", script]).arg(at);
        let mut holder = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        let mounted = BufReader::new(holder.stdout.as_mut()?).lines().next().is_some();
        let path = format!("/proc/{}/root{}", holder.id(), at.display()).into();
        Some(Self(holder, path)).filter(|_| mounted)
    }

    /// Takes all the space but `spare` bytes.
    pub fn fill(&self, spare: usize) {
        let mut filler =
            File::options().append(true).create(true).open(self.1.join("filler")).unwrap();
        while filler.write_all(&[0; 4 * KIB]).is_ok() {}
        filler.set_len(filler.metadata().unwrap().len().saturating_sub(spare as u64)).unwrap();
    }

    /// `mode` is `ro` or `rw`. The kernel refuses while any file is open for writing.
    pub fn remount(&mut self, mode: &str) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{mode}").unwrap();
        let mut answers = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        assert_eq!(answers.next().unwrap().unwrap(), "0");
    }

    pub fn free(&self) {
        fs::remove_file(self.1.join("filler")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let _ = self.0.wait();
    }
}
