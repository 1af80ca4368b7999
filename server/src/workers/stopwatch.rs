//! Measures the CPU time of one slice after another, with few system calls.

use std::time::{Duration, Instant};

use berth_system::thread_cpu;

/// A thread that loses its core is seldom back this soon, so a shorter slice counts by the wall clock.
/// Reading the CPU clock is a system call, and a twentieth of what a hello costs.
const BRIEF: Duration = Duration::from_micros(100);

pub(super) struct Stopwatch {
    cpu: Duration,
    /// When the last slice ended.
    pub now: Instant,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { cpu: thread_cpu(), now: Instant::now() }
    }

    pub fn lap(&mut self) -> Duration {
        let before = std::mem::replace(&mut self.now, Instant::now());
        let used = match self.now - before {
            brief if brief < BRIEF => brief,
            _ => thread_cpu().saturating_sub(self.cpu),
        };
        self.cpu += used;
        used
    }
}
