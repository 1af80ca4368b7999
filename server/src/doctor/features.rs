//! Explains each kernel feature that the pool's own probe did not find.

use std::fs;

use berth_pool::Feature;
use rustix::process::{DumpableBehavior, dumpable_behavior};

use super::Finding;
use crate::serve::Host;

struct Facts {
    /// The first Linux that has it.
    since: (u32, u32),
    /// What a sandbox around the server must allow.
    needs: &'static str,
    cost: &'static str,
}

fn facts(feature: Feature) -> Facts {
    match feature {
        Feature::PagemapScan => Facts {
            since: (6, 7),
            needs: "ioctl on /proc/self/pagemap",
            cost: "There is no rewind, and no cleaning by copy.",
        },
        Feature::ProcessMadvise => Facts {
            since: (6, 13),
            needs: "process_madvise and pidfd_open",
            cost: "A teardown takes a call for each run of slots. Rewind and copying lose nothing.",
        },
        Feature::GuardMarkers => Facts {
            since: (6, 13),
            needs: "madvise with MADV_GUARD_INSTALL",
            cost: "Each stack takes two mappings, so vm.max_map_count allows fewer sandboxes.",
        },
        Feature::FaultCounts => Facts {
            since: (2, 6),
            needs: "getrusage with true counts of page faults",
            cost: "Every rewind scans the page map, where most could skip that.",
        },
        Feature::ProtectionKeys => Facts {
            since: (4, 9),
            needs: "pkey_alloc and pkey_mprotect",
            cost: "The backends striped, swivel-aslr and swivel-det are not available.",
        },
    }
}

pub(super) fn all(host: &Host) -> Vec<Finding> {
    let check = |feature: Feature| {
        let name = format!("feature.{}", serde_json::json!(feature).as_str().unwrap_or_default());
        if host.options.kernel.has(feature) {
            return Finding::new(name, "works");
        }
        let (cause, fix) = explain(host, feature);
        Finding::new(name, cause).warn(facts(feature).cost, fix)
    };
    Feature::ALL.map(check).into()
}

/// The likeliest cause, and its fix.
fn explain(host: &Host, feature: Feature) -> (String, String) {
    let Facts { since: (major, minor), needs, .. } = facts(feature);
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let has_word = |file, key: &str, word| {
        let text = fs::read_to_string(file).unwrap_or_default();
        text.lines().any(|line| line.starts_with(key) && line.split_whitespace().any(|w| w == word))
    };
    if host.config.pool.without.contains(&feature) {
        ("turned off".into(), "Take it out of pool.without.".into())
    } else if version(&release).is_some_and(|version| version < (major, minor)) {
        (format!("Linux {release} is too old"), format!("Use Linux {major}.{minor} or later."))
    } else if feature == Feature::PagemapScan
        && dumpable_behavior().is_ok_and(|behavior| behavior != DumpableBehavior::Dumpable)
    {
        (
            "the process is not dumpable, so it cannot open its own page map".into(),
            "Give the binary mode 0755 and no file capabilities. For a port below 1024, use \
             systemd's AmbientCapabilities."
                .into(),
        )
    } else if feature == Feature::ProtectionKeys && !has_word("/proc/cpuinfo", "flags", "ospke") {
        (
            "the processor has none, or they are hidden".into(),
            "Use an x86-64 host or virtual machine with ospke in /proc/cpuinfo.".into(),
        )
    } else if has_word("/proc/self/status", "Seccomp:", "2") {
        (
            "it fails, and a seccomp filter is in force".into(),
            format!("Allow {needs} in the container's profile or the unit's SystemCallFilter."),
        )
    } else {
        (
            format!("it fails on Linux {release}"),
            format!("Use a kernel, and a security policy, in which {needs} can be used."),
        )
    }
}

fn version(release: &str) -> Option<(u32, u32)> {
    let mut numbers = release.split(|letter: char| !letter.is_ascii_digit()).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_release_is_read_up_to_its_minor_number() {
        let versions = ["6.1.0-37-amd64", "6.13-rc1", "unknown"].map(super::version);
        assert_eq!(versions, [Some((6, 1)), Some((6, 13)), None]);
    }
}
