//! What the host has been told of a guest's handles, so that those it leaves open can be dropped.

use wasmtime::component::{Linker, ResourceTable};
use wasmtime::{Store, StoreContextMut};

use super::Host;
use super::limits::{EVENT_LOOP_ENTRIES, HANDLES};
use crate::prepare::rewind::{HOST, NEXT, NOTE, PARAMETER_KINDS};

/// A hello has fewer entries than this in the event loop's table.
const USUAL_ENTRIES: usize = 32;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Note {
    /// Later notes have higher ones. It is 0 for a number that no note has named.
    serial: u64,
    handle: u32,
    kind: u32,
}

#[derive(Default)]
pub(super) struct Notes {
    /// The last note of each number, by that number. While they are being dropped, by age instead.
    last: Vec<Note>,
    serial: u64,
    dropping: bool,
}

impl Notes {
    /// Forgets all but the handler's parameters, which are the first handles in an empty table.
    pub fn begin(&mut self) {
        self.last.clear();
        self.dropping = false;
        (1..).zip(PARAMETER_KINDS).for_each(|(handle, kind)| self.note(handle, kind));
    }

    pub fn highest(&self) -> usize {
        self.last.len().saturating_sub(1)
    }

    fn note(&mut self, handle: u32, kind: u32) {
        let place = handle as usize;
        if place <= HANDLES + 1 {
            self.last.resize(self.last.len().max(place + 1), Note::default());
            self.serial += 1;
            self.last[place] = Note { serial: self.serial, handle, kind };
        }
    }

    /// Newest first, since a resource cannot be dropped before one that was made from it.
    fn next(&mut self) -> u64 {
        if !std::mem::replace(&mut self.dropping, true) {
            self.last.sort_unstable();
        }
        self.last.pop().map_or(0, |note| u64::from(note.kind) << 32 | u64::from(note.handle))
    }
}

/// How many entries are left, and the most that there ever were. No more can be made afterwards.
pub(super) fn count_entries(table: &mut ResourceTable) -> (usize, usize) {
    let left = table.iter_mut().count();
    // A table never shrinks, so one that may not grow has room for just what it once held.
    table.set_max_capacity(0);
    (left, left + std::iter::from_fn(|| table.push(()).ok()).count())
}

/// Replaces the event loop's empty table, whose order of free entries would decide the order of the next
/// request's events. Gives the most entries that it had, if there is an event loop.
pub(crate) fn renew_event_loop(store: &mut Store<Host>) -> Option<usize> {
    let table = store.concurrent_resource_table()?;
    let (_, most) = count_entries(table);
    *table = ResourceTable::with_capacity(USUAL_ENTRIES);
    table.set_max_capacity(EVENT_LOOP_ENTRIES);
    Some(most)
}

/// No tenant's code can import these: their names are refused at deploy.
pub(super) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut host = linker.instance(HOST)?;
    host.func_wrap(NOTE, |mut store: StoreContextMut<'_, Host>, (handle, kind)| {
        store.data_mut().notes.note(handle, kind);
        Ok(())
    })?;
    host.func_wrap(NEXT, |mut store: StoreContextMut<'_, Host>, ()| {
        Ok((store.data_mut().notes.next(),))
    })
}
