//! What one request has cost the server, where the word of its process is not enough.

use std::mem;
use std::time::{Duration, Instant};

use berth_sandbox::{Failure, Services};

/// A process has one thread for a turn, and fewer than this for errands.
const MAX_THREADS: u32 = 20;
/// A worker's wait includes other processes' turns on the core, so only this part of it is sure to be charged.
const WAIT_DIVISOR: u32 = 4;
/// A frame's contents may stay in the server for as long as the request, which pays for any that is longer than this.
const FREE_FRAME_BYTES: usize = 256 << 10;
/// Twice what a session makes.
const MAX_NOTES: usize = 32;
const MAX_NOTE_BYTES: usize = 4 << 10;
/// Far longer than it takes to free the largest memory.
const MAX_CLEANING: Duration = Duration::from_secs(20);

pub(super) struct Tab {
    cpu: Duration,
    last_report: Instant,
    /// How long workers have been blocked since then.
    waited: Duration,
    cleaning: Duration,
    paid_frame_bytes: usize,
    notes: usize,
}

impl Tab {
    pub fn new() -> Self {
        let (cpu, waited, cleaning) = Default::default();
        Self {
            cpu,
            last_report: Instant::now(),
            waited,
            cleaning,
            paid_frame_bytes: FREE_FRAME_BYTES,
            notes: 0,
        }
    }

    pub fn wait(&mut self, time: Duration) {
        self.waited += time;
        self.cpu += time / WAIT_DIVISOR;
    }

    /// Adds the CPU time that the process reports, as far as it can be true and is more than its waits have cost.
    pub fn report(&mut self, cpu: Duration) {
        let now = Instant::now();
        let most = (now - mem::replace(&mut self.last_report, now)) * MAX_THREADS;
        self.cpu += cpu.min(most).saturating_sub(mem::take(&mut self.waited) / WAIT_DIVISOR);
    }

    pub fn take_cpu(&mut self) -> Duration {
        mem::take(&mut self.cpu)
    }

    /// Says whether it may go on.
    pub fn clean(&mut self, time: Duration) -> bool {
        self.cleaning += time;
        self.cleaning < MAX_CLEANING
    }

    pub fn frame(&mut self, bytes: usize, services: &dyn Services) -> Result<(), Failure> {
        if bytes > self.paid_frame_bytes {
            services.reserve(bytes - self.paid_frame_bytes)?;
            self.paid_frame_bytes = bytes;
        }
        Ok(())
    }

    pub fn note(&mut self, text: &str, services: &dyn Services) {
        self.notes += 1;
        if self.notes <= MAX_NOTES {
            services.note(&text[..text.floor_char_boundary(MAX_NOTE_BYTES)]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_can_neither_hide_a_wait_nor_claim_the_impossible() {
        let (began, mut tab, ms) = (Instant::now(), Tab::new(), Duration::from_millis);
        tab.wait(ms(4));
        tab.report(Duration::ZERO);
        assert_eq!(tab.take_cpu(), ms(1));
        tab.report(Duration::MAX);
        assert!(tab.take_cpu() <= began.elapsed() * MAX_THREADS);
        std::thread::sleep(ms(1));
        tab.wait(ms(4));
        tab.report(ms(3));
        assert_eq!(tab.take_cpu(), ms(3));
    }
}
