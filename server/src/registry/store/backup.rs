//! A backup: one tar file of every record, key and artifact. It holds no compiled code and not the secrets key.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use super::{Artifacts, Batch, FORMAT, Store, Table, View, entries, node};
use crate::database::Check;
use crate::folder::{Folder, sync_parent};
use crate::kv::Database;
use crate::registry::Digest;
use crate::registry::records::{FunctionRecord, Kept};
use crate::registry::secrets::{Keyring, Sealed};
use crate::time::Time;

const HEAD: &str = "berth-backup.json";
/// The SHA-256 of the names and contents of all the entries before it.
const END: &str = "checksum";

const KV: &str = "kv/";

const NO_KEY: &str = "name the old server's key with --key, or use --without-secrets";

/// Tar needs each entry's size beforehand, so records are gathered into parts of about this size.
const PART_BYTES: usize = 1 << 20;
const MAX_PART_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Head {
    format: u64,
    created: Time,
}

/// What a backup holds.
#[derive(Default, Serialize)]
pub struct Summary {
    pub created: Time,
    pub tenants: usize,
    pub functions: usize,
    pub secrets: usize,
    /// The ids of the keys that those are sealed with.
    pub keys: BTreeSet<String>,
    /// Artifacts that were missing or damaged on the server.
    pub lost: Vec<Digest>,
}

/// Hashes what is read through it.
struct Hashed<'a, R>(R, &'a mut Sha256);

impl<R: Read> Read for Hashed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&len| self.1.update(&buffer[..len]))
    }
}

struct Writer<W: Write> {
    archive: tar::Builder<W>,
    hasher: Sha256,
    created: Time,
}

impl<W: Write> Writer<W> {
    fn add(&mut self, name: &str, size: u64, contents: impl Read) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o600);
        header.set_mtime(self.created.since(Time::default()).as_secs());
        self.hasher.update(name);
        self.archive.append_data(&mut header, name, Hashed(contents.take(size), &mut self.hasher))
    }

    fn add_bytes(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.add(name, bytes.len() as u64, bytes)
    }
}

/// Visits each path of the key-value stores, with its value.
pub type Entries<'a> =
    Box<dyn FnOnce(&mut dyn FnMut(&str, &[u8]) -> Result<()>) -> Result<()> + 'a>;

/// Keys and values.
pub type Records<'a> = Box<dyn Iterator<Item = Result<(String, Value)>> + 'a>;

/// The caller keeps the artifacts that `view` refers to from being removed meanwhile. A node gives its
/// cluster's `usage`, so that the backup is that of a single server.
pub(in crate::registry) fn write(
    view: View,
    mut usage: Option<Records<'_>>,
    kv: Entries<'_>,
    artifacts: &Artifacts,
    output: impl Write,
) -> Result<()> {
    let created = Time::now();
    let mut writer = Writer { archive: tar::Builder::new(output), hasher: Sha256::new(), created };
    writer.add_bytes(HEAD, &serde_json::to_vec(&Head { format: FORMAT, created })?)?;
    for (table, name) in Table::ALL {
        let own: Records<'_> = Box::new(view.scan(table, "", None)?);
        let is_of_node = |record: &Result<(String, Value)>| {
            table == Table::Meta
                && record.as_ref().is_ok_and(|(key, _)| node::ALL.contains(&&**key))
        };
        let records = usage.take_if(|_| table == Table::Usage).unwrap_or(own);
        let (mut records, mut parts) = (records.filter(|record| !is_of_node(record)).peekable(), 0);
        while records.peek().is_some() {
            let mut part = Vec::new();
            while let Some(record) = records.next_if(|_| part.len() < PART_BYTES) {
                let (key, value) = record?;
                serde_json::to_writer(&mut part, &(table, key, value))?;
                part.push(b'\n');
            }
            parts += 1;
            writer.add_bytes(&format!("records/{name}-{parts}.jsonl"), &part)?;
        }
    }
    let mut digests = HashSet::new();
    for record in view.scan::<FunctionRecord>(Table::Functions, "", None)? {
        digests.extend(record?.1.versions.values().flat_map(Kept::digests));
    }
    // While it lives, the database reuses no page, and any failed write breaks it.
    drop(view);
    entries::write(kv, PART_BYTES, |number, part| {
        Ok(writer.add_bytes(&format!("{KV}{number}"), part)?)
    })?;
    for digest in digests {
        match File::open(artifacts.path(digest)) {
            // One lost file must not keep all the rest from being saved. Reading reports it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            file => {
                let file = file?;
                writer.add(&format!("artifacts/{}", digest.hex()), file.metadata()?.len(), file)?;
            }
        }
    }
    let checksum = Digest::from(writer.hasher.clone());
    writer.add_bytes(END, checksum.to_string().as_bytes())?;
    Ok(writer.archive.into_inner()?.flush()?)
}

/// Reads a whole backup and keeps nothing.
pub fn verify(input: impl Read) -> Result<Summary> {
    read(input, None)
}

