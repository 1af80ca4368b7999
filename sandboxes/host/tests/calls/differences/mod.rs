//! Every way in which our preview 1 differs from Wasmtime's. `docs/preview1.md` names each.

mod blurs;
mod case;
mod examples;
mod excuses;
mod translations;

use self::Rule::{Blur, Excuse, Translate};
pub use self::case::Case;
use crate::peer::{Inodes, Plan};

pub struct Difference {
    pub name: &'static str,
    pub reason: &'static str,
    pub rules: &'static [Rule],
}

pub enum Rule {
    /// Changes what the peer is asked, so that the answers must still be the same.
    Translate(fn(&Case<'_>, &mut Plan)),
    /// Checks one field of our answer in its own way, and if it passes makes the two agree on it.
    Blur(fn(&mut Case<'_>, &mut Inodes)),
    /// Says that these two answers may differ.
    Excuse(fn(&Case<'_>) -> bool),
}

pub const DIFFERENCES: &[Difference] = &[
    Difference {
        name: "Bad address",
        reason: "A guest can handle an errno, and a call that checks first is never half done.",
        rules: &[Excuse(excuses::bad_address)],
    },
    Difference {
        name: "Alignment",
        reason: "Records are copied as bytes, so any address will do.",
        rules: &[Translate(translations::align)],
    },
    Difference {
        name: "Unknown flags",
        reason: "A guest can handle an errno. Arguments that nothing uses are not looked at.",
        rules: &[Translate(translations::drop_unused), Excuse(excuses::unknown_flags)],
    },
    Difference {
        name: "Two faults",
        reason: "POSIX lets a call report any of its faults.",
        rules: &[Excuse(excuses::two_faults)],
    },
    Difference {
        name: "Wrong kind of descriptor",
        reason: "Ours are the errnos of Linux, and preopens are looked for until BADF.",
        rules: &[Excuse(excuses::wrong_kind)],
    },
    Difference {
        name: "Descriptor numbers",
        reason: "POSIX gives the lowest free number, and programs redirect their streams by it.",
        rules: &[Blur(blurs::descriptor_number)],
    },
    Difference {
        name: "Changes to assets",
        reason: "It is what a read-only mount gives.",
        rules: &[Excuse(excuses::assets)],
    },
    Difference {
        name: "Quota",
        reason: "Scratch is the host's memory.",
        rules: &[Excuse(excuses::quota)],
    },
    Difference {
        name: "Allocation",
        reason: "Programs that call posix_fallocate expect it to work.",
        rules: &[Translate(translations::allocate)],
    },
    Difference {
        name: "Several buffers",
        reason: "A C library writes its own buffer and the caller's in one call.",
        rules: &[Translate(translations::gather), Excuse(excuses::too_many_buffers)],
    },
    Difference {
        name: "Empty transfers",
        reason: "POSIX says that they give 0 and do nothing else.",
        rules: &[Translate(translations::empty_append), Excuse(excuses::empty_transfer)],
    },
    Difference {
        name: "Positioned append",
        reason: "POSIX says that pwrite goes to its offset whatever the flags.",
        rules: &[Translate(translations::positioned_append)],
    },
    Difference {
        name: "Access mode",
        reason: "A descriptor can do what it was opened for, and no more.",
        rules: &[Excuse(excuses::access_mode), Blur(blurs::access_mode)],
    },
    Difference {
        name: "Huge offsets",
        reason: "An offset is a signed number to the kernel and to a C library.",
        rules: &[Excuse(excuses::huge_offset)],
    },
    Difference {
        name: "Sync",
        reason: "Scratch is never stored, and databases sync their files and directories.",
        rules: &[Translate(translations::drop_syncs), Blur(blurs::syncs), Excuse(excuses::sync)],
    },
    Difference {
        name: "Flags of streams and directories",
        reason: "Go makes its standard input non-blocking.",
        rules: &[Excuse(excuses::stream_flags), Blur(blurs::stream_flags)],
    },
    Difference {
        name: "Rights of directories",
        reason: "C libraries ask for no more than a directory says that it passes on.",
        rules: &[Blur(blurs::directory_rights)],
    },
    Difference {
        name: "Long paths",
        reason: "The limit bounds how long the kernel can take over one.",
        rules: &[Excuse(excuses::long_path)],
    },
    Difference {
        name: "Climbing paths",
        reason: "The text is checked before the kernel sees it.",
        rules: &[Excuse(excuses::climbing_path)],
    },
    Difference {
        name: "Trailing slashes",
        reason: "Ours are the rules of Linux.",
        rules: &[Translate(translations::trailing_slash), Excuse(excuses::trailing_slash)],
    },
    Difference {
        name: "A link for a directory",
        reason: "It is what Linux gives for O_DIRECTORY with O_NOFOLLOW.",
        rules: &[Excuse(excuses::link_for_directory)],
    },
    Difference {
        name: "Directory cookies",
        reason: "The kernel's stay valid while names come and go, and need no listing in memory.",
        rules: &[Translate(translations::list_all), Blur(blurs::cookies), Excuse(excuses::cookie)],
    },
    Difference {
        name: "A removed directory",
        reason: "POSIX says that it loses `.` and `..` too.",
        rules: &[Excuse(excuses::removed_directory)],
    },
    Difference {
        name: "Inode numbers",
        reason: "The host's would tell how many files other tenants make.",
        rules: &[Blur(blurs::inodes)],
    },
    Difference {
        name: "Access times",
        reason: "An asset's would tell of earlier requests.",
        rules: &[Blur(blurs::times)],
    },
    Difference {
        name: "Setting times",
        reason: "The scratch folder is a directory like any other, and a path is always looked up.",
        rules: &[Translate(translations::touch_root), Excuse(excuses::no_time)],
    },
    Difference {
        name: "Polling",
        reason: "As with poll, each subscription has its own outcome.",
        rules: &[Blur(blurs::events), Excuse(excuses::poll)],
    },
    Difference {
        name: "CPU clocks",
        reason: "WASI gives INVAL for a clock that is not supported.",
        rules: &[Excuse(excuses::cpu_clock)],
    },
];
