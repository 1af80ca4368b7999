//! Short ways to write the calls that tests make most.

use super::Call;
use super::words::{CREATE, DATA, READ, TMP, WRITE};

/// The number that the first descriptor to be opened gets.
pub const FIRST: u64 = 5;

pub fn on(name: &str, fd: u64) -> Call {
    Call::new(name).with("fd", fd)
}

pub fn at(name: &str, fd: u64, path: impl AsRef<[u8]>) -> Call {
    on(name, fd).text("path", path)
}

/// It follows links.
pub fn open(fd: u64, path: impl AsRef<[u8]>, how: u64, rights: u64) -> Call {
    at("path_open", fd, path).with("lookup", 1).with("how", how).with("rights", rights)
}

pub fn create(path: &str) -> Call {
    open(TMP, path, CREATE, READ | WRITE)
}

pub fn mkdir(path: &str) -> Call {
    at("path_create_directory", TMP, path)
}

pub fn symlink(target: &str, path: &str) -> Call {
    at("path_symlink", TMP, path).text("target", target)
}

/// `path_rename` or `path_link`, within `/tmp`.
pub fn between(name: &str, from: &str, to: &str) -> Call {
    at(name, TMP, from).with("to_fd", TMP).text("to_path", to)
}

pub fn read(fd: u64, len: u64) -> Call {
    on("fd_read", fd).buffers(&[(DATA, len)])
}

pub fn write(fd: u64, len: u64) -> Call {
    on("fd_write", fd).buffers(&[(DATA, len)])
}

pub fn resize(fd: u64, size: u64) -> Call {
    on("fd_filestat_set_size", fd).with("size", size)
}

pub fn list(fd: u64, len: u64, cookie: u64) -> Call {
    on("fd_readdir", fd).with("len", len).with("cookie", cookie)
}

/// Each subscription is its kind, its clock or descriptor, a timeout and flags.
pub fn poll(subscriptions: &[(u8, u64, u64, u64)]) -> Call {
    let words =
        subscriptions.iter().zip(100..).flat_map(|(&(kind, subject, timeout, flags), id)| {
            [id, kind.into(), subject, timeout, 0, flags]
        });
    let mut call = Call::new("poll_oneoff").with("count", subscriptions.len() as u64);
    call.inputs.insert("subscriptions", words.flat_map(u64::to_le_bytes).collect());
    call
}
