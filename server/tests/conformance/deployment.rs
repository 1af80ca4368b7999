//! The files in `deploy/` suit the server that they start.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;

use crate::destinations::{consent, fetch};
use crate::files::expect_fs;
use crate::rig::{
    Archive, BERTH, Launch, Upstream, berth_at, eventually, installed, read_shipped, run, skip,
};

const UNIT: &str = "deploy/systemd/berth.service";

/// The rest of each line that begins with `key`.
fn values(file: &str, key: &str) -> Vec<String> {
    let text = read_shipped(file);
    text.lines().filter_map(|line| line.trim_start().strip_prefix(key)).map(Into::into).collect()
}

#[test]
fn systemd_accepts_the_unit() {
    let Some(analyze) = installed("systemd-analyze", "verifying the unit") else { return };
    let folder = TempDir::new().unwrap();
    let unit = folder.path().join("berth.service");
    fs::write(&unit, read_shipped(UNIT).replace("/usr/local/bin/berth", BERTH)).unwrap();
    let output = run(Command::new(analyze).arg("verify").arg(unit));
    // An unknown key or a bad value is only a warning.
    assert!(output.success && !output.stderr.contains("berth.service"), "{output:?}");
}

#[test]
fn the_unit_has_none_of_the_options_that_break_the_server() {
    for option in
        ["MemoryDenyWriteExecute", "RestrictSUIDSGID", "DynamicUser", "ProcSubset", "PrivateUsers"]
    {
        assert!(values(UNIT, option).is_empty(), "{option} is set");
    }
}

#[test]
fn every_grace_period_outlasts_the_production_shutdown() {
    let production: toml::Table = read_shipped("configs/production.toml").parse().unwrap();
    let ms = |key: &str| production[key].as_integer().unwrap();
    for (file, key) in [
        (UNIT, "TimeoutStopSec="),
        ("deploy/compose/compose.yaml", "stop_grace_period: "),
        ("deploy/kubernetes/statefulset.yaml", "terminationGracePeriodSeconds: "),
    ] {
        let seconds: i64 = values(file, key)[0].trim_end_matches('s').parse().unwrap();
        assert!(seconds * 1000 > ms("shutdown_delay_ms") + ms("shutdown_ms"), "in {file}");
    }
}

/// The calls that a name in `SystemCallFilter` stands for.
fn expand(analyze: &Path, name: &str) -> Vec<String> {
    if !name.starts_with('@') {
        return vec![name.to_owned()];
    }
    let output = run(Command::new(analyze).args(["syscall-filter", name]));
    assert!(output.success, "{output:?}");
    let members = output.stdout.lines().skip(1).map(str::trim);
    let members = members.filter(|line| !line.is_empty() && !line.starts_with('#'));
    members.flat_map(|member| expand(analyze, member)).collect()
}

fn allowed_calls(analyze: &Path) -> BTreeSet<String> {
    let mut allowed = BTreeSet::new();
    for line in values(UNIT, "SystemCallFilter=") {
        let names = line.trim_start_matches('~').split_whitespace();
        let calls: BTreeSet<_> = names.flat_map(|name| expand(analyze, name)).collect();
        allowed = if line.starts_with('~') { &allowed - &calls } else { &allowed | &calls };
    }
    allowed
}

/// With `-D` the server itself is the child, and gets the test's signals.
fn traced(home: &Path) -> Command {
    let mut strace = berth_at(&installed("strace", "tracing").unwrap(), home);
    strace.args([
        "-D",
        "-f",
        "-q",
        "-e",
        "verbose=none",
        "-e",
        "signal=none",
        "-o",
        "trace",
        BERTH,
    ]);
    strace
}

#[test]
fn the_units_filter_allows_every_system_call_that_a_server_makes() {
    let what = "the unit's filter";
    let Some(analyze) = installed("systemd-analyze", what) else { return };
    let Some(strace) = installed("strace", what) else { return };
    if !run(Command::new(strace).arg("true")).success {
        return skip(what, "this host does not allow tracing");
    }

    let (server, upstream) = (Launch::new().by(traced).start(), Upstream::http());
    consent(&server, json!(["127.0.0.0/8", "::1/128"]));
    let origin = format!("http://localhost:{}", upstream.port());
    let settings = json!({"limits": {"scratch_mib": 1}, "allow_outbound": [origin]});
    let assets = Archive::new().file("a", "hi").symlink("b", "a").gzip();
    let probe = server.probe_with_assets(&assets, settings);
    expect_fs(&probe, &[("read /assets/b", "ok hi"), ("write /tmp/a x", "ok")]);
    assert!(fetch(&probe, &format!("{origin}/")).starts_with("200"));
    probe.get("/trap").expect(500);
    for (backend, guest) in [("process", "probe"), ("seg32", "probe-seg32")] {
        if crate::matrix::runs_here(backend) {
            let artifact = crate::rig::guests::read(guest);
            server
                .deploy("default", backend, &artifact, json!({"backend": backend}))
                .expect_healthy();
        }
    }
    drop(probe.occupy("/spin?announce=true"));
    server.admin("PUT", "/v1/tenants/default/kv/default/key", "value").expect(201);
    server.admin("GET", "/v1/backup", "").expect(200);

    let (pid, launch) = (server.pid().to_string(), server.stop(Signal::TERM));
    let mut trace = String::new();
    eventually("the trace is whole", || {
        trace = fs::read_to_string(launch.home().join("trace")).unwrap();
        trace
            .lines()
            .any(|line| line.starts_with(&format!("{pid} ")) && line.contains("+++ exited"))
    });
    let calls = trace.lines().filter_map(|line| line.split_whitespace().nth(1)?.split_once('('));
    // A thread that ends with the process can be gone before strace has read its call.
    let names = calls.map(|(name, _)| name.to_owned()).filter(|name| name != "???");
    let made: BTreeSet<_> = names.collect();
    for call in ["seccomp", "openat2", "timer_create", "connect"] {
        assert!(made.contains(call), "{call} is not among {made:?}");
    }
    assert_eq!(&made - &allowed_calls(&analyze), BTreeSet::new());
}
