//! Reports what the kernel says of the processor's side channels.

use std::fs;
use std::path::Path;

use super::Finding;
use crate::serve::Host;

pub(super) fn all(_: &Host) -> Vec<Finding> {
    let folder = Path::new("/sys/devices/system/cpu");
    vec![hyperthreading(folder), mitigations(folder)]
}

fn unknown(name: &str, file: &Path) -> Finding {
    Finding::new(name, format!("{} cannot be read", file.display())).warn(
        "Tenants may be open to side channels that the kernel would report.",
        "Run this check where /sys is mounted.",
    )
}

fn hyperthreading(folder: &Path) -> Finding {
    let file = folder.join("smt/active");
    match fs::read_to_string(&file).as_deref().map(str::trim) {
        Ok("0") => Finding::new("hyperthreading", "off, though a hypervisor may hide it"),
        Ok(_) => Finding::new("hyperthreading", "on").warn(
            "Two tenants can run at once on one core, and share its caches and predictors.",
            "If tenants hold secrets, boot with nosmt.",
        ),
        Err(_) => unknown("hyperthreading", &file),
    }
}

fn mitigations(folder: &Path) -> Finding {
    let folder = folder.join("vulnerabilities");
    let Ok(entries) = fs::read_dir(&folder) else { return unknown("mitigations", &folder) };
    let mut states: Vec<_> = entries
        .flatten()
        .map(|entry| {
            let state = fs::read_to_string(entry.path()).unwrap_or_else(|_| "Unknown".into());
            (entry.file_name().to_string_lossy().into_owned(), state.trim().to_owned())
        })
        .filter(|(_, state)| state != "Not affected")
        .collect();
    states.sort();
    // A mitigation can be partial, as in "Mitigation: Clear CPU buffers; SMT vulnerable".
    let (open, mitigated): (Vec<_>, Vec<_>) = states.iter().partition(|(_, state)| {
        state.starts_with("Unknown") || state.to_lowercase().contains("vulnerable")
    });
    let mitigated: Vec<_> = mitigated.iter().map(|(name, _)| name.as_str()).collect();
    let mut detail = match mitigated.as_slice() {
        [] => "none is in force".to_owned(),
        names => format!("in force for {}", names.join(", ")),
    };
    detail.extend(open.iter().map(|(name, state)| format!("; {name} is \"{state}\"")));
    Finding::new("mitigations", detail).warn_if(
        !open.is_empty(),
        "A guest may be able to read other tenants' memory through the processor.",
        "Update the kernel and the microcode, and boot without mitigations=off.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::Status;

    #[test]
    fn only_what_the_kernel_reports_as_closed_is_ok() {
        let folder = tempfile::tempdir().unwrap();
        let after = |name: &str, text: &str| {
            let file = folder.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{text}\n")).unwrap();
            [hyperthreading, mitigations].map(|check| check(folder.path()))
        };
        let are_ok = |all: [Finding; 2]| all.map(|finding| finding.status == Status::Ok);
        assert_eq!(are_ok(after("online", "0-1")), [false, false]);
        assert_eq!(are_ok(after("smt/active", "1")), [false, false]);
        assert_eq!(are_ok(after("smt/active", "0")), [true, false]);
        assert_eq!(are_ok(after("vulnerabilities/meltdown", "Not affected")), [true, true]);
        assert_eq!(are_ok(after("vulnerabilities/spectre_v2", "Mitigation: IBRS")), [true, true]);
        let partial = "Mitigation: Clear CPU buffers; SMT vulnerable";
        for state in ["Vulnerable: No microcode", partial, "Unknown: No mitigations"] {
            let [_, found] = after("vulnerabilities/mds", state);
            assert!(found.status == Status::Warning);
            assert_eq!(found.detail, format!("in force for spectre_v2; mds is \"{state}\""));
        }
    }
}
