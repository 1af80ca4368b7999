//! Times how long a client keeps the server waiting.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Sleep, sleep};

/// It costs nothing until there is something to wait for.
pub struct Silence {
    limit: Duration,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Silence {
    pub fn new(limit_ms: u64) -> Self {
        Self { limit: Duration::from_millis(limit_ms), timer: None }
    }

    /// Starts the clock, unless it is running, and is ready once the limit has passed.
    pub fn poll_too_long(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.timer.get_or_insert_with(|| Box::pin(sleep(self.limit))).as_mut().poll(context)
    }

    /// Stops the clock, since the client has made progress.
    pub fn end(&mut self) {
        self.timer = None;
    }
}
