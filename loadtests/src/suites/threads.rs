//! Does the same work for several things at the same time.

use anyhow::{Result, anyhow};

/// Gives each a thread, and returns their results in order.
pub fn at_once<T: Send, R: Send>(
    each: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(each.into_iter().map(|one| scope.spawn(|| work(one))));
        threads
            .into_iter()
            .map(|one| one.join().map_err(|_| anyhow!("a thread panicked"))?)
            .collect()
    })
}
