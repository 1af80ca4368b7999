//! The parts of the ELF file.

use object::LittleEndian as Le;
use object::elf::{EM_X86_64, FileHeader64, SHT_CREL, SHT_REL, SHT_RELA};
use object::read::elf::{FileHeader, SectionHeader};
use wasmtime_environ::obj;

pub(super) struct Sections<'a> {
    pub is_component: bool,
    pub text: &'a [u8],
    pub info: &'a [u8],
    pub engine: &'a [u8],
    pub names: &'a [u8],
    traps: &'a [u8],
}

impl<'a> Sections<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, &'static str> {
        let damaged = |_| "the file is not a whole ELF file";
        let header = FileHeader64::<Le>::parse(bytes).map_err(damaged)?;
        header.endian().map_err(damaged)?;
        if header.e_machine(Le) != EM_X86_64 || header.e_ident.os_abi != obj::ELFOSABI_WASMTIME {
            return Err("the file is not Wasmtime's output for x86-64");
        }
        let is_component = match header.e_flags(Le) {
            obj::EF_WASMTIME_MODULE => false,
            obj::EF_WASMTIME_COMPONENT => true,
            _ => return Err("the file is neither a module nor a component"),
        };
        let sections = header.sections(Le, bytes).map_err(damaged)?;
        let wanted = [
            ".text",
            obj::ELF_WASMTIME_INFO,
            obj::ELF_WASM_ENGINE,
            obj::ELF_NAME_DATA,
            obj::ELF_WASMTIME_TRAPS,
        ];
        let mut found = [None; 5];
        for section in sections.iter() {
            if [SHT_REL, SHT_RELA, SHT_CREL].contains(&section.sh_type(Le)) {
                return Err("the file has relocations, which would change its code");
            }
            let name = sections.section_name(Le, section).map_err(damaged)?;
            if let Some(which) = wanted.iter().position(|wanted| wanted.as_bytes() == name)
                && found[which].replace(section.data(Le, bytes).map_err(damaged)?).is_some()
            {
                return Err("the file has two sections of one name");
            }
        }
        match found {
            [Some(text), Some(info), Some(engine), names, Some(traps)]
                if i32::try_from(text.len()).is_ok() =>
            {
                Ok(Self {
                    is_component,
                    text,
                    info,
                    engine,
                    names: names.unwrap_or_default(),
                    traps,
                })
            }
            _ => Err("the file lacks its code or its metadata"),
        }
    }
}

/// A bit for each byte of the text, set where an instruction that may trap starts.
pub(super) struct Traps(Vec<u64>);

impl Traps {
    /// Entries come in blocks of this many, as distances from the one before.
    const BLOCK: u32 = 128;

    /// Wasmtime's own reader panics on a damaged list.
    pub fn read(sections: &Sections<'_>) -> Option<Self> {
        let word =
            |bytes: &mut &[u8]| Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?));
        let mut rest = sections.traps;
        let (mut entries, blocks) = (word(&mut rest)?, word(&mut rest)?);
        let mut index = rest.split_off(..blocks as usize * 8)?;
        let (mut bits, mut last) = (vec![0; sections.text.len().div_ceil(64)], None);
        for _ in 0..blocks {
            let mut offset = word(&mut index)?;
            // The runtime searches the list, so it finds only what is in order.
            (Some(offset) > last).then_some(())?;
            let mut block = rest.get(word(&mut index)? as usize + 1..)?;
            for _ in 0..entries.min(Self::BLOCK) {
                let (token, after): (u64, _) = postcard::take_from_bytes(block).ok()?;
                block = after.get(usize::from(token & 1 == 1)..)?;
                offset = offset.checked_add(u32::try_from(token >> 1).ok()?)?;
                *bits.get_mut(offset as usize / 64)? |= 1 << (offset % 64);
            }
            (entries, last) = (entries.saturating_sub(Self::BLOCK), Some(offset));
        }
        Some(Self(bits))
    }

    pub fn contains(&self, offset: usize) -> bool {
        self.0.get(offset / 64).is_some_and(|word| word >> (offset % 64) & 1 == 1)
    }
}
