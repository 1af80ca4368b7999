//! What a tenant's functions may be answering with, though changes race with requests.
//!
//! A state counts from just before the call that leads to it, until the call for the next one has been answered.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::marker::Marker;

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub marker: Marker,
    /// The variable `STAMP` of each version that takes traffic.
    pub stamps: Vec<u64>,
    /// Whether any function may be missing.
    pub has_gaps: bool,
    /// Whether the tenant's stores and its other functions may be too, even for a guest that has begun.
    pub is_ending: bool,
}

#[derive(Default)]
pub struct History(Mutex<Log>);

#[derive(Default)]
struct Log {
    states: Vec<State>,
    /// The place of the last whose change has been answered.
    settled: usize,
}

impl History {
    fn log(&self) -> MutexGuard<'_, Log> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Only the tenant's one owner calls this.
    pub fn change<T>(&self, next: State, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.log().states.push(next);
        let answer = call()?;
        let mut log = self.log();
        log.settled = log.states.len() - 1;
        Ok(answer)
    }

    /// The result of `request`, and every state that it may have met.
    pub fn during<T>(&self, request: impl FnOnce() -> T) -> (T, Vec<State>) {
        let first = self.log().settled;
        let result = request();
        (result, self.log().states[first..].to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_counts_only_for_requests_that_overlap_its_time() {
        let (history, marker) = (History::default(), Marker::new());
        let state =
            |stamp| State { marker, stamps: vec![stamp], has_gaps: false, is_ending: false };
        history.change(state(1), || Ok(())).unwrap();
        let within = history.change(state(2), || Ok(history.during(|| ()).1)).unwrap();
        assert_eq!(within, [state(1), state(2)]);
        assert_eq!(history.during(|| ()).1, [state(2)]);
        assert_eq!(history.during(|| history.change(state(3), || Ok(()))).1, [state(2), state(3)]);
    }
}
