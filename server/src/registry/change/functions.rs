//! Moves a function's traffic, and deletes it or its versions.

use std::sync::Arc;

use serde_json::json;

use super::{Actor, Target};
use crate::registry::catalog::{Ready, code_for};
use crate::registry::code::Source;
use crate::registry::records::Traffic;
use crate::registry::{Error, Function, Registry};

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
            let code = code_for(&target.tenant, Source::of(&version)?, Some(&function), &loaded);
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
