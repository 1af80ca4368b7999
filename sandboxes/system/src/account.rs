//! What one request has taken from the host, and what its tenant must be told.

use std::sync::Arc;
use std::time::Duration;

use berth_policy::{Effect, Witness};
use berth_pool::{Budget, Claim};
use parking_lot::Mutex;

use crate::net::Broker;
use crate::{Rights, System};

/// The files and directories that one request may have open.
pub const MAX_OPEN_FILES: usize = 256;
const MAX_NOTES: usize = 16;

/// What has come up since the last report.
#[derive(Debug, Default)]
pub struct Report {
    /// Lines for the tenant's log.
    pub notes: Vec<String>,
    /// How much more memory the scratch folder has come to hold than ever before.
    pub memory_bytes: usize,
    /// CPU time spent on other threads.
    pub cpu: Duration,
}

pub(crate) struct Account {
    pub system: Arc<System>,
    pub rights: Arc<Rights>,
    pub witness: Option<Arc<Witness>>,
    pub broker: Option<Arc<dyn Broker>>,
    files: Arc<Budget>,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    due: Report,
    noted: Vec<String>,
    most_memory: usize,
}

/// One of the host's descriptors, as the tenant and the server count it.
pub(crate) struct Descriptors {
    _claims: [Claim; 3],
}

impl Account {
    pub fn new(system: Arc<System>, rights: Arc<Rights>, witness: Option<Arc<Witness>>) -> Self {
        Self {
            system,
            rights,
            witness,
            broker: None,
            files: Budget::new(MAX_OPEN_FILES),
            books: Mutex::default(),
        }
    }

    /// Tells the tenant, unless it has been told this, or much else, for this request.
    pub fn note(&self, text: String) {
        let mut books = self.books.lock();
        if books.noted.len() < MAX_NOTES && !books.noted.contains(&text) {
            books.noted.push(text.clone());
            books.due.notes.push(text);
        }
    }

    pub fn spend(&self, cpu: Duration) {
        self.books.lock().due.cpu += cpu;
    }

    pub fn hold_memory(&self, bytes: usize) {
        let mut books = self.books.lock();
        books.due.memory_bytes += bytes.saturating_sub(books.most_memory);
        books.most_memory = books.most_memory.max(bytes);
    }

    pub fn report(&self) -> Report {
        std::mem::take(&mut self.books.lock().due)
    }

    pub fn tell(&self, effect: impl FnOnce() -> Effect) {
        self.witness.as_ref().inspect(|witness| witness(effect()));
    }

    pub fn claim_file(&self) -> Result<Descriptors, &'static str> {
        self.claim(self.files.claim(1).ok_or("the request has too many files open")?)
    }

    pub fn claim_connection(&self) -> Result<Descriptors, &'static str> {
        let connection = self.rights.share.connections.claim(1);
        self.claim(connection.ok_or("the tenant is at its quotas.connections")?)
    }

    fn claim(&self, own: Claim) -> Result<Descriptors, &'static str> {
        const SHORT: &str = "the tenant has its part of the server's file descriptors";
        let tenants = self.rights.share.descriptors(&self.system).claim(1).ok_or(SHORT)?;
        Ok(Descriptors { _claims: [own, tenants, self.system.descriptors.claim(1).ok_or(SHORT)?] })
    }
}
