//! What the tests of both adapters set up and check.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use crate::rig::{Function, Launch, Server, Upstream, find};

/// A server that trusts an HTTPS mock and may reach it, and the mock's origin.
pub fn with_mock() -> (Server, Upstream, String) {
    let (launch, (mock, certificate)) = (Launch::new(), Upstream::https());
    let file = launch.home().join("authorities.pem");
    fs::write(&file, certificate).unwrap();
    let server = launch.set("outbound.ca_file", file.to_str().unwrap()).start();
    server
        .admin(
            "PATCH",
            "/v1/tenants/default",
            json!({"allow_private": ["127.0.0.0/8"]}).to_string(),
        )
        .expect(200);
    let origin = format!("https://localhost:{}", mock.port());
    (server, mock, origin)
}

pub fn set_secret(server: &Server, function: &str, name: &str, value: &str) {
    let stored = server.admin(
        "PUT",
        &format!("/v1/tenants/default/functions/{function}/secrets/{name}"),
        value,
    );
    assert!(stored.status < 300, "{stored:?}");
}

#[track_caller]
pub fn expect_in_no_artifact(server: &Server, secret: &str) {
    let folder = server.launch.data().join("artifacts");
    for name in server.files("artifacts") {
        assert_eq!(find(&fs::read(folder.join(name)).unwrap(), secret.as_bytes()), None);
    }
}

/// `/random` must give three numbers, each from another source.
#[track_caller]
pub fn expect_new_random_numbers(function: &Function) {
    let answers: Vec<_> = (0..10).map(|_| function.get("/random").ok()).collect();
    let numbers: BTreeSet<_> = answers.iter().flat_map(|answer| answer.split(' ')).collect();
    assert_eq!(numbers.len(), 30, "{answers:?}");
}
