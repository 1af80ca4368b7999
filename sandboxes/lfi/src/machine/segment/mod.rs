//! 32-bit guests, each kept to a segment of code and one of data by the processor: those of `seg32`.

mod descriptor;
mod low;
mod memory;
mod switch;
mod text;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use berth_native::abi::seg32::{DATA, MAX_DATA_BYTES};
use berth_native::{Executable, Scheme, Verified};
use berth_pool::{Key, Options, Stats};
use parking_lot::Mutex;

use self::memory::Memory;
use self::switch::{berth_seg32_resume, berth_seg32_return};
use self::text::Text;
use super::context::{Context, RSP};
use super::processor::Processor;
use super::switch::{Stop, check_processor};
use super::{Cleaning, Costs, Error, Exit, Fault, Machine, Machines, STEP_BYTES, signals};

/// A frame that overflows the stack takes its pointer at most this far below the memory.
const OVERFLOW_BYTES: usize = 16 << 20;

pub(crate) struct Segments {
    ended: Arc<AtomicU64>,
}

pub(crate) struct Code(Arc<Program>);

struct Program {
    code: Vec<u8>,
    entry: usize,
    /// In pieces that each take one step to copy.
    data: Vec<(usize, Vec<u8>)>,
    data_bytes: usize,
    /// The code is mapped when it is first run, since the server loads it too and never runs it.
    text: Mutex<Option<Text>>,
}

impl Program {
    /// Does a step of making its segment, and gives the selector once that is whole.
    fn selector(&self) -> io::Result<Option<u16>> {
        match &mut *self.text.lock() {
            Some(text) => text,
            none => none.insert(Text::new(self.code.len())?),
        }
        .fill(&self.code)
    }
}

impl Segments {
    fn load_any(executable: &Executable<'_>) -> (Code, Costs) {
        assert_eq!(executable.scheme(), Scheme::Seg32);
        let pieces = executable.data().iter().flat_map(|&(at, bytes)| {
            (at..).step_by(STEP_BYTES).zip(bytes.chunks(STEP_BYTES).map(<[u8]>::to_vec))
        });
        let program = Program {
            code: executable.code().to_vec(),
            entry: executable.entry() as usize,
            data: pieces.collect(),
            data_bytes: executable.data_bytes(),
            text: Mutex::default(),
        };
        let resident_bytes = 2 * program.code.len()
            + program.data.iter().map(|(_, piece)| piece.len()).sum::<usize>();
        (Code(Arc::new(program)), Costs { resident_bytes, machine_bytes: 0 })
    }
}

impl Machines for Segments {
    type Code = Code;
    type Machine = Segment;

    fn reserve(_: Scheme, _: &Options) -> Result<Self, String> {
        check_processor()?;
        descriptor::check()?;
        signals::install()?;
        Ok(Self { ended: Arc::default() })
    }

    fn load(&self, verified: &Verified<'_>) -> Result<(Code, Costs), Error> {
        Ok(Self::load_any(verified))
    }

    fn take(&self, _: usize, Code(program): &Code) -> Result<Segment, Error> {
        let memory = Memory::new(program.data_bytes)?;
        let mut context = Context::new(program.entry, DATA);
        context.segments = switch::selectors();
        let processor = Processor::new(context, [berth_seg32_return, berth_seg32_resume]);
        Ok(Segment {
            processor,
            memory,
            program: program.clone(),
            copied: 0,
            ended: self.ended.clone(),
        })
    }

    /// No memory is kept from one request to the next.
    fn sweep(&self, _: Duration) {}

    fn stats(&self) -> Stats {
        let mut stats = Stats { torn_down: self.ended.load(Relaxed), ..Stats::default() };
        stats.batches[0] = stats.torn_down;
        stats
    }
}

pub(crate) struct Segment {
    processor: Processor,
    memory: Memory,
    program: Arc<Program>,
    /// How many pieces of its data are in its memory.
    copied: usize,
    ended: Arc<AtomicU64>,
}

impl Segment {
    /// The kernel gives no address for an access past a limit.
    #[cold]
    fn fault(&self, signal: i32, address: usize) -> Fault {
        let context = &self.processor.context;
        let [at, esp] = [context.rip, context.registers[RSP]]
            .map(|register| usize::try_from(register % (1 << 32)).unwrap_or_default());
        let address = match address.checked_sub(self.memory.base()) {
            _ if at < switch::AFTER_CALL => Some(at),
            offset => offset.filter(|&offset| offset < DATA),
        };
        let is_overflow = esp <= DATA + 128 || esp > (1 << 32) - OVERFLOW_BYTES;
        Fault { signal, at, address: address.map(usize::cast_signed), is_overflow }
    }
}

impl Machine for Segment {
    const DATA: usize = DATA;
    const MAX_DATA_BYTES: usize = MAX_DATA_BYTES;

    fn prepare(&mut self) -> Result<bool, Error> {
        let Some(code) = self.program.selector()? else { return Ok(false) };
        self.processor.context.segments.code = code;
        if let Some((at, piece)) = self.program.data.get(self.copied) {
            self.memory.bytes()[*at..][..piece.len()].copy_from_slice(piece);
            self.copied += 1;
        }
        Ok(self.copied == self.program.data.len())
    }

    fn key(&self) -> Option<Key> {
        None
    }

    #[inline(always)]
    fn run(&mut self) -> Exit {
        let Some(data) = self.memory.selector() else {
            return Exit::Fault(self.fault(libc::SIGSEGV, 0));
        };
        assert_ne!(self.processor.context.segments.code, 0);
        self.processor.context.segments.data = data;
        // SAFETY: one segment has only the runtime's page and code that `Segments::load` had verified, and lasts as
        // long as `self.program`. The other covers only this memory, into which `&mut self` rules out a reference.
        // The context has only what `Segments::take` or that code left in it. The host ignores `ds` and `es`.
        match unsafe { self.processor.run(|| ()) } {
            Ok(call) => Exit::Call(call),
            Err(Stop::Preempted) => Exit::Preempted,
            Err(Stop::Fault { signal, address }) => Exit::Fault(self.fault(signal, address)),
        }
    }

    fn answer(&mut self, errno: u16) {
        self.processor.answer(errno);
    }

    fn memory(&mut self) -> &mut [u8] {
        self.memory.bytes()
    }

    fn grow(&mut self, bytes: usize) -> Result<(), Error> {
        Ok(self.memory.grow(bytes)?)
    }

    fn footprint(&self) -> usize {
        self.memory.len()
    }

    fn end(self, _: bool) -> Cleaning {
        let Self { mut memory, ended, .. } = self;
        ended.fetch_add(1, Relaxed);
        Box::new(move || memory.free_some())
    }
}

#[cfg(test)]
impl Segments {
    pub fn load_unverified(executable: &Executable<'_>) -> Code {
        Self::load_any(executable).0
    }
}

#[cfg(test)]
impl Segment {
    /// The host's address of the guest's address zero.
    pub fn base(&self) -> usize {
        self.memory.base()
    }

    pub fn restart(&mut self, registers: [u32; 8], entry: usize) {
        let mut context = Context::new(entry, 0);
        context.registers[..8].copy_from_slice(&registers.map(u64::from));
        context.segments = self.processor.context.segments;
        self.processor.restart(context);
    }

    /// Its registers, and where it is in its code.
    pub fn state(&self) -> ([u32; 8], usize) {
        let context = &self.processor.context;
        let low = |register: u64| u32::try_from(register % (1 << 32)).unwrap();
        (std::array::from_fn(|index| low(context.registers[index])), low(context.rip) as usize)
    }
}
