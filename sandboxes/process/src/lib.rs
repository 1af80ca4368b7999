//! The backends that give each tenant a process. Each is another backend, run inside that process.
//!
//! ```text
//! outside, in the server                       inside, in the tenant's process
//! worker 0 ── a turn ──▶ lane 0 ──▶ thread 0: runs one sandbox for a slice, and reports
//! worker 1 ── a turn ──▶ lane 1 ──▶ thread 1
//! supervisor ◀── code, versions, wakes ──▶ the main thread
//! ```
//!
//! A worker runs no other guest while its turn runs. So the server's scheduler still decides who has each core, and a guest
//! runs only when it is given a turn. The server believes nothing that the process says.

mod bodies;
mod confine;
mod inside;
mod outside;
mod sys;
mod wire;

use std::ffi::c_long;

use berth_sandbox::Registration;

pub use self::inside::main;

/// The hidden subcommand that must call [`main`] with its first argument. The second is the tenant's name.
pub const COMMAND: &str = "internal-tenant";

/// What runs in a process.
struct Kind {
    name: &'static str,
    inner: Registration,
    /// The system calls that it alone needs.
    calls: &'static [c_long],
}

#[cfg(target_arch = "x86_64")]
const SEGMENTS: &[c_long] = &[libc::SYS_modify_ldt];
#[cfg(not(target_arch = "x86_64"))]
const SEGMENTS: &[c_long] = &[];

macro_rules! backends {
    ($($(#[$doc:meta])* $constant:ident $name:literal $inner:path, $calls:expr;)+) => {
        const KINDS: &[Kind] = &[$(Kind { name: $name, inner: $inner, calls: $calls }),+];
        $($(#[$doc])*
        pub const $constant: Registration = Registration {
            name: $name,
            is_apart: true,
            open: |setup| outside::open(Kind::named($name)?, setup),
            crossings: None,
            ..$inner
        };)+
    };
}

backends! {
    /// `guard`, in a process.
    PROCESS "process" berth_wasm::GUARD, &[];
    /// Swivel, with code placed at random for each request.
    SWIVEL_ASLR "swivel-aslr" berth_lfi::SWIVEL_ASLR, &[];
    /// Swivel, with no conditional branch.
    SWIVEL_DET "swivel-det" berth_lfi::SWIVEL_DET, &[];
    /// 32-bit code under the limits of segments.
    SEG32 "seg32" berth_lfi::SEG32, SEGMENTS;
}

impl Kind {
    fn named(name: &str) -> Result<&'static Self, String> {
        let found = KINDS.iter().find(|kind| kind.name == name);
        found.ok_or_else(|| format!("the backend {name:?} has no processes"))
    }
}
