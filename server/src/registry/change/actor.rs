//! Who makes a change, and whether they may.

use std::sync::Arc;

use crate::name::Name;
use crate::registry::records::{Role, TokenRecord};
use crate::registry::{Catalog, Error};
use crate::time::Time;

/// Who is calling.
#[derive(Clone)]
pub enum Actor {
    /// The server itself, at start-up.
    Server,
    /// The holder of the operator's own token.
    Operator,
    Token(Arc<TokenRecord>),
}

impl Actor {
    pub fn id(&self) -> &str {
        match self {
            Self::Server => "server",
            Self::Operator => "operator",
            Self::Token(token) => &token.id,
        }
    }

    pub fn role(&self) -> Role {
        self.token().map_or(Role::Operator, |token| token.role)
    }

    /// The only tenant that it may see, if it may not see all.
    pub fn tenant(&self) -> Option<&Name> {
        self.token()?.tenant.as_ref()
    }

    /// Whether its token is neither revoked nor expired.
    pub fn is_valid(&self, catalog: &Catalog) -> bool {
        self.token().is_none_or(|token| {
            catalog.tokens.contains_key(&token.hash)
                && token.expires.is_none_or(|expires| Time::now() < expires)
        })
    }

    /// It is asked again at the commit, since a deploy can outlast a token.
    pub fn may_write(&self, catalog: &Catalog) -> Result<(), Error> {
        let tenant = self.tenant().and_then(|name| catalog.tenants.get(name));
        let reason = if !self.is_valid(catalog) {
            "the token has been revoked or has expired"
        } else if self.role() == Role::Read {
            "this token is read-only; use one with the role deploy"
        } else if tenant.is_some_and(|tenant| tenant.record.settings.suspended) {
            "the tenant is suspended; ask the operator to resume it"
        } else {
            return Ok(());
        };
        Err(Error::Forbidden(reason.to_owned()))
    }

    fn token(&self) -> Option<&TokenRecord> {
        if let Self::Token(token) = self { Some(token) } else { None }
    }
}
