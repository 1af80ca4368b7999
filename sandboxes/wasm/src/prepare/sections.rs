//! A core module as a list of sections, which can be replaced or added to.

use std::borrow::Cow;

use wasm_encoder::{Encode, NameSection, RawSection, Section, SectionId};
use wasmparser::{BinaryReader, KnownCustom, Parser, Payload};

use super::names::shortened;

/// The order that sections must have, which is not that of their numbers.
const ORDER: [SectionId; 13] = {
    use SectionId::*;
    [
        Type, Import, Function, Table, Memory, Tag, Global, Export, Start, Element, DataCount,
        Code, Data,
    ]
};

pub(super) struct Sections<'a> {
    /// By place in [`ORDER`].
    bodies: [Option<Cow<'a, [u8]>>; ORDER.len()],
    /// The only custom section that is kept. Debug information would point at code that has moved.
    names: Option<NameSection>,
}

fn place(id: u8) -> wasmtime::Result<usize> {
    let place = ORDER.iter().position(|known| u8::from(*known) == id);
    place.ok_or_else(|| wasmtime::format_err!("a module has the unknown section {id}"))
}

/// One entry of a section.
pub(super) fn encoded(parts: &[&dyn Encode]) -> Vec<u8> {
    let mut bytes = Vec::new();
    parts.iter().for_each(|part| part.encode(&mut bytes));
    bytes
}

impl<'a> Sections<'a> {
    pub fn of(module: &'a [u8]) -> wasmtime::Result<Self> {
        let mut sections = Self { bodies: Default::default(), names: None };
        for payload in Parser::new(0).parse_all(module) {
            let payload = payload?;
            match (&payload, payload.as_section()) {
                (Payload::CustomSection(custom), _) => {
                    if let KnownCustom::Name(names) = custom.as_known() {
                        sections.names = Some(shortened(names));
                    }
                }
                (_, None) => {}
                (_, Some((id, range))) => sections.bodies[place(id)?] = Some(module[range].into()),
            }
        }
        Ok(sections)
    }

    /// Adds encoded `entries` to the end of a section that is a counted list.
    pub fn append(&mut self, id: SectionId, entries: &[impl AsRef<[u8]>]) -> wasmtime::Result<()> {
        let body = &mut self.bodies[place(id.into())?];
        let old = body.as_deref().unwrap_or(&[0]);
        let (mut reader, mut new) = (BinaryReader::new(old, 0), Vec::new());
        (reader.read_var_u32()? + u32::try_from(entries.len())?).encode(&mut new);
        new.extend_from_slice(&old[reader.current_position()..]);
        entries.iter().for_each(|entry| new.extend_from_slice(entry.as_ref()));
        *body = Some(new.into());
        Ok(())
    }

    pub fn set(&mut self, section: &impl Section) -> wasmtime::Result<()> {
        let mut bytes = Vec::new();
        section.encode(&mut bytes);
        let mut reader = BinaryReader::new(&bytes, 0);
        reader.read_var_u32()?;
        bytes.drain(..reader.current_position());
        self.bodies[place(section.id())?] = Some(bytes.into());
        Ok(())
    }

    pub fn finish(&self) -> Vec<u8> {
        let mut module = wasm_encoder::Module::new();
        for (&id, body) in ORDER.iter().zip(&self.bodies) {
            body.as_deref().map(|data| module.section(&RawSection { id: id.into(), data }));
        }
        self.names.as_ref().map(|names| module.section(names));
        module.finish()
    }
}
