//! Paths that do not leave the directory where they start, as far as their text shows.
//!
//! Symbolic links are the kernel's to confine: a [`Path`] may be given only to `openat2` with
//! `RESOLVE_BENEATH`, and a [`Leaf`] only to a call that does not follow it.

use crate::Denied;
use crate::predicates::stays_beneath;

/// The kernel follows up to 40 links in one call, so this bounds how long a call takes.
pub const MAX_PATH_BYTES: usize = 1024;

/// A relative path that never climbs above its start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path(String);

/// One name, with no slash in it. It is never `..`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leaf<'a> {
    name: &'a str,
    slash: bool,
}

/// What a symbolic link may hold: any relative path.
#[derive(Clone, Copy, Debug)]
pub struct LinkTarget<'a>(&'a str);

fn relative(bytes: &[u8]) -> Result<&str, Denied> {
    match bytes {
        [] => Err(Denied::Empty),
        _ if bytes.len() > MAX_PATH_BYTES => Err(Denied::TooLong),
        _ if bytes.contains(&0) => Err(Denied::Invalid),
        [b'/', ..] => Err(Denied::Escapes),
        _ => str::from_utf8(bytes).map_err(|_| Denied::Encoding),
    }
}

impl Path {
    pub(crate) fn check(bytes: &[u8]) -> Result<Self, Denied> {
        let text = relative(bytes)?;
        stays_beneath(bytes).then(|| Self(text.to_owned())).ok_or(Denied::Escapes)
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The directory that holds what it names, unless that is where it starts, and the name there.
    pub fn split(&self) -> (Option<Self>, Leaf<'_>) {
        let trimmed = self.0.trim_end_matches('/');
        let slash = trimmed.len() < self.0.len();
        let (parent, name) = match trimmed.rsplit_once('/') {
            Some((_, "..")) => (Some(trimmed), "."),
            Some((parent, name)) => (Some(parent), name),
            None => (None, trimmed),
        };
        (parent.map(|parent| Self(parent.to_owned())), Leaf { name, slash })
    }
}

impl Leaf<'_> {
    /// The name.
    pub fn as_str(&self) -> &str {
        self.name
    }

    /// Whether a slash came after it, so that only a directory will do.
    pub fn is_directory(&self) -> bool {
        self.slash
    }
}

impl<'a> LinkTarget<'a> {
    /// Checks a guest's text.
    pub fn check(bytes: &'a [u8]) -> Result<Self, Denied> {
        relative(bytes).map(Self)
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        self.0
    }
}
