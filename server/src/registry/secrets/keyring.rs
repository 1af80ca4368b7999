//! The keys that seal secrets. The first seals, and the rest open what they sealed earlier.

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use hex::FromHex;
use serde::{Deserialize, Serialize};

use super::Secret;
use crate::folder::write_beside;
use crate::input;
use crate::registry::Digest;
use crate::time::Time;

const VARIABLE: &str = "BERTH_SECRETS_KEY";

/// A secret as it is stored: XChaCha20-Poly1305, bound to the key of its record.
#[derive(Serialize, Deserialize)]
pub struct Sealed {
    /// The id of the key.
    pub key: String,
    nonce: String,
    ciphertext: String,
    updated: Time,
}

#[derive(Clone, Default)]
pub struct Keyring {
    keys: Vec<[u8; 32]>,
    /// `None` if the keys came from the environment.
    file: Option<PathBuf>,
}

fn id(key: &[u8; 32]) -> String {
    Digest::of(key).hex()[..16].to_owned()
}

impl Keyring {
    /// The keys in `BERTH_SECRETS_KEY`, or else those in `file`, which may be missing.
    pub fn find(file: &Path) -> Result<Self> {
        if let Some(text) = env::var(VARIABLE).ok().filter(|text| !text.is_empty()) {
            return Ok(Self { keys: parse(&text).context(VARIABLE)?, file: None });
        }
        let keys = match fs::read(file) {
            Err(error) if error.kind() == NotFound => Ok(Vec::new()),
            read => read
                .map_err(Into::into)
                .and_then(|bytes| parse(&input::text(&bytes).map_err(anyhow::Error::msg)?)),
        };
        Ok(Self {
            keys: keys.with_context(|| format!("cannot read {}", file.display()))?,
            file: Some(file.to_owned()),
        })
    }

    /// The id of the key that seals.
    pub fn current(&self) -> Option<String> {
        self.keys.first().map(id)
    }

    /// A node of a cluster makes no key.
    pub fn check_given(&self) -> Result<()> {
        ensure!(
            !self.keys.is_empty(),
            "every node of a cluster needs the same secrets key, which NATS never holds; make one with \
             `openssl rand -hex 32`, and give it in {VARIABLE} or secrets.key_file"
        );
        Ok(())
    }

    pub fn ids(&self) -> Vec<String> {
        self.keys.iter().map(id).collect()
    }

    /// The same keys, sealing with the one that has this id.
    pub fn preferring(&self, wanted: &str) -> Result<Self> {
        let mut keys = self.keys.clone();
        let place = keys.iter().position(|key| id(key) == wanted).with_context(|| {
            format!(
                "the cluster's secrets key has the id {wanted}, and is not in {}",
                self.source()
            )
        })?;
        keys.swap(0, place);
        Ok(Self { keys, file: self.file.clone() })
    }

    fn source(&self) -> String {
        self.file.as_ref().map_or(VARIABLE.into(), |file| file.display().to_string())
    }

    /// Puts a new key first, once the file has it.
    pub fn add_key(&mut self) -> Result<()> {
        let file = self.file.as_ref().with_context(|| {
            format!("the key comes from {VARIABLE}; to rotate it, restart with {VARIABLE}=NEW,OLD")
        })?;
        let next =
            Self { keys: [&[rand::random()], &self.keys[..]].concat(), file: Some(file.clone()) };
        next.save(file)?;
        *self = next;
        Ok(())
    }

    /// Writes keys that came from a file to another. Those from the environment stay off the disk.
    pub fn save(&self, file: &Path) -> Result<()> {
        if self.file.is_none() || self.keys.is_empty() {
            return Ok(());
        }
        let text: String = self
            .keys
            .iter()
            .map(|key| format!("{} # id {}\n", hex::encode(key), id(key)))
            .collect();
        write_beside(file, text.as_bytes())
            .with_context(|| format!("cannot write the secrets key to {}", file.display()))
    }

    /// `place` is the key of the secret's record, so that it cannot be moved to another.
    pub fn seal(&self, place: &str, secret: &Secret) -> Result<Sealed> {
        let (key, nonce) =
            (self.keys.first().context("there is no secrets key")?, rand::random::<[u8; 24]>());
        let payload = Payload { msg: secret.value.as_bytes(), aad: place.as_bytes() };
        let ciphertext = XChaCha20Poly1305::new(key.into()).encrypt(&nonce.into(), payload);
        let ciphertext = hex::encode(ciphertext.map_err(|_| anyhow!("cannot seal {place}"))?);
        Ok(Sealed { key: id(key), nonce: hex::encode(nonce), ciphertext, updated: secret.updated })
    }

    pub fn open(&self, place: &str, sealed: &Sealed) -> Result<Secret> {
        let key = self.keys.iter().find(|key| id(key) == sealed.key).with_context(|| {
            let source = self.source();
            format!("the secret {place} is sealed with the key whose id is {}, which is not in {source}", sealed.key)
        })?;
        let open = || {
            let (nonce, ciphertext) =
                (<[u8; 24]>::from_hex(&sealed.nonce).ok()?, hex::decode(&sealed.ciphertext).ok()?);
            let payload = Payload { msg: &ciphertext, aad: place.as_bytes() };
            String::from_utf8(
                XChaCha20Poly1305::new(key.into()).decrypt(&nonce.into(), payload).ok()?,
            )
            .ok()
        };
        let value = open().with_context(|| format!("the secret {place} is damaged"))?;
        Ok(Secret { value, updated: sealed.updated })
    }
}

/// Keys are apart by lines or commas, and `#` begins a comment. No error quotes the text.
fn parse(text: &str) -> Result<Vec<[u8; 32]>> {
    let words =
        text.lines().flat_map(|line| line.split('#').next()).flat_map(|line| line.split(','));
    let keys = words.map(str::trim).filter(|word| !word.is_empty()).map(FromHex::from_hex);
    keys.collect::<Result<_, _>>().map_err(|_| {
        anyhow!("each key must be 64 hexadecimal digits, as from `openssl rand -hex 32`")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_secret_opens_only_in_its_place_and_with_its_key() {
        let ring = |keys: &[u8]| Keyring {
            keys: keys.iter().map(|&byte| [byte; 32]).collect(),
            file: None,
        };
        let secret = Secret { value: "hunter2".into(), updated: Time::now() };
        let [sealed, again] = [(); 2].map(|()| ring(&[1]).seal("a/f/KEY", &secret).unwrap());
        assert_ne!(sealed.ciphertext, again.ciphertext);
        assert_eq!(ring(&[2, 1]).open("a/f/KEY", &sealed).unwrap().value, "hunter2");
        assert!(ring(&[1]).open("b/f/KEY", &sealed).is_err());
        assert!(ring(&[2]).open("a/f/KEY", &sealed).is_err());
    }
}
