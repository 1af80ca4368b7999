//! Flags, sizes, offsets and times.

use super::dice::Dice;
use crate::rig::words::{
    ALL_RIGHTS, APPEND, CREATE, DIRECTORY, EXCLUSIVE, HOUR, NONBLOCK, PAGE, QUOTA, READ, TRUNCATE,
    WRITE,
};

const HUGE: [u64; 6] = [1 << 32, 1 << 62, (1 << 63) - 2, (1 << 63) - 1, 1 << 63, u64::MAX];

/// `None` for a pointer, or the length of what one points to.
pub fn argument(dice: &mut Dice, call: &str, parameter: &str) -> Option<u64> {
    Some(match (parameter, call) {
        ("offset", "fd_seek") if dice.one_in(4) => dice.below(40).wrapping_neg(),
        ("offset", _) | ("size", "fd_filestat_set_size") | ("len", "fd_advise" | "fd_allocate") => {
            size(dice)
        }
        ("how", "path_open") => {
            let usual = [
                0,
                0,
                0,
                CREATE,
                CREATE,
                CREATE,
                CREATE | EXCLUSIVE,
                CREATE | TRUNCATE,
                TRUNCATE,
                DIRECTORY,
            ];
            flags(dice, &usual, 4)
        }
        ("rights" | "inheriting" | "base", _) => {
            flags(dice, &[0, READ, READ, READ, WRITE, READ | WRITE, READ | WRITE, ALL_RIGHTS], 30)
        }
        ("flags", "path_open" | "fd_fdstat_set_flags") => {
            flags(dice, &[0, 0, 0, APPEND, NONBLOCK], 5)
        }
        ("flags", "fd_filestat_set_times" | "path_filestat_set_times") => {
            flags(dice, &[0, 1, 2, 4, 5, 5, 6, 8, 9, 10], 4)
        }
        ("lookup", "path_link") => flags(dice, &[0], 1),
        ("lookup" | "flags" | "how", _) => flags(dice, &[0, 1], 1),
        ("accessed" | "modified" | "precision", _) => dice.mostly(1000 * HOUR, &HUGE),
        ("cookie", _) => dice.mostly(1, &[1, 2, 3, 1000, 1 << 31, 1 << 63, u64::MAX]),
        ("clock", _) => dice.pick(&[0, 0, 0, 1, 1, 1, 2, 3, 4, u64::MAX]),
        ("whence", _) => dice.mostly(3, &[3, 256, u64::MAX]),
        ("advice", _) => dice.mostly(6, &[6, 256, u64::MAX]),
        ("signal", _) => dice.mostly(31, &[31, u64::MAX]),
        _ => return None,
    })
}

/// WASI defines the lowest `bits`.
fn flags(dice: &mut Dice, usual: &[u64], bits: u64) -> u64 {
    match dice.below(100) {
        0 => dice.pick(usual) | 1 << dice.pick(&[bits, 31]),
        1..8 => dice.below(1 << bits),
        _ => dice.pick(usual),
    }
}

fn size(dice: &mut Dice) -> u64 {
    match dice.below(16) {
        0 => dice.pick(&HUGE),
        1..4 => QUOTA - dice.below(4) * PAGE + dice.below(3) - 1,
        4..6 => (dice.below(20) * PAGE + dice.below(3)).saturating_sub(1),
        6..8 => 0,
        _ => dice.below(50),
    }
}
