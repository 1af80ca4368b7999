//! Deploying a function, and changing its settings.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::matrix::Target;
use crate::rig::{Launch, guests, multipart};
use crate::stores::Store;

on_both_stores! {
    a_raw_upload_may_have_any_content_type_or_be_chunked,
    a_new_function_has_the_stated_defaults,
    settings_from_a_form_carry_over_to_later_uploads,
    a_patch_is_merged_into_a_new_version,
    a_patch_can_move_a_function_to_another_backend,
    simultaneous_changes_each_get_a_version_and_none_is_lost,
    the_same_bytes_are_compiled_once,
}

matrix! {
    an_upload_as_curl_sends_it_is_serving_when_answered,
    a_running_request_outlives_a_new_version,
}

const FUNCTION: &str = "/v1/tenants/default/functions/probe";

fn an_upload_as_curl_sends_it_is_serving_when_answered(target: Target) {
    let server = Launch::new().start();
    let artifact = guests::read(target.probe);
    let request = server.operator("PUT", &format!("{FUNCTION}?backend={}", target.backend));
    let request = request.header("Content-Length", artifact.len());
    let mut connection = request.header("Expect", "100-continue").begin();
    connection.response().expect(100);
    connection.write(&artifact);

    let deployed = connection.response().expect(201).json();
    assert_eq!(deployed["version"], 1);
    assert_eq!(deployed["backend"], target.backend);
    assert_eq!(deployed["digest"], format!("sha256:{}", hex::encode(Sha256::digest(&artifact))));

    let url = deployed["url"].as_str().unwrap().strip_prefix("http://").unwrap();
    let (host, path) = url.find('/').map_or((url, "/"), |slash| url.split_at(slash));
    assert!(host.ends_with(&format!(":{}", server.address.port())), "{url}");
    assert_eq!(server.request("GET", host, path).send().ok(), "Hello from the probe!\n");
    server.await_metric("berth_requests_total", &[("backend", target.backend)], 1);
}

fn a_running_request_outlives_a_new_version(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let held = probe.hold("/hold?mask=1&grow=1");
    let next = guests::read(
        &target
            .scheme()
            .map_or("hello-rust".into(), |scheme| format!("hello-rust-{}", scheme.name())),
    );
    server.deploy("default", "probe", &next, json!({}));
    assert_eq!(probe.get("/").ok(), "Hello from Rust!\n");
    assert_eq!(held.release().ok(), "intact\n");
    assert_eq!(probe.get("/").ok(), "Hello from Rust!\n");
}

fn a_raw_upload_may_have_any_content_type_or_be_chunked(store: &Store) {
    let server = store.launch().start();
    let artifact = guests::silent_component("", "");
    for kind in ["application/wasm", "application/x-www-form-urlencoded", "application/json"] {
        let request = server.operator("PUT", FUNCTION).header("Content-Type", kind);
        request.send_body(&artifact).expect(201);
    }
    let mut connection = server.operator("PUT", FUNCTION).chunked().begin();
    for chunk in artifact.chunks(50).chain([&[][..]]) {
        connection.write_chunk(chunk);
    }
    assert_eq!(connection.response().expect(201).json()["version"], 4);
}

fn a_new_function_has_the_stated_defaults(store: &Store) {
    let server = store.launch().start();
    server.admin("PUT", FUNCTION, guests::silent_component("", "")).expect(201);
    let function = server.admin("GET", FUNCTION, "").expect(200).json();
    assert_eq!(function["backend"], "packed");
    assert_eq!(
        function["settings"]["limits"],
        json!({"memory_mib": 128, "cpu_ms": 1000, "wall_ms": 30000, "concurrency": 1000, "scratch_mib": 0})
    );
}

