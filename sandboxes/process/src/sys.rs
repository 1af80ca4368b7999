//! The calls for which there is no safe wrapper.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{
    SpeculationFeature, SpeculationFeatureControl, SpeculationFeatureState,
    control_speculative_feature, speculative_feature_state,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

const CONTROLS: [(SpeculationFeature, &str); 2] = [
    (SpeculationFeature::SpeculativeStoreBypass, "speculative store bypass"),
    (SpeculationFeature::IndirectBranchSpeculation, "indirect branch speculation"),
];

/// Says whether the process must ask for it to be off. Otherwise it is off for all, or the processor is not affected.
fn must_ask(feature: SpeculationFeature, name: &str) -> Result<bool, String> {
    let off = SpeculationFeatureState::DISABLE | SpeculationFeatureState::FORCE_DISABLE;
    match speculative_feature_state(feature) {
        Ok(Some(state)) if state.contains(SpeculationFeatureState::PRCTL) => Ok(true),
        Ok(Some(state)) if state.is_empty() || state.intersects(off) => Ok(false),
        _ => Err(format!(
            "the kernel cannot turn {name} off for a process, as its mitigations are off or the microcode is too old"
        )),
    }
}

pub(crate) fn check_speculation_controls() -> Result<(), String> {
    CONTROLS.into_iter().try_for_each(|(feature, name)| must_ask(feature, name).map(drop))
}

/// The kernel then flushes the branch predictor whenever a core comes to this process from another, or leaves it.
pub(crate) fn restrict_speculation() -> Result<(), String> {
    for (feature, name) in CONTROLS {
        if must_ask(feature, name)? {
            control_speculative_feature(feature, SpeculationFeatureControl::FORCE_DISABLE)
                .map_err(|errno| format!("cannot turn {name} off: {errno}"))?;
        }
    }
    Ok(())
}

pub(crate) fn check_seccomp() -> Result<(), String> {
    let action = libc::SECCOMP_RET_ERRNO;
    // SAFETY: the kernel only reads `action`, which outlives the call.
    match unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0, &raw const action)
    } {
        0 => Ok(()),
        _ => Err(format!("it needs seccomp filters: {}", io::Error::last_os_error())),
    }
}

/// Closes whatever the server's own parent left open, beyond the three standard descriptors.
pub(crate) fn close_inherited() -> io::Result<()> {
    // SAFETY: the process has just started, and has opened nothing that it would use again.
    match unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Has the present runtime watch a socket that stays in blocking mode.
pub(crate) fn watch(
    socket: Arc<UnixStream>,
    interest: Interest,
) -> io::Result<AsyncFd<Arc<UnixStream>>> {
    // SAFETY: the result shares the ownership of the socket, whose descriptor cannot change or close meanwhile.
    Ok(unsafe { AsyncFd::register_with_interest(socket, interest) }?)
}

/// Waits until `socket` can be read, or for `most`. The timer's signal is held back meanwhile, since waking the
/// thread for it would take two switches between processes, each with its flush of the predictor.
pub(crate) fn await_input(socket: &UnixStream, most: Option<Duration>) {
    let mut wanted = libc::pollfd { fd: socket.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let most = most.map(|most| libc::timespec {
        tv_sec: most.as_secs().cast_signed(),
        tv_nsec: most.subsec_nanos().into(),
    });
    // SAFETY: the set is plain data for which zeros are valid, and all three outlive the call. Its reader finds out
    // whatever has happened, so the result is not needed.
    unsafe {
        let mut all: libc::sigset_t = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::ppoll(
            &mut wanted,
            1,
            most.as_ref().map_or(std::ptr::null(), std::ptr::from_ref),
            &all,
        );
    }
}
