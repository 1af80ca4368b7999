//! Creates, changes and deletes tenants.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Actor, Draft};
use crate::input;
use crate::name::Name;
use crate::registry::audit::Event;
use crate::registry::records::{TenantRecord, TenantSettings, random_id};
use crate::registry::store::Table;
use crate::registry::{Catalog, Error, Registry, Tenant, no_tenant};
use crate::time::Time;

pub enum TenantChange {
    /// All the settings. What is left out gets its default, except that a suspension stays.
    Put(Value),
    /// A JSON merge patch of them.
    Patch(Value),
}

impl Registry {
    /// Also says whether the tenant is new.
    pub async fn change_tenant(
        self: &Arc<Self>,
        actor: &Actor,
        name: Name,
        change: TenantChange,
    ) -> Result<(Arc<Tenant>, bool), Error> {
        self.commit(actor, move |draft| {
            let old = draft.catalog.tenants.get(&name).map(|old| old.record.settings.clone());
            let settings = settings(&name, old.as_ref(), change)?;
            check_domains(&draft.catalog, &name, &settings)?;
            let fresh =
                TenantRecord { id: random_id(), created: Time::now(), settings: settings.clone() };
            draft
                .catalog
                .tenants
                .entry(name.clone())
                .or_insert_with(|| Arc::new(Tenant::new(name.clone(), fresh)));
            draft.set_settings(&name, settings.clone())?;

            let action = match old.as_ref().map(|old| (old.suspended, settings.suspended)) {
                None => "tenant.create",
                Some((false, true)) => "tenant.suspend",
                Some((true, false)) => "tenant.resume",
                Some(_) => "tenant.update",
            };
            let tenant = draft.catalog.tenants[&name].clone();
            let event = Event::of_tenant(action, &tenant, json!(settings));
            Ok(((tenant, old.is_none()), event))
        })
        .await
    }

    /// Its usage and its audit entries stay, since they are the operator's.
    pub async fn delete_tenant(self: &Arc<Self>, actor: &Actor, name: Name) -> Result<(), Error> {
        self.commit(actor, move |draft| {
            let tenant = draft.catalog.tenants.remove(&name).ok_or_else(|| no_tenant(&name))?;
            draft.catalog.index_domains();
            draft.batch.delete(Table::Tenants, name.as_str());
            draft.erase(name.as_str(), tenant.functions.values());
            draft.revoke(|token| token.tenant.as_ref() == Some(&name));
            Ok((
                (),
                Event::of_tenant(
                    "tenant.delete",
                    &tenant,
                    json!({"functions": tenant.functions.len()}),
                ),
            ))
        })
        .await
    }
}

impl Draft<'_> {
    fn set_settings(&mut self, name: &Name, settings: TenantSettings) -> Result<(), Error> {
        let tenant = self.tenant(name)?;
        // A backend or a domain cannot be taken from under a function, which would have to stop or move.
        for release in tenant.functions.values().flat_map(|function| function.serving()) {
            settings.allows(&release.version.settings).map_err(|reason| {
                Error::Conflict(format!(
                    "change or delete the function {} first: {reason}",
                    release.function.name
                ))
            })?;
        }
        tenant.set_settings(settings);
        let record = tenant.record.clone();
        self.catalog.index_domains();
        Ok(self.batch.put(Table::Tenants, name.as_str(), &record)?)
    }
}

fn settings(
    name: &Name,
    old: Option<&TenantSettings>,
    change: TenantChange,
) -> Result<TenantSettings, Error> {
    let value = match change {
        TenantChange::Put(mut value) => {
            if value.get("suspended").is_none() {
                value["suspended"] = old.is_some_and(|old| old.suspended).into();
            }
            value
        }
        TenantChange::Patch(patch) => {
            let mut value = json!(old.ok_or_else(|| no_tenant(name))?);
            json_patch::merge(&mut value, &patch);
            value
        }
    };
    let settings: TenantSettings = input::typed(value).map_err(Error::Invalid)?;
    settings.check().map_err(Error::Invalid)?;
    Ok(settings)
}

fn check_domains(catalog: &Catalog, name: &Name, settings: &TenantSettings) -> Result<(), Error> {
    for other in catalog.tenants.values().filter(|other| other.name != *name) {
        for taken in &other.record.settings.domains {
            if let Some(domain) = settings.domains.iter().find(|domain| domain.overlaps(taken)) {
                return Err(Error::Conflict(format!(
                    "the domain {domain} overlaps {taken}, which the tenant {} has",
                    other.name
                )));
            }
        }
    }
    Ok(())
}
