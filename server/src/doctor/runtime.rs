//! Tries the parts that run functions: the backends, the compiler and the workers.

use berth_pool::Error;

use super::Finding;
use crate::backends::BackendId;
use crate::serve::Host;

const NO_START: &str = "The server does not start.";

pub(super) fn backends(host: &Host) -> Vec<Finding> {
    let check = |id: BackendId| {
        let (name, is_default) = (format!("backend.{}", id.name()), id == host.usual);
        let Err(reason) = host.backends.get(id) else {
            let detail = if is_default { "available, and the default" } else { "available" };
            return Finding::new(name, detail);
        };
        let is_for = |error: Error| reason.contains(&error.to_string());
        let fix = if is_for(Error::NoKeys) {
            "See feature.protection-keys."
        } else if is_for(Error::NoScan) {
            "See feature.pagemap-scan."
        } else if reason.contains("Landlock") {
            "Use Linux 6.2 or later with landlock in its lsm= list, and allow the landlock calls."
        } else if reason.contains("for a process") {
            "Boot without mitigations=off, update the microcode, and have any hypervisor pass on its controls."
        } else if reason.contains("modify_ldt") || reason.contains("seccomp") {
            "Use a kernel that has the call, and allow it in any filter (SystemCallFilter)."
        } else if reason.contains("processor") {
            "Use Linux 5.9 or later, and have any hypervisor pass on the processor's features."
        } else {
            "See address-space and overcommit. If they are fine, lower pool.slots."
        };
        let finding = Finding::new(name, reason);
        if is_default {
            finding.fail(NO_START, format!("{fix} Or make another backend the default."))
        } else {
            finding.warn("Deploys to it are refused, and the functions on it fail.", fix)
        }
    };
    BackendId::all().map(check).collect()
}

pub(super) fn compiler(host: &Host) -> Vec<Finding> {
    // With no backend to load it on there is nothing to try, and that has been reported.
    let Some(backend) = host.wasm_backend() else { return Vec::new() };
    vec![match host.try_hello(backend) {
        Ok(()) => Finding::new("compiler", "a confined process compiles, and its code loads"),
        Err(error) => Finding::new("compiler", format!("{error:#}")).fail(
            "Nothing can be deployed, and a new data folder cannot be served.",
            "Mount /proc, allow the seccomp and setpriority calls, and allow executable memory \
             (MemoryDenyWriteExecute=no).",
        ),
    }]
}

pub(super) fn workers(host: &Host) -> Vec<Finding> {
    let (count, mib) = (host.config.workers, host.config.pool.memory_mib);
    vec![match host.try_workers() {
        Ok(()) => {
            Finding::new("workers", format!("{count} with timers, and {mib} MiB for sandboxes"))
        }
        Err(error) => Finding::new("workers", format!("{error:#}")).fail(
            NO_START,
            "Allow a thread and a timer for each worker (TasksMax, LimitSIGPENDING, timer_create).",
        ),
    }]
}

pub(super) fn rewind(host: &Host) -> Vec<Finding> {
    let cost = "Every request gets a new instance, so small functions serve far fewer a second.";
    vec![match (host.options.copies(), host.config.pool.rewind) {
        (true, true) => Finding::new("rewind", "instances are rewound, and slots copied back"),
        (true, false) => Finding::new("rewind", "turned off").warn(cost, "Set pool.rewind = true."),
        (false, _) => Finding::new("rewind", "every slot is torn down after its request").warn(
            cost,
            "It needs feature.pagemap-scan, and a pool.cleaning that is not \"teardown\".",
        ),
    }]
}
