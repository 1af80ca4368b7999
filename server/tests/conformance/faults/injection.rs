//! Makes system calls fail in a running server, with strace, or lowers its limits.

use std::fs::File;

use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use crate::rig::{Inspected, Process, Server, eventually, installed, skip, tethered};

/// The calls fail until it is dropped.
pub struct Injection(Process);

impl Injection {
    /// In the server and in its tenants' processes. `options` are strace's own, such as a path to keep to.
    pub fn begin(server: &Server, calls: &str, error: &str, options: &[&str]) -> Option<Self> {
        let (what, pids) = (format!("a failing {calls}"), server.pids());
        let mut command = tethered(&installed("strace", &what)?);
        command.args(["-f", "-qq", "-o", "/dev/null", &format!("--trace={calls}")]).args(options);
        command
            .arg(format!("--inject={calls}:error={error}"))
            .args(pids.iter().map(|pid| format!("-p{pid}")));
        let mut tracer =
            Process(command.stderr(File::create("/dev/null").unwrap()).spawn().unwrap());
        let mut has_ended = false;
        eventually("every thread is traced", || {
            has_ended = tracer.0.try_wait().unwrap().is_some();
            let mut threads = pids.iter().flat_map(|&pid| Inspected(pid).statuses());
            has_ended || threads.all(|status| !status.contains("TracerPid:\t0\n"))
        });
        if has_ended {
            skip(&what, "this host lets no process trace another");
        }
        (!has_ended).then(|| Self(tracer))
    }
}

impl Drop for Injection {
    fn drop(&mut self) {
        if self.0.0.try_wait().unwrap().is_none() {
            self.0.signal(Signal::TERM);
            self.0.wait();
        }
    }
}

/// A lower soft limit, until it is dropped.
pub struct Cap(Pid, Resource, Rlimit);

impl Cap {
    pub fn set(server: &Server, resource: Resource, most: u64) -> Self {
        let pid = Pid::from_raw(server.pid().cast_signed()).unwrap();
        let maximum = rustix::process::getrlimit(resource).maximum;
        Self(
            pid,
            resource,
            prlimit(Some(pid), resource, Rlimit { current: Some(most), maximum }).unwrap(),
        )
    }
}

impl Drop for Cap {
    fn drop(&mut self) {
        let _ = prlimit(Some(self.0), self.1, self.2);
    }
}
