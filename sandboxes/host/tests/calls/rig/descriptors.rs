//! What a guest knows of its descriptors from the calls that it has made.

use std::collections::BTreeMap;

use super::Call;
use super::words::{ASSETS, READ, TMP, WRITE};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Input,
    Output,
    File,
    Directory,
}

#[derive(Clone, Copy, Debug)]
pub struct Known {
    pub kind: Kind,
    pub asset: bool,
    /// Whether the guest had it from the start.
    pub given: bool,
    pub reads: bool,
    pub writes: bool,
    /// The `oflags` that it was opened with.
    pub how: u64,
    pub flags: u64,
}

#[derive(Clone)]
pub struct Descriptors(pub BTreeMap<u64, Known>);

impl Default for Descriptors {
    fn default() -> Self {
        use Kind::{Directory, Input, Output};
        let given = [(0, Input), (1, Output), (2, Output), (ASSETS, Directory), (TMP, Directory)];
        let known = |(fd, kind)| {
            let writes = kind == Output;
            (
                fd,
                Known {
                    kind,
                    asset: fd == ASSETS,
                    given: true,
                    reads: !writes,
                    writes,
                    how: 0,
                    flags: 0,
                },
            )
        };
        Self(given.map(known).into())
    }
}

impl Descriptors {
    pub fn get(&self, fd: u64) -> Option<Known> {
        self.0.get(&fd).copied()
    }

    pub fn lowest_free(&self) -> u64 {
        (0..).find(|fd| !self.0.contains_key(fd)).unwrap()
    }

    pub fn opened(&mut self, call: &Call, fd: u64, kind: Kind) {
        let [rights, how, flags] = ["rights", "how", "flags"].map(|name| call.get(name));
        let (asset, writes) = (self.0[&call.get("fd")].asset, rights & WRITE != 0);
        let reads = rights & READ != 0 || !writes;
        self.0.insert(fd, Known { kind, asset, given: false, reads, writes, how, flags });
    }

    /// For any call that succeeded and opened nothing.
    pub fn follow(&mut self, call: &Call) {
        match call.name {
            "fd_close" => drop(self.0.remove(&call.get("fd"))),
            "fd_renumber" => {
                let moved = self.0.remove(&call.get("fd")).unwrap();
                self.0.insert(call.get("to"), moved);
            }
            "fd_fdstat_set_flags" => {
                self.0.get_mut(&call.get("fd")).unwrap().flags = call.get("flags");
            }
            _ => {}
        }
    }
}
