//! The one thread that writes. It takes all that is waiting, so many writes share one sync.

use std::sync::Arc;
use std::sync::mpsc::Receiver;

use berth_sandbox::storage::{Error, Written};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::apply::{Request, apply};
use super::cache::Cache;
use super::database::Database;
use crate::folder::Folder;

/// The most writes in one commit, and the most keys that it purges.
const BATCH: usize = 1024;

/// Redb gives a value a power of two of pages, and grows its file ahead of need.
const SPACE_FACTOR: usize = 4;

pub(super) enum Order {
    Write(Box<Queued>),
    Purge(Arc<str>),
}

pub(super) struct Queued {
    pub request: Request,
    pub answer: oneshot::Sender<Result<Written, Error>>,
    pub place: OwnedSemaphorePermit,
}

/// Runs until nobody can send any more.
pub(super) fn run(database: &Database, cache: &Cache, folder: &Folder, orders: &Receiver<Order>) {
    let mut purges = Vec::new();
    loop {
        let first = match purges.is_empty().then(|| orders.recv()).transpose() {
            Ok(first) => first,
            Err(_) => return,
        };
        let mut writes = Vec::new();
        for order in first.into_iter().chain(orders.try_iter()).take(BATCH) {
            match order {
                Order::Write(queued) => writes.push(queued),
                Order::Purge(tenant) => purges.push(tenant),
            }
        }
        // A write that fails takes the others with it. So the last of the disk is left for deleting.
        let bytes = writes.iter().map(|queued| queued.place.num_permits()).sum::<usize>();
        if folder.check_room(SPACE_FACTOR * bytes).is_err() {
            let refused = writes.extract_if(.., |queued| !queued.request.write.only_deletes());
            refused.for_each(|queued| _ = queued.answer.send(Err(Error::DiskFull)));
        }
        if writes.is_empty() && purges.is_empty() {
            continue;
        }
        let mut changed = Vec::new();
        let answers = database.change(|tables| {
            if let Some(tenant) = purges.last() {
                changed = tables.paths(tenant, BATCH)?;
                changed.iter().try_for_each(|path| tables.set(path, None))?;
                purges.pop_if(|_| changed.len() < BATCH);
            }
            writes
                .iter()
                .map(|queued| apply(tables, &queued.request, &mut changed))
                .collect::<Result<Vec<_>, _>>()
        });
        cache.publish(answers.is_ok().then_some(changed));
        let answers = answers.unwrap_or_else(|error| {
            tracing::error!(error = format!("{error:#}"), "cannot write to the key-value database");
            // Upkeep asks for them again.
            purges.clear();
            vec![Err(Error::Host); writes.len()]
        });
        writes.into_iter().zip(answers).for_each(|(queued, answer)| _ = queued.answer.send(answer));
    }
}
