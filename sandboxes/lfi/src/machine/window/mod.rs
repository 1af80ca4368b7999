//! 64-bit guests, each in a window of 4 GiB: those of `lfi` and of Swivel.

mod returns;
mod switch;

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use berth_native::abi::{
    BUNDLE_BYTES, CODE, DATA, GUARD_BYTES, MAX_CODE_BYTES, MAX_DATA_BYTES, SLOT_BYTES,
};
use berth_native::x86::FILLER;
use berth_native::{Executable, Scheme, Verified};
use berth_pool::{EDGE_BYTES, Image, Kernel, Key, Layout, Options, Pool, REACH_BYTES, Slot, Stats};

use self::returns::ReturnStack;
use self::switch::{berth_lfi_resume, berth_lfi_return, berth_swivel_return};
use super::context::{Context, R14, R15, RDI, RUNNING};
use super::processor::Processor;
use super::switch::{Stop, Way, check_processor};
use super::{Cleaning, Costs, Error, Exit, Fault, Machine, Machines, STEP_BYTES, signals};

const _: () = assert!(EDGE_BYTES == GUARD_BYTES && EDGE_BYTES == CODE && REACH_BYTES == SLOT_BYTES);

/// Code of any size can be moved this far beyond where the longest would end. The rest stays below the stack.
const SPARE_ROOM_BYTES: usize = 8 << 20;

pub(crate) struct Windows {
    scheme: Scheme,
    pool: Pool,
    kernel: Arc<Kernel>,
}

pub(crate) struct Code {
    image: Arc<Image>,
    entry: usize,
    /// If it is not in the image, since it is placed anew for each request.
    loose: Option<Arc<[u8]>>,
}

impl Windows {
    fn load_any(&self, executable: &Executable<'_>) -> Result<(Code, Costs), Error> {
        assert_eq!(executable.scheme(), self.scheme);
        let (data, code, size) = (executable.data(), executable.code(), executable.data_bytes());
        let loose = (self.scheme == Scheme::SwivelAslr).then(|| Arc::from(code));
        let image = match loose {
            Some(_) => Image::new(&self.kernel, size, data.iter().copied()),
            None => Image::with_code(&self.kernel, size, data.iter().copied(), (code, FILLER)),
        }?;
        let costs = Costs {
            resident_bytes: code.len() + Image::footprint(data),
            machine_bytes: usize::from(self.scheme.is_swivel()) * returns::STACK_BYTES
                + usize::from(loose.is_some()) * code.len(),
        };
        Ok((Code { image, entry: executable.entry() as usize, loose }, costs))
    }
}

impl Machines for Windows {
    type Code = Code;
    type Machine = Window;

    fn reserve(scheme: Scheme, options: &Options) -> Result<Self, String> {
        check_processor()?;
        switch::install()?;
        signals::install()?;
        let pool = Pool::new(Layout::Windowed { offset: DATA, keyed: scheme.is_swivel() }, options);
        Ok(Self {
            scheme,
            pool: pool.map_err(|error| error.to_string())?,
            kernel: options.kernel.clone(),
        })
    }

    fn load(&self, verified: &Verified<'_>) -> Result<(Code, Costs), Error> {
        self.load_any(verified)
    }

    fn take(&self, worker: usize, code: &Code) -> Result<Window, Error> {
        let returns = self.scheme.is_swivel().then(ReturnStack::take).transpose()?;
        let slot = self.pool.take(worker, &code.image)?;
        let places = code
            .loose
            .as_ref()
            .map(|code| (MAX_CODE_BYTES + SPARE_ROOM_BYTES - code.len()) / BUNDLE_BYTES);
        let shift = places.map_or(0, |places| rand::random_range(..places) * BUNDLE_BYTES);
        let base = slot.as_ptr().addr() - DATA;
        let mut context = Context::new(base + code.entry + shift, base + DATA);
        // A program adds the shift to its pointers to code. Nothing relies on that, since they are then masked.
        for (register, value) in
            [(R14, base), (RDI, shift), (R15, returns.as_ref().map_or(0, ReturnStack::end))]
        {
            context.registers[register] = value as u64;
        }
        let back: Way =
            if self.scheme.is_swivel() { berth_swivel_return } else { berth_lfi_return };
        let (processor, unplaced) = (
            Processor::new(context, [back, berth_lfi_resume]),
            code.loose.clone().map(|code| (code, 0)),
        );
        Ok(Window { processor, slot, base, shift, unplaced, returns })
    }

    fn sweep(&self, idle: Duration) {
        self.pool.sweep(idle);
    }

    fn stats(&self) -> Stats {
        self.pool.stats()
    }
}

