//! Reads certificates and keys from PEM files, and notices when the files change.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use webpki::EndEntityCert;

use super::shelf::Shelf;
use crate::config::Tls;

/// Each file, with its inode, its size and the time of its last change, if it exists.
pub(super) type Stamps = Vec<(PathBuf, Option<(u64, u64, i64, i64)>)>;

pub(super) fn stamps(settings: &Tls) -> Stamps {
    let stamp = |path: PathBuf| {
        let found = fs::metadata(&path).ok();
        (path, found.map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec())))
    };
    pairs(settings).unwrap_or_default().into_iter().flatten().map(stamp).collect()
}

pub(super) fn read(settings: &Tls) -> Result<Shelf> {
    let mut shelf = Shelf::default();
    for [chain, key] in pairs(settings)? {
        let (key, names) = read_pair(&chain, &key)?;
        shelf.add(key, names);
    }
    Ok(shelf)
}

/// The file of each chain, and that of its key.
fn pairs(settings: &Tls) -> Result<Vec<[PathBuf; 2]>> {
    let Tls { certificates, keys, folder } = settings;
    let keys = if keys.is_empty() { certificates } else { keys };
    let listed = certificates.iter().zip(keys).map(|(chain, key)| [chain.clone(), key.clone()]);
    let mut pairs: Vec<_> = listed.collect();
    if let Some(folder) = folder {
        let entries = fs::read_dir(folder).and_then(|entries| {
            entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>()
        });
        let mut chains = entries.with_context(|| format!("cannot read {}", folder.display()))?;
        chains.retain(|path| path.extension().is_some_and(|extension| extension == "crt"));
        chains.sort();
        pairs.extend(chains.iter().map(|chain| [chain.clone(), chain.with_extension("key")]));
        ensure!(!pairs.is_empty(), "{} has no NAME.crt with its NAME.key", folder.display());
    }
    Ok(pairs)
}

/// Also gives the names that the certificate is for.
fn read_pair(chain_file: &Path, key_file: &Path) -> Result<(CertifiedKey, Vec<String>)> {
    let (of_chain, of_key) = (chain_file.display(), key_file.display());
    let chain = certificates(chain_file)?;
    let leaf = EndEntityCert::try_from(&chain[0])
        .map_err(|error| anyhow!("the certificate in {of_chain} is not valid X.509 v3: {error}"))?;
    let names = leaf.valid_dns_names().map(str::to_owned).collect();
    let key = PrivateKeyDer::from_pem_slice(&contents(key_file)?).map_err(|error| match error {
        pem::Error::NoItemsFound => anyhow!("{of_key} holds no unencrypted private key in PEM"),
        // The parser's own message may quote a line of the key.
        _ => anyhow!("{of_key} is not valid PEM; is it cut off?"),
    })?;
    let key =
        CertifiedKey::from_der(chain, key, &super::provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                anyhow!("the key in {of_key} does not match the first certificate in {of_chain}")
            }
            _ => anyhow!(
                "the key in {of_key} is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519"
            ),
        })?;
    Ok((key, names))
}

/// Gives at least one.
pub(super) fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&contents(file)?).collect();
    let all = all.map_err(|_| anyhow!("{} is not valid PEM; is it cut off?", file.display()))?;
    ensure!(!all.is_empty(), "{} holds no certificate in PEM", file.display());
    Ok(all)
}

fn contents(file: &Path) -> Result<Vec<u8>> {
    fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}
