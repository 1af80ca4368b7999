//! Every change goes this one way: draft it, commit it with its audit entry, publish it.

mod actor;
mod deploy;
mod draft;
mod functions;
mod secrets;
mod target;
mod tenants;
mod tokens;

use std::sync::Arc;

pub use self::actor::Actor;
pub use self::deploy::{AssetChange, Deploy};
pub(super) use self::draft::{Change, Draft, Drafted};
pub use self::target::{Precondition, Target};
pub use self::tenants::TenantChange;
use super::audit::{self, Event};
use super::usage::Ledger;
use super::{Catalog, Error, Function, Keyring, Registry};
use crate::name::Name;

/// What only the one writer may touch.
pub(super) struct Writer {
    pub keys: Keyring,
    pub ledger: Ledger,
    /// How many backups are reading artifacts, none of which may be removed meanwhile.
    pub backups: usize,
    /// A change whose commit failed, and which may have become durable all the same.
    in_doubt: Option<(u64, Catalog, Event)>,
}

impl Writer {
    pub fn new(keys: Keyring, catalog: &Catalog) -> Self {
        Self { keys, ledger: Ledger::new(catalog), backups: 0, in_doubt: None }
    }
}

impl Registry {
    pub(super) async fn commit<T: Send + 'static>(
        self: &Arc<Self>,
        actor: &Actor,
        change: impl Fn(&mut Draft<'_>) -> Result<(T, Event), Error> + Send + Sync + 'static,
    ) -> Result<T, Error> {
        let actor = actor.clone();
        match &self.replica {
            Some(replica) => {
                self.detached(replica.clone().commit(self.clone(), actor, change)).await
            }
            None => self.blocking(move |registry| registry.commit_now(&actor, &change)).await,
        }
    }

    fn commit_now<T>(&self, actor: &Actor, change: &impl Change<T>) -> Result<T, Error> {
        let writer = &mut *self.settled_writer()?;
        let (result, Drafted { batch, catalog, event, mut loose, arrivals, sequence }) =
            self.draft(writer, actor, change)?;
        for staged in arrivals {
            self.artifacts.keep(&staged)?;
            loose.insert(staged.digest);
        }
        let written = self.store.write(&batch);
        writer.in_doubt = Some((sequence, catalog, event));
        let made = written.is_ok() || self.is_durable(sequence).unwrap_or(false);
        if let Some((_, catalog, event)) = writer.in_doubt.take_if(|_| made) {
            event.log(actor);
            self.publish_own(writer, catalog, &event);
        }
        if made || self.settle(writer).is_ok() {
            self.remove_unused(writer, loose);
        }
        Ok(written.or_else(|error| if made { Ok(()) } else { Err(error) }).map(|()| result)?)
    }

    /// The writer, once the catalog is known to agree with the store.
    pub(super) fn settled_writer(&self) -> anyhow::Result<parking_lot::MutexGuard<'_, Writer>> {
        let mut writer = self.writer.lock();
        self.settle(&mut writer)?;
        Ok(writer)
    }

    fn settle(&self, writer: &mut Writer) -> anyhow::Result<()> {
        let Some((sequence, ..)) = writer.in_doubt else { return Ok(()) };
        let durable = self.is_durable(sequence)?;
        if let Some((_, catalog, event)) = writer.in_doubt.take().filter(|_| durable) {
            self.publish_own(writer, catalog, &event);
        }
        Ok(())
    }

    fn is_durable(&self, sequence: u64) -> anyhow::Result<bool> {
        Ok(audit::sequence(&self.store.view()?)? == sequence)
    }

    /// Publishes a change that was made here.
    pub(super) fn publish_own(&self, writer: &mut Writer, catalog: Catalog, event: &Event) {
        let deleted = event.tenant.as_ref().filter(|(name, _)| !catalog.tenants.contains_key(name));
        self.publish(writer, catalog, event.tenant.iter().map(|(name, _)| name));
        deleted.inspect(|(_, id)| self.kv.purge(id));
    }

    /// Switches every new request over at once, and then does what could not have been undone. Only `tenants` differ.
    pub(super) fn publish<'a>(
        &self,
        writer: &mut Writer,
        catalog: Catalog,
        tenants: impl IntoIterator<Item = &'a Name>,
    ) {
        let new = Arc::new(catalog);
        let old = self.catalog.swap(new.clone());
        for name in tenants {
            let (old, new) = (old.tenants.get(name), new.tenants.get(name));
            if let Some(new) = new {
                new.account.set_quota(new.record.settings.quota());
                if old.is_none_or(|old| old.record.id != new.record.id) {
                    writer.ledger.watch(new);
                }
            }
            let stays = |name: &Name, old: &Function| {
                let new = new.and_then(|new| new.functions.get(name));
                new.is_some_and(|new| Arc::ptr_eq(&new.state, &old.state))
            };
            let gone =
                old.iter().flat_map(|old| &old.functions).filter(|(name, old)| !stays(name, old));
            gone.for_each(|(_, function)| function.state.series.retire());
        }
    }
}
