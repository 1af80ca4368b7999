//! One request's place in a process, from which it gets its version and a lane.

use std::cell::Cell;
use std::mem;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use berth_pool::Owner;
use berth_sandbox::{ErrorKind, Failure, Services};
use parking_lot::MutexGuard;

use super::{Books, Process, Version, wake_waiting};
use crate::outside::Code;
use crate::outside::lane::Lane;
use crate::wire::{Command, Install};

thread_local! {
    static PREFERRED: Cell<usize> = const { Cell::new(0) };
}

/// A worker that keeps to one lane finds that thread's slots and caches warm.
pub(in crate::outside) fn prefer_lane(index: usize) {
    PREFERRED.set(index);
}

/// Why a request gets no lane.
pub(in crate::outside) enum Refused {
    /// The process served for a time, so another may do.
    Ended,
    Failed(Failure),
}

pub(in crate::outside) struct Seat {
    pub process: Arc<Process>,
    pub sandbox: u64,
}

impl Seat {
    fn books(&self) -> Result<MutexGuard<'_, Books>, Refused> {
        match self.process.books.lock() {
            books if !books.has_ended => Ok(books),
            books if books.lanes.is_empty() => Err(Refused::Failed(
                ErrorKind::Overloaded.because("the tenant's process did not start"),
            )),
            _ => Err(Refused::Ended),
        }
    }

    /// The number that the process has for this release, once it has been sent and installed.
    pub fn poll_version(
        &self,
        code: &Arc<Code>,
        release: Owner,
        services: &dyn Services,
    ) -> Poll<Result<u64, Refused>> {
        let mut books = self.books()?;
        match books.versions.get(&(code.owner, release)) {
            Some(Version { number, outcome: Some(Ok(())), .. }) => return Poll::Ready(Ok(*number)),
            Some(Version { outcome: Some(Err(reason)), .. }) => {
                let detail = format!("the tenant's process could not load the function: {reason}");
                return Poll::Ready(Err(Refused::Failed(ErrorKind::Overloaded.because(detail))));
            }
            Some(_) => {}
            None => {
                books.last_number += 1;
                let (number, session) = (books.last_number, services.session());
                let (rights, mut all) = (session.rights(), books.versions.iter());
                let code_of = all
                    .find(|((owner, _), _)| *owner == code.owner)
                    .map(|(_, sibling)| sibling.number);
                let install = Install {
                    version: number,
                    code_of,
                    environment: services.environment().clone(),
                    rules: rights.rules.iter().map(ToString::to_string).collect(),
                    private: rights.private.clone(),
                    scratch_bytes: rights.scratch_bytes,
                    assets: session.assets().map(|assets| assets.path().to_owned()),
                };
                let _ = self.process.commands.send((
                    Command::Install(install.into()),
                    code_of.is_none().then(|| code.bytes.clone()),
                ));
                let holders = (Arc::downgrade(code), Arc::downgrade(rights));
                books
                    .versions
                    .insert((code.owner, release), Version { number, holders, outcome: None });
            }
        }
        books.waiting.insert(self.sandbox);
        Poll::Pending
    }

    /// There is one for each worker, so one is free unless a turn has run late.
    pub fn poll_lane(&self) -> Poll<Result<Lane, Refused>> {
        let mut books = self.books()?;
        let count = books.lanes.len();
        for index in (0..count).map(|step| (PREFERRED.get() + step) % count) {
            if let Ok(stall) = books.lanes[index].as_ref().map(Lane::stall) {
                return Poll::Ready(
                    mem::replace(&mut books.lanes[index], Err(stall)).map_err(|_| Refused::Ended),
                );
            }
        }
        books.waiting.insert(self.sandbox);
        Poll::Pending
    }

    pub fn give_back(&self, lane: Lane) {
        let (index, mut books) = (lane.index, self.process.books.lock());
        books.lanes[index] = Ok(lane);
        wake_waiting(books);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut books = self.process.books.lock();
        let bell = books.bells.remove(&self.sandbox);
        books.waiting.remove(&self.sandbox);
        books.last_used = Some(Instant::now());
        drop((books, bell));
    }
}
