//! One tenant's idle connections.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use berth_policy::network::Destination;
use parking_lot::Mutex;

use super::link::Link;
use crate::account::Account;

const MAX_IDLE: usize = 64;

/// Oldest first, each with the time at which it is to be closed.
#[derive(Default)]
pub(crate) struct Pool(Mutex<VecDeque<(Link, Instant)>>);

impl Pool {
    /// The address is checked again, since the operator may have withdrawn consent to it.
    pub(super) fn take(&self, account: &Account, destination: &Destination) -> Option<Link> {
        let suits = |(link, _): &(Link, _)| {
            link.origin == *destination.origin()
                && account.network().address(destination, link.address.get().ip())
                    == Ok(link.address)
        };
        loop {
            let (mut link, until) = {
                let mut idle = self.0.lock();
                idle.iter().rposition(suits).and_then(|place| idle.remove(place))?
            };
            if Instant::now() < until && link.is_usable() {
                return Some(link);
            }
        }
    }

    pub(super) fn put(&self, link: Link, keep: Duration) {
        let mut idle = self.0.lock();
        idle.push_back((link, Instant::now() + keep));
        if idle.len() > MAX_IDLE {
            idle.pop_front();
        }
    }

    pub(super) fn close_oldest(&self) {
        self.0.lock().pop_front();
    }

    pub fn sweep(&self) {
        // Not under the lock, for which a worker may be waiting.
        let (mut old, now) = (std::mem::take(&mut *self.0.lock()), Instant::now());
        old.retain_mut(|(link, until)| now < *until && link.is_usable());
        let mut idle = self.0.lock();
        while let Some(kept) = old.pop_back().filter(|_| idle.len() < MAX_IDLE) {
            idle.push_front(kept);
        }
    }
}