/// Fills a data folder that has no database. With no `keys`, the secrets are left out.
pub fn restore(input: impl Read, folder: &Folder, keys: Option<&Keyring>) -> Result<Summary> {
    let _lock = folder.lock()?;
    let (database, path) = (folder.database(), folder.path().display());
    ensure!(
        !database.try_exists()?,
        "{path} holds a server's data already; restore into an empty folder"
    );
    // The database gets its name last, so that no server ever starts on half a restore.
    let unfinished = folder.temporary()?.into_temp_path();
    let unfinished_kv = folder.temporary()?.into_temp_path();
    let (store, kv) = (Store::open(&unfinished)?, Database::open(&unfinished_kv, Check::Nothing)?);
    let summary = read(
        input,
        Some(Destination { store: &store, kv: &kv, artifacts: Artifacts(folder.clone()), keys }),
    )?;
    drop((store, kv));
    fs::rename(&unfinished_kv, folder.kv())?;
    keys.map(|keys| keys.save(&folder.secrets_key())).transpose()?;
    fs::rename(&unfinished, &database)?;
    sync_parent(&database)?;
    Ok(summary)
}

struct Destination<'a> {
    store: &'a Store,
    kv: &'a Database,
    artifacts: Artifacts,
    keys: Option<&'a Keyring>,
}

struct Reader<'a> {
    destination: Option<Destination<'a>>,
    summary: Summary,
    /// The artifacts that versions have, and that have not come yet.
    awaited: HashSet<Digest>,
}

fn read(input: impl Read, destination: Option<Destination<'_>>) -> Result<Summary> {
    const FOREIGN: &str = "this is not a backup of Berth; make one with `berth backup`";
    const BROKEN: &str = "the backup is cut off or damaged";
    let mut reader = Reader { destination, summary: Summary::default(), awaited: HashSet::new() };
    let (mut archive, mut hasher) = (tar::Archive::new(input), Sha256::new());
    for (index, entry) in archive.entries()?.raw(true).enumerate() {
        let entry = entry.context(if index == 0 { FOREIGN } else { BROKEN })?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        ensure!((index == 0) == (name == HEAD), FOREIGN);
        if name == END {
            let checksum = io::read_to_string(entry.take(100)).context(BROKEN)?;
            ensure!(checksum.parse() == Ok(Digest::from(hasher)), BROKEN);
            return Ok(Summary { lost: reader.awaited.into_iter().collect(), ..reader.summary });
        }
        hasher.update(&name);
        let contents = Hashed(entry, &mut hasher);
        if let Some(digest) = name.strip_prefix("artifacts/") {
            reader.artifact(digest.parse().ok().context(BROKEN)?, contents)?;
            continue;
        }
        if name.starts_with(KV) {
            let mut part = Vec::new();
            contents.take(MAX_PART_BYTES).read_to_end(&mut part).context(BROKEN)?;
            let entries = entries::read(&part).context(BROKEN)?;
            reader
                .destination
                .iter()
                .try_for_each(|destination| destination.kv.restore(&entries))?;
            continue;
        }
        let text = io::read_to_string(contents.take(MAX_PART_BYTES)).context(BROKEN)?;
        if name == HEAD {
            let Head { format, created } = serde_json::from_str(&text).context(BROKEN)?;
            ensure!(
                format == FORMAT,
                "the backup has format {format}; restore it with the newer Berth that made it"
            );
            reader.summary.created = created;
        } else {
            let records: Result<_, _> = text.lines().map(serde_json::from_str).collect();
            reader.records(records.context(BROKEN)?)?;
        }
    }
    bail!(BROKEN)
}

impl Reader<'_> {
    fn records(&mut self, records: Vec<(Table, String, Value)>) -> Result<()> {
        let mut batch = Batch::default();
        for (table, key, value) in records {
            match table {
                Table::Tenants => self.summary.tenants += 1,
                Table::Functions => {
                    self.summary.functions += 1;
                    let versions = FunctionRecord::deserialize(&value)?.versions;
                    self.awaited.extend(versions.values().flat_map(Kept::digests));
                }
                Table::Secrets => {
                    let sealed = Sealed::deserialize(&value)?;
                    match self.destination.as_ref().map(|destination| destination.keys) {
                        Some(None) => continue,
                        Some(Some(keys)) => drop(keys.open(&key, &sealed).context(NO_KEY)?),
                        None => {}
                    }
                    self.summary.secrets += 1;
                    self.summary.keys.insert(sealed.key);
                }
                _ => {}
            }
            batch.put(table, key, &value)?;
        }
        self.destination.as_ref().map_or(Ok(()), |destination| destination.store.write(&batch))
    }

    fn artifact(&mut self, digest: Digest, contents: impl Read) -> Result<()> {
        let mut hasher = Sha256::new();
        let mut contents = Hashed(contents, &mut hasher);
        match &self.destination {
            Some(Destination { artifacts, .. }) => {
                artifacts.0.write(&artifacts.path(digest), contents)?
            }
            None => drop(io::copy(&mut contents, &mut io::sink())?),
        }
        if Digest::from(hasher) == digest {
            self.awaited.remove(&digest);
        }
        Ok(())
    }
}
