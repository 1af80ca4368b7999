//! Sets and deletes secrets, and seals them all again under a new key.

use std::sync::Arc;

use serde_json::json;

use super::{Actor, Draft, Target};
use crate::registry::audit::Event;
use crate::registry::secrets::{Sealed, Secret, Secrets};
use crate::registry::store::{Table, node};
use crate::registry::{Error, Keyring, Registry};
use crate::time::Time;

impl Registry {
    /// Sets a secret or, with no `value`, deletes it. Says whether it existed.
    pub async fn set_secret(
        self: &Arc<Self>,
        actor: &Actor,
        target: Target,
        name: String,
        value: Option<(String, Time)>,
    ) -> Result<bool, Error> {
        self.commit(actor, move |draft| {
            let (tenant, function) = target.existing(&draft.catalog)?;
            let (mut all, place) =
                (function.secrets.all().clone(), format!("{}/{name}", target.key()));
            let existed = all.remove(&name).is_some();
            let action = match value.clone().map(|(value, updated)| Secret { value, updated }) {
                Some(secret) => {
                    let sealed = draft.sealing_keys()?.seal(&place, &secret)?;
                    draft.batch.put(Table::Secrets, &place, &sealed)?;
                    all.insert(name.clone(), secret);
                    "secret.set"
                }
                None if existed => {
                    draft.batch.delete(Table::Secrets, &place);
                    "secret.delete"
                }
                None => {
                    return Err(Error::NotFound(format!(
                        "{} has no secret {name:?}",
                        target.key()
                    )));
                }
            };
            let secrets = Secrets::new(all);
            secrets.check().map_err(Error::Invalid)?;
            let function = Arc::new(function.renewed(&tenant, Arc::new(secrets)));
            draft.tenant(&target.tenant)?.set_function(&target.name, Some(function));
            Ok((existed, target.event(action, &tenant, json!({"name": name}))))
        })
        .await
    }

    /// Returns the new key's id, and how many secrets it now seals. The key file gets it first, so
    /// that a crash at any point leaves every secret readable. A cluster makes no key, and moves to the first
    /// that this node was given.
    pub async fn rotate_key(self: &Arc<Self>, actor: &Actor) -> Result<(String, usize), Error> {
        self.commit(actor, |draft| {
            let (first, used) = (draft.keys.current(), draft.sealing_keys()?.current());
            if draft.registry.replica.is_none() {
                draft.keys.add_key().map_err(|error| Error::Conflict(format!("{error:#}")))?;
            } else if first == used {
                return Err(Error::Conflict(
                    "a cluster makes no key by itself; first restart every node with the keys NEW,OLD".into(),
                ));
            } else {
                draft.batch.put(Table::Meta, node::KEY, &first)?;
            }
            draft.reseal()
        })
        .await
    }

    /// Finishes a rotation that was cut short, or that the operator began by supplying a new key.
    pub(in crate::registry) fn reseal_at_start(&self) -> Result<(), Error> {
        let current = self.writer.lock().keys.current();
        let mut secrets = self.store.view()?.scan::<Sealed>(Table::Secrets, "", None)?;
        if secrets.any(|entry| entry.is_ok_and(|(_, sealed)| Some(sealed.key) != current)) {
            self.commit_now(&Actor::Server, &|draft: &mut Draft<'_>| draft.reseal())?;
        }
        Ok(())
    }
}

impl Draft<'_> {
    /// While nodes are restarted with a new key, all of them go on sealing with the old.
    fn sealing_keys(&self) -> anyhow::Result<Keyring> {
        match self.view.get::<String>(Table::Meta, node::KEY)? {
            Some(id) => self.keys.preferring(&id),
            None => Ok(self.keys.clone()),
        }
    }

    fn reseal(&mut self) -> Result<((String, usize), Event), Error> {
        let (key, mut count) = (self.keys.current().unwrap_or_default(), 0);
        for entry in self.view.scan(Table::Secrets, "", None)? {
            let (place, sealed) = entry?;
            let sealed = self.keys.seal(&place, &self.keys.open(&place, &sealed)?)?;
            self.batch.put(Table::Secrets, place, &sealed)?;
            count += 1;
        }
        let event = Event::of_server("key.rotate", json!({"key": key, "secrets": count}));
        Ok(((key, count), event))
    }
}
