//! Caps and confines a compiling or verifying process, before it reads a byte of its input.

use std::collections::BTreeMap;

use rustix::process::{self, DumpableBehavior, Resource, Rlimit, Signal};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// Requests come first, but a deploy still gets on while they keep every core busy.
const NICENESS: i32 = 10;

/// What a process needs in order to compute with threads and use the pipes that it has.
const ALLOWED: &[libc::c_long] = &[
    libc::SYS_brk,
    libc::SYS_clock_gettime,
    libc::SYS_clock_nanosleep,
    libc::SYS_exit,
    libc::SYS_exit_group,
    libc::SYS_futex,
    libc::SYS_getrandom,
    libc::SYS_gettid,
    libc::SYS_madvise,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_read,
    libc::SYS_restart_syscall,
    libc::SYS_rseq,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_sched_getaffinity,
    libc::SYS_sched_yield,
    libc::SYS_set_robust_list,
    libc::SYS_sigaltstack,
    libc::SYS_write,
    libc::SYS_writev,
];

pub(super) fn confine(cpu_s: u64, memory_bytes: u64) -> anyhow::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    process::nice(NICENESS)?;
    // The first CPU limit sends a signal that tells the server what happened, and the second kills.
    cap(Resource::Cpu, cpu_s, cpu_s + 5)?;
    cap(Resource::As, memory_bytes, memory_bytes)?;
    cap(Resource::Core, 0, 0)?;
    // Rustix learns this on first use, with calls that are about to be refused.
    let _ = rustix::param::page_size();
    cap(Resource::Nofile, 0, 0)?;
    Ok(seccompiler::apply_filter(&filter()?)?)
}

fn cap(resource: Resource, soft: u64, hard: u64) -> rustix::io::Result<()> {
    let hard = hard.min(process::getrlimit(resource).maximum.unwrap_or(u64::MAX));
    process::setrlimit(resource, Rlimit { current: Some(soft.min(hard)), maximum: Some(hard) })
}

fn filter() -> anyhow::Result<BpfProgram> {
    let flag = |argument: u8, flag: libc::c_int, set: bool| -> anyhow::Result<Vec<SeccompRule>> {
        let mask = u64::from(flag.cast_unsigned());
        let condition = SeccompCondition::new(
            argument,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::MaskedEq(mask),
            if set { mask } else { 0 },
        );
        Ok(vec![SeccompRule::new(vec![condition?])?])
    };
    let mut rules: BTreeMap<_, _> = ALLOWED.iter().map(|&call| (call, Vec::new())).collect();
    rules.insert(libc::SYS_mmap, flag(2, libc::PROT_EXEC, false)?);
    rules.insert(libc::SYS_mprotect, flag(2, libc::PROT_EXEC, false)?);
    rules.insert(libc::SYS_clone, flag(0, libc::CLONE_THREAD, true)?);
    // With this error, libc falls back from `clone3`, whose flags a filter cannot see, to `clone`.
    let refuse = SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
    Ok(SeccompFilter::new(rules, refuse, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?
        .try_into()?)
}

#[cfg(test)]
mod tests {
    use std::{fs, net, process, thread};

    #[test]
    fn the_filter_allows_threads_but_no_files_sockets_or_programs() {
        let attempts = || {
            let file = fs::File::open("/proc/self/exe").map(drop);
            let socket = net::TcpListener::bind("127.0.0.1:0").map(drop);
            let program = process::Command::new("true").status().map(drop);
            [file, socket, program]
                .map(|attempt| attempt.err().and_then(|error| error.raw_os_error()))
        };
        assert_eq!(attempts(), [None; 3]);
        // A filter binds only the thread that applies it, and the threads that it starts.
        let confined = thread::spawn(move || {
            seccompiler::apply_filter(&super::filter().unwrap()).unwrap();
            thread::spawn(attempts).join().unwrap()
        });
        assert_eq!(confined.join().unwrap(), [Some(libc::ENOSYS); 3]);
    }
}
