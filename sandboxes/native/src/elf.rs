//! Reads an artifact, and believes none of its fields.

use std::mem::offset_of;

use object::LittleEndian as Le;
use object::elf::{self, FileHeader32, FileHeader64, ProgramHeader32, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader, Sym};

use crate::abi::{BUNDLE_BYTES, CODE, MARK, MAX_CODE_BYTES, PAGE_BYTES};
use crate::{Rejection, Rule, Scheme};

const MAX_SEGMENTS: usize = 16;
const MAX_NAME_CHARS: usize = 120;

/// What a file says is to be in a slot. Its code has not been checked.
pub struct Executable<'a> {
    pub(crate) scheme: Scheme,
    file: &'a [u8],
    pub(crate) code: &'a [u8],
    entry: u32,
    data: Vec<(usize, &'a [u8])>,
    data_bytes: usize,
}

/// What differs between ELF for 32 bits and for 64.
trait Class: FileHeader<Endian = Le> {
    const MACHINE: u16;
    const OTHER_CLASS: &str;
    const OTHER_MACHINE: &str;

    /// Of a field of the file's header, or of a segment's.
    fn offset(field: &str) -> usize;
}

macro_rules! class {
    ($header:ty, $segment:ty, $machine:ident, $bits:literal, $processor:literal) => {
        class!($header, $segment, $machine, $bits, $processor, [e_type e_machine e_entry e_phoff e_phnum] [p_flags p_vaddr p_filesz p_memsz]);
    };
    ($header:ty, $segment:ty, $machine:ident, $bits:literal, $processor:literal, [$($e:ident)+] [$($p:ident)+]) => {
        impl Class for $header {
            const MACHINE: u16 = elf::$machine;
            const OTHER_CLASS: &str =
                concat!("the artifact is not a ", $bits, "-bit ELF file; make one with `berth build` for this backend");
            const OTHER_MACHINE: &str = concat!("it is not for ", $processor);

            fn offset(field: &str) -> usize {
                match field {
                    $(stringify!($e) => offset_of!($header, $e),)+
                    $(stringify!($p) => offset_of!($segment, $p),)+
                    "EI_OSABI" => offset_of!(elf::Ident, os_abi),
                    _ => 0,
                }
            }
        }
    };
}
class!(FileHeader32<Le>, ProgramHeader32<Le>, EM_386, 32, "i386");
class!(FileHeader64<Le>, ProgramHeader64<Le>, EM_X86_64, 64, "x86-64");

/// Refuses the file for a field of the record at `start`.
fn blame<C: Class>(start: usize, field: &str, reason: &'static str) -> Rejection {
    Rejection::new((Rule::Format, reason), start + C::offset(field), field.to_owned())
}

fn size(number: impl Into<u64>) -> usize {
    number.into().try_into().unwrap_or(usize::MAX)
}

impl<'a> Executable<'a> {
    /// Checks all but the code.
    pub fn read(scheme: Scheme, file: &'a [u8]) -> Result<Self, Rejection> {
        let mut read = Self { scheme, file, code: &[], entry: 0, data: Vec::new(), data_bytes: 0 };
        match scheme.bits() {
            32 => read.read_header::<FileHeader32<Le>>(),
            _ => read.read_header::<FileHeader64<Le>>(),
        }
        .map(|()| read)
    }

    fn read_header<C: Class>(&mut self) -> Result<(), Rejection> {
        let require = |holds: bool, field, reason| {
            holds.then_some(()).ok_or_else(|| blame::<C>(0, field, reason))
        };
        let header = C::parse(self.file).ok().filter(|header| header.is_little_endian());
        let header = header.ok_or_else(|| blame::<C>(0, "e_ident", C::OTHER_CLASS))?;
        require(header.e_machine(Le) == C::MACHINE, "e_machine", C::OTHER_MACHINE)?;
        let reason =
            "it is an ordinary executable, or for a later Berth; make one with `berth build`";
        require(
            [header.e_ident().os_abi, header.e_ident().abi_version] == MARK,
            "EI_OSABI",
            reason,
        )?;
        require(header.e_type(Le) == elf::ET_EXEC, "e_type", "it is not a static executable")?;
        require(
            usize::from(header.e_phnum(Le)) <= MAX_SEGMENTS,
            "e_phnum",
            "it has more than 16 segments",
        )?;
        let segments = (header.program_headers(Le, self.file))
            .map_err(|_| blame::<C>(0, "e_phoff", "the list of segments is not within the file"))?;

        for (index, segment) in segments.iter().enumerate() {
            self.add::<C>(segment, size(header.e_phoff(Le)) + index * size_of_val(segment))?;
        }
        self.data_bytes = self.data_bytes.next_multiple_of(PAGE_BYTES);
        let entry = size(header.e_entry(Le));
        let is_code = (CODE..CODE + self.code.len()).contains(&entry);
        self.entry = entry.try_into().unwrap_or_default();
        require(
            is_code && entry.is_multiple_of(BUNDLE_BYTES),
            "e_entry",
            "the entry is not the start of a bundle of code",
        )
    }

