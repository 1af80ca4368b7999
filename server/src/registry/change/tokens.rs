//! Makes and revokes tokens.

use std::sync::Arc;

use serde_json::json;

use super::{Actor, Draft};
use crate::name::Name;
use crate::registry::audit::Event;
use crate::registry::records::{Role, TokenRecord, random_id};
use crate::registry::store::Table;
use crate::registry::{Digest, Error, Registry};
use crate::time::Time;

impl Registry {
    /// Returns the token itself, which is kept nowhere, with its record.
    pub async fn create_token(
        self: &Arc<Self>,
        actor: &Actor,
        tenant: Option<Name>,
        role: Role,
        expires: Option<Time>,
        note: String,
    ) -> Result<(String, Arc<TokenRecord>), Error> {
        // The prefix lets secret scanners recognise one.
        let token = format!("berth_{}", hex::encode(rand::random::<[u8; 32]>()));
        let hash = Digest::of(token.as_bytes());
        let record = Arc::new(TokenRecord {
            id: random_id(),
            tenant,
            role,
            note,
            created: Time::now(),
            expires,
            hash,
        });
        self.commit(actor, move |draft| {
            let event = draft.token_event("token.create", &record)?;
            draft.batch.put(Table::Tokens, &record.id, &record)?;
            Arc::make_mut(&mut draft.catalog.tokens).insert(hash, record.clone());
            Ok(((token.clone(), record.clone()), event))
        })
        .await
    }

    pub async fn revoke_token(
        self: &Arc<Self>,
        actor: &Actor,
        tenant: Option<Name>,
        id: String,
    ) -> Result<(), Error> {
        self.commit(actor, move |draft| {
            let revoked = draft.revoke(|token| token.id == id && token.tenant == tenant).pop();
            let record = revoked.ok_or_else(|| {
                let owner = tenant.as_ref().map_or("the server", Name::as_str);
                Error::NotFound(format!(
                    "{owner} has no token with that id; list its tokens to see their ids"
                ))
            })?;
            Ok(((), draft.token_event("token.revoke", &record)?))
        })
        .await
    }
}

impl Draft<'_> {
    pub(super) fn revoke(&mut self, goes: impl Fn(&TokenRecord) -> bool) -> Vec<Arc<TokenRecord>> {
        let revoked = Arc::make_mut(&mut self.catalog.tokens).extract_if(|_, token| goes(token));
        revoked
            .map(|(_, token)| token)
            .inspect(|token| self.batch.delete(Table::Tokens, &token.id))
            .collect()
    }

    fn token_event(&self, action: &'static str, token: &TokenRecord) -> Result<Event, Error> {
        let detail = json!({"id": token.id, "role": token.role, "expires": token.expires});
        let Some(name) = &token.tenant else { return Ok(Event::of_server(action, detail)) };
        Ok(Event::of_tenant(action, self.catalog.tenant(name)?, detail))
    }
}
