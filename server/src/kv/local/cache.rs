//! The values that are in demand, and the keys that are asked for and missing.

use bytes::Bytes;
use parking_lot::Mutex;
use quick_cache::Weighter;

const ENTRY_BYTES: usize = 128;
const USUAL_VALUE_BYTES: usize = 1024;

#[derive(Clone)]
struct Size;

impl Weighter<String, Option<Bytes>> for Size {
    fn weight(&self, path: &String, value: &Option<Bytes>) -> u64 {
        (ENTRY_BYTES + path.len() + value.as_ref().map_or(0, Bytes::len)) as u64
    }
}

pub(super) struct Cache {
    entries: quick_cache::sync::Cache<String, Option<Bytes>, Size>,
    /// Counts commits. It is held while anything is put in, so that nothing old replaces what is new.
    generation: Mutex<u64>,
}

impl Cache {
    pub fn new(bytes: usize) -> Self {
        let entries =
            quick_cache::sync::Cache::with_weighter(bytes / USUAL_VALUE_BYTES, bytes as u64, Size);
        Self { entries, generation: Mutex::new(0) }
    }

    pub fn get(&self, path: &str) -> Option<Option<Bytes>> {
        self.entries.get(path)
    }

    /// Keeps what `read` finds in the database, unless a commit may have come since.
    pub fn fill<E>(
        &self,
        path: String,
        read: impl FnOnce(&str) -> Result<Option<Bytes>, E>,
    ) -> Result<Option<Bytes>, E> {
        let before = *self.generation.lock();
        let value = read(&path)?;
        let now = self.generation.lock();
        if *now == before {
            self.entries.insert(path, value.clone());
        }
        Ok(value)
    }

    /// Takes what a commit has changed, or `None` if that is not known.
    pub fn publish(&self, changed: Option<Vec<String>>) {
        let mut generation = self.generation.lock();
        *generation += 1;
        match changed {
            Some(paths) => paths.iter().for_each(|path| _ = self.entries.remove(path)),
            None => self.entries.clear(),
        }
    }
}
