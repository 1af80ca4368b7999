//! The audit log: one entry for each change, committed with it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::store::{Batch, Table, View, number_of, numbered};
use super::{Actor, Error, Registry, Tenant};
use crate::name::Name;
use crate::time::Time;

/// Expiry does no more than this at a time, since changes wait for it.
const MAX_EXPIRED: usize = 10_000;

/// What a change did. It never holds a secret, a token or a variable's value.
pub(super) struct Event {
    pub action: &'static str,
    /// The name and the id.
    pub tenant: Option<(Name, String)>,
    pub function: Option<Name>,
    pub detail: Value,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    /// Each list numbers its own entries, so that a tenant learns nothing of the others.
    pub id: u64,
    time: Time,
    /// A token's id, `operator` or `server`.
    actor: String,
    action: String,
    tenant: Option<Name>,
    function: Option<Name>,
    #[schema(value_type = Object)]
    detail: Value,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    entry: AuditEntry,
    /// Its key in its tenant's index.
    index: Option<String>,
    by_tenant: bool,
}

impl Event {
    pub fn of_server(action: &'static str, detail: Value) -> Self {
        Self { action, tenant: None, function: None, detail }
    }

    pub fn of_tenant(action: &'static str, tenant: &Tenant, detail: Value) -> Self {
        Self {
            tenant: Some((tenant.name.clone(), tenant.record.id.clone())),
            ..Self::of_server(action, detail)
        }
    }

    /// What the server does by itself at start-up is left out, since it would bury the greeting.
    pub fn log(&self, actor: &Actor) {
        if matches!(actor, Actor::Server) {
            return;
        }
        tracing::info!(
            target: "berth::audit",
            actor = actor.id(),
            tenant = self.tenant.as_ref().map(|(name, _)| name.as_str()),
            function = self.function.as_ref().map(Name::as_str),
            detail = self.detail.to_string(),
            "{}", self.action
        );
    }
}

fn key(sequence: u64) -> String {
    format!("{sequence:020}")
}

/// How many changes have ever been made.
pub(super) fn sequence(view: &View) -> anyhow::Result<u64> {
    Ok(view.get(Table::Meta, "sequence")?.unwrap_or(0))
}

/// Adds the entry of a change, drops its tenant's oldest beyond `keep`, and returns its number.
pub(super) fn append(
    view: &View,
    batch: &mut Batch,
    actor: &Actor,
    event: &Event,
    keep: u64,
) -> anyhow::Result<u64> {
    let (id, mut index) = (sequence(view)? + 1, None);
    if let Some((_, tenant)) = &event.tenant {
        let mut entries = view.scan::<u64>(Table::AuditIndex, &format!("{tenant}/"), None)?;
        let last = entries.next_back().transpose()?;
        let number = last.as_ref().map_or(0, |(key, _)| number_of(key)) + 1;
        for entry in entries.chain(last.map(Ok)).take(MAX_EXPIRED) {
            let (place, id) = entry?;
            if number_of(&place) + keep > number {
                break;
            }
            batch.delete(Table::AuditIndex, &place);
            // A flood of its own changes must not push the operator's out of the server's list.
            if view.get::<Stored>(Table::Audit, &key(id))?.is_some_and(|stored| stored.by_tenant) {
                batch.delete(Table::Audit, &key(id));
            }
        }
        batch.put(Table::AuditIndex, index.insert(numbered(tenant, number)).as_str(), &id)?;
    }
    let entry = AuditEntry {
        id,
        time: Time::now(),
        actor: actor.id().to_owned(),
        action: event.action.to_owned(),
        tenant: event.tenant.as_ref().map(|(name, _)| name.clone()),
        function: event.function.clone(),
        detail: event.detail.clone(),
    };
    batch.put(
        Table::Audit,
        key(id),
        &Stored { entry, index, by_tenant: actor.tenant().is_some() },
    )?;
    batch.put(Table::Meta, "sequence", &id)?;
    Ok(id)
}

pub(super) fn expire(view: &View, batch: &mut Batch, before: Time) -> anyhow::Result<()> {
    for stored in view.scan::<Stored>(Table::Audit, "", None)?.take(MAX_EXPIRED) {
        let (key, Stored { entry, index, .. }) = stored?;
        if entry.time >= before {
            break;
        }
        batch.delete(Table::Audit, &key);
        index.inspect(|index| batch.delete(Table::AuditIndex, index));
    }
    Ok(())
}

impl Registry {
    /// How many changes have ever been made to this data folder.
    pub async fn changes(self: &Arc<Self>) -> Result<u64, Error> {
        self.read(sequence).await
    }

    /// The first `count` entries after the id `after`, of one tenant or of all.
    pub async fn audit(
        self: &Arc<Self>,
        tenant: Option<&Tenant>,
        after: u64,
        count: usize,
    ) -> Result<Vec<AuditEntry>, Error> {
        let tenant = tenant.map(|tenant| tenant.record.id.clone());
        self.read(move |view| {
            let Some(tenant) = tenant else {
                let entries = view.scan::<Stored>(Table::Audit, "", Some(&key(after)))?;
                return entries.take(count).map(|stored| Ok(stored?.1.entry)).collect();
            };
            let mut entries = Vec::new();
            for place in view
                .scan(Table::AuditIndex, &format!("{tenant}/"), Some(&numbered(&tenant, after)))?
                .take(count)
            {
                let (place, id) = place?;
                let stored = view.get::<Stored>(Table::Audit, &key(id))?;
                entries.extend(
                    stored.map(|stored| AuditEntry { id: number_of(&place), ..stored.entry }),
                );
            }
            Ok(entries)
        })
        .await
    }
}
