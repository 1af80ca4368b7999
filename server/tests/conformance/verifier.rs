//! Machine code is verified on every deploy, and the operator says what a rejection leads to.

use std::fs;
use std::sync::LazyLock;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::matrix::Target;
use crate::rig::{Launch, Server, berth, guests, run};

const PATH: &str = "/v1/tenants/default/functions/f";

matrix!(a_deploy_is_verified_and_the_verdict_outlasts_a_restart);

/// The compiler gets nothing wrong on demand. But a loop that hands a value along thousands of locals,
/// one at each turn, takes the verifier more effort than it allows. This program answers 204.
static INTRICATE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    const LOCALS: usize = 4000;
    let shifts: String =
        (0..LOCALS).map(|to| format!("(local.set {to} (local.get {}))", to + 1)).collect();
    let text = format!(
        r#"(module
             (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
             (memory (export "memory") 1)
             (data (i32.const 0) "\10\00\00\00\0d\00\00\00") (data (i32.const 16) "Status: 204\n\n")
             (func $<intricate> (export "_start") {locals}
               (loop {shifts}
                 (local.set {LOCALS} (i32.const 1))
                 (br_if 0 (i32.eqz (local.get 0))))
               (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"#,
        locals = "(local i32)".repeat(LOCALS + 1),
    );
    wat::parse_str(text).unwrap()
});

fn verdict(server: &Server) -> Value {
    let version = server.admin("GET", &format!("{PATH}/versions/1"), "").expect(200).json();
    version["verification"].clone()
}

fn a_deploy_is_verified_and_the_verdict_outlasts_a_restart(target: Target) {
    let server = target.start();
    server.deploy("default", "f", &server.probe_artifact(), json!({}));
    let passed = server.admin("GET", PATH, "").json()["verification"].clone();
    assert_eq!(passed["verdict"], "passed");
    assert!(passed["functions"].as_u64() > Some(100), "{passed}");
    assert!(passed["code_bytes"].as_u64() > Some(100_000), "{passed}");
    assert_eq!(verdict(&server.restart()), passed);
}

#[test]
fn rejected_code_runs_only_while_the_operator_allows_it() {
    let with =
        |server: Server, mode: &str| server.stop(Signal::TERM).set("compile.verify", mode).start();
    let call = |server: &Server| server.function("default", "f").get("/");

    let server = Launch::new().start();
    let cached = server.cache_files();
    let refusal = server.admin("PUT", PATH, &*INTRICATE).expect_problem(422, "rule effort");
    refusal
        .expect_problem(422, "`push rbp`, at offset 0x0 in function 1 (<intricate>) of module 0");
    server.admin("GET", PATH, "").expect(404);
    assert_eq!(server.cache_files(), cached);

    let server = with(server, "off");
    let deployed = server.admin("PUT", PATH, &*INTRICATE).expect(201).json();
    assert_eq!(deployed["verification"], json!({"verdict": "unchecked"}));
    call(&server).expect(204);

    // What was never checked is checked before it runs again.
    let server = with(server, "enforce");
    call(&server).expect_error(503, "overloaded");
    server.await_log(&["the verifier rejects code", "rule effort"]);
    assert_eq!(verdict(&server)["verdict"], "rejected");

    let server = with(server, "report");
    call(&server).expect(204);
    let reported = verdict(&server);
    assert_eq!([&reported["rule"], &reported["instruction"]], ["effort", "push rbp"]);

    // The verdict is kept with the code, so the cache is no way round it.
    let server = with(server, "enforce");
    call(&server).expect_error(503, "overloaded");
    server.admin("PATCH", PATH, r#"{"env": {"A": "b"}}"#).expect_problem(422, "rule effort");
}

#[test]
fn the_command_gives_a_verdict_with_no_server() {
    let home = TempDir::new().unwrap();
    let verify = |artifact: &[u8], flags: &[&str]| {
        fs::write(home.path().join("my app.wasm"), artifact).unwrap();
        run(berth(home.path()).current_dir(home.path()).args(["verify", "my app.wasm"]).args(flags))
    };
    let passed = verify(&guests::read("hello-c"), &["--backend", "guard"]);
    assert!(passed.success && passed.stdout.starts_with("my app.wasm passes for guard: "));

    let rejected = verify(&INTRICATE, &["--json"]);
    assert!(!rejected.success && rejected.stderr.contains("rule effort"), "{}", rejected.stderr);
    assert_eq!(serde_json::from_str::<Value>(&rejected.stdout).unwrap()["offset"], 0);

    let unread = verify(b"not Wasm", &[]);
    assert!(!unread.success && unread.stdout.is_empty() && unread.stderr.starts_with("error: "));
    assert!(verify(b"", &["--backend", "none"]).stderr.contains("packed, guard, striped"));
}
