//! Arguments, variables, clocks and random numbers.

use std::time::UNIX_EPOCH;

use berth_policy::Memory;
use berth_sandbox::Clock;
use rand::Rng;

use super::abi::{nanoseconds, put_number, put_words};
use super::{Errno, Outcome, Process};
use crate::pause::{PIECE_BYTES, pause_if_due};

const REALTIME: u32 = 0;
const MONOTONIC: u32 = 1;

/// Arguments or variables, each ended by a NUL.
#[derive(Default)]
pub struct Strings {
    text: Vec<u8>,
    count: u32,
}

impl Strings {
    /// An empty list that takes this many bytes without growing.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { text: Vec::with_capacity(bytes), count: 0 }
    }

    /// Adds one, made of `parts`. The caller keeps NUL out of them.
    pub fn push(&mut self, parts: &[&[u8]]) {
        parts.iter().for_each(|part| self.text.extend_from_slice(part));
        self.text.push(0);
        self.count += 1;
    }

    fn sizes(&self, memory: &mut Memory<'_>, count: u32, size: u32) -> Outcome {
        let (count, size) = (memory.span(count, 4)?, memory.span(size, 4)?);
        put_number(memory, count, self.count as usize);
        put_number(memory, size, self.text.len());
        Ok(())
    }

    fn copy(&self, memory: &mut Memory<'_>, pointers: u32, start: u32) -> Outcome {
        let len = self.text.len().try_into().map_err(|_| Errno::OVERFLOW)?;
        let (mut pointers, text) =
            (memory.array(pointers, self.count, 4)?, memory.span(start, len)?);
        let mut address = start as usize;
        for string in self.text.split_inclusive(|&byte| byte == 0) {
            let pointer;
            (pointer, pointers) = pointers.split(4);
            put_number(memory, pointer, address);
            address += string.len();
        }
        memory.put(text, &self.text);
        Ok(())
    }
}

#[expect(missing_docs, reason = "WASI defines them")]
impl Process {
    pub fn args_sizes_get(&mut self, memory: &mut Memory<'_>, count: u32, size: u32) -> Outcome {
        self.arguments.sizes(memory, count, size)
    }

    pub fn args_get(&mut self, memory: &mut Memory<'_>, pointers: u32, text: u32) -> Outcome {
        self.arguments.copy(memory, pointers, text)
    }

    pub fn environ_sizes_get(&mut self, memory: &mut Memory<'_>, count: u32, size: u32) -> Outcome {
        self.environment.sizes(memory, count, size)
    }

    pub fn environ_get(&mut self, memory: &mut Memory<'_>, pointers: u32, text: u32) -> Outcome {
        self.environment.copy(memory, pointers, text)
    }

    pub(super) fn now(&self, clock: u32) -> Result<u64, Errno> {
        Ok(nanoseconds(match (clock, self.services.clock()) {
            (REALTIME, Some(own)) => own.wall(),
            (REALTIME, None) => UNIX_EPOCH.elapsed().unwrap_or_default(),
            (MONOTONIC, Some(own)) => own.monotonic(),
            (MONOTONIC, None) => Clock::START + self.began.elapsed(),
            _ => return Err(Errno::INVAL),
        }))
    }

    pub fn clock_res_get(&mut self, memory: &mut Memory<'_>, clock: u32, result: u32) -> Outcome {
        self.now(clock)?;
        let step = self.services.clock().map_or(1, |_| nanoseconds(Clock::STEP));
        put_words(memory, memory.span(result, 8)?, [step]);
        Ok(())
    }

    pub fn clock_time_get(
        &mut self,
        memory: &mut Memory<'_>,
        clock: u32,
        _precision: u64,
        result: u32,
    ) -> Outcome {
        let now = self.now(clock)?;
        put_words(memory, memory.span(result, 8)?, [now]);
        Ok(())
    }

    pub async fn random_get(&mut self, memory: &mut Memory<'_>, buffer: u32, len: u32) -> Outcome {
        let mut rest = memory.span(buffer, len)?;
        while rest.size() > 0 {
            let piece;
            (piece, rest) = rest.split(PIECE_BYTES);
            fill(memory.write(piece));
            pause_if_due().await;
        }
        Ok(())
    }

    /// The scheduler preempts guests anyway.
    pub fn sched_yield(&mut self, _: &mut Memory<'_>) -> Outcome {
        Ok(())
    }

    pub fn proc_raise(&mut self, _: &mut Memory<'_>, _signal: u32) -> Outcome {
        Err(Errno::NOTSUP)
    }
}

// Never inlined: the caller can resume on another thread, and must not reuse the first one's generator.
#[inline(never)]
fn fill(bytes: &mut [u8]) {
    rand::rng().fill_bytes(bytes);
}