fn settings_from_a_form_carry_over_to_later_uploads(store: &Store) {
    let server = store.launch().start();
    let artifact = server.probe_artifact();
    let settings = br#"{"backend": "guard", "env": {"A": "1"}, "limits": {"memory_mib": 64}}"#;
    let (kind, form) = multipart(&[("settings", settings), ("artifact", &artifact)]);
    server.operator("PUT", FUNCTION).header("Content-Type", kind).send_body(form).expect(201);

    let second = server.admin("PUT", FUNCTION, &artifact).expect(201).json();
    assert_eq!((&second["version"], &second["backend"]), (&json!(2), &json!("guard")));
    assert_eq!(server.function("default", "probe").get("/env").ok(), "A=1\n");
    assert_eq!(server.admin("GET", FUNCTION, "").json()["settings"]["limits"]["memory_mib"], 64);
}

fn a_patch_is_merged_into_a_new_version(store: &Store) {
    let server = store.launch().start();
    let probe = server.probe_with(json!({"env": {"KEPT": "1", "GONE": "2"}}));
    let first = server.admin("GET", FUNCTION, "").json();
    assert_eq!(probe.get("/grow?pages=200").ok(), "grown\n");

    let patch = json!({"env": {"GONE": null, "NEW": "3"}, "limits": {"memory_mib": 8}});
    let second = server.admin("PATCH", FUNCTION, patch.to_string()).expect(200).json();
    assert_eq!((&second["version"], &second["digest"]), (&json!(2), &first["digest"]));
    let mut variables: Vec<_> = probe.get("/env").ok().lines().map(str::to_owned).collect();
    variables.sort();
    assert_eq!(variables, ["KEPT=1", "NEW=3"]);
    assert_eq!(probe.get("/grow?pages=200").ok(), "refused\n");

    // Null restores a default, and leaves the other limits alone.
    server.admin("PATCH", FUNCTION, r#"{"limits": {"memory_mib": null}}"#).expect(200);
    let limits = &server.admin("GET", FUNCTION, "").json()["settings"]["limits"];
    assert_eq!((&limits["memory_mib"], &limits["cpu_ms"]), (&json!(128), &json!(60_000)));
}

fn a_patch_can_move_a_function_to_another_backend(store: &Store) {
    let server = store.launch().start();
    let moved =
        server.admin("PATCH", "/v1/tenants/default/functions/hello", r#"{"backend": "guard"}"#);
    assert_eq!(moved.expect(200).json()["backend"], "guard");
    assert_eq!(server.function("default", "hello").get("/").ok(), "Hello from Berth!\n");
    server.await_metric("berth_requests_total", &[("backend", "guard"), ("outcome", "ok")], 1);
}

fn simultaneous_changes_each_get_a_version_and_none_is_lost(store: &Store) {
    let server = store.launch().start();
    let probe = server.probe();
    let patch = |n| server.admin("PATCH", FUNCTION, format!(r#"{{"env": {{"V{n}": "x"}}}}"#));
    let mut versions = std::thread::scope(|scope| {
        let threads = [1, 2, 3, 4].map(|n| scope.spawn(move || patch(n).expect(200).json()));
        while !threads.iter().all(|thread| thread.is_finished()) {
            probe.expect_healthy();
        }
        threads.map(|thread| thread.join().unwrap()["version"].as_u64().unwrap())
    });
    versions.sort_unstable();
    assert_eq!(versions, [2, 3, 4, 5]);
    assert_eq!(probe.get("/env").ok().lines().count(), 4);
}

fn the_same_bytes_are_compiled_once(store: &Store) {
    let server = store.launch().start();
    let artifact = guests::silent_component("", "");
    let cache = || {
        let mut files = server.cache_files();
        files.sort();
        let dated = files.into_iter().map(|f| (f.metadata().unwrap().modified().unwrap(), f));
        dated.collect::<Vec<_>>()
    };
    let before = cache();
    server.admin("PUT", FUNCTION, &artifact).expect(201);
    let compiled = cache();
    assert_ne!(compiled, before);

    server.admin("PUT", "/v1/tenants/default/functions/again", &artifact).expect(201);
    server.admin("PATCH", FUNCTION, r#"{"limits": {"memory_mib": 4}}"#).expect(200);
    assert_eq!(cache(), compiled);
}
