//! Moves a function's traffic, and deletes it or its versions.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Actor, Draft};
use crate::name::Name;
use crate::registry::audit::Event;
use crate::registry::catalog::Ready;
use crate::registry::code::{Code, Source};
use crate::registry::records::{FunctionRecord, Kept, Traffic, Version, random_id};
use crate::registry::store::{Table, View, function_key, numbered};
use crate::registry::{Catalog, Error, Function, Registry, Tenant, no_tenant};

/// What the caller believes of the function: `If-Match` and `If-None-Match`, without their quotes.
#[derive(Clone, Default)]
pub struct Precondition {
    pub one_of: Option<Vec<String>>,
    pub none_of: Vec<String>,
}

/// The function that a change is for.
#[derive(Clone)]
pub struct Target {
    pub tenant: Name,
    pub name: Name,
    pub precondition: Precondition,
}

impl Target {
    pub(super) fn key(&self) -> String {
        function_key(&self.tenant, &self.name)
    }

    /// The tenant, and the function if it exists, provided that the precondition holds.
    pub fn find<'a>(
        &self,
        catalog: &'a Catalog,
    ) -> Result<(&'a Arc<Tenant>, Option<&'a Arc<Function>>), Error> {
        let tenant = catalog.tenants.get(&self.tenant).ok_or_else(|| no_tenant(&self.tenant))?;
        let (function, key) = (tenant.functions.get(&self.name), self.key());
        let matches = |tag: &String| {
            function.is_some_and(|function| {
                [&function.record.revision, &function.record.latest.to_string(), "*"]
                    .contains(&tag.as_str())
            })
        };
        let Precondition { one_of, none_of } = &self.precondition;
        if one_of.as_ref().is_none_or(|tags| tags.iter().any(matches))
            && !none_of.iter().any(matches)
        {
            return Ok((tenant, function));
        }
        Err(Error::Stale(match function.map(|function| &function.record) {
            Some(FunctionRecord { latest, revision, .. }) => {
                format!(
                    "{key} is now at version {latest} and revision {revision}; look at it, and try again"
                )
            }
            None => format!("{key} does not exist"),
        }))
    }

    pub(super) fn existing(
        &self,
        catalog: &Catalog,
    ) -> Result<(Arc<Tenant>, Arc<Function>), Error> {
        let tenant = catalog.tenants.get(&self.tenant).ok_or_else(|| no_tenant(&self.tenant))?;
        let function = tenant.function(&self.name)?;
        self.find(catalog).map(|_| (tenant.clone(), function.clone()))
    }

    pub(super) fn version(&self, view: &View, number: u64) -> Result<Version, Error> {
        view.get(Table::Versions, &numbered(&self.key(), number))?
            .ok_or_else(|| self.no_version(number))
    }

    pub fn no_version(&self, number: u64) -> Error {
        Error::NotFound(format!(
            "{} has no version {number}; list its versions to see which are kept",
            self.key()
        ))
    }

    /// Code from `source`: what `function` or `others` have already, if they do.
    pub(super) fn code(
        &self,
        source: Source,
        function: Option<&Arc<Function>>,
        others: &[Ready],
    ) -> Arc<Code> {
        let other = others.iter().map(|(_, code)| code).find(|code| code.source == source).cloned();
        other.or_else(|| function?.code(source)).unwrap_or_else(|| Code::new(&self.tenant, source))
    }

    pub(super) fn event(&self, action: &'static str, tenant: &Tenant, detail: Value) -> Event {
        Event { function: Some(self.name.clone()), ..Event::of_tenant(action, tenant, detail) }
    }
}

impl Registry {
    /// Every version is loaded before it gets a request.
    pub async fn set_traffic(
        self: &Arc<Self>,
        actor: &Actor,
        target: Target,
        traffic: Traffic,
    ) -> Result<Arc<Function>, Error> {
        let catalog = self.catalog.load_full();
        actor.may_write(&catalog)?;
        let (tenant, function) = target.existing(&catalog)?;
        drop(catalog);
        let _turn = tenant.long_call()?;
        let mut loaded: Vec<Ready> = Vec::new();
        for &number in traffic.keys() {
            let stored = target.clone();
            let version = self
                .blocking(move |registry| stored.version(&registry.store.view()?, number))
                .await?;
            tenant.admits(&function.state.name, &version.settings)?;
            let code = target.code(Source::of(&version)?, Some(&function), &loaded);
            let limits = version.settings.limits.under(&tenant.record.settings.quotas.limits);
            self.load(&code, None, limits.memory_bytes()).await?;
            loaded.push((Arc::new(version), code));
        }
        self.commit(actor, move |draft| {
            let (tenant, function) = target.existing(&draft.catalog)?;
            let mut record = function.record.clone();
            let detail = json!({"from": record.traffic, "to": traffic});
            record.release(traffic.clone());
            let function = draft.save(&target, record, None, &loaded)?;
            Ok((function, target.event("function.traffic", &tenant, detail)))
        })
        .await
    }

    pub async fn delete_version(
        self: &Arc<Self>,
        actor: &Actor,
        target: Target,
        number: u64,
    ) -> Result<(), Error> {
        self.commit(actor, move |draft| {
            let (tenant, function) = target.existing(&draft.catalog)?;
            let mut record = function.record.clone();
            record.remove(number).ok_or_else(|| target.no_version(number))?;
            if record.traffic.contains_key(&number) || record.versions.is_empty() {
                return Err(Error::Conflict(format!(
                    "version {number} takes traffic or is the only one; move the traffic first, or delete the function"
                )));
            }
            draft.save(&target, record, None, &[])?;
            Ok(((), target.event("version.delete", &tenant, json!({"version": number}))))
        })
        .await
    }

    /// Its requests in flight finish, within their limits.
    pub async fn delete_function(
        self: &Arc<Self>,
        actor: &Actor,
        target: Target,
    ) -> Result<(), Error> {
        self.commit(actor, move |draft| {
            let (tenant, function) = target.existing(&draft.catalog)?;
            draft.tenant(&target.tenant)?.set_function(&target.name, None);
            draft.erase(&target.key(), [&function]);
            Ok((
                (),
                target.event(
                    "function.delete",
                    &tenant,
                    json!({"versions": function.record.versions.len()}),
                ),
            ))
        })
        .await
    }
}

impl Draft<'_> {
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
            let code =
                target.code(Source::of(&version)?, old.as_ref(), &[loaded, &current].concat());
            current.push((Arc::new(version), code));
        }

        let key = target.key();
        let versions = old.iter().flat_map(|old| &old.record.versions);
        for (&number, kept) in versions.filter(|(number, _)| !record.versions.contains_key(number))
        {
            self.batch.delete(Table::Versions, &numbered(&key, number));
            self.loose.extend(kept.digests());
        }
        if let Some(new) = new {
            self.batch.put(Table::Versions, numbered(&key, new.number), new)?;
        }
        record.revision = random_id();
        self.batch.put(Table::Functions, key, &record)?;

        let secrets = old.map(|old| old.secrets.clone()).unwrap_or_default();
        let function = Arc::new(Function::new(&tenant, &target.name, record, current, secrets));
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
