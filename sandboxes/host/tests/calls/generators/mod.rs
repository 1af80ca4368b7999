//! Random calls, most of which make sense for what the guest has open. It judges nothing.

mod dice;
mod numbers;
mod paths;
mod pointers;

use std::path::Path;

use self::dice::Dice;
use self::paths::Paths;
use crate::rig::words::{DATA, HOUR, MEMORY_BYTES, ON_CLOCK, ON_READ, ON_WRITE};
use crate::rig::{Answer, Call, Descriptors, Kind, Known, Results, SIGNATURES, calls};

pub struct Generator {
    dice: Dice,
    paths: Paths,
    /// Each call as often as its weight.
    deck: Vec<&'static str>,
    /// From the latest listing.
    cookies: Vec<u64>,
}

fn weight(name: &str) -> u64 {
    match name {
        "path_open" => 24,
        "path_create_directory" | "path_rename" | "path_symlink" | "fd_write" => 10,
        "fd_read" | "fd_pread" | "fd_pwrite" | "fd_readdir" | "fd_close" | "fd_seek" => 5,
        "fd_filestat_set_size" | "fd_filestat_get" | "fd_allocate" | "fd_fdstat_get" => 4,
        _ if name.starts_with("path_") => 6,
        _ if name.starts_with("fd_f") || name == "poll_oneoff" => 2,
        _ => 1,
    }
}

impl Generator {
    /// The canaries are in `home`.
    pub fn new(seed: u64, home: &Path) -> Self {
        let (mut dice, mut deck) = (Dice::new(seed), Vec::new());
        // Each sequence has a mix of its own, so that some only build and others mostly remove.
        for &(name, _) in SIGNATURES {
            deck.extend((0..weight(name) * dice.pick(&[0, 1, 1, 1, 1, 1, 3])).map(|_| name));
        }
        deck.extend(["path_open"; 8]);
        Self { dice, paths: Paths::new(home), deck, cookies: Vec::new() }
    }

    pub fn length(&mut self) -> u64 {
        self.dice.pick(&[20, 100, 200, 400])
    }

    pub fn call(&mut self, open: &Descriptors) -> Call {
        let name = self.dice.pick(&self.deck);
        let mut call = if name == "poll_oneoff" { self.poll(open) } else { Call::new(name) };
        for &(parameter, _) in call.parameters {
            call = match parameter {
                "fd" | "to" | "to_fd" => call.with(parameter, self.descriptor(name, open)),
                "path" | "to_path" => {
                    let asset = open.get(call.get("fd")).is_some_and(|known| known.asset);
                    let is_new = parameter == "to_path"
                        || call.is(&["path_create_directory", "path_symlink"])
                        || (name == "path_open" && !asset && self.dice.one_in(2));
                    call.text(parameter, self.paths.path(&mut self.dice, asset, is_new))
                }
                "target" => call.text(parameter, self.paths.target(&mut self.dice)),
                "buffers" => call.buffers(&self.buffers()),
                "buffer" => {
                    let len =
                        self.dice.pick(&[0, 1, 4, 7, 24, 25, 60, 100, 4096, 4096, 4096, 70_000]);
                    let length = call.length_of(parameter).unwrap();
                    call.with(length, len)
                }
                "cookie" if !self.cookies.is_empty() && self.dice.one_in(3) => {
                    call.with(parameter, self.dice.pick(&self.cookies))
                }
                _ => match numbers::argument(&mut self.dice, name, parameter) {
                    Some(value) => call.with(parameter, value),
                    None => call,
                },
            };
        }
        if self.dice.one_in(10) { pointers::spoil(&mut self.dice, call) } else { call }
    }

    /// Remembers what later calls can build on.
    pub fn learn(&mut self, call: &Call, answer: &Answer) {
        if let Results::Listing(_, entries) = &answer.results {
            self.cookies = entries.iter().map(|entry| entry.next).collect();
        } else if answer.succeeded() {
            self.paths.learn(call);
        }
    }

    fn descriptor(&mut self, name: &str, open: &Descriptors) -> u64 {
        if self.dice.one_in(40) {
            return self.dice.pick(&[open.lowest_free(), 260, 261, 1 << 31, u32::MAX.into()]);
        }
        let (any, asset) = (self.dice.one_in(16), self.dice.one_in(6));
        let suits = |fd: u64, known: &Known| match name {
            _ if any => true,
            "fd_close" | "fd_renumber" => fd > 4,
            "fd_prestat_get" | "fd_prestat_dir_name" | "fd_readdir" => {
                known.kind == Kind::Directory
            }
            _ if name.starts_with("path_") => known.kind == Kind::Directory && known.asset == asset,
            "fd_write" | "fd_pwrite" | "fd_allocate" | "fd_filestat_set_size" => {
                known.writes && (known.kind == Kind::File || asset)
            }
            "fd_read" => known.reads && known.kind != Kind::Directory,
            "fd_filestat_get" | "fd_fdstat_get" | "fd_filestat_set_times" => true,
            _ => known.kind == Kind::File,
        };
        let suitable: Vec<_> =
            open.0.iter().filter(|(fd, known)| suits(**fd, known)).map(|(fd, _)| *fd).collect();
        match suitable[..] {
            [] => 5 + self.dice.below(4),
            // Most paths are known from a folder that the guest was given.
            [first, ..] if name.starts_with("path_") && !any && !self.dice.one_in(3) => first,
            _ => self.dice.pick(&suitable),
        }
    }

    /// They lie close together, so they often overlap.
    fn buffers(&mut self) -> Vec<(u64, u64)> {
        let dice = &mut self.dice;
        if dice.one_in(100) {
            return (0..dice.pick(&[1024, 1025])).map(|at| (DATA + at, at % 3)).collect();
        }
        let count = dice.pick(&[0, 1, 1, 1, 1, 1, 1, 2, 2, 3, 5]);
        let buffer = |_| {
            let len =
                dice.pick(&[0, 1, 5, 5, 30, 30, 300, 4095, 4096, 4097, 65_536, 65_537, 131_072]);
            // An empty buffer may be anywhere.
            (if len == 0 { dice.below(2 * MEMORY_BYTES) } else { DATA + dice.below(512) }, len)
        };
        (0..count).map(buffer).collect()
    }

    /// One subscription is always due, so that no call waits for long.
    fn poll(&mut self, open: &Descriptors) -> Call {
        if self.dice.one_in(8) {
            return calls::poll(&[(ON_CLOCK, self.dice.below(2), 1000, 0)]);
        }
        let subscription = |index| {
            let dice = &mut self.dice;
            let (clock, flags) = (dice.mostly(2, &[2, 3, 4]), dice.mostly(2, &[2, 0xffff]));
            match dice.mostly(3, &[3, 255]) as u8 {
                ON_CLOCK if index > 0 && dice.one_in(2) => {
                    (ON_CLOCK, clock, dice.pick(&[HOUR << 20, u64::MAX]), flags)
                }
                ON_CLOCK => (ON_CLOCK, clock, 0, flags),
                ON_READ => (ON_READ, self.descriptor("fd_read", open), 0, 0),
                ON_WRITE => (ON_WRITE, self.descriptor("fd_write", open), 0, 0),
                unknown => (unknown, 0, 0, 0),
            }
        };
        let all: Vec<_> = (0..4).map(subscription).collect();
        calls::poll(&all[..self.dice.pick(&[0, 1, 1, 1, 2, 2, 3, 4])])
    }
}
