//! A quantity that many threads draw on, such as mappings or resident bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A limit, and how much of it is claimed.
pub struct Budget {
    limit: usize,
    used: AtomicUsize,
}

/// A part of a [`Budget`]. Dropping it gives that back.
pub struct Claim {
    budget: Arc<Budget>,
    amount: usize,
}

impl Budget {
    /// A budget of which nothing is claimed.
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: 0.into() })
    }

    /// Takes `amount`, if that much is left.
    pub fn claim(self: &Arc<Self>, amount: usize) -> Option<Claim> {
        let add = |used: usize| used.checked_add(amount).filter(|&used| used <= self.limit);
        self.used.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(Claim { budget: self.clone(), amount })
    }

    pub(crate) fn is_half_used(&self) -> bool {
        self.used.load(Relaxed) >= self.limit / 2
    }
}

impl Claim {
    /// How much it holds.
    pub fn amount(&self) -> usize {
        self.amount
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.amount, Relaxed);
    }
}
