//! A function's secrets: sealed on disk, given to its guests, and kept out of its log.

mod keyring;
mod mask;

use std::collections::BTreeMap;

pub use self::keyring::{Keyring, Sealed};
use self::mask::Mask;
use crate::input::within;
use crate::time::Time;

pub const MAX_SECRET_BYTES: usize = 64 << 10;
const MAX_SECRETS: usize = 256;
const MAX_NAME_BYTES: usize = 128;

/// Neither this nor [`Secrets`] can be printed or serialised.
#[derive(Clone, PartialEq)]
pub struct Secret {
    pub value: String,
    pub updated: Time,
}

#[derive(Default)]
pub struct Secrets {
    by_name: BTreeMap<String, Secret>,
    pub mask: Mask,
}

impl Secrets {
    pub fn new(by_name: BTreeMap<String, Secret>) -> Self {
        Self { mask: Mask::new(by_name.values().map(|secret| secret.value.as_str())), by_name }
    }

    pub fn all(&self) -> &BTreeMap<String, Secret> {
        &self.by_name
    }

    pub fn check(&self) -> Result<(), String> {
        for (name, secret) in &self.by_name {
            let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
            let begins =
                name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
            if !begins || name.len() > MAX_NAME_BYTES || !name.bytes().all(allowed) {
                return Err(format!(
                    "{name:?} is not a valid name for a secret; use up to {MAX_NAME_BYTES} letters, digits, `_`, `-` \
                     and `.`, beginning with a letter or `_`"
                ));
            }
            if secret.value.contains('\0') {
                return Err("a secret is a variable, so it cannot hold NUL; encode it, for example as base64".into());
            }
        }
        within("the number of the function's secrets", self.by_name.len(), 0..=MAX_SECRETS)?;
        let bytes = self.by_name.values().map(|secret| secret.value.len()).sum();
        within("the size of the function's secrets in bytes", bytes, 0..=MAX_SECRET_BYTES)
    }
}
