//! Looks into a process that one of these tests' own servers has started, as a debugger would.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use rustix::process::{Pid, Signal, kill_process};

use super::find;

const PAGE: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Inspected(pub u32);

impl Inspected {
    pub fn read(self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.0)).unwrap()
    }

    /// A size in its status, such as `VmHWM`.
    pub fn kib(self, name: &str) -> u64 {
        self.figure(name)
    }

    /// How many descriptors the kernel's table has room for.
    pub fn table_size(self) -> u64 {
        self.figure("FDSize")
    }

    fn figure(self, name: &str) -> u64 {
        let status = self.read("status");
        let mut words =
            status.split_whitespace().skip_while(|word| word.strip_suffix(':') != Some(name));
        words.nth(1).unwrap().parse().unwrap()
    }

    /// What the kernel says of each of its threads.
    pub fn statuses(self) -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0)).unwrap().flatten();
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok()).collect()
    }

    /// The descriptor of its only lane, which is the first socket that it has besides the control socket.
    pub fn lane(self) -> u64 {
        let target = |number: u64| fs::read_link(format!("/proc/{}/fd/{number}", self.0)).ok();
        let is_socket =
            |number| target(number).is_some_and(|to| to.to_string_lossy().starts_with("socket:"));
        (3..64).find(|&number| is_socket(number) && target(number) != target(0)).unwrap()
    }

    pub fn is_alive(self) -> bool {
        fs::read(format!("/proc/{}/cmdline", self.0)).is_ok_and(|words| !words.is_empty())
    }

    /// It may have ended already.
    pub fn signal(self, signal: Signal) {
        let _ = kill_process(Pid::from_raw(self.0.cast_signed()).unwrap(), signal);
    }

    /// Whether `marker` is in any page that it has in memory or in swap, whatever that page's protection.
    pub fn holds(self, marker: &[u8]) -> bool {
        let [memory, pagemap] =
            ["mem", "pagemap"].map(|name| File::open(format!("/proc/{}/{name}", self.0)).unwrap());
        let (smaps, mut range, mut pages) = (self.read("smaps"), 0..0, Vec::new());
        for line in smaps.lines() {
            let words = Vec::from_iter(line.split_whitespace());
            match (words[0].split_once('-'), &words[..]) {
                (Some((start, end)), _) => {
                    let [start, end] =
                        [start, end].map(|hex| usize::from_str_radix(hex, 16).unwrap() / PAGE);
                    range = start..end;
                }
                (None, ["Rss:" | "Swap:", size, ..]) if *size != "0" => {
                    let mut entries = vec![0; range.len() * 8];
                    pagemap.read_exact_at(&mut entries, range.start as u64 * 8).unwrap();
                    let is_there = |(_, entry): &(usize, &[u8])| entry[7] >> 6 != 0;
                    pages.extend(
                        range.clone().zip(entries.chunks(8)).filter(is_there).map(|(page, _)| page),
                    );
                }
                _ => {}
            }
        }
        pages.chunk_by(|low, high| low + 1 == *high).any(|run| {
            let mut bytes = vec![0; run.len() * PAGE];
            // The kernel's own pages, such as its clock's, cannot be read.
            memory.read_exact_at(&mut bytes, (run[0] * PAGE) as u64).is_ok()
                && find(&bytes, marker).is_some()
        })
    }

    /// Has its main thread, which must be idle, make one system call, and gives the result. `arguments` is given
    /// the address of `text`. `None` if this host lets no process trace another.
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    pub fn call(self, number: i64, text: &str, arguments: impl Fn(u64) -> [u64; 3]) -> Option<i64> {
        const SYSCALL: [u8; 2] = [0x0f, 0x05];
        let pid = self.0.cast_signed();
        let memory =
            File::options().read(true).write(true).open(format!("/proc/{pid}/mem")).ok()?;
        let follows_a_call = |rip: u64| {
            let mut before = [0; 2];
            memory.read_exact_at(&mut before, rip - 2).unwrap();
            before == SYSCALL
        };
        // SAFETY: the requests take no pointer but to one whole set of registers, and change only the other process.
        unsafe {
            let request = |request, data: *mut libc::user_regs_struct| {
                libc::ptrace(request, pid, 0_usize, data)
            };
            let (none, wait) = (std::ptr::null_mut(), || libc::waitpid(pid, &mut 0, libc::__WALL));
            let mut saved: libc::user_regs_struct = std::mem::zeroed();
            loop {
                (request(libc::PTRACE_SEIZE, none) == 0).then_some(())?;
                request(libc::PTRACE_INTERRUPT, none);
                wait();
                request(libc::PTRACE_GETREGS, &raw mut saved);
                // Otherwise it was in the middle of a sweep, or the kernel has already stepped back to repeat the call.
                if saved.orig_rax.cast_signed() == libc::SYS_ppoll && follows_a_call(saved.rip) {
                    break;
                }
                request(libc::PTRACE_DETACH, none);
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
            let at = saved.rsp - 1024;
            memory.write_all_at(format!("{text}\0").as_bytes(), at).unwrap();
            let [rdi, rsi, rdx] = arguments(at);
            // Back to the `syscall` that it was waiting in.
            let mut own = libc::user_regs_struct {
                rax: number.cast_unsigned(),
                orig_rax: u64::MAX,
                rip: saved.rip - 2,
                rdi,
                rsi,
                rdx,
                ..saved
            };
            request(libc::PTRACE_SETREGS, &raw mut own);
            request(libc::PTRACE_SINGLESTEP, none);
            wait();
            request(libc::PTRACE_GETREGS, &raw mut own);
            assert_eq!(own.rip, saved.rip);
            request(libc::PTRACE_SETREGS, &raw mut saved);
            request(libc::PTRACE_DETACH, none);
            Some(own.rax.cast_signed())
        }
    }
}
