//! Entries of the process's local descriptor table. Each gives a segment its base and its limit.

use std::io;

use berth_pool::heap::unmeasured;
use parking_lot::Mutex;

const ENTRIES: usize = 8192;
const PAGE_BYTES: usize = 4096;
/// The functions of `modify_ldt`.
const READ: usize = 0;
const WRITE: usize = 0x11;

/// `struct user_desc`
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
struct Entry {
    number: u32,
    base: u32,
    last_page: u32,
    flags: u32,
}

/// For 32 bits, with the limit in pages. Data is readable and writable, and code can only be run.
pub(super) const DATA: u32 = 1 | 1 << 4;
pub(super) const CODE: u32 = DATA | 2 << 1 | 1 << 3;

/// Those that have been used and are free, as they were last written. No guest can load a selector, so it does no
/// harm to leave them so.
static FREE: Mutex<(Vec<Entry>, u32)> = Mutex::new((Vec::new(), 0));

pub(super) fn check() -> Result<(), String> {
    // SAFETY: it reads no bytes.
    match unsafe { libc::syscall(libc::SYS_modify_ldt, READ, 0_usize, 0_usize) } {
        0 => Ok(()),
        _ => Err("it needs the system call modify_ldt, which the kernel lacks or a filter refuses"
            .into()),
    }
}

pub(super) struct Descriptor(Entry);

impl Descriptor {
    /// It is not to be loaded before it is [set](Self::set).
    pub fn take() -> io::Result<Self> {
        let (free, used) = &mut *FREE.lock();
        match free.pop() {
            Some(entry) => Ok(Self(entry)),
            None if *used as usize == ENTRIES => {
                Err(io::Error::other("the tenant has as many segments as there can be"))
            }
            None => {
                Ok(Self(Entry { number: std::mem::replace(used, *used + 1), ..Entry::default() }))
            }
        }
    }

    /// Makes it a segment of whole pages.
    pub fn set(&mut self, flags: u32, base: usize, len: usize) -> io::Result<()> {
        assert!(len > 0 && len.is_multiple_of(PAGE_BYTES) && base + len <= 1 << 32);
        let [base, last_page] =
            [base, len / PAGE_BYTES - 1].map(|number| u32::try_from(number).unwrap_or_default());
        let entry = Entry { base, last_page, flags, ..self.0 };
        // Each call copies the table and interrupts every core that runs the process, so one is worth sparing.
        if entry == self.0 {
            return Ok(());
        }
        // SAFETY: the kernel only reads `entry`. Only the holder's guest uses this segment, and it is not running.
        if unsafe {
            libc::syscall(libc::SYS_modify_ldt, WRITE, &raw const entry, size_of::<Entry>())
        } != 0
        {
            return Err(io::Error::other("the kernel refused a segment"));
        }
        self.0 = entry;
        Ok(())
    }

    /// In the local table, and with a program's privilege.
    pub fn selector(&self) -> u16 {
        u16::try_from(self.0.number << 3 | 7).unwrap_or_default()
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        unmeasured(|| FREE.lock().0.push(self.0));
    }
}
