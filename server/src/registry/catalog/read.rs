//! Builds the catalog from what is stored. It reads no artifact, and no version that does not serve.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{Catalog, Function, Ready, Tenant};
use crate::name::Name;
use crate::registry::code::{Code, Source};
use crate::registry::records::{FunctionRecord, TokenRecord, Version};
use crate::registry::secrets::{Keyring, Secrets};
use crate::registry::store::{Table, View, numbered};

impl Catalog {
    pub(in crate::registry) fn read(view: &View, keys: &Keyring) -> Result<Self> {
        let mut secrets: HashMap<String, BTreeMap<_, _>> = HashMap::new();
        for entry in view.scan(Table::Secrets, "", None)? {
            let (key, sealed) = entry?;
            let (function, name) = split(&key)?;
            secrets
                .entry(function.to_owned())
                .or_default()
                .insert(name.to_owned(), keys.open(&key, &sealed)?);
        }

        let mut catalog = Self::default();
        for entry in view.scan(Table::Tenants, "", None)? {
            let (key, record) = entry?;
            let mut tenant = Tenant::new(name(&key)?, record);
            for entry in view.scan::<FunctionRecord>(Table::Functions, &format!("{key}/"), None)? {
                let (key, record) = entry?;
                let name = name(split(&key)?.1)?;
                let mut current = Vec::new();
                for number in record.current() {
                    let version = view.get(Table::Versions, &numbered(&key, number))?;
                    let version =
                        version.with_context(|| format!("version {number} of {key} is missing"))?;
                    current.push(
                        ready(&tenant.name, version, &current)
                            .with_context(|| format!("cannot serve {key}"))?,
                    );
                }
                anyhow::ensure!(
                    !current.is_empty(),
                    "the database is damaged: {key} has no version"
                );
                let secrets = Arc::new(Secrets::new(secrets.remove(&key).unwrap_or_default()));
                let function = Function::new(&tenant, &name, record, current, secrets);
                tenant.set_function(&name, Some(Arc::new(function)));
            }
            catalog.tenants.insert(tenant.name.clone(), Arc::new(tenant));
        }
        catalog.index_domains();

        let tokens = view.scan::<TokenRecord>(Table::Tokens, "", None)?;
        let tokens = tokens.map(|entry| entry.map(|(_, token)| (token.hash, Arc::new(token))));
        catalog.tokens = Arc::new(tokens.collect::<Result<_>>()?);
        Ok(catalog)
    }
}

fn ready(tenant: &Name, version: Version, siblings: &[Ready]) -> Result<Ready> {
    let source = Source::of(&version)?;
    let shared = siblings.iter().map(|(_, code)| code).find(|code| code.source == source);
    Ok((Arc::new(version), shared.cloned().unwrap_or_else(|| Code::new(tenant, source))))
}

fn split(key: &str) -> Result<(&str, &str)> {
    key.rsplit_once('/').with_context(|| format!("the database is damaged: it has the key {key:?}"))
}

fn name(text: &str) -> Result<Name> {
    text.parse().map_err(anyhow::Error::msg).context("the database is damaged")
}
