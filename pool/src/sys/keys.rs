//! Protection keys: each page has one of 16, and a register says which of them a thread may use.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{io, mem, ptr};

use super::advise::{kernel_can_read, with_written_page};

/// From `asm-generic/mman-common.h`.
const DISABLE_ACCESS: u32 = 1;

/// A key that this process has allocated. Holding one proves that the processor has the register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(u32);

impl Key {
    /// All the keys that the process could get, if they were seen to stop an access. They are never
    /// freed. No thread may use one outside [`Key::only`].
    pub(crate) fn all() -> &'static [Self] {
        static KEYS: OnceLock<Vec<Key>> = OnceLock::new();
        KEYS.get_or_init(|| {
            let keys: Vec<Self> = std::iter::from_fn(Self::allocate).collect();
            if keys.iter().all(|key| key.works()) { keys } else { Vec::new() }
        })
    }

    fn allocate() -> Option<Self> {
        if !cfg!(target_arch = "x86_64") {
            return None;
        }
        // SAFETY: the call takes no pointer, and changes only the rights to the new key.
        let key = unsafe { libc::syscall(libc::SYS_pkey_alloc, 0, DISABLE_ACCESS) };
        u32::try_from(key).ok().filter(|key| (1..16).contains(key)).map(Self)
    }

    fn works(self) -> bool {
        with_written_page(|page| {
            let start = ptr::with_exposed_provenance_mut(page.start);
            // SAFETY: the page is ours alone, and only the kernel reads it from here on.
            let keyed = unsafe { protect(start, page.len(), Some(self)) };
            keyed.is_ok()
                && !kernel_can_read(page.start)
                && Self::only(Some(self), || kernel_can_read(page.start))
                && self.rights_survive_a_signal(page.start)
        })
    }

    /// Linux 6.12.0 to 6.12.4 on AMD allowed every key after a signal, and guests get signals all the
    /// time. `page` has this key.
    fn rights_survive_a_signal(self, page: usize) -> bool {
        extern "C" fn ignore(_: c_int) {}
        let signal = libc::SIGRTMAX();
        // SAFETY: the structures are plain data for which zeros are valid. The handler does nothing,
        // nothing else uses this signal, and its action and this thread's mask are put back.
        let raised = unsafe {
            let [mut action, mut old_action]: [libc::sigaction; 2] = mem::zeroed();
            let [mut mask, mut old_mask]: [libc::sigset_t; 2] = mem::zeroed();
            action.sa_sigaction = ignore as extern "C" fn(c_int) as usize;
            action.sa_flags = libc::SA_ONSTACK;
            libc::sigaddset(&mut mask, signal);
            if libc::sigaction(signal, &action, &mut old_action) != 0 {
                return false;
            }
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &mask, &mut old_mask);
            let raised = libc::raise(signal) == 0;
            libc::pthread_sigmask(libc::SIG_SETMASK, &old_mask, ptr::null_mut());
            libc::sigaction(signal, &old_action, ptr::null_mut());
            raised
        };
        raised && !kernel_can_read(page)
    }

    /// Runs `work` with access to the pages of `key`, to those of no key, and to no others. Without a
    /// key, it changes nothing.
    pub fn only<T>(key: Option<Self>, work: impl FnOnce() -> T) -> T {
        struct Restore(Key, u32);
        impl Drop for Restore {
            fn drop(&mut self) {
                self.0.swap_rights(self.1);
            }
        }
        // Each key has two bits, and a set bit denies.
        let _restore = key.map(|key| Restore(key, key.swap_rights(!(0b11 | 0b11 << (2 * key.0)))));
        work()
    }

    #[cfg(target_arch = "x86_64")]
    fn swap_rights(self, rights: u32) -> u32 {
        let before;
        // SAFETY: the kernel gave out `self`, so both instructions exist. Key 0, which all of Rust's
        // own memory has, stays allowed in every value that `only` passes. Without `nomem`, the
        // compiler moves no access across the change.
        unsafe {
            std::arch::asm!("rdpkru", in("ecx") 0, out("eax") before, out("edx") _, options(nostack));
            std::arch::asm!("wrpkru", in("eax") rights, in("ecx") 0, in("edx") 0, options(nostack));
        }
        before
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn swap_rights(self, _: u32) -> u32 {
        unreachable!("only x86-64 gives out keys")
    }
}

/// Makes a range readable and writable under `key`, in one step. Without one, it makes the range
/// inaccessible and takes its key away, so that it can merge with the gap beside it.
///
/// # Safety
/// The range must belong to the caller, with no live reference into it.
pub(super) unsafe fn protect(start: *mut c_void, len: usize, key: Option<Key>) -> io::Result<()> {
    let (access, key) =
        key.map_or((libc::PROT_NONE, 0), |key| (libc::PROT_READ | libc::PROT_WRITE, key.0));
    // SAFETY: the caller vouches for the range.
    match unsafe { libc::syscall(libc::SYS_pkey_mprotect, start, len, access, key) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
