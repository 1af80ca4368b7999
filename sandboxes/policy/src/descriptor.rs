//! What a guest may do with each descriptor that it holds.

use crate::{Denied, Path};

/// Something that a guest has open. Only a [`Permit`] gets at it.
#[derive(Clone, Debug)]
pub struct Held<T> {
    subject: T,
    directory: bool,
    reads: bool,
    writes: bool,
    /// Whether anything may change beneath the root that it was reached from.
    mutable: bool,
}

/// Leave to use `T` in the way `U`.
#[derive(Clone, Debug)]
pub struct Permit<T, U = ()> {
    subject: T,
    usage: U,
}

/// Reading a file.
#[derive(Clone, Debug)]
pub struct Read;
/// Writing a file, or changing its size.
#[derive(Clone, Debug)]
pub struct Write;
/// Changing the times of a file or a directory.
#[derive(Clone, Debug)]
pub struct Touch;
/// Listing a directory.
#[derive(Clone, Debug)]
pub struct List;
/// Looking at what a path names.
#[derive(Clone, Debug)]
pub struct Walk(pub Path);
/// Making, removing, renaming or touching what a path names.
#[derive(Clone, Debug)]
pub struct Change(pub Path);
/// Opening what a path names.
#[derive(Clone, Debug)]
pub struct Open {
    /// Where.
    pub path: Path,
    /// How.
    pub intent: Intent,
    mutable: bool,
}

/// How a guest wants to open something.
#[derive(Clone, Copy, Debug, Default)]
#[expect(missing_docs, reason = "they are the flags of POSIX's `open`")]
pub struct Intent {
    pub read: bool,
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub truncate: bool,
    pub directory: bool,
    pub follow: bool,
}

impl Intent {
    /// Whether the opening itself, or the descriptor that it gives, can change anything.
    pub fn changes(&self) -> bool {
        self.write || self.create || self.truncate
    }
}

impl<T, U> Permit<T, U> {
    /// What may be used.
    pub fn subject(&self) -> &T {
        &self.subject
    }

    /// How.
    pub fn usage(&self) -> &U {
        &self.usage
    }
}

impl<T> Permit<T, Open> {
    /// Gives what was opened the rights that were asked for, and no more than its directory has.
    pub fn hold(&self, subject: T, directory: bool) -> Held<T> {
        let Open { intent, mutable, .. } = self.usage;
        let (reads, writes) = (intent.read || !intent.write, intent.write);
        Held { subject, directory, reads, writes, mutable }
    }
}

impl<T: Clone> Held<T> {
    /// A directory that the host gives to a guest.
    pub fn root(subject: T, mutable: bool) -> Self {
        Self { subject, directory: true, reads: true, writes: false, mutable }
    }

    /// Whether it is a directory.
    pub fn is_directory(&self) -> bool {
        self.directory
    }

    fn permit<U>(&self, allowed: bool, or: Denied, usage: U) -> Result<Permit<T, U>, Denied> {
        allowed.then(|| Permit { subject: self.subject.clone(), usage }).ok_or(or)
    }

    fn beneath(&self, path: &[u8]) -> Result<Path, Denied> {
        if self.directory { Path::check(path) } else { Err(Denied::NotDirectory) }
    }

    /// Its size, type and times may always be looked at.
    pub fn inspect(&self) -> Permit<T> {
        Permit { subject: self.subject.clone(), usage: () }
    }

    /// Asks to read it.
    pub fn read(&self) -> Result<Permit<T, Read>, Denied> {
        self.permit(self.reads && !self.directory, Denied::Descriptor, Read)
    }

    /// Asks to write it.
    pub fn write(&self) -> Result<Permit<T, Write>, Denied> {
        self.permit(self.writes && self.mutable && !self.directory, Denied::Descriptor, Write)
    }

    /// Asks to change its times.
    pub fn touch(&self) -> Result<Permit<T, Touch>, Denied> {
        self.permit(self.mutable, Denied::ReadOnly, Touch)
    }

    /// Asks to list it.
    pub fn list(&self) -> Result<Permit<T, List>, Denied> {
        self.permit(self.directory, Denied::NotDirectory, List)
    }

    /// Asks to look at `path` beneath it.
    pub fn walk(&self, path: &[u8]) -> Result<Permit<T, Walk>, Denied> {
        Ok(Permit { usage: Walk(self.beneath(path)?), subject: self.subject.clone() })
    }

    /// Asks to change `path` beneath it.
    pub fn change(&self, path: &[u8]) -> Result<Permit<T, Change>, Denied> {
        self.permit(self.mutable, Denied::ReadOnly, Change(self.beneath(path)?))
    }

    /// Asks to open `path` beneath it.
    pub fn open(&self, path: &[u8], intent: Intent) -> Result<Permit<T, Open>, Denied> {
        let open = Open { path: self.beneath(path)?, intent, mutable: self.mutable };
        if intent.directory && (intent.create || intent.exclusive || intent.truncate) {
            return Err(Denied::Invalid);
        }
        self.permit(self.mutable || !intent.changes(), Denied::ReadOnly, open)
    }
}

/// A guest's descriptors by number. The host's own numbers mean nothing here.
#[derive(Debug)]
pub struct Table<T> {
    entries: Vec<Option<T>>,
    most: usize,
}

impl<T> Table<T> {
    /// A table of at most `most`, which begins with `entries`.
    pub fn new(entries: impl IntoIterator<Item = T>, most: usize) -> Self {
        Self { entries: entries.into_iter().map(Some).collect(), most }
    }

    fn place(&mut self, number: u32) -> Result<&mut Option<T>, Denied> {
        self.entries.get_mut(number as usize).ok_or(Denied::Descriptor)
    }

    /// The descriptor with this number.
    pub fn get(&mut self, number: u32) -> Result<&mut T, Denied> {
        self.place(number)?.as_mut().ok_or(Denied::Descriptor)
    }

    /// Closes it.
    pub fn remove(&mut self, number: u32) -> Result<T, Denied> {
        self.place(number)?.take().ok_or(Denied::Descriptor)
    }

    /// Adds `entry` under the lowest free number.
    pub fn insert(&mut self, entry: T) -> Result<u32, Denied> {
        let free = self.entries.iter().position(Option::is_none).unwrap_or(self.entries.len());
        let number =
            u32::try_from(free).ok().filter(|_| free < self.most).ok_or(Denied::TooMany)?;
        self.entries.resize_with(self.entries.len().max(free + 1), || None);
        self.entries[free] = Some(entry);
        Ok(number)
    }
}
