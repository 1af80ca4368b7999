//! What is stored, and the rules for each kind of record. The admin API uses the same JSON.

mod address;
mod clock;
mod digest;
mod function;
mod network;
mod schedule;
mod tenant;
mod token;

pub use self::address::{
    Domain, Domains, MAX_HOST_BYTES, MAX_PREFIX_BYTES, MAX_SEGMENTS, Route, parents,
};
pub use self::clock::Precision;
pub use self::digest::Digest;
pub use self::function::{Bundle, FunctionRecord, Kept, Limits, Settings, Traffic, Version};
pub use self::network::{OutboundRule, PrivateRange};
pub use self::schedule::Schedule;
pub use self::tenant::{Ceilings, Quotas, TenantRecord, TenantSettings};
pub use self::token::{Role, TokenRecord};

/// A name that has never been given before, and tells nothing of the others.
pub fn random_id() -> String {
    hex::encode(rand::random::<[u8; 8]>())
}