    /// `at` is where its header is in the file.
    fn add<C: Class>(&mut self, segment: &C::ProgramHeader, at: usize) -> Result<(), Rejection> {
        let require = |holds: bool, field, reason| {
            holds.then_some(()).ok_or_else(|| blame::<C>(at, field, reason))
        };
        let (start, length) = (size(segment.p_vaddr(Le)), size(segment.p_memsz(Le)));
        let reason =
            "a segment is not to be loaded as it is: there is no dynamic linker, and no threads";
        require(segment.p_type(Le) == elf::PT_LOAD, "p_type", reason)?;
        let reason = "a segment's contents are not within the file, or are longer than it is";
        let contents = segment.data(Le, self.file).ok().filter(|bytes| bytes.len() <= length);
        let contents = contents.ok_or_else(|| blame::<C>(at, "p_filesz", reason))?;
        if segment.p_flags(Le) & elf::PF_X != 0 {
            require(
                segment.p_flags(Le) & elf::PF_W == 0,
                "p_flags",
                "a segment of code is writable",
            )?;
            require(
                start == CODE && self.code.is_empty(),
                "p_vaddr",
                "code must be one segment, at 64 KiB",
            )?;
            let is_whole = contents.len() == length && length.is_multiple_of(BUNDLE_BYTES);
            let reason = "code must be whole bundles, all in the file, and at most 112 MiB";
            require(is_whole && length <= MAX_CODE_BYTES, "p_memsz", reason)?;
            self.code = contents;
        } else if length > 0 {
            let start =
                start.checked_sub(self.scheme.data()).filter(|&start| start >= self.data_bytes);
            let end = start.and_then(|start| start.checked_add(length));
            let Some((start, end)) =
                start.zip(end).filter(|&(_, end)| end <= self.scheme.max_data_bytes())
            else {
                return Err(blame::<C>(
                    at,
                    "p_vaddr",
                    "data must lie where the memory can, in order and apart",
                ));
            };
            // Otherwise a small file could fill the memory with copies of one part of it.
            let total: usize = self.data.iter().map(|(_, bytes)| bytes.len()).sum();
            require(
                total + contents.len() <= self.file.len(),
                "p_filesz",
                "the segments together are longer than the file",
            )?;
            self.data.push((start, contents));
            self.data_bytes = end;
        }
        Ok(())
    }

    /// What it is read as.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// What goes at [`CODE`].
    pub fn code(&self) -> &'a [u8] {
        self.code
    }

    /// The address to start at.
    pub fn entry(&self) -> u32 {
        self.entry
    }

    /// The parts of the memory that are not zero, each with its offset from the start.
    pub fn data(&self) -> &[(usize, &'a [u8])] {
        &self.data
    }

    /// The memory's length at the start.
    pub fn data_bytes(&self) -> usize {
        self.data_bytes
    }

    /// The functions among its symbols, which serve only to explain things.
    fn symbols(&self) -> Box<dyn Iterator<Item = Function<'a>> + 'a> {
        match self.scheme.bits() {
            32 => Box::new(functions::<FileHeader32<Le>>(self.file)),
            _ => Box::new(functions::<FileHeader64<Le>>(self.file)),
        }
    }

    /// How many functions the file says that it has.
    pub fn functions(&self) -> usize {
        self.symbols().count()
    }

    /// The printable name of the function that the file says is at an address.
    pub fn symbol(&self, address: u32) -> Option<String> {
        let has = |function: &Function<'_>| {
            (address as usize).checked_sub(function.start).is_some_and(|at| at < function.size)
        };
        let found = self.symbols().find(has)?;
        let name = String::from_utf8_lossy(found.strings.get(found.name).ok()?);
        Some(name.chars().take(MAX_NAME_CHARS).flat_map(char::escape_debug).collect())
    }
}

/// Its name is looked up only when it is wanted, since each could be as long as the file.
struct Function<'a> {
    start: usize,
    size: usize,
    name: u32,
    strings: object::read::StringTable<'a>,
}

fn functions<C: Class>(file: &[u8]) -> impl Iterator<Item = Function<'_>> {
    let sections = C::parse(file).and_then(|header| header.sections(Le, file));
    let table = sections
        .and_then(|sections| sections.symbols(Le, file, elf::SHT_SYMTAB))
        .unwrap_or_default();
    let strings = table.strings();
    table.iter().filter(|symbol| symbol.st_type() == elf::STT_FUNC).map(move |symbol| Function {
        start: size(symbol.st_value(Le)),
        size: size(symbol.st_size(Le)),
        name: symbol.st_name(Le),
        strings,
    })
}
