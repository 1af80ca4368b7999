//! The admin port: the operator's token, and how it reads its input.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::rig::{Launch, guests};
use crate::stores::Store;

on_both_stores! {
    a_tenant_is_created_and_then_replaced,
    a_bad_tenant_is_refused_by_name,
    names_are_lower_case_dns_labels,
    json_may_have_a_byte_order_mark_and_crlf,
    what_does_not_exist_is_a_404_problem,
}

#[test]
fn a_token_made_at_first_start_is_private_and_unique() {
    let [one, two] = [(); 2].map(|()| Launch::new().start());
    for name in ["admin.token", "secrets.key", "berth.redb"] {
        let file = one.launch.data().join(name).metadata().unwrap();
        assert_eq!(file.permissions().mode() & 0o777, 0o600, "{name}");
    }
    assert_ne!(one.token, two.token);
    assert!(!one.log().contains(&one.token));
}

#[test]
fn a_token_in_the_environment_replaces_the_stored_one() {
    let server = Launch::new().start();
    let stored = format!("Bearer {}", server.token);
    let launch = server.stop(rustix::process::Signal::TERM);
    let server = launch.env("BERTH_ADMIN_TOKEN", "chosen-by-the-operator-0123456789").start();
    server.admin("GET", "/v1/backends", "").expect(200);
    server.anonymous("GET", "/v1/backends").header("Authorization", stored).send().expect(401);
}

fn a_tenant_is_created_and_then_replaced(store: &Store) {
    let server = store.launch().start();
    let path = "/v1/tenants/acme";
    server.admin("GET", path, "").expect_problem(404, "acme");
    server.admin("PUT", path, r#"{"weight": 3, "quotas": {"concurrency": 5}}"#).expect(201);
    let tenant = server.admin("GET", path, "").expect(200).json();
    assert_eq!((&tenant["weight"], &tenant["quotas"]["concurrency"]), (&json!(3), &json!(5)));

    server.admin("PUT", path, "{}").expect(200);
    let tenant = server.admin("GET", path, "").expect(200).json();
    assert_eq!((&tenant["weight"], &tenant["quotas"]["concurrency"]), (&json!(1), &json!(null)));
}

fn a_bad_tenant_is_refused_by_name(store: &Store) {
    let server = store.launch().start();
    for (body, cause) in [
        ("{", "JSON"),
        (r#"{"weight": 0}"#, "weight"),
        (r#"{"weight": 1001}"#, "weight"),
        (r#"{"weight": "heavy"}"#, "weight"),
        (r#"{"wieght": 2}"#, "wieght"),
        (r#"{"quotas": {"concurrency": -1}}"#, "concurrency"),
    ] {
        server.admin("PUT", "/v1/tenants/acme", body).expect_problem(400, cause);
    }
    server.admin("GET", "/v1/tenants/acme", "").expect(404);
}

fn names_are_lower_case_dns_labels(store: &Store) {
    let server = store.launch().start();
    let artifact = guests::silent_component("", "");
    let put_both = |name: &str| {
        let function = format!("/v1/tenants/default/functions/{name}");
        let tenant = format!("/v1/tenants/{name}");
        [server.admin("PUT", &tenant, "{}"), server.admin("PUT", &function, &artifact)]
    };
    for name in ["a", "0-9", &"x".repeat(63)] {
        for response in put_both(name) {
            response.expect(201);
        }
    }
    for name in ["Upper", "a_b", "a.b", "-a", "a-", "..%2Fa", "%C3%A9", &"x".repeat(64)] {
        for response in put_both(name) {
            response.expect_problem(400, "name");
        }
    }
}

fn json_may_have_a_byte_order_mark_and_crlf(store: &Store) {
    let server = store.launch().start();
    server.admin("PUT", "/v1/tenants/acme", "\u{feff}{\r\n\"weight\": 2.0\r\n}\r\n").expect(201);
    assert_eq!(server.admin("GET", "/v1/tenants/acme", "").json()["weight"], 2);

    let probe = server.probe();
    let patch = "\u{feff}{\r\n\"env\": {\"A\": \"1\"}\r\n}\r\n";
    server.admin("PATCH", "/v1/tenants/default/functions/probe", patch).expect(200);
    assert_eq!(probe.get("/env").ok(), "A=1\n");
}

fn what_does_not_exist_is_a_404_problem(store: &Store) {
    let server = store.launch().start();
    let of_nobody = "/v1/tenants/nobody/functions/hello";
    server.admin("PUT", of_nobody, server.probe_artifact()).expect_problem(404, "nobody");
    server.admin("GET", of_nobody, "").expect_problem(404, "nobody");
    for method in ["GET", "PATCH"] {
        let missing = "/v1/tenants/default/functions/missing";
        server.admin(method, missing, "{}").expect_problem(404, "missing");
    }
    server.admin("GET", "/v1/nothing", "").expect_problem(404, "");
}
