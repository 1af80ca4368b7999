//! What the host has been told of a guest's handles, so that those it leaves open can be dropped.

use wasmtime::StoreContextMut;
use wasmtime::component::Linker;

use super::Host;
use super::limits::HANDLES;
use crate::prepare::rewind::{HOST, NEXT, NOTE, PARAMETER_KINDS};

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