pub(crate) struct Window {
    processor: Processor,
    slot: Slot,
    base: usize,
    /// How far past [`CODE`] its code is.
    shift: usize,
    /// Code that is still to be copied there, and how much of it has been.
    unplaced: Option<(Arc<[u8]>, usize)>,
    returns: Option<ReturnStack>,
}

impl Window {
    /// Its addresses of code are those of the artifact, so that the log does not show where it was placed.
    #[cold]
    fn fault(&self, signal: i32, address: usize) -> Fault {
        let (rip, offset) = (
            usize::try_from(self.processor.context.rip).unwrap_or_default(),
            address.wrapping_sub(self.base),
        );
        let at = rip.wrapping_sub(self.shift) % SLOT_BYTES;
        let is_of_returns =
            self.returns.as_ref().is_some_and(|stack| stack.addresses().contains(&address));
        let address = (address != 0 && !is_of_returns)
            .then_some(if address == rip { at } else { offset }.cast_signed());
        Fault {
            signal,
            at,
            address,
            is_overflow: is_of_returns || (CODE + MAX_CODE_BYTES..DATA).contains(&offset),
        }
    }
}

impl Machine for Window {
    const DATA: usize = DATA;
    const MAX_DATA_BYTES: usize = MAX_DATA_BYTES;

    fn prepare(&mut self) -> Result<bool, Error> {
        let Some((code, done)) = &mut self.unplaced else { return Ok(true) };
        let start = self.shift + *done;
        // Each piece but the last ends with a page.
        let length = (STEP_BYTES - start % rustix::param::page_size()).min(code.len() - *done);
        self.slot.add_code(start, &code[*done..][..length], FILLER)?;
        *done += length;
        Ok(self.unplaced.take_if(|(code, done)| *done == code.len()).is_some())
    }

    fn key(&self) -> Option<Key> {
        self.slot.key()
    }

    #[inline(always)]
    fn run(&mut self) -> Exit {
        let (base, running) = (self.base, &RUNNING[self.base / SLOT_BYTES]);
        assert!(self.unplaced.is_none());
        running.store(ptr::from_mut(&mut *self.processor.context), Relaxed);
        // SAFETY: the slot holds all of some code that `Windows::load` had verified, and the context has only what
        // `Windows::take` or that code left in it. `&mut self` rules out a live reference to the memory.
        // `Windows::reserve` found `gs` usable, and nothing else in the process uses it.
        let exit = unsafe { self.processor.run(|| switch::set_gs(base)) };
        running.store(ptr::null_mut(), Relaxed);
        match exit {
            Ok(call) => Exit::Call(call),
            Err(Stop::Preempted) => Exit::Preempted,
            Err(Stop::Fault { signal, address }) => Exit::Fault(self.fault(signal, address)),
        }
    }

    fn answer(&mut self, errno: u16) {
        self.processor.answer(errno);
    }

    fn memory(&mut self) -> &mut [u8] {
        // SAFETY: the slot is ours and accessible for its size, given its key. The guest cannot run while `self`
        // is borrowed.
        unsafe { std::slice::from_raw_parts_mut(self.slot.as_ptr(), self.slot.size()) }
    }

    fn grow(&mut self, bytes: usize) -> Result<(), Error> {
        Ok(self.slot.grow(bytes)?)
    }

    fn footprint(&self) -> usize {
        self.slot.footprint()
    }

    fn end(self, wanted_again: bool) -> Cleaning {
        let mut reset = if wanted_again { self.slot.reset() } else { self.slot.discard() };
        Box::new(move || reset.step())
    }
}

/// For the fuzzer, which also shows what it finds when a rule is left out.
#[cfg(test)]
impl Windows {
    pub fn load_unverified(&self, executable: &Executable<'_>) -> Code {
        self.load_any(executable).unwrap().0
    }
}

#[cfg(test)]
impl Window {
    pub fn base(&self) -> usize {
        self.base
    }

    pub fn return_stack(&self) -> Option<(std::ops::Range<usize>, usize)> {
        self.returns.as_ref().map(|stack| (stack.addresses(), stack.end()))
    }

    /// `entry` is an address of the artifact's.
    pub fn restart(&mut self, registers: [u64; 16], entry: usize) {
        let mut context = Context::new(self.base + self.shift + entry, 0);
        context.registers = registers;
        self.processor.restart(context);
    }

    /// Its registers, and where it is in the artifact.
    pub fn state(&self) -> ([u64; 16], usize) {
        let context = &self.processor.context;
        (
            context.registers,
            (usize::try_from(context.rip).unwrap() - self.base).wrapping_sub(self.shift),
        )
    }
}
