//! `berth doctor` tells the truth about what a server gets, above all one with no privileges.

use std::collections::BTreeMap;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::geteuid;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::rewind::can_rewind;
use crate::rig::{BERTH, Launch, Server, berth, berth_at, eventually, run};

const PR_GET_SPECULATION_CTRL: u64 = 52;
const NOBODY: u32 = 65_534;

/// A copy of the binary with this mode, run by a user who is not root.
fn installed_with(mode: &str, home: &Path) -> Command {
    let copy = home.join("berth");
    // By another process, since a file that this one has had open for writing may be too busy to run.
    assert!(run(Command::new("install").args(["-m", mode, BERTH]).arg(&copy)).success);
    let mut command = berth_at(&copy, home);
    if geteuid().is_root() {
        chown(home, Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn unprivileged(home: &Path) -> Command {
    installed_with("755", home)
}

/// A program that its user cannot read is not dumpable, like one with file capabilities.
fn undumpable(home: &Path) -> Command {
    installed_with("111", home)
}

struct Report(Value);

impl Report {
    #[track_caller]
    fn of(command: &mut Command) -> Self {
        let output = run(command.args(["doctor", "--json"]));
        let report: Value = serde_json::from_str(&output.stdout).expect(&output.stderr);
        let checks = report["checks"].as_array().unwrap();
        assert_eq!(report["ok"], output.success);
        assert_eq!(checks.iter().all(|check| check["status"] != "error"), output.success);
        for check in checks {
            let is_short = check["status"] != "ok";
            assert_eq!([check["cost"].is_string(), check["fix"].is_string()], [is_short; 2]);
        }
        Self(report)
    }

    #[track_caller]
    fn check(&self, name: &str) -> &Value {
        let checks = self.0["checks"].as_array().unwrap();
        checks.iter().find(|check| check["name"] == name).expect(name)
    }

    #[track_caller]
    fn expect(&self, name: &str, status: &str, cause: &str) {
        let check = self.check(name);
        assert!(check["status"] == status && check.to_string().contains(cause), "{check}");
    }
}

/// How the slot of a request that may be rewound is cleaned, and that of one that may not.
fn reset_methods(server: &Server) -> Vec<&'static str> {
    let hello = server.function("default", "hello");
    let count = |method| server.metric("berth_slot_resets_total", &[("method", method)]);
    let methods = || ["rewind", "copy", "teardown"].into_iter().filter(|&it| count(it) > 0.0);
    hello.get("/").expect(200);
    server.await_metric("berth_sandbox_resets_total", &[], 1);
    let path = "/v1/tenants/default/functions/hello";
    server.admin("PATCH", path, r#"{"rewind": false}"#).expect(200);
    hello.get("/").expect(200);
    server.await_metric("berth_sandbox_resets_total", &[], 2);
    eventually("a slot has been cleaned", || methods().any(|method| method != "rewind"));
    methods().collect()
}

#[test]
fn a_server_with_no_privileges_keeps_its_fast_path_and_its_backends() {
    let server = Launch::new().by(unprivileged).set("pool.idle_ms", 600_000).start();
    let home = TempDir::new().unwrap();
    let report = Report::of(&mut unprivileged(home.path()));
    report.expect("user", "ok", "");
    report.expect("compiler", "ok", "");
    if can_rewind() {
        report.expect("rewind", "ok", "");
        assert!(reset_methods(&server).starts_with(&["rewind", "copy"]));
    } else {
        report.expect("rewind", "warning", "pagemap-scan");
    }

    let as_this_user = Report::of(&mut berth(home.path()));
    for backend in server.admin("GET", "/v1/backends", "").json().as_array().unwrap() {
        let name = format!("backend.{}", backend["name"].as_str().unwrap());
        assert_eq!(report.check(&name)["status"] == "ok", backend["available"]);
        assert_eq!(report.check(&name), as_this_user.check(&name));
    }
}

#[test]
fn a_server_that_is_not_dumpable_loses_rewind_and_doctor_says_why() {
    if !can_rewind() {
        return;
    }
    let (server, home) = (Launch::new().by(undumpable).start(), TempDir::new().unwrap());
    assert_eq!(reset_methods(&server), ["teardown"]);
    let report = Report::of(&mut undumpable(home.path()));
    report.expect("feature.pagemap-scan", "warning", "not dumpable");
    report.expect("rewind", "warning", "pagemap-scan");
    assert_eq!(report.0["ok"], true);
}

/// The report from under a filter that refuses `calls`, as a container's does. Of `prctl` it refuses only one use.
fn without_calls(calls: &[libc::c_long]) -> Report {
    let rules_for = |call| {
        let asks = SeccompCondition::new(
            0,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::Eq,
            PR_GET_SPECULATION_CTRL,
        )
        .unwrap();
        Vec::from_iter((call == libc::SYS_prctl).then(|| SeccompRule::new(vec![asks]).unwrap()))
    };
    let rules: BTreeMap<_, _> = calls.iter().map(|&call| (call, rules_for(call))).collect();
    let refuse = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    let arch = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, arch).unwrap();
    // A filter binds only the thread that applies it, and what that starts.
    let confined = std::thread::spawn(move || {
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        Report::of(&mut berth(TempDir::new().unwrap().path()))
    });
    confined.join().unwrap()
}

#[test]
fn refused_calls_are_warnings_unless_the_server_needs_them() {
    let report =
        without_calls(&[libc::SYS_process_madvise, libc::SYS_pkey_alloc, libc::SYS_openat2]);
    report.expect("feature.process-madvise", "warning", "teardown");
    report.expect("feature.protection-keys", "warning", "striped");
    report.expect("backend.striped", "warning", "feature.protection-keys");
    report.expect("openat2", "warning", "RestrictSUIDSGID");
    assert_eq!(report.0["ok"], true);

    let report = without_calls(&[libc::SYS_seccomp, libc::SYS_timer_create]);
    report.expect("compiler", "error", "cannot confine");
    report.expect("workers", "error", "timer");
}

#[test]
fn low_limits_are_named() {
    let home = TempDir::new().unwrap();
    let mut shell = berth_at(Path::new("/bin/sh"), home.path());
    shell.args(["-c", r#"ulimit -n 512 && ulimit -v 16000000 && exec "$0" "$@""#, BERTH]);
    let report = Report::of(&mut shell);
    report.expect("descriptors", "warning", "512");
    report.expect("address-space", "warning", "15625 MiB");
    report.expect("backend.packed", "error", "address-space");
}

#[test]
fn doctor_judges_the_host_by_the_configuration() {
    let home = TempDir::new().unwrap();
    let settings =
        "backend = 'striped'\nfiles.scratch = '/proc'\npool.without = ['protection-keys']";
    std::fs::write(home.path().join("berth.toml"), settings).unwrap();
    let report = Report::of(berth(home.path()).env("BERTH_CONFIG", "berth.toml"));
    report.expect("feature.protection-keys", "warning", "pool.without");
    report.expect("backend.striped", "error", "protection keys");
    report.expect("scratch", "warning", "tmpfs");

    let output = run(berth(home.path()).args(["doctor", "--config", "berth.toml"]));
    assert!(!output.success && output.stderr.contains("backend.striped"), "{output:?}");
    assert!(output.stdout.contains("Fix:  Take it out of pool.without."), "{output:?}");
    assert_eq!(std::fs::read_dir(&home).unwrap().count(), 1);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_backend_whose_protection_cannot_be_had_is_unavailable_and_says_why() {
    if !crate::matrix::runs_here("seg32") {
        return;
    }
    for (call, cause) in [
        (libc::SYS_landlock_create_ruleset, "Landlock"),
        (libc::SYS_prctl, "speculative store bypass"),
        (libc::SYS_seccomp, "seccomp"),
    ] {
        let report = without_calls(&[call]);
        for backend in ["process", "swivel-aslr", "swivel-det", "seg32"] {
            report.expect(&format!("backend.{backend}"), "warning", cause);
        }
    }
    let report = without_calls(&[libc::SYS_modify_ldt, libc::SYS_pkey_alloc]);
    report.expect("backend.process", "ok", "");
    report.expect("backend.seg32", "warning", "modify_ldt");
    report.expect("backend.swivel-det", "warning", "protection keys");
}
