//! `berth serve --check` refuses what a start would, and changes nothing.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;

use crate::rig::{Authority, Launch, Output, berth, guests, run};

fn check(home: &Path, settings: &str, arguments: &[&str]) -> Output {
    fs::write(home.join("check.toml"), settings).unwrap();
    run(berth(home).args(["serve", "--check", "--config", "check.toml"]).args(arguments))
}

#[test]
fn a_check_that_passes_writes_nothing() {
    let home = TempDir::new().unwrap();
    fs::write(home.path().join("quiet.wasm"), guests::silent_component("", "")).unwrap();
    Authority::new().issue(&home.path().join("tls"), "site", "site", &["localhost"]);
    let output = check(home.path(), "tls.folder = 'tls'\ndata = 'a/b'", &["quiet.wasm"]);
    assert!(output.success, "{output:?}");
    let mut names: Vec<_> =
        fs::read_dir(&home).unwrap().map(|it| it.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["check.toml", "quiet.wasm", "tls"]);
}

#[test]
fn a_check_leaves_a_running_server_with_the_same_ports_and_folder_alone() {
    let server = Launch::new().start();
    let probe = server.probe_with(json!({"limits": {"scratch_mib": 1}}));
    // A start would take both of these for what a crash had left.
    let upload = server.begin_upload(&server.token, "/v1/tenants/default/functions/late");
    let data = fs::metadata(server.launch.data()).unwrap();
    let (device, inode) = (data.dev(), data.ino());
    let scratch =
        TempDir::with_prefix_in(format!("berth-scratch-{device:x}-{inode:x}-"), "/dev/shm");

    let settings = format!("listen = '{}'\nadmin = '{}'", server.address, server.admin_address);
    let output = check(server.launch.home(), &settings, &["--data", "data"]);
    assert!(output.success, "{output:?}");
    assert!(scratch.unwrap().path().exists());
    upload.finish().expect(201);
    probe.expect_healthy();
}

#[test]
fn a_check_names_every_problem() {
    let home = TempDir::new().unwrap();
    fs::write(home.path().join("junk"), "not a key\n").unwrap();
    fs::write(home.path().join("module.wasm"), guests::core_module()).unwrap();
    fs::create_dir(home.path().join("used")).unwrap();
    fs::write(home.path().join("used/admin.token"), "two words").unwrap();
    let cases: [(&str, &[&str], &[&str]); 7] = [
        ("wrokers = 2", &[], &["wrokers"]),
        (
            "listen = '127.0.0.1'\ntls.certificates = ['junk']\noutbound.ca_file = 'junk'",
            &["module.wasm", "--data", "junk/data"],
            &["listen is", "holds no certificate", "outbound.ca_file", "core module", "junk/data"],
        ),
        (
            "listen = '0.0.0.0:8081'\nsecrets.key_file = 'junk'\nadmin_tls.folder = 'none'",
            &["missing.wasm"],
            &["same port", "64 hexadecimal digits", "cannot read none", "missing.wasm"],
        ),
        ("secrets.key_file = 'none/secrets.key'", &[], &["secrets.key_file"]),
        ("data = 'used'", &[], &["admin.token"]),
        ("log.otlp_url = 'no url'", &[], &["otlp_url"]),
        ("pool.without = ['protection-keys']", &["--backend", "striped"], &["protection keys"]),
    ];
    for (settings, arguments, causes) in cases {
        let output = check(home.path(), settings, arguments);
        let names_all = causes.iter().all(|cause| output.stderr.contains(cause));
        assert!(!output.success && names_all, "{causes:?}: {output:?}");
    }
}
