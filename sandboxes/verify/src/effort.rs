//! Keeps the work on a function, and on a whole file, in proportion to its size.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::rejection::{Fault, Rule};

/// A step is about one value looked at, or one word of a set.
const STEPS_PER_BYTE: usize = 400;
const SPARE_STEPS: usize = 4 << 20;
/// So many of a file's functions may use all their spare steps.
const SPARES: usize = 32;

fn too_much(reason: &'static str) -> Fault {
    Fault::new(0, (Rule::Effort, reason))
}

/// For all of a file's functions together.
pub(crate) struct Budget {
    most: usize,
    spent: AtomicUsize,
}

impl Budget {
    pub fn new(code_bytes: usize) -> Self {
        Self { most: code_bytes * STEPS_PER_BYTE + SPARES * SPARE_STEPS, spent: 0.into() }
    }

    /// Gives one function its effort. Whether the sum runs over does not depend on their order.
    pub fn lend<T>(
        &self,
        code_bytes: usize,
        work: impl FnOnce(&Effort) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let most = code_bytes * STEPS_PER_BYTE + SPARE_STEPS;
        let effort = Effort { left: Cell::new(most) };
        let result = work(&effort)?;
        let spent = most - effort.left.get();
        if self.spent.fetch_add(spent, Relaxed) + spent > self.most {
            return Err(too_much("the functions together are too intricate for their size"));
        }
        Ok(result)
    }
}

pub(crate) struct Effort {
    left: Cell<usize>,
}

impl Effort {
    /// Once this has failed, it always does.
    pub fn spend(&self, steps: usize) -> Result<(), Fault> {
        self.left.set(self.left.get().saturating_sub(steps));
        match self.left.get() {
            0 => Err(too_much("the function is too intricate for its size")),
            _ => Ok(()),
        }
    }

    /// Pays for memory that is kept until the function is done.
    pub fn hold(&self, bytes: usize) -> Result<(), Fault> {
        self.spend(bytes)
    }
}
