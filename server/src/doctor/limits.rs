//! Compares the kernel's settings and the process's limits with what the configuration needs.

use berth_pool::Kernel;
use rustix::process::{Resource, geteuid, getrlimit};

use super::Finding;
use crate::serve::Host;

/// The kernel's default since Linux 5.4.
const USUAL_BACKLOG: u64 = 4096;
const STRICT_OVERCOMMIT: u64 = 2;

pub(super) fn all(host: &Host) -> Vec<Finding> {
    let always = [mappings(host), descriptors(host), address_space()];
    always.into_iter().chain([overcommit(), backlog(), user()]).collect()
}

fn mappings(host: &Host) -> Finding {
    let (limit, wanted) = (Kernel::mapping_limit(), host.mappings_wanted());
    let detail = format!("vm.max_map_count is {limit}, and this configuration can use {wanted}");
    Finding::new("mappings", detail).warn_if(
        limit < wanted,
        "Requests can get 503 while slots are free, above all on guard, striped and lfi.",
        format!("Run sysctl vm.max_map_count={}, or lower pool.slots.", wanted.next_power_of_two()),
    )
}

fn descriptors(host: &Host) -> Finding {
    let wanted = crate::descriptors::wanted(host.config.limits.connections);
    let limit = berth_system::descriptors::limit();
    let detail = format!("the limit is {limit}, and this configuration can use {wanted}");
    Finding::new("descriptors", detail).warn_if(
        limit < wanted,
        "Clients get at most half of them, so fewer than limits.connections may be served at once.",
        "Raise the hard limit (LimitNOFILE, --ulimit nofile), or lower limits.connections.",
    )
}

fn address_space() -> Finding {
    let limits = [Resource::As, Resource::Data].map(|resource| getrlimit(resource).current);
    match limits.into_iter().flatten().min() {
        None => Finding::new("address-space", "not limited"),
        Some(bytes) => Finding::new("address-space", format!("limited to {} MiB", bytes >> 20))
            .warn(
                "Each backend reserves terabytes, and is not available without them.",
                "Lift ulimit -v and -d (LimitAS, LimitDATA), and cap memory by a control group.",
            ),
    }
}

fn overcommit() -> Finding {
    let (finding, mode) = setting("overcommit", "vm.overcommit_memory");
    finding.warn_if(
        mode == Some(STRICT_OVERCOMMIT),
        "Reserved slots and stacks count as used memory, so backends may not open.",
        "Run sysctl vm.overcommit_memory=0.",
    )
}

fn backlog() -> Finding {
    let (finding, length) = setting("backlog", "net.core.somaxconn");
    finding.warn_if(
        length.is_some_and(|length| length < USUAL_BACKLOG),
        "A burst of connections overflows the backlog, and its clients must try again.",
        format!("Run sysctl net.core.somaxconn={USUAL_BACKLOG}."),
    )
}

fn user() -> Finding {
    let user = geteuid();
    Finding::new("user", format!("the user id is {}", user.as_raw())).warn_if(
        user.is_root(),
        "A guest that escaped its sandbox would be root.",
        "Serve as a user with no privileges, which loses nothing. Run this check as that user.",
    )
}

/// Reads a kernel setting, and gives a finding that states it.
fn setting(name: &str, key: &str) -> (Finding, Option<u64>) {
    let text = std::fs::read_to_string(format!("/proc/sys/{}", key.replace('.', "/")));
    let value = text.ok().and_then(|text| text.trim().parse::<u64>().ok());
    let shown = value.map_or("hidden".to_owned(), |value| value.to_string());
    (Finding::new(name, format!("{key} is {shown}")), value)
}
