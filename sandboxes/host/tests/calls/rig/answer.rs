//! What a call gave, read out of memory without padding or anything that differs from run to run.

use std::fmt;

use super::Call;
use super::words::{Errno, number, steady};

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// `None` for a trap.
    pub errno: Option<Errno>,
    pub results: Results,
    /// What went to standard output.
    pub printed: Data,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Results {
    Nothing,
    /// The call's `result`, and all else that it was to write.
    Plain(u64, Vec<Data>),
    Fdstat {
        kind: u8,
        flags: u64,
        rights: u64,
        inheriting: u64,
    },
    Filestat(Filestat),
    /// The bytes used, and the entries that are whole.
    Listing(u64, Vec<Entry>),
    Events(Vec<Event>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Filestat {
    pub device: u64,
    pub inode: u64,
    pub kind: u8,
    pub links: u64,
    pub size: u64,
    pub accessed: u64,
    pub modified: u64,
    pub changed: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: String,
    pub kind: u8,
    pub inode: u64,
    pub next: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub id: u64,
    pub errno: u64,
    pub kind: u8,
    pub bytes: u64,
    pub flags: u64,
}

/// Bytes that print briefly.
#[derive(Clone, Default, PartialEq)]
pub struct Data(pub Vec<u8>);

impl fmt::Debug for Data {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.len() {
            ..=64 => write!(out, "\"{}\"", self.0.escape_ascii()),
            len => {
                let [head, tail] = [&self.0[..16], &self.0[len - 16..]].map(<[u8]>::escape_ascii);
                write!(out, "\"{head}…{tail}\"({len} bytes)")
            }
        }
    }
}

impl Answer {
    pub fn new(call: &Call, code: Option<i32>, memory: &[u8], printed: Vec<u8>) -> Self {
        let errno = code.map(|code| Errno::try_from(code).unwrap());
        let results = if code == Some(0) { results(call, memory) } else { Results::Nothing };
        Self { errno, results, printed: Data(printed) }
    }

    pub fn succeeded(&self) -> bool {
        self.errno == Some(Errno::Success)
    }

    /// The descriptor, count or position that it gave.
    pub fn number(&self) -> u64 {
        match &self.results {
            Results::Plain(number, _) => *number,
            Results::Filestat(status) => status.size,
            _ => panic!("{self:?} holds no number"),
        }
    }

    /// What it read into its first buffer.
    pub fn bytes(&self) -> &[u8] {
        let Results::Plain(len, outputs) = &self.results else { panic!("{self:?} holds no bytes") };
        &outputs[0].0[..*len as usize]
    }
}

fn results(call: &Call, memory: &[u8]) -> Results {
    let (mut result, mut outputs) = (&[][..], Vec::new());
    for range in call.all_ranges().into_iter().filter(|range| range.output) {
        let bytes = memory.get(range.indices()).unwrap_or_default();
        if range.parameter == "result" { result = bytes } else { outputs.push(bytes) }
    }
    let word = |index: usize| number(&result[8 * index..][..8]);
    match call.name {
        "random_get" => Results::Nothing,
        "clock_time_get" if call.get("clock") == 0 => Results::Plain(steady(word(0)), Vec::new()),
        "clock_time_get" => Results::Nothing,
        "fd_prestat_get" => Results::Plain(word(0) & !0xffff_ff00, Vec::new()),
        "fd_fdstat_get" => {
            let flags = number(&result[2..4]);
            Results::Fdstat { kind: result[0], flags, rights: word(1), inheriting: word(2) }
        }
        "fd_filestat_get" | "path_filestat_get" => {
            let [device, inode, _, links, size, times @ ..] = [0, 1, 2, 3, 4, 5, 6, 7].map(word);
            let ([accessed, modified, changed], kind) = (times.map(steady), result[16]);
            Results::Filestat(Filestat {
                device,
                inode,
                kind,
                links,
                size,
                accessed,
                modified,
                changed,
            })
        }
        "fd_readdir" => {
            let used = number(result);
            Results::Listing(used, entries(outputs[0].get(..used as usize).unwrap_or_default()))
        }
        "poll_oneoff" => Results::Events(
            outputs[0].chunks(32).take(number(result) as usize).map(event).collect(),
        ),
        _ => Results::Plain(number(result), outputs.iter().map(|one| Data(one.to_vec())).collect()),
    }
}

fn entries(mut bytes: &[u8]) -> Vec<Entry> {
    let mut entries = Vec::new();
    while let Some((head, rest)) = bytes.split_at_checked(24)
        && let Some((name, rest)) = rest.split_at_checked(number(&head[16..20]) as usize)
    {
        let (next, inode) = (number(&head[..8]), number(&head[8..16]));
        let name = String::from_utf8_lossy(name).into_owned();
        entries.push(Entry { name, kind: head[20], inode, next });
        bytes = rest;
    }
    entries
}

fn event(record: &[u8]) -> Event {
    let [id, errno, bytes, flags] = [0..8, 8..10, 16..24, 24..26].map(|at| number(&record[at]));
    let kind = record[10];
    // The rest of a clock's event means nothing.
    let [bytes, flags] = if kind == 0 { [0, 0] } else { [bytes, flags] };
    Event { id, errno, kind, bytes, flags }
}
