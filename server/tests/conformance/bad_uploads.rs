//! A bad deploy gets a 4xx that names its cause, and the running version keeps serving.

use serde_json::json;

use crate::matrix::Target;
use crate::rig::guests::{self, core_module, silent_component};
use crate::rig::{Launch, MIB, Server, multipart};

matrix! { wasm:
    what_is_not_an_http_component_is_refused,
    an_import_that_we_lack_is_named,
    memory_above_the_limit_at_the_start_is_refused,
}

const FUNCTION: &str = "/v1/tenants/default/functions/hello";

/// Checks that the built-in hello, which every upload here tries to replace, is as it was.
#[track_caller]
fn expect_unchanged(server: &Server) {
    assert_eq!(server.function("default", "hello").get("/").ok(), "Hello from Berth!\n");
    assert_eq!(server.admin("GET", FUNCTION, "").json()["version"], 1);
}

#[track_caller]
fn expect_refused(server: &Server, artifact: &[u8], status: u16, cause: &str) {
    server.admin("PUT", FUNCTION, artifact).expect_problem(status, cause);
    expect_unchanged(server);
}

fn what_is_not_an_http_component_is_refused(target: Target) {
    let server = target.start();
    let probe = server.probe_artifact();
    expect_refused(&server, b"", 400, "empty");
    expect_refused(&server, b"<html>Not found</html>", 422, "WebAssembly");
    expect_refused(&server, b"\x7fELF\x02\x01\x01\0\0\0\0\0", 422, "WebAssembly");
    for length in [9, probe.len() / 2, probe.len() - 1] {
        expect_refused(&server, &probe[..length], 422, "truncated");
    }
    expect_refused(&server, &core_module(), 422, "core module");
    let no_handler = wat::parse_str("(component)").unwrap();
    expect_refused(&server, &no_handler, 422, "wasi:http/incoming-handler");
    let ill_typed = silent_component("", "(func (result i32) i64.const 0)");
    expect_refused(&server, &ill_typed, 422, "type mismatch");
    expect_refused(&server, &silent_component("", "(memory 1 1 shared)"), 422, "threads");
    expect_refused(&server, &silent_component("", "(memory i64 1)"), 422, "64");
}

