//! A guest gets its own environment and fresh randomness, and reaches nothing else.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;

use crate::matrix::Target;

matrix! {
    the_environment_is_only_the_functions_own,
    every_request_gets_its_own_randomness,
    no_file_can_be_read,
}
matrix!(components: the_network_is_denied);

fn the_environment_is_only_the_functions_own(target: Target) {
    let server = target.launch().env("BERTH_ADMIN_TOKEN", "a-token-that-no-guest-may-see").start();
    let probe = server.probe_with(json!({"env": {"GREETING": "hi = ✓"}}));
    let other = server.tenant_with_probe("other", json!({}));
    assert_eq!(probe.get("/env").ok(), "GREETING=hi = ✓\n");
    assert_eq!(other.get("/env").ok(), "");
}

fn every_request_gets_its_own_randomness(target: Target) {
    let server = target.launch().set("workers", 1).start();
    let probe = server.probe();
    // Each answer has some random bytes and the seed for hash maps.
    let answers: String = (0..10).map(|_| probe.get("/random?bytes=16").ok()).collect();
    assert_eq!(answers.split_whitespace().collect::<BTreeSet<_>>().len(), 20, "in {answers}");
}

fn the_network_is_denied(target: Target) {
    let server = target.start();
    let probe = server.probe_with(json!({"limits": {"wall_ms": 20_000}}));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();

    assert_eq!(probe.get(&format!("/fetch?port={port}")).ok(), "denied\n");
    assert_eq!(probe.get(&format!("/connect?port={port}")).ok(), "denied\n");
    assert_eq!(probe.get("/resolve").ok(), "denied\n");
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

fn no_file_can_be_read(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let file = server.launch.home().join("berth.toml");
    assert!(file.exists());
    for path in [file.to_str().unwrap(), "berth.toml"] {
        assert_eq!(probe.get(&format!("/files?path={path}")).ok(), "0 false\n");
    }
}
