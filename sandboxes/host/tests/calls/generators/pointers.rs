//! Spoils one pointer or length of a call.
//!
//! A path stays whole or leaves the memory, since a part of an absolute one would name a folder that
//! is not the test's.

use super::dice::Dice;
use crate::rig::Call;
use crate::rig::words::MEMORY_BYTES;

const WRAP: u64 = 1 << 32;

pub fn spoil(dice: &mut Dice, call: Call) -> Call {
    let (ranges, mut buffers) = (call.ranges(), call.iovecs());
    if ranges.is_empty() {
        return call;
    }
    if !buffers.is_empty() && dice.one_in(2) {
        let index = dice.below(buffers.len() as u64) as usize;
        let (start, len) = buffers[index];
        buffers[index] = match dice.below(4) {
            0 => (address(dice, len), len),
            1 => (start, length(dice, start)),
            // Over its own table, or over the result.
            _ => (dice.pick(&ranges).start, len),
        };
        return call.buffers(&buffers);
    }
    let range = dice.pick(&ranges);
    match (dice.below(3), call.length_of(range.parameter)) {
        (0, _) => call.with(range.parameter, range.start + 1 + dice.below(7)),
        // Times the size of a record, each of these counts wraps to little or nothing.
        (1, Some("count")) => {
            call.with("count", dice.pick(&[1 << 28, 1 << 29, (1 << 29) + 1, WRAP - 1]))
        }
        (1, Some(parameter)) => call.with(parameter, length(dice, range.start)),
        _ => call.with(range.parameter, address(dice, range.len)),
    }
}

/// The first is the last at which `len` bytes fit.
fn address(dice: &mut Dice, len: u64) -> u64 {
    let last = MEMORY_BYTES - len;
    dice.pick(&[last, last, last + 1, MEMORY_BYTES, 1 << 31, WRAP - len.max(1), WRAP - 8, WRAP - 1])
}

fn length(dice: &mut Dice, start: u64) -> u64 {
    dice.pick(&[MEMORY_BYTES - start + 1, 1 << 31, WRAP - start.max(1), WRAP - 1])
}
