//! The stacks beyond an instance's first. While a WASI 0.3 task blocks, the event loop needs another.

use std::sync::Arc;

use berth_pool::{Owner, Stack, StackPool};
use berth_sandbox::{ErrorKind, Failure};

use crate::engine::STACK_BYTES;

/// An instance has one task, and Wasmtime may have given its first stack up.
pub(crate) const MAX_STACKS: usize = 2;

pub(crate) struct Further {
    pool: Arc<StackPool>,
    worker: usize,
    owner: Owner,
    /// They stay with the instance. One that nothing else refers to is free.
    taken: Vec<Arc<Stack>>,
}

impl Further {
    pub fn new(pool: Arc<StackPool>, worker: usize, owner: Owner) -> Self {
        Self { pool, worker, owner, taken: Vec::new() }
    }

    /// A stack that is the caller's alone until it drops it.
    pub fn take(&mut self) -> Result<Arc<Stack>, Failure> {
        if let Some(free) =
            self.taken.iter_mut().find_map(|stack| Arc::get_mut(stack).is_some().then_some(stack))
        {
            return Ok(free.clone());
        }
        if self.taken.len() == MAX_STACKS {
            let detail = format!("the guest needs more than {MAX_STACKS} further stacks");
            return Err(ErrorKind::MemoryLimit.because(detail));
        }
        let stack = self.pool.take(self.worker, self.owner).map_err(|error| {
            ErrorKind::Overloaded.because(format!("there is no stack for another task: {error}"))
        })?;
        Ok(self.taken.push_mut(Arc::new(stack)).clone())
    }

    pub fn resident(&self) -> usize {
        self.taken.iter().map(|stack| stack.resident()).sum()
    }

    pub fn bytes(&self) -> usize {
        self.taken.len() * STACK_BYTES
    }
}
