//! Reads a process's memory and CPU use from `/proc`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Process;

/// What a process holds now, and what it has used so far.
#[derive(Clone, Copy)]
pub struct Usage {
    pub resident_mib: f64,
    /// The part of the resident size that no file backs.
    pub anonymous_mib: f64,
    pub page_tables_mib: f64,
    /// User and system time, in whole clock ticks.
    pub cpu: Duration,
    /// How often its live threads have left a core. Unlike `cpu`, this shows the briefest activity.
    pub switches: u64,
}

impl Usage {
    /// With that of its live children, which are its tenants' processes.
    pub fn of(process: &Process) -> Result<Self> {
        let own =
            Self::read(process.id()).context("cannot read the server's usage: has it stopped?")?;
        Ok(children(process.id()).filter_map(Self::read).fold(own, |sum, child| Self {
            resident_mib: sum.resident_mib + child.resident_mib,
            anonymous_mib: sum.anonymous_mib + child.anonymous_mib,
            page_tables_mib: sum.page_tables_mib + child.page_tables_mib,
            cpu: sum.cpu + child.cpu,
            switches: sum.switches + child.switches,
        }))
    }

    pub fn of_this_process() -> Result<Self> {
        Self::read(std::process::id()).context("cannot read /proc")
    }

    fn read(id: u32) -> Option<Self> {
        let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        let ticks = cpu_ticks(&fs::read_to_string(format!("/proc/{id}/stat")).ok()?)?;
        let threads = fs::read_dir(format!("/proc/{id}/task")).ok()?;
        let switches = threads
            .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("status")).ok())
            .filter_map(|status| {
                let voluntary = field(&status, "voluntary_ctxt_switches")?;
                Some(voluntary + field(&status, "nonvoluntary_ctxt_switches")?)
            });
        Some(Self {
            resident_mib: field(&status, "VmRSS")? as f64 / 1024.0,
            anonymous_mib: field(&status, "RssAnon")? as f64 / 1024.0,
            page_tables_mib: field(&status, "VmPTE")? as f64 / 1024.0,
            cpu: Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()),
            switches: switches.sum(),
        })
    }
}

/// What a process itself has of the kernel's. Counting takes longer than reading a [`Usage`].
#[derive(Clone, Copy)]
pub struct Holdings {
    pub descriptors: usize,
    pub mappings: usize,
    pub threads: usize,
    pub children: usize,
    /// The most that it has had resident.
    pub peak_mib: f64,
}

impl Holdings {
    pub fn of(process: &Process) -> Result<Self> {
        let path = |name| format!("/proc/{}/{name}", process.id());
        let peak_kib = field(&fs::read_to_string(path("status"))?, "VmHWM");
        Ok(Self {
            descriptors: fs::read_dir(path("fd"))?.count(),
            mappings: fs::read_to_string(path("maps"))?.lines().count(),
            threads: fs::read_dir(path("task"))?.count(),
            children: children(process.id()).count(),
            peak_mib: peak_kib.context("the server has stopped")? as f64 / 1024.0,
        })
    }
}

fn children(parent: u32) -> impl Iterator<Item = u32> {
    let all = fs::read_dir("/proc").into_iter().flatten().flatten();
    all.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(move |id| {
        let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
        field(&status, "PPid") == Some(parent.into())
    })
}

/// What this process could still take: the less of the host's spare memory and its control group's.
pub fn available_mib() -> f64 {
    let read = |path: &str| fs::read_to_string(path).ok();
    let of_host =
        read("/proc/meminfo").and_then(|text| field(&text, "MemAvailable")).map(|kib| kib << 10);
    let of_group = || {
        let groups = read("/proc/self/cgroup")?;
        let group = groups.lines().find_map(|line| line.strip_prefix("0::"))?;
        let bytes = |name| {
            read(&format!("/sys/fs/cgroup{group}/memory.{name}"))?.trim().parse::<u64>().ok()
        };
        Some(bytes("max")?.saturating_sub(bytes("current")?))
    };
    of_host.into_iter().chain(of_group()).min().map_or(f64::INFINITY, |bytes| (bytes >> 20) as f64)
}

fn field(status: &str, name: &str) -> Option<u64> {
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    value.split_whitespace().next()?.parse().ok()
}

/// Counts fields from the end of the command name, which may itself hold spaces and brackets.
fn cpu_ticks(stat: &str) -> Option<u64> {
    let mut times = stat.rsplit_once(')')?.1.split_whitespace().skip(11);
    let user: u64 = times.next()?.parse().ok()?;
    let system: u64 = times.next()?.parse().ok()?;
    Some(user + system)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_by_its_whole_name() {
        let status = "VmRSSX:\t1 kB\nVmRSS:\t   2048 kB\n";
        assert_eq!(field(status, "VmRSS"), Some(2048));
        assert_eq!(field(status, "RSS"), None);
    }

    #[test]
    fn cpu_time_is_read_past_an_awkward_command_name() {
        let stat = "42 (a) b) S 1 42 42 0 -1 4194304 90 0 0 0 17 5 3 3 20 0";
        assert_eq!(cpu_ticks(stat), Some(22));
    }

    #[test]
    fn a_live_process_can_be_read() {
        assert!(Usage::read(std::process::id()).unwrap().resident_mib > 0.0);
    }
}
