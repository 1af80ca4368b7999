//! What is particular to core modules: CGI's variables, its output, and preview 1 through an engine.

use serde_json::json;

use crate::matrix::Target;
use crate::rewind::can_rewind;
use crate::rig::{KIB, MIB, eventually, guests, pattern};

matrix! { [cgi native]:
    the_request_is_in_the_variables,
    a_client_cannot_set_variables_that_are_not_its_own,
    a_body_without_a_length_is_given_one,
    output_is_read_as_the_rfc_has_it,
    malformed_output_is_a_bad_response,
    a_failing_exit_is_never_a_clean_answer,
    bad_addresses_are_errnos_even_beside_a_neighbour,
    a_script_that_exits_starts_afresh,
}
matrix!([cgi]: a_module_that_is_no_script_is_refused);

fn the_request_is_in_the_variables(target: Target) {
    let server = target.start();
    server.probe();
    let request = server.request("POST", "localhost:8000", "/default/probe/env?all=true&a=%20b");
    let request = request.header("Content-Type", "text/x").header("Authorization", "Bearer t");
    let text = request.header("Cookie", "a=1").header("Cookie", "b=2").send_body("four").ok();
    for line in [
        "GATEWAY_INTERFACE=CGI/1.1",
        "REQUEST_METHOD=POST",
        "REQUEST_URI=/env?all=true&a=%20b",
        "SCRIPT_NAME=",
        "PATH_INFO=/env",
        "QUERY_STRING=all=true&a=%20b",
        "CONTENT_LENGTH=4",
        "CONTENT_TYPE=text/x",
        "REMOTE_ADDR=127.0.0.1",
        "SERVER_NAME=localhost",
        "SERVER_PORT=8000",
        "SERVER_PROTOCOL=HTTP/1.1",
        "X_FULL_URL=http://localhost:8000/env?all=true&a=%20b",
        "HTTP_AUTHORIZATION=Bearer t",
        "HTTP_COOKIE=a=1; b=2",
    ] {
        assert!(text.lines().any(|found| found == line), "no {line} in {text}");
    }
    let probe = server.function("default", "probe");
    assert!(!probe.get("/env?all=true").ok().contains("CONTENT_"));
    probe.get("/a%00b").expect_error(400, "bad-request");
}

fn a_client_cannot_set_variables_that_are_not_its_own(target: Target) {
    let server = target.start();
    let probe = server.probe_with(json!({"env": {"HTTP_TIMEOUT": "5", "REQUEST_METHOD": "OWN"}}));
    let request = probe.request("GET", "/env?all=true");
    let names = ["Proxy", "Timeout", "X_Forwarded_For", "Berth_Request_Id", "X.Forwarded.For"];
    let text =
        names.iter().fold(request, |request, name| request.header(name, "forged")).send().ok();
    assert!(!text.contains("forged") && !text.contains("OWN"), "{text}");
    assert!(text.contains("HTTP_TIMEOUT=5\n") && text.contains("REQUEST_METHOD=GET\n"), "{text}");
}

fn a_body_without_a_length_is_given_one(target: Target) {
    let server = target.start();
    let probe = server.probe_with(json!({"limits": {"memory_mib": 32}}));
    let upload = |probe: &crate::rig::Function, path, body: &[u8]| {
        let mut connection = probe.request("POST", path).chunked().begin();
        body.chunks(100 * KIB + 1)
            .chain([&b""[..]])
            .for_each(|chunk| connection.write_chunk(chunk));
        connection.response()
    };
    assert!(upload(&probe, "/env?all=true", b"seven b").ok().contains("CONTENT_LENGTH=7\n"));
    let body = pattern(20 * MIB);
    assert!(upload(&probe, "/echo", &body).expect(200).body == body);
    upload(&probe, "/drain", &vec![0; 32 * MIB + 1]).expect_error(413, "body-too-large");

    let poor = server.tenant_with_probe("poor", json!({"quotas": {"resident_mib": 4}}));
    upload(&poor, "/drain", &vec![0; 3 * MIB]).expect_error(429, "tenant-quota");
}

fn output_is_read_as_the_rfc_has_it(target: Target) {
    let server = target.start();
    let probe = server.probe();
    for (output, status, body) in [
        ("Content-Type: text/plain\n\nhi\n\nthere", 200, "hi\n\nthere"),
        ("content-type:text/plain\r\n\r\n\r\nhi", 200, "\r\nhi"),
        ("Status: 404 Not Found\r\nContent-Type: a/b\n\nno", 404, "no"),
        ("STATUS: 418\n\n", 418, ""),
        ("Location: https://example.com/\n\n", 302, ""),
        ("Status: 301 Moved\nLocation: /new\n\n", 301, ""),
        ("Status: 200\nTransfer-Encoding: gzip\nConnection: upgrade\n\nplain", 200, "plain"),
    ] {
        for path in ["/raw", "/raw?step=1"] {
            let response = probe.post(path, output).expect(status);
            assert_eq!(response.text(), body, "for {output:?}");
            assert_eq!(
                ["status", "connection", "berth-error"].map(|name| response.header(name)),
                [None; 3]
            );
        }
    }
    assert_eq!(probe.post("/raw", "Location: /new\n\n").header("location"), Some("/new"));
}

