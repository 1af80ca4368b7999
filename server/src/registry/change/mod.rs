//! Every change goes this one way: draft it, commit it with its audit entry, publish it.

mod deploy;
mod functions;
mod secrets;
mod tenants;
mod tokens;

use std::collections::HashSet;
use std::sync::Arc;

pub use self::deploy::{AssetChange, Deploy};
pub use self::functions::{Precondition, Target};
pub use self::tenants::TenantChange;
use super::audit::{self, Event};
use super::records::{Role, TokenRecord};
use super::store::{Batch, View};
use super::usage::Ledger;
use super::{Catalog, Digest, Error, Function, Keyring, Registry, Staged, Tenant, no_tenant};
use crate::name::Name;
use crate::time::Time;

/// Who is calling.
#[derive(Clone)]
pub enum Actor {
    /// The server itself, at start-up.
    Server,
    /// The holder of the operator's own token.
    Operator,
    Token(Arc<TokenRecord>),
}

impl Actor {
    pub fn id(&self) -> &str {
        match self {
            Self::Server => "server",
            Self::Operator => "operator",
            Self::Token(token) => &token.id,
        }
    }

    pub fn role(&self) -> Role {
        self.token().map_or(Role::Operator, |token| token.role)
    }

    /// The only tenant that it may see, if it may not see all.
    pub fn tenant(&self) -> Option<&Name> {
        self.token()?.tenant.as_ref()
    }

    /// Whether its token is neither revoked nor expired.
    pub fn is_valid(&self, catalog: &Catalog) -> bool {
        self.token().is_none_or(|token| {
            catalog.tokens.contains_key(&token.hash)
                && token.expires.is_none_or(|expires| Time::now() < expires)
        })
    }

    /// It is asked again at the commit, since a deploy can outlast a token.
    pub fn may_write(&self, catalog: &Catalog) -> Result<(), Error> {
        let tenant = self.tenant().and_then(|name| catalog.tenants.get(name));
        let reason = if !self.is_valid(catalog) {
            "the token has been revoked or has expired"
        } else if self.role() == Role::Read {
            "this token is read-only; use one with the role deploy"
        } else if tenant.is_some_and(|tenant| tenant.record.settings.suspended) {
            "the tenant is suspended; ask the operator to resume it"
        } else {
            return Ok(());
        };
        Err(Error::Forbidden(reason.to_owned()))
    }

    fn token(&self) -> Option<&TokenRecord> {
        if let Self::Token(token) = self { Some(token) } else { None }
    }
}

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

/// A change that nobody can see yet.
pub(super) struct Draft<'a> {
    registry: &'a Registry,
    keys: &'a mut Keyring,
    /// What is stored, without this change.
    view: View,
    batch: Batch,
    catalog: Catalog,
    /// Artifacts that may be of no more use once it is made.
    loose: HashSet<Digest>,
    /// Those that it is the first to need.
    arrivals: Vec<Staged>,
}

impl Draft<'_> {
    fn tenant(&mut self, name: &Name) -> Result<&mut Tenant, Error> {
        self.catalog.tenants.get_mut(name).map(Arc::make_mut).ok_or_else(|| no_tenant(name))
    }
}

/// A change that is ready to be made.
pub(super) struct Drafted {
    pub batch: Batch,
    pub catalog: Catalog,
    pub event: Event,
    pub loose: HashSet<Digest>,
    pub arrivals: Vec<Staged>,
    /// The number of its audit entry.
    sequence: u64,
}

/// Drafts a change on the present records. In a cluster it is asked again if another node's comes first.
pub(super) trait Change<T>: Fn(&mut Draft<'_>) -> Result<(T, Event), Error> {}

impl<T, F: Fn(&mut Draft<'_>) -> Result<(T, Event), Error>> Change<T> for F {}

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

    pub(super) fn draft<T>(
        &self,
        writer: &mut Writer,
        actor: &Actor,
        change: &impl Change<T>,
    ) -> Result<(T, Drafted), Error> {
        let catalog = Catalog::clone(&self.catalog());
        actor.may_write(&catalog)?;
        let (view, (batch, loose, arrivals)) = (self.store.view()?, Default::default());
        let mut draft =
            Draft { registry: self, keys: &mut writer.keys, view, batch, catalog, loose, arrivals };
        let (result, event) = change(&mut draft)?;
        let Draft { view, mut batch, catalog, loose, arrivals, .. } = draft;
        let sequence =
            audit::append(&view, &mut batch, actor, &event, self.config.retention.audit_entries)?;
        Ok((result, Drafted { batch, catalog, event, loose, arrivals, sequence }))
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
