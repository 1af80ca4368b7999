//! Chooses a certificate by the name that a client asks for.

use std::collections::HashMap;
use std::sync::Arc;

use rustls::SignatureScheme;
use rustls::sign::CertifiedKey;

#[derive(Debug, Default)]
pub(super) struct Shelf {
    all: Vec<Arc<CertifiedKey>>,
    /// In lower case, with wildcards as they are written.
    by_name: HashMap<String, Vec<Arc<CertifiedKey>>>,
}

impl Shelf {
    pub fn add(&mut self, key: CertifiedKey, names: Vec<String>) {
        let key = Arc::new(key);
        for name in names {
            self.by_name.entry(name.to_ascii_lowercase()).or_default().push(key.clone());
        }
        self.all.push(key);
    }

    pub fn all(&self) -> &[Arc<CertifiedKey>] {
        &self.all
    }

    /// The first that the client can verify: of those for the very name, then for its wildcard, then of
    /// all. rustls gives the name in lower case.
    pub fn choose(
        &self,
        name: Option<&str>,
        schemes: &[SignatureScheme],
    ) -> Option<Arc<CertifiedKey>> {
        let wildcard = name.and_then(|name| Some(format!("*.{}", name.split_once('.')?.1)));
        let named = [name, wildcard.as_deref()].into_iter().flatten();
        let named = named.filter_map(|name| self.by_name.get(name)).flatten();
        named.chain(&self.all).find(|one| one.key.choose_scheme(schemes).is_some()).cloned()
    }
}
