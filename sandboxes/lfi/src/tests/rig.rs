//! Makes artifacts of assembly, and runs them with no server.

use std::ffi::{c_int, c_void};
use std::process::Command;
use std::time::Duration;
use std::{fs, mem, ptr};

use berth_native::Scheme;
use berth_native::abi::{BUNDLE_BYTES, CODE, DATA, MARK, PAGE_BYTES};
use berth_native::x86::FILLER;
use berth_pool::{Kernel, Options};
use berth_sandbox::slice::{self, Interrupted};

use crate::machine::{self, Machine, Machines, Window, Windows};

/// Where the code starts in an [`artifact`].
pub const CODE_OFFSET: usize = 64 + 2 * 56;

/// Of Intel's syntax. Nothing is padded but the end.
pub fn assemble(text: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.s"), format!(".intel_syntax noprefix\n{text}\n")).unwrap();
    for words in
        [&["as", "a.s", "-o", "a.o"][..], &["objcopy", "-j", ".text", "-O", "binary", "a.o", "a"]]
    {
        let status = Command::new(words[0]).args(&words[1..]).current_dir(&folder).status();
        assert!(status.expect("binutils is missing: run scripts/test").success(), "{text}");
    }
    let mut code = fs::read(folder.path().join("a")).unwrap();
    code.resize(code.len().next_multiple_of(BUNDLE_BYTES), FILLER);
    code
}

/// With one page of memory, all zeros.
pub fn artifact(code: &[u8]) -> Vec<u8> {
    let mut file = [b"\x7fELF\x02\x01\x01", &MARK[..], &[0; 7]].concat();
    let words = [
        [2 | 62 << 16 | 1 << 32, CODE, 64, 0, 64 << 32 | 56 << 48, 2].as_slice(),
        &[1 | 5 << 32, CODE_OFFSET, CODE, CODE, code.len(), code.len(), 1],
        &[1 | 6 << 32, 0, DATA, DATA, 0, PAGE_BYTES, 1],
    ];
    file.extend(words.concat().into_iter().flat_map(usize::to_le_bytes));
    [&file, code].concat()
}

/// `None`, and a note, if this host cannot run native code.
pub fn machines_for<M: Machines>(scheme: Scheme) -> Option<M> {
    let reserved = M::reserve(scheme, &Options::new(Kernel::probe(&[]), 4));
    reserved.inspect_err(|reason| eprintln!("skipped a test of {}: {reason}", scheme.name())).ok()
}

pub fn machines() -> Option<Windows> {
    machines_for(Scheme::Lfi)
}

pub fn ready<M: Machines>(machines: &M, code: &M::Code) -> M::Machine {
    let mut machine = machines.take(0, code).unwrap();
    while !machine.prepare().unwrap() {}
    machine
}

pub fn start_as<M: Machines>(scheme: Scheme, machines: &M, file: &[u8]) -> M::Machine {
    ready(machines, &machines.load(&crate::verify(scheme, file).unwrap()).unwrap().0)
}

pub fn start(machines: &Windows, code: &[u8]) -> Window {
    start_as(Scheme::Lfi, machines, &artifact(code))
}

/// Preempts this thread's guests, as a worker's timer does.
pub struct Timer(libc::timer_t);

#[expect(unsafe_code)]
impl Timer {
    pub fn every(period: Duration) -> Self {
        unsafe extern "C" fn on_tick(_: c_int, _: *mut libc::siginfo_t, thread: *mut c_void) {
            // SAFETY: the kernel passed this handler the pointer.
            machine::preempt(&mut unsafe { Interrupted::new(thread) });
        }
        let time = libc::timespec { tv_sec: 0, tv_nsec: period.subsec_nanos().into() };
        // SAFETY: the structures are plain data for which zeros are valid, and outlive the calls.
        unsafe {
            let (mut action, mut event, mut timer): (libc::sigaction, libc::sigevent, _) =
                mem::zeroed();
            action.sa_sigaction = on_tick as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
            assert_eq!(libc::sigaction(slice::signal(), &action, ptr::null_mut()), 0);
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, slice::signal());
            event.sigev_notify_thread_id = libc::gettid();
            assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
            let setting = libc::itimerspec { it_interval: time, it_value: time };
            assert_eq!(libc::timer_settime(timer, 0, &setting, ptr::null_mut()), 0);
            Self(timer)
        }
    }
}

#[expect(unsafe_code)]
impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { libc::timer_delete(self.0) };
    }
}
