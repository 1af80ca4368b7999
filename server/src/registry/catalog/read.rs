//! Brings a catalog into line with what is stored. It reads no artifact, and no version that does not serve.
//!
//! What has not changed stays as it is, and so do the accounts, the log and the loaded code of what has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;

use super::{Catalog, Function, Ready, Release, Tenant, code_for};
use crate::name::Name;
use crate::registry::code::{Code, Source};
use crate::registry::records::{FunctionRecord, TenantRecord, TokenRecord, Version};
use crate::registry::secrets::{Keyring, Secrets};
use crate::registry::store::{Batch, Table, View, function_key, numbered};

pub struct Reader<'a> {
    view: &'a View,
    keys: &'a Keyring,
    /// Whether a request for this code would not have to wait for the compiler.
    is_compiled: &'a dyn Fn(&Code) -> bool,
    /// The tenants that have been read again.
    pub tenants: Vec<Name>,
    /// The functions that have been replaced or removed.
    pub replaced: Vec<Arc<Function>>,
    /// The new ones that need compiling.
    pub uncompiled: Vec<Arc<Function>>,
}

/// Some of a tenant's functions, or with `None` all.
type Chosen = Option<BTreeSet<Name>>;

impl<'a> Reader<'a> {
    pub fn new(view: &'a View, keys: &'a Keyring, is_compiled: &'a dyn Fn(&Code) -> bool) -> Self {
        let (tenants, replaced, uncompiled) = Default::default();
        Self { view, keys, is_compiled, tenants, replaced, uncompiled }
    }

    pub fn everything(&mut self, catalog: &mut Catalog) -> Result<()> {
        let mut names = self.names(Table::Tenants, "")?;
        names.extend(catalog.tenants.keys().cloned());
        names.into_iter().try_for_each(|name| self.tenant(catalog, name, None))?;
        catalog.index_domains();
        self.tokens(catalog)
    }

    /// Reads only what `batch` may have changed.
    pub fn after(&mut self, catalog: &mut Catalog, batch: &Batch) -> Result<()> {
        let mut touched: BTreeMap<Name, Chosen> = BTreeMap::new();
        for (table, key) in batch.keys() {
            if !matches!(table, Table::Tenants | Table::Functions | Table::Secrets) {
                continue;
            }
            let mut parts = key.split('/').filter(|part| !part.is_empty()).map(name);
            let Some(tenant) = parts.next() else { return self.everything(catalog) };
            let chosen = touched.entry(tenant?).or_insert(Some(BTreeSet::new()));
            match (parts.next().transpose()?, chosen.as_mut()) {
                (Some(function), Some(chosen)) => _ = chosen.insert(function),
                (None, _) if table != Table::Tenants => *chosen = None,
                _ => {}
            }
        }
        touched.into_iter().try_for_each(|(name, chosen)| self.tenant(catalog, name, chosen))?;
        let touches = |wanted| batch.keys().any(|(table, _)| table == wanted);
        if touches(Table::Tenants) {
            catalog.index_domains();
        }
        if touches(Table::Tokens) { self.tokens(catalog) } else { Ok(()) }
    }

    fn names(&self, table: Table, prefix: &str) -> Result<BTreeSet<Name>> {
        let all = self.view.scan::<IgnoredAny>(table, prefix, None)?;
        all.map(|entry| name(&entry?.0[prefix.len()..])).collect()
    }

    fn tokens(&self, catalog: &mut Catalog) -> Result<()> {
        let tokens = self.view.scan::<TokenRecord>(Table::Tokens, "", None)?;
        let tokens = tokens.map(|entry| entry.map(|(_, token)| (token.hash, Arc::new(token))));
        catalog.tokens = Arc::new(tokens.collect::<Result<_>>()?);
        Ok(())
    }

    fn tenant(&mut self, catalog: &mut Catalog, name: Name, chosen: Chosen) -> Result<()> {
        self.tenants.push(name.clone());
        let record = self.view.get::<TenantRecord>(Table::Tenants, name.as_str())?;
        let mut old = catalog.tenants.remove(&name);
        let gone =
            old.take_if(|old| record.as_ref().is_none_or(|record| record.id != old.record.id));
        self.replaced.extend(gone.iter().flat_map(|gone| gone.functions.values().cloned()));
        let Some(record) = record else { return Ok(()) };
        let chosen = chosen.filter(|_| old.is_some());
        let mut tenant =
            old.map_or_else(|| Tenant::new(name.clone(), record.clone()), Arc::unwrap_or_clone);
        tenant.set_settings(record.settings);

        let all = || {
            let mut all = self.names(Table::Functions, &format!("{name}/"))?;
            all.extend(tenant.functions.keys().cloned());
            anyhow::Ok(all)
        };
        for function in chosen.map_or_else(all, Ok)? {
            let key = function_key(&name, &function);
            self.function(&mut tenant, &function, &key)
                .with_context(|| format!("cannot serve {key}"))?;
        }
        catalog.tenants.insert(name, Arc::new(tenant));
        Ok(())
    }

    fn function(&mut self, tenant: &mut Tenant, name: &Name, key: &str) -> Result<()> {
        let old = tenant.functions.get(name).cloned();
        let Some(record) = self.view.get::<FunctionRecord>(Table::Functions, key)? else {
            self.replaced.extend(old);
            tenant.set_function(name, None);
            return Ok(());
        };
        let mut secrets = BTreeMap::new();
        for entry in self.view.scan(Table::Secrets, &format!("{key}/"), None)? {
            let (place, sealed) = entry?;
            secrets.insert(place[key.len() + 1..].to_owned(), self.keys.open(&place, &sealed)?);
        }
        if old.as_ref().is_some_and(|old| {
            old.record.revision == record.revision && *old.secrets.all() == secrets
        }) {
            return Ok(());
        }

        let mut current: Vec<Ready> = Vec::new();
        for number in record.current() {
            let version = self
                .version(key, number)?
                .with_context(|| format!("version {number} is missing"))?;
            let code = code_for(&tenant.name, Source::of(&version)?, old.as_ref(), &current);
            current.push((Arc::new(version), code));
        }
        ensure!(!current.is_empty(), "the database is damaged: it has no version");
        let function =
            Function::new(tenant, name, record, current, Arc::new(Secrets::new(secrets)));
        let is_compiled = function.serving().all(|release| (self.is_compiled)(&release.code));
        let standby = old.as_deref().filter(|_| !is_compiled).map(|old| self.standby(key, old));
        let function = Arc::new(function.with_standby(tenant, standby.transpose()?.flatten()));
        self.uncompiled.extend((!is_compiled).then(|| function.clone()));
        self.replaced.extend(old);
        tenant.set_function(name, Some(function));
        Ok(())
    }

    fn version(&self, key: &str, number: u64) -> Result<Option<Version>> {
        self.view.get(Table::Versions, &numbered(key, number))
    }

    /// What `old` serves, unless that has been deleted. Another function may have its name and number by now.
    fn standby(&self, key: &str, old: &Function) -> Result<Option<Ready>> {
        let serving = old.serving().next().map(|_| old.standby.as_ref().unwrap_or(old.main()));
        let Some(release) = serving.filter(|release| (self.is_compiled)(&release.code)) else {
            return Ok(None);
        };
        let is_it = |kept: &Version| {
            (kept.created, kept.digest) == (release.version.created, release.version.digest)
        };
        Ok(self
            .version(key, release.version.number)?
            .filter(is_it)
            .map(|_| Release::ready(release)))
    }
}

fn name(text: &str) -> Result<Name> {
    text.parse().map_err(anyhow::Error::msg).context("the database is damaged")
}
