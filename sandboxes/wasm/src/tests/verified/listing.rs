//! Real compiled code, in which instructions can be found by their text and overwritten.

use berth_verify::{Checked, Rejection};
use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};
use object::{Object, ObjectSection, ObjectSymbol};

use crate::engine::{Isolation, Model};

const NOP: u8 = 0x90;

/// Haswell's extensions, so that the code is the same on every machine.
const GENERATION: usize = 4;

#[derive(Clone)]
pub struct Listing {
    pub file: Vec<u8>,
    layout: Isolation,
}

impl Listing {
    pub fn of(layout: Isolation) -> Self {
        let wasm = wat::parse_str(include_str!("subjects.wat")).unwrap();
        let engine = super::engine(layout.config(Model::Plain), GENERATION);
        Self { file: engine.precompile_module(&wasm).unwrap(), layout }
    }

    pub fn verdict(&self) -> Result<Checked, Rejection> {
        berth_verify::verify(&self.file, self.layout.faulting_reach())
    }

    /// Each instruction's place in the file, its length and its text.
    pub fn instructions(&self, function: &str) -> Vec<(usize, usize, String)> {
        let elf = object::File::parse(&*self.file).unwrap();
        let is_it = |name: &str| name.ends_with(&format!("]::{function}"));
        let symbol = elf.symbols().find(|symbol| symbol.name().is_ok_and(is_it)).unwrap();
        let text = elf.section_by_name(".text").unwrap().file_range().unwrap().0;
        let [start, size] =
            [text + symbol.address(), symbol.size()].map(|number| usize::try_from(number).unwrap());
        let mut formatter = IntelFormatter::new();
        let decoder = Decoder::new(64, &self.file[start..][..size], DecoderOptions::NONE);
        let describe = |instruction: iced_x86::Instruction| {
            let mut text = String::new();
            formatter.format(&instruction, &mut text);
            (start + instruction.ip32() as usize, instruction.len(), text)
        };
        decoder.into_iter().map(describe).collect()
    }

    /// Overwrites the last instructions that start as those in `old` do, which has `; ` between them.
    /// What `new` leaves over does nothing.
    pub fn patch(&mut self, function: &str, old: &str, new: &[u8]) {
        let (all, old) = (self.instructions(function), Vec::from_iter(old.split("; ")));
        let matches = |run: &&[(_, _, String)]| {
            run.iter().zip(&old).all(|((.., text), old)| text.starts_with(old))
        };
        let run = all.windows(old.len()).rfind(matches);
        let run = run.unwrap_or_else(|| panic!("{old:?} is not in {function}: {all:?}"));
        let room = &mut self.file[run[0].0..][..run.iter().map(|(_, length, _)| length).sum()];
        room.fill(NOP);
        room[..new.len()].copy_from_slice(new);
    }
}
