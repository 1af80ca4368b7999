//! A change while it is being worked out, on a copy of the catalog.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Actor, Target, Writer};
use crate::name::Name;
use crate::registry::audit::{self, Event};
use crate::registry::catalog::{Ready, code_for};
use crate::registry::code::Source;
use crate::registry::records::{FunctionRecord, Kept, Version, random_id};
use crate::registry::store::{Batch, Table, View, numbered};
use crate::registry::{
    Catalog, Digest, Error, Function, Keyring, Registry, Staged, Tenant, no_tenant,
};

/// A change that nobody can see yet.
pub(in crate::registry) struct Draft<'a> {
    pub(super) registry: &'a Registry,
    pub(super) keys: &'a mut Keyring,
    /// What is stored, without this change.
    pub(super) view: View,
    pub(super) batch: Batch,
    pub(super) catalog: Catalog,
    /// Artifacts that may be of no more use once it is made.
    pub(super) loose: HashSet<Digest>,
    /// Those that it is the first to need.
    pub(super) arrivals: Vec<Staged>,
}

impl Draft<'_> {
    pub(super) fn tenant(&mut self, name: &Name) -> Result<&mut Tenant, Error> {
        self.catalog.tenants.get_mut(name).map(Arc::make_mut).ok_or_else(|| no_tenant(name))
    }

    /// Stores a function's next `record`, and any version that is `new` in it, and drops those that it
    /// no longer has. The code of its current versions is taken from `loaded` where that has it.
    pub(super) fn save(
        &mut self,
        target: &Target,
        mut record: FunctionRecord,
        new: Option<&Version>,
        loaded: &[Ready],
    ) -> Result<Arc<Function>, Error> {
        let (tenant, old) =
            target.find(&self.catalog).map(|(tenant, old)| (tenant.clone(), old.cloned()))?;
        let mut current: Vec<Ready> = Vec::new();
        for number in record.current() {
            let given = new.filter(|new| new.number == number).cloned();
            let version = given.map_or_else(|| target.version(&self.view, number), Ok)?;
            if record.traffic.contains_key(&number) {
                tenant.admits(&target.name, &version.settings)?;
            }
            let code = code_for(
                &target.tenant,
                Source::of(&version)?,
                old.as_ref(),
                &[loaded, &current].concat(),
            );
            current.push((Arc::new(version), code));
        }

        let (key, kept) = (target.key(), record.versions.values().flat_map(Kept::digests));
        let still_needed: HashSet<_> = kept.collect();
        let versions = old.iter().flat_map(|old| &old.record.versions);
        for (&number, kept) in versions.filter(|(number, _)| !record.versions.contains_key(number))
        {
            self.batch.delete(Table::Versions, &numbered(&key, number));
            self.loose.extend(kept.digests().filter(|digest| !still_needed.contains(digest)));
        }
        if let Some(new) = new {
            self.batch.put(Table::Versions, numbered(&key, new.number), new)?;
        }
        record.revision = random_id();
        self.batch.put(Table::Functions, key, &record)?;

        let secrets = old.map(|old| old.secrets.clone()).unwrap_or_default();
        let function = Arc::new(Function::new(&tenant, &target.name, record, current, secrets));
        // While it is held, changing the tenant would copy it.
        drop(tenant);
        self.tenant(&target.tenant)?.set_function(&target.name, Some(function.clone()));
        Ok(function)
    }

    /// Deletes the records of `functions`, which are all those at or under `key`.
    pub(super) fn erase<'f>(
        &mut self,
        key: &str,
        functions: impl IntoIterator<Item = &'f Arc<Function>>,
    ) {
        for table in [Table::Functions, Table::Versions, Table::Secrets, Table::Activity] {
            self.batch.delete(table, key);
        }
        let versions = functions.into_iter().flat_map(|function| function.record.versions.values());
        self.loose.extend(versions.flat_map(Kept::digests));
    }
}

/// A change that is ready to be made.
pub(in crate::registry) struct Drafted {
    pub batch: Batch,
    pub catalog: Catalog,
    pub event: Event,
    pub loose: HashSet<Digest>,
    pub arrivals: Vec<Staged>,
    /// The number of its audit entry.
    pub(super) sequence: u64,
}

/// Drafts a change on the present records. In a cluster it is asked again if another node's comes first.
pub(in crate::registry) trait Change<T>:
    Fn(&mut Draft<'_>) -> Result<(T, Event), Error>
{
}

impl<T, F: Fn(&mut Draft<'_>) -> Result<(T, Event), Error>> Change<T> for F {}

impl Registry {
    pub(in crate::registry) fn draft<T>(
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
}
