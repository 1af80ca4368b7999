//! A token, of which only the hash is kept.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Digest;
use crate::name::Name;
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Does everything
    Operator,
    /// Changes one tenant's functions
    Deploy,
    /// Changes nothing
    Read,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TokenRecord {
    pub id: String,
    /// `None` for one that covers the whole server.
    pub tenant: Option<Name>,
    pub role: Role,
    pub note: String,
    pub created: Time,
    pub expires: Option<Time>,
    /// A plain hash will do, since a token is 256 random bits.
    pub hash: Digest,
}
