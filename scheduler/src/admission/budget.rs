//! A server-wide amount that no tenant can use up.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// A tenant may hold at most this many times what it leaves free. Alone it gets three quarters, two
/// get three sevenths each, and so on, so that there is always some left for one more.
const HELD_PER_FREE: usize = 3;

pub(super) struct Budget {
    total: usize,
    used: AtomicUsize,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        Self { total, used: AtomicUsize::new(0) }
    }

    pub fn used(&self) -> usize {
        self.used.load(SeqCst)
    }

    /// Takes `amount` for a tenant that has `held` already. One that has none may take all that is left.
    pub fn take(&self, held: usize, amount: usize) -> bool {
        let after = |used: usize| {
            let free = self.total.checked_sub(used.checked_add(amount)?)?;
            (held == 0 || amount == 0 || held + amount <= free.saturating_mul(HELD_PER_FREE))
                .then_some(used + amount)
        };
        self.used.fetch_update(SeqCst, SeqCst, after).is_ok()
    }

    /// Takes `amount`, and adds it to the tenant's own count.
    pub fn take_into(&self, held: &AtomicUsize, amount: usize) -> bool {
        let taken = self.take(held.load(SeqCst), amount);
        if taken {
            held.fetch_add(amount, SeqCst);
        }
        taken
    }

    pub fn give_back(&self, held: &AtomicUsize, amount: usize) {
        held.fetch_sub(amount, SeqCst);
        self.used.fetch_sub(amount, SeqCst);
    }
}

/// Adds `amount` to `count`, unless that would take it beyond `limit`.
pub(super) fn add_within(count: &AtomicUsize, amount: usize, limit: usize) -> bool {
    count
        .fetch_update(SeqCst, SeqCst, |count| count.checked_add(amount).filter(|&sum| sum <= limit))
        .is_ok()
}
