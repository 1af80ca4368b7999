//! Stops a guest from a signal handler, when it faults or its slice is over.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, mem, ptr};

use berth_native::abi::SLOT_BYTES;
use berth_pool::heap::unmeasured;
use berth_sandbox::slice::{self, Interrupted};
use libc::{
    REG_CSGSFS, REG_EFL, REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
    REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP,
};

use super::context::{Context, RUNNING};
use super::switch::berth_lfi_stop;

const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];

/// In the order of their encodings.
const REGISTERS: [c_int; 16] = [
    REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9,
    REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
];

/// Set in the selector of a segment that this process has made. Only guests' code has such a one.
const IS_LOCAL: u64 = 4;

/// Wasmtime would replace a smaller one.
const SIGNAL_STACK_BYTES: usize = 256 << 10;

/// The handlers that were there before, which get every fault that is not a guest's.
static PREVIOUS: [OnceLock<libc::sigaction>; FAULTS.len()] = [const { OnceLock::new() }; _];

pub(super) fn install() -> Result<(), String> {
    static INSTALLED: OnceLock<Result<(), String>> = OnceLock::new();
    let install = |(signal, previous): (c_int, &OnceLock<_>)| {
        // SAFETY: both structures are plain data for which zeros are valid, and `on_fault` does only what a
        // signal handler may.
        let failed = unsafe {
            let (mut action, mut before): (libc::sigaction, _) = mem::zeroed();
            action.sa_sigaction = on_fault as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
            // Noted first, since another thread may fault as soon as ours is in.
            libc::sigaction(signal, ptr::null(), &mut before) != 0
                || previous.set(before).is_err()
                || libc::sigaction(signal, &action, ptr::null_mut()) != 0
        };
        if failed {
            Err(format!("cannot handle faults: {}", io::Error::last_os_error()))
        } else {
            Ok(())
        }
    };
    INSTALLED.get_or_init(|| FAULTS.into_iter().zip(&PREVIOUS).try_for_each(install)).clone()
}

/// If the thread is in a guest's code, this saves the guest's registers and sends the thread back to the host.
fn stop(thread: &mut libc::ucontext_t, fault: (c_int, usize)) -> bool {
    let registers = &mut thread.uc_mcontext.gregs;
    let get = |register: c_int| registers[register.cast_unsigned() as usize].cast_unsigned();
    let slot = usize::try_from(get(REG_RIP)).ok().and_then(|rip| RUNNING.get(rip / SLOT_BYTES));
    let is_in_segment = get(REG_CSGSFS) & IS_LOCAL != 0;
    let pointer: *mut Context = match usize::try_from(get(REG_R15)) {
        Ok(address) if is_in_segment => ptr::with_exposed_provenance_mut(address),
        _ => slot.map_or(ptr::null_mut(), |running| running.load(Relaxed)),
    };
    // SAFETY: this thread is within `enter`. Either it is in that slot, and so is the one that listed the context,
    // or it is in 32-bit code, which was entered with the context in `r15` and cannot name that register.
    let Some(context) = (unsafe { pointer.as_mut() }) else { return false };
    (context.registers, context.rip, context.flags) =
        (REGISTERS.map(get), get(REG_RIP), get(REG_EFL));
    context.fault = fault;
    // The lowest quarter is `cs`, and the highest is `ss`.
    let (host, kept) = (context.segments, get(REG_CSGSFS));
    let selectors = if is_in_segment {
        kept & 0x0000_ffff_ffff_0000 | u64::from(host.host_code) | u64::from(host.host_stack) << 48
    } else {
        kept
    };
    let (stop, address) = (berth_lfi_stop as *const () as u64, pointer.expose_provenance() as u64);
    for (register, value) in
        [(REG_RIP, stop), (REG_RSP, context.host_rsp), (REG_R11, address), (REG_CSGSFS, selectors)]
    {
        registers[register.cast_unsigned() as usize] = value.cast_signed();
    }
    true
}

pub(crate) fn preempt(thread: &mut Interrupted) {
    // SAFETY: an `Interrupted` is the kernel's record of this thread, and `stop` leaves it one to go on from.
    stop(unsafe { &mut *thread.as_ptr().cast() }, (0, 0));
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, thread: *mut c_void) {
    let index = FAULTS.iter().position(|&fault| fault == signal);
    let Some(previous) = index.and_then(|index| PREVIOUS[index].get()) else { return };
    // SAFETY: the kernel passes both pointers, and a previous handler gets the arguments that it asked for.
    unsafe {
        // A signal that a process sent has a code that is not positive, and is no fault of the guest's.
        if (*info).si_code > 0 && stop(&mut *thread.cast(), (signal, (*info).si_addr().addr())) {
            return;
        }
        match previous.sa_sigaction {
            // The instruction is then tried again, and faults to the usual end.
            libc::SIG_DFL | libc::SIG_IGN => _ = libc::sigaction(signal, previous, ptr::null_mut()),
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)>(
                    handler,
                )(signal, info, thread);
            }
            handler => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

/// Empty if the thread had one that was large enough.
struct SignalStack(Vec<u8>);

impl SignalStack {
    fn new() -> Self {
        // SAFETY: the structures are plain data, and the stack is taken out of use before it is freed.
        unsafe {
            let mut current: libc::stack_t = mem::zeroed();
            libc::sigaltstack(ptr::null(), &mut current);
            if current.ss_flags & libc::SS_DISABLE == 0 && current.ss_size >= SIGNAL_STACK_BYTES {
                return Self(Vec::new());
            }
            let mut bytes = unmeasured(|| vec![0; SIGNAL_STACK_BYTES]);
            let own = libc::stack_t {
                ss_sp: bytes.as_mut_ptr().cast(),
                ss_flags: 0,
                ss_size: bytes.len(),
            };
            assert_eq!(
                libc::sigaltstack(&own, ptr::null_mut()),
                0,
                "cannot set a stack for signals"
            );
            Self(bytes)
        }
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        let none = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        if !self.0.is_empty() {
            // SAFETY: the thread is ending, and runs no more guests.
            unsafe { libc::sigaltstack(&none, ptr::null_mut()) };
        }
    }
}

/// Keeps every signal handler off a guest's stack, where it would leave the host's data. For a moment that
/// stack can even be outside the slot.
pub(super) fn prepare_thread() {
    thread_local! {
        static STACK: SignalStack = {
            slice::block_other_signals().expect("cannot block signals");
            SignalStack::new()
        };
    }
    STACK.with(|_| ());
}