fn malformed_output_is_a_bad_response(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let endless = "X-Long: ".repeat(9 * KIB);
    for (output, cause) in [
        ("Hello, world!\n", "Hello, world!"),
        ("HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.1 200 OK"),
        ("\nbody", "none of Content-Type"),
        ("X-Only: this\n\n", "none of Content-Type"),
        ("Content-Type: a/b\n", "ends before the empty line"),
        ("Content-Type: a/b\n folded\n\n", "folded"),
        ("Content-Type: a/b\rX-Split: 1\n\n", "X-Split"),
        ("Status: OK\n\n", "Status: OK"),
        ("Status: 200\nStatus: 404\n\n", "Status: 404"),
        ("Status: 101\n\n", "outside 200-599"),
        (&endless, "first 64 KiB"),
    ] {
        let response = probe.post("/raw", output).expect_error(502, "bad-response");
        server.await_log(&[response.id(), cause]);
    }
    probe.post("/raw", "").expect_error(500, "no-response");
    probe.expect_healthy();
}

fn a_failing_exit_is_never_a_clean_answer(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let failed = probe.post("/raw?code=3", "Status: 200\n\n").expect_error(500, "trap");
    server.await_log(&[failed.id(), "status 3"]);
    let cut = probe.post("/raw?code=1&step=4", "Status: 200\n\nsome of the body");
    assert!(!cut.whole || cut.header("berth-error").is_some(), "{cut:?}");
}

fn module(fields: &str) -> Vec<u8> {
    wat::parse_str(format!("(module {fields})")).unwrap()
}

fn a_module_that_is_no_script_is_refused(target: Target) {
    let server = target.start();
    let (memory, start) = (r#"(memory (export "memory") 1)"#, r#"(func (export "_start"))"#);
    let wrong = r#"(import "wasi_snapshot_preview1" "fd_write" (func))"#;
    for (fields, cause) in [
        (memory.to_owned(), "_start"),
        (start.to_owned(), "memory"),
        (format!(r#"{memory} (func (export "_start") (param i32))"#), "_start"),
        (format!(r#"(import "env" "system" (func)) {memory} {start}"#), "env::system"),
        (format!("{wrong} {memory} {start}"), "fd_write"),
        (format!("{memory} {start} (table 200001 funcref)"), "table elements"),
        (format!(r#"{memory} {start} (func (export "berth-rewind-save"))"#), "berth-rewind"),
    ] {
        server
            .admin("PUT", "/v1/tenants/default/functions/bad", module(&fields))
            .expect_problem(422, cause);
    }
    let early = r#"(import "wasi_snapshot_preview1" "sched_yield" (func $yield (result i32)))
        (func $early (drop (call $yield))) (start $early)"#;
    let early =
        server.deploy("default", "early", &module(&format!("{early} {memory} {start}")), json!({}));
    server.await_log(&[early.get("/").expect_error(500, "trap").id(), "start section"]);
}

/// Each call is given a range that ends one byte past the memory, or that wraps round. The body is the errnos.
fn bad_addresses_are_errnos_even_beside_a_neighbour(target: Target) {
    let server = target.launch().set("workers", 1).start();
    let guest = module(
        r#"(import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
           (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
           (memory (export "memory") 256)
           (data (i32.const 0) "\40\00\00\00\12\00\00\00" "\ff\ff\ff\00\02\00\00\00" "\f0\ff\ff\ff\20\00\00\00")
           (data (i32.const 64) "Status: 200\n\n")
           (func (export "_start")
             (i32.store8 (i32.const 77) (call $write (i32.const 1) (i32.const 8) (i32.const 1) (i32.const 32)))
             (i32.store8 (i32.const 78) (call $write (i32.const 1) (i32.const 16) (i32.const 1) (i32.const 32)))
             (i32.store8 (i32.const 79) (call $random (i32.const 0xffffff) (i32.const 2)))
             (i32.store8 (i32.const 80) (call $random (i32.const -1) (i32.const 2)))
             (i32.store8 (i32.const 81) (call $random (i32.const 0xffffff) (i32.const 1)))
             (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 32))))"#,
    );
    let limits = json!({"limits": {"memory_mib": 16 + target.reserved_pages().div_ceil(16)}});
    let function = server.deploy("default", "edge", &target.script(guest), limits.clone());
    let neighbour = server
        .probe_with(limits)
        .hold(&format!("/hold?grow=4&{}", guests::Marker(b"a neighbour's 16").mask()));
    assert_eq!(function.get("/").expect(200).body, [21, 21, 21, 21, 0]);
    assert_eq!(neighbour.release().ok(), "intact\n");
}

fn a_script_that_exits_starts_afresh(target: Target) {
    let server = target.launch().set("workers", 1).start();
    let guest = module(
        r#"(import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
           (import "wasi_snapshot_preview1" "fd_close" (func $close (param i32) (result i32)))
           (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
           (memory (export "memory") 1)
           (global $runs (mut i32) (i32.const 0))
           (data (i32.const 0) "\40\00\00\00\11\00\00\00")
           (data (i32.const 64) "Status: 200\n\n")
           (func (export "_start")
             (global.set $runs (i32.add (global.get $runs) (i32.const 1)))
             (i32.store8 (i32.const 77) (global.get $runs))
             (i32.store8 (i32.const 78) (i32.add (i32.load8_u (i32.const 78)) (i32.const 1)))
             (i32.store8 (i32.const 79) (memory.grow (i32.const 1)))
             (i32.store8 (i32.const 80) (call $close (i32.const 2)))
             (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 32)))
             (call $exit (i32.const 0)))"#,
    );
    let function = server.deploy("default", "exits", &target.script(guest), json!({}));
    for done in 1..=5 {
        assert_eq!(function.get("/").expect(200).body, [1, 1, 1, 0]);
        let rewinds = || server.metric("berth_function_resets_total", &[("method", "rewind")]);
        eventually("it is rewound", || {
            target.is_native() || !can_rewind() || rewinds() == f64::from(done)
        });
    }
}
