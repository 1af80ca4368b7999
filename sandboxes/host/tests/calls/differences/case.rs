//! One call with both answers, and what can be told of the call without asking either host.

use crate::rig::words::{ALL_RIGHTS, DIRECTORY, Errno, ON_CLOCK, WRITE};
use crate::rig::{Answer, Call, Descriptors, Kind, Known, World};

pub struct Case<'a> {
    pub world: &'a World,
    pub call: &'a Call,
    /// Before the call.
    pub open: &'a Descriptors,
    pub ours: Answer,
    /// To a translation, which comes before the peer is asked, it is a copy of ours.
    pub theirs: Answer,
}

/// The greatest value that WASI defines for a parameter, or all the bits that it does.
pub fn greatest(call: &Call, parameter: &str) -> Option<u64> {
    Some(match (parameter, call.name) {
        ("rights" | "inheriting" | "base", _) => ALL_RIGHTS,
        ("flags", "sock_send") => 0xffff,
        ("flags", "sock_recv") | ("how", "sock_shutdown") | ("clock", _) => 3,
        ("flags", "fd_filestat_set_times" | "path_filestat_set_times") | ("how", _) => 15,
        ("flags", _) => 31,
        ("lookup", _) => 1,
        ("whence", _) => 2,
        ("advice", _) => 5,
        ("signal", _) => 30,
        _ => return None,
    })
}

impl Case<'_> {
    pub fn gave(&self, ours: Errno, theirs: Errno) -> bool {
        (self.ours.errno, self.theirs.errno) == (Some(ours), Some(theirs))
    }

    pub fn we_gave(&self, errno: Errno) -> bool {
        self.ours.errno == Some(errno)
    }

    /// What its `fd` is.
    pub fn known(&self) -> Option<Known> {
        self.open.get(self.call.find("fd")?)
    }

    pub fn kind(&self) -> Option<Kind> {
        self.known().map(|known| known.kind)
    }

    pub fn is_on_stream(&self) -> bool {
        matches!(self.kind(), Some(Kind::Input | Kind::Output))
    }

    pub fn has_unknown_flags(&self) -> bool {
        let call = self.call;
        let unknown = |name| greatest(call, name).is_some_and(|most| call.get(name) > most);
        let unknown_in = |one: &[u8]| {
            one[8] > 2 || (one[8] == ON_CLOCK && (one[16] > 3 || one[40] > 1 || one[41] > 0))
        };
        ["flags", "how", "clock", "lookup", "whence", "advice"]
            .into_iter()
            .any(|name| call.find(name).is_some() && unknown(name))
            || call.subscriptions().any(unknown_in)
    }

    pub fn would_change(&self) -> bool {
        let call = self.call;
        match call.name {
            "path_open" => call.get("how") & 0b1001 != 0 || call.get("rights") & WRITE != 0,
            "path_filestat_get" | "path_readlink" => false,
            name => name.starts_with("path_") || name == "fd_filestat_set_times",
        }
    }

    /// Whether the arguments alone show a fault for which this is the errno.
    pub fn plainly_deserves(&self, errno: Errno) -> bool {
        let (call, texts) = (self.call, self.call.texts(&["path", "to_path", "target"]));
        let mut kinds = call.descriptors().map(|fd| self.open.get(fd).map(|known| known.kind));
        let takes_paths = call.name.starts_with("path_");
        let flags = call.find("flags").unwrap_or(0);
        match errno {
            Errno::Badf => kinds.any(|kind| {
                kind.is_none() || (takes_paths && matches!(kind, Some(Kind::Input | Kind::Output)))
            }),
            Errno::Notdir => takes_paths && kinds.any(|kind| kind == Some(Kind::File)),
            Errno::Noent => texts.iter().any(|text| text.is_empty()),
            Errno::Ilseq => texts.iter().any(|text| str::from_utf8(text).is_err()),
            Errno::Perm => texts.iter().any(|text| text.starts_with(b"/")),
            Errno::Inval => {
                texts.iter().any(|text| text.contains(&0))
                    || (call.name == "path_link" && call.get("lookup") == 1)
                    || (call.name.ends_with("_set_times") && (flags & 3 == 3 || flags & 12 == 12))
                    || (call.name == "path_open"
                        && call.get("how") & DIRECTORY != 0
                        && call.get("how") != DIRECTORY)
            }
            _ => false,
        }
    }
}
