//! The filter of system calls. The process can make no socket, connection or process, and signal no other.
//! It has no `sendmsg`, with which it could leave descriptors with the server.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_long};

use anyhow::Result;
use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// `_IOWR('f', 16, struct pm_scan_arg)`
const PAGEMAP_SCAN: u32 = 0xc060_6610;

#[rustfmt::skip]
const ALLOWED: &[c_long] = &[
    // Memory. It has no descriptor of another process to advise on.
    SYS_brk, SYS_madvise, SYS_memfd_create, SYS_mmap, SYS_mprotect, SYS_membarrier, SYS_mremap, SYS_msync, SYS_munmap,
    SYS_pkey_mprotect, SYS_process_madvise,
    // Threads and their signals.
    SYS_exit, SYS_exit_group, SYS_futex, SYS_getpid, SYS_gettid, SYS_restart_syscall, SYS_rseq, SYS_rt_sigaction,
    SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sched_getaffinity, SYS_sched_yield, SYS_set_robust_list,
    SYS_sigaltstack,
    // Time and chance.
    SYS_clock_getres, SYS_clock_gettime, SYS_clock_nanosleep, SYS_getrandom, SYS_getrusage, SYS_seccomp, SYS_timer_create,
    SYS_timer_delete, SYS_timer_settime,
    // The descriptors that it has.
    SYS_close, SYS_epoll_ctl, SYS_epoll_pwait, SYS_fstat, SYS_ftruncate, SYS_getdents64, SYS_getpeername,
    SYS_getsockname, SYS_getsockopt, SYS_lseek, SYS_ppoll, SYS_pread64, SYS_preadv2, SYS_pwrite64, SYS_read, SYS_readv,
    SYS_recvfrom, SYS_recvmsg,  SYS_shutdown, SYS_write, SYS_writev,
    // Paths, under Landlock.
    SYS_linkat, SYS_mkdirat, SYS_newfstatat, SYS_openat, SYS_openat2, SYS_readlinkat, SYS_renameat, SYS_statx,
    SYS_symlinkat, SYS_unlinkat, SYS_utimensat,
];

/// Older calls, which the C library uses where they exist.
#[cfg(target_arch = "x86_64")]
const LEGACY: &[c_long] = &[SYS_epoll_wait, SYS_mkdir, SYS_rename, SYS_rmdir, SYS_unlink];
#[cfg(not(target_arch = "x86_64"))]
const LEGACY: &[c_long] = &[];

/// None of them can send a packet elsewhere.
const OPTIONS: &[(c_int, c_int)] = &[
    (SOL_SOCKET, SO_KEEPALIVE),
    (SOL_SOCKET, SO_LINGER),
    (IPPROTO_TCP, TCP_KEEPCNT),
    (IPPROTO_TCP, TCP_KEEPIDLE),
    (IPPROTO_TCP, TCP_KEEPINTVL),
    (IPPROTO_TCP, TCP_USER_TIMEOUT),
    (IPPROTO_IP, IP_TTL),
    (IPPROTO_IPV6, IPV6_UNICAST_HOPS),
];

fn option(&(level, name): &(c_int, c_int)) -> Result<SeccompRule> {
    let is = |argument, value: c_int| {
        SeccompCondition::new(
            argument,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::Eq,
            value.cast_unsigned().into(),
        )
    };
    Ok(SeccompRule::new(vec![is(1, level)?, is(2, name)?])?)
}

fn rule(argument: u8, comparison: SeccompCmpOp, value: u32) -> Result<SeccompRule> {
    let condition =
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value.into())?;
    Ok(SeccompRule::new(vec![condition])?)
}

fn flag(argument: u8, flag: c_int, is_set: bool) -> Result<Vec<SeccompRule>> {
    let flag = flag.cast_unsigned();
    Ok(vec![rule(argument, SeccompCmpOp::MaskedEq(flag.into()), if is_set { flag } else { 0 })?])
}

fn one_of(argument: u8, values: &[c_int]) -> Result<Vec<SeccompRule>> {
    values.iter().map(|value| rule(argument, SeccompCmpOp::Eq, value.cast_unsigned())).collect()
}

pub(super) fn restrict(own: &[c_long]) -> Result<()> {
    let always = [ALLOWED, LEGACY, own].into_iter().flatten();
    let mut rules: BTreeMap<_, _> = always.map(|&call| (call, Vec::new())).collect();
    rules.extend([
        (SYS_clone, flag(0, CLONE_THREAD, true)?),
        (SYS_tgkill, one_of(0, &[std::process::id().cast_signed()])?),
        (SYS_prctl, one_of(0, &[PR_SET_NAME, PR_SET_NO_NEW_PRIVS])?),
        (SYS_ioctl, one_of(1, &[PAGEMAP_SCAN.cast_signed()])?),
        // Not `F_SETOWN`, which has signals sent to another process.
        (
            SYS_fcntl,
            one_of(1, &[F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_ADD_SEALS, F_GET_SEALS])?,
        ),
        // With this flag, sending on a socket that has been closed by its peer makes a new connection.
        (SYS_sendto, flag(3, MSG_FASTOPEN, false)?),
        (SYS_setsockopt, OPTIONS.iter().map(option).collect::<Result<_>>()?),
    ]);
    // With this error, libc falls back from `clone3`, whose flags a filter cannot see, to `clone`.
    let refuse = SeccompAction::Errno(ENOSYS.cast_unsigned());
    let filter = SeccompFilter::new(
        rules,
        refuse,
        SeccompAction::Allow,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

/// Once each lane has its timer. More would come out of a limit that all the user's processes share.
pub(crate) fn forbid_timers() -> Result<()> {
    let (rules, refuse) = (
        [(SYS_timer_create, Vec::new()), (SYS_seccomp, Vec::new())],
        SeccompAction::Errno(ENOSYS.cast_unsigned()),
    );
    let filter = SeccompFilter::new(
        rules.into(),
        SeccompAction::Allow,
        refuse,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)?)
}
