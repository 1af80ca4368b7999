//! Creates, changes and deletes tenants.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Actor, Draft, Precondition, Target};
use crate::input;
use crate::name::Name;
use crate::registry::audit::Event;
use crate::registry::records::{Domains, TenantRecord, TenantSettings, Traffic, random_id};
use crate::registry::store::Table;
use crate::registry::{Catalog, Error, Registry, Tenant, no_tenant};
use crate::time::Time;

#[derive(Clone)]
pub enum TenantChange {
    /// All the settings. What is left out gets its default, except that a suspension stays.
    Put(Value),
    /// A JSON merge patch of them.
    Patch(Value),
    /// The defaults, unless another node has just made it.
    Ensure,
}

impl Registry {
    /// Also says whether the tenant is new. Without `stop`, a change that a serving function does not fit is refused.
    pub async fn change_tenant(
        self: &Arc<Self>,
        actor: &Actor,
        name: Name,
        change: TenantChange,
        stop: bool,
    ) -> Result<(Arc<Tenant>, bool), Error> {
        self.commit(actor, move |draft| {
            let old = draft.catalog.tenants.get(&name).map(|old| old.record.settings.clone());
            let settings = settings(&name, old.as_ref(), change.clone())?;
            check_domains(&draft.catalog, &name, &settings)?;
            let fresh =
                TenantRecord { id: random_id(), created: Time::now(), settings: settings.clone() };
            draft
                .catalog
                .tenants
                .entry(name.clone())
                .or_insert_with(|| Arc::new(Tenant::new(name.clone(), fresh)));
            let misfits = Misfits::of(draft.tenant(&name)?, &settings);
            if !stop {
                misfits.refuse()?;
            }
            let stopped = misfits.names();
            stopped.iter().try_for_each(|function| draft.stop(&name, function))?;
            draft.set_settings(&name, settings.clone())?;

            let action = match old.as_ref().map(|old| (old.suspended, settings.suspended)) {
                None => "tenant.create",
                Some((false, true)) => "tenant.suspend",
                Some((true, false)) => "tenant.resume",
                Some(_) => "tenant.update",
            };
            let tenant = draft.catalog.tenants[&name].clone();
            let mut detail = json!(settings);
            if !stopped.is_empty() {
                detail["stopped"] = json!(stopped);
            }
            let event = Event::of_tenant(action, &tenant, detail);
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

/// The serving functions that a tenant's next settings do not allow, under the reason.
struct Misfits(BTreeMap<String, BTreeSet<Name>>);

impl Misfits {
    fn of(tenant: &Tenant, settings: &TenantSettings) -> Self {
        let mut all: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        let domains = Domains::from_iter(&settings.domains);
        for release in tenant.functions.values().flat_map(|function| function.serving()) {
            if let Err(reason) = settings.allows_within(&domains, &release.version.settings) {
                all.entry(reason).or_default().insert(release.function.name.clone());
            }
        }
        Self(all)
    }

    fn names(&self) -> BTreeSet<Name> {
        self.0.values().flatten().cloned().collect()
    }

    fn refuse(&self) -> Result<(), Error> {
        if self.0.is_empty() {
            return Ok(());
        }
        let sentences = self.0.iter().map(|(reason, names)| {
            let names: Vec<_> = names.iter().map(Name::as_str).collect();
            format!("{} would stop, since {reason}; ", names.join(", "))
        });
        let advice = "move those first, or go ahead with ?stop=true or --stop".to_owned();
        let detail = sentences.chain([advice]).collect();
        Err(Error::Stopping { detail, functions: self.names().into_iter().collect() })
    }
}

impl Draft<'_> {
    /// Takes all of a function's traffic away, and keeps its versions.
    fn stop(&mut self, tenant: &Name, name: &Name) -> Result<(), Error> {
        let (tenant, name) = (tenant.clone(), name.clone());
        let target = Target { tenant, name, precondition: Precondition::default() };
        let mut record = target.existing(&self.catalog)?.1.record.clone();
        record.release(Traffic::new());
        self.save(&target, record, None, &[]).map(drop)
    }

    fn set_settings(&mut self, name: &Name, settings: TenantSettings) -> Result<(), Error> {
        let tenant = self.tenant(name)?;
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
        TenantChange::Ensure => return Ok(old.cloned().unwrap_or_default()),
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
    if settings.domains.is_empty() {
        return Ok(());
    }
    let others = catalog.tenants.values().filter(|other| other.name != *name);
    let taken = others.clone().flat_map(|other| &other.record.settings.domains);
    let (wanted, all_taken) =
        (Domains::from_iter(&settings.domains), Domains::from_iter(taken.clone()));
    let below = settings.domains.iter().filter_map(|own| Some((own, all_taken.covering(own)?)));
    let above = taken.filter_map(|taken| Some((wanted.covering(taken)?, taken)));
    let Some((domain, taken)) = below.chain(above).next() else { return Ok(()) };
    let holders = others.filter(|other| other.record.settings.domains.contains(taken));
    let holder: String = holders.map(|holder| holder.name.as_str()).take(1).collect();
    Err(Error::Conflict(format!(
        "the domain {domain} overlaps {taken}, which the tenant {holder} has"
    )))
}
