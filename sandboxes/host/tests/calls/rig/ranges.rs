//! Which bytes of memory a call names, by WASI's layouts.

use super::Call;
use super::words::{ARGUMENTS, MEMORY_BYTES, VARIABLES};

#[derive(Clone, Copy, Debug)]
pub struct Range {
    /// The parameter that points to it, or `iovec`.
    pub parameter: &'static str,
    pub start: u64,
    pub len: u64,
    pub alignment: u64,
    /// Whether the host is to write it.
    pub output: bool,
}

impl Range {
    pub fn fits(&self) -> bool {
        self.start + self.len <= MEMORY_BYTES
    }

    pub fn indices(&self) -> std::ops::Range<usize> {
        self.start as usize..(self.start + self.len) as usize
    }
}

impl Call {
    /// The parameter that says how long the range at `pointer` is.
    pub fn length_of(&self, pointer: &str) -> Option<&'static str> {
        match pointer {
            "buffer" if self.name == "path_readlink" => Some("buffer_len"),
            "buffer" | "path" => Some("len"),
            "to_path" => Some("to_len"),
            "target" => Some("target_len"),
            "buffers" | "subscriptions" | "events" => Some("count"),
            _ => None,
        }
    }

    /// What its parameters point to.
    pub fn ranges(&self) -> Vec<Range> {
        let strings: &[&str] = if self.name == "args_get" { &ARGUMENTS } else { &VARIABLES };
        let range = |(&(parameter, _), &start): (&(&'static str, u32), &u64)| {
            let (size, alignment, output) = match (parameter, self.name) {
                ("path" | "to_path" | "target", _) => (1, 1, false),
                ("buffer", _) => (1, 1, true),
                ("buffers", _) => (8, 4, false),
                ("subscriptions", _) => (48, 8, false),
                ("events", _) => (32, 8, true),
                ("pointers", _) => (4 * strings.len() as u64, 4, true),
                ("text", _) => (strings.iter().map(|one| one.len() as u64 + 1).sum(), 1, true),
                ("count" | "size", "args_sizes_get" | "environ_sizes_get") => (4, 4, true),
                ("result", "fd_fdstat_get") => (24, 8, true),
                ("result", "fd_filestat_get" | "path_filestat_get") => (64, 8, true),
                ("result", "clock_res_get" | "clock_time_get" | "fd_seek" | "fd_tell") => {
                    (8, 8, true)
                }
                ("result", "fd_prestat_get") => (8, 4, true),
                ("result", _) => (4, 4, true),
                ("result_flags", _) => (2, 2, true),
                _ => return None,
            };
            let len = size * self.length_of(parameter).map_or(1, |length| self.get(length));
            Some(Range { parameter, start, len, alignment, output })
        };
        self.parameters.iter().zip(&self.arguments).filter_map(range).collect()
    }

    /// Those, and what its iovecs point to.
    pub fn all_ranges(&self) -> Vec<Range> {
        let output = self.reads();
        let range = |(start, len)| Range { parameter: "iovec", start, len, alignment: 1, output };
        self.ranges().into_iter().chain(self.iovecs().into_iter().map(range)).collect()
    }

    pub fn fits(&self) -> bool {
        self.all_ranges().iter().all(Range::fits)
    }
}