fn an_import_that_we_lack_is_named(target: Target) {
    let server = target.start();
    for name in ["acme:billing/invoices@1.2.3", "wasi:clocks/monotonic-clock@9.0.0"] {
        let import = format!(r#"(import "{name}" (instance (export "now" (func (result u64)))))"#);
        expect_refused(&server, &silent_component(&import, ""), 422, name);
    }
}

fn memory_above_the_limit_at_the_start_is_refused(target: Target) {
    let server = target.start();
    expect_refused(&server, &silent_component("", "(memory 2049)"), 422, "memory");
    // The limit is on the sum.
    expect_refused(&server, &silent_component("", "(memory 1025) (memory 1024)"), 422, "memory");
    expect_refused(&server, &silent_component("", "(table 100000000 funcref)"), 422, "table");

    let fits = server.deploy("default", "fits", &silent_component("", "(memory 2048)"), json!({}));
    let lowered = r#"{"limits": {"memory_mib": 127}}"#;
    let patched = server.admin("PATCH", "/v1/tenants/default/functions/fits", lowered);
    patched.expect_problem(422, "memory");
    fits.get("/").expect_error(500, "no-response");
}

#[test]
fn an_oversized_artifact_is_refused_before_it_is_sent() {
    let server = Launch::new().start();
    let request = server.operator("PUT", FUNCTION).header("Expect", "100-continue");
    request.header("Content-Length", 129 * MIB).send().expect_problem(413, "128 MiB");
    expect_unchanged(&server);
}

#[test]
fn an_oversized_artifact_is_refused_however_it_is_sent() {
    let server = Launch::new().set("limits.artifact_mib", 1).start();
    let artifact = vec![0; MIB + 1];
    expect_refused(&server, &artifact, 413, "1 MiB");

    let mut connection = server.operator("PUT", FUNCTION).chunked().begin();
    connection.write_chunk(&artifact);
    connection.write_chunk(b"");
    connection.response().expect_problem(413, "1 MiB");

    let (kind, form) = multipart(&[("artifact", &artifact)]);
    let request = server.operator("PUT", FUNCTION).header("Content-Type", kind);
    request.send_body(form).expect_problem(413, "1 MiB");
    expect_unchanged(&server);
}

#[test]
fn an_upload_that_breaks_off_deploys_nothing() {
    let server = Launch::new().start();
    // What does arrive is a valid artifact.
    let artifact = silent_component("", "");
    let request = server.operator("PUT", FUNCTION).header("Content-Length", artifact.len() + 1);
    let mut connection = request.begin();
    connection.write(artifact);
    connection.socket().shutdown(std::net::Shutdown::Write).unwrap();
    assert_ne!(connection.response().status, 201);
    expect_unchanged(&server);
}

#[test]
fn an_unknown_backend_is_refused_with_the_known_ones() {
    let server = Launch::new().start();
    let upload = server.admin("PUT", &format!("{FUNCTION}?backend=turbo"), server.probe_artifact());
    upload.expect_problem(400, "turbo").expect_problem(400, "packed");
    expect_unchanged(&server);
}

#[test]
fn bad_settings_are_refused_by_name() {
    let server = Launch::new().start();
    let artifact = silent_component("", "");
    for (settings, cause) in [
        ("{", "JSON"),
        (r#"{"backend": "turbo"}"#, "turbo"),
        (r#"{"limit": {}}"#, "limit"),
        (r#"{"limits": {"memory": 1}}"#, "memory"),
        (r#"{"limits": {"cpu_ms": "long"}}"#, "cpu_ms"),
        (r#"{"limits": {"wall_ms": 0}}"#, "wall_ms"),
        (r#"{"limits": {"concurrency": -1}}"#, "concurrency"),
        (r#"{"env": {"PORT": 80}}"#, "PORT"),
    ] {
        server.admin("PATCH", FUNCTION, settings).expect_problem(400, cause);
        let (kind, form) = multipart(&[("artifact", &artifact), ("settings", settings.as_bytes())]);
        let request = server.operator("PUT", FUNCTION).header("Content-Type", kind);
        request.send_body(form).expect_problem(400, cause);
    }
    expect_unchanged(&server);
}

#[test]
fn a_bad_form_is_refused() {
    let server = Launch::new().start();
    let (kind, no_artifact) = multipart(&[("settings", b"{}")]);
    let (_, whole) = multipart(&[("artifact", &silent_component("", ""))]);
    let request = server.operator("PUT", FUNCTION).header("Content-Type", kind);
    request.clone().send_body(no_artifact).expect_problem(400, "artifact");
    request.send_body(&whole[..whole.len() - 10]).expect_problem(400, "multipart");
    expect_unchanged(&server);
}

#[test]
fn limits_can_be_raised_only_to_the_tenants_quota() {
    let server = Launch::new().start();
    let raise = |name: &str, value: u32| {
        server.admin("PATCH", FUNCTION, json!({"limits": {name: value}}).to_string())
    };
    let quotas =
        [("memory_mib", 1024), ("cpu_ms", 60_000), ("wall_ms", 300_000), ("concurrency", 10_000)];
    for (name, most) in quotas {
        let refusal = raise(name, most + 1);
        let status = refusal.status;
        assert!(matches!(status, 400 | 403 | 422), "{refusal:?}");
        refusal.expect_problem(status, name);
        raise(name, most).expect(200);
    }
    let tenant = r#"{"quotas": {"limits": {"cpu_ms": 90000}}}"#;
    server.admin("PUT", "/v1/tenants/default", tenant).expect(200);
    raise("cpu_ms", 90_000).expect(200);
}

#[test]
fn a_compile_over_its_budget_is_stopped() {
    let server = Launch::new().set("compile.cpu_s", 1).start();
    expect_refused(&server, &guests::read("hello-python"), 422, "cpu");
}

#[test]
fn input_that_is_costly_to_parse_is_refused_early() {
    let server = Launch::new().start();
    let key = format!("{}``{}``c", "a".repeat(MIB / 4), "b".repeat(MIB / 4));
    server
        .admin("PATCH", FUNCTION, json!({key: 1}).to_string())
        .expect_problem(400, "nearest valid key");

    let request = server
        .operator("PUT", FUNCTION)
        .header("Content-Type", "multipart/form-data; boundary=absent");
    let mut connection = request.header("Content-Length", 100 * MIB).begin();
    connection.write(vec![b'x'; MIB]);
    connection.response().expect_problem(400, "boundary");
    expect_unchanged(&server);
}
