//! `berth build`, and what only the native backends do. The cases that they share with Wasm's CGI are in the matrix.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use berth_native::Scheme;
use serde_json::json;
use tempfile::TempDir;

use crate::destinations::consent;
use crate::matrix::{Target, runs_here};
use crate::rig::{Launch, Output, Upstream, berth, guests, run, shipped, skip};

const LFI: Target = Target { backend: "lfi", probe: "probe-lfi" };
const PATH: &str = "/v1/tenants/default/functions/f";

matrix! { [native]:
    the_example_stores_notes_and_fetches_them,
    ordinary_c_gives_what_it_gives_natively,
    zlib_and_sqlite_give_what_they_give_natively,
    code_for_another_backend_is_refused_with_the_rule_that_it_breaks,
    memory_above_the_limit_at_the_start_is_refused,
    a_server_whose_default_is_native_still_has_its_hello,
}

/// Runs `berth build` in `folder`, with the cache of tools that all tests share.
fn build(folder: &Path, words: &[&str]) -> Output {
    let mut command = berth(folder);
    command.env("PATH", std::env::var_os("PATH").unwrap()).env("XDG_CACHE_HOME", guests::cache());
    run(command.current_dir(folder).arg("build").args(words))
}

fn the_example_stores_notes_and_fetches_them(target: Target) {
    let (home, server, upstream) = (TempDir::new().unwrap(), target.start(), Upstream::http());
    let source = shipped("examples/c-native/notes.c");
    let built = build(
        home.path(),
        &[source.to_str().unwrap(), "-o", "my notes.lfi", "--backend", target.backend],
    );
    assert!(
        built.success && built.stdout.contains(&format!("--backend {}", target.backend)),
        "{built:?}"
    );
    let artifact = fs::read(home.path().join("my notes.lfi")).unwrap();
    let origin = format!("http://127.0.0.1:{}", upstream.port());
    let notes = server.deploy("default", "notes", &artifact, json!({"allow_outbound": [origin]}));
    let import = |name: &str, url: &str| notes.request("PUT", name).header("Note-Url", url).send();

    notes.request("PUT", "/b").send_body(b"two\0bytes").expect(200);
    assert_eq!(notes.get("/b").ok(), "two\0bytes");
    notes.get("/a").expect(404);
    notes.request("PUT", "/").send_body("no name").expect(400);
    server.await_log(&["berth: a key has 1 to 512 bytes"]);
    let reads = server.admin("GET", "/v1/tenants/default/kv/reads/b", "");
    assert_eq!(reads.ok(), "1");

    import("/a", &format!("{origin}/")).expect(403);
    assert_eq!(upstream.connections(), 0);
    consent(&server, json!(["127.0.0.1"]));
    import("/a", &format!("{origin}/bytes?300000")).expect(200);
    assert_eq!(notes.get("/a").expect(200).body.len(), 300_000);
    assert!(upstream.heads()[0].contains("accept: text/plain"));
    import("/a", &format!("http://{}/", server.admin_address)).expect(403);
    import("/a", "ftp://example.invalid/").expect(400);

    import("/c", "http://notes.internal/b").expect(200);
    assert_eq!(notes.get("/c").ok(), "two\0bytes");
    notes.request("DELETE", "/b").send().expect(200);
    assert_eq!(notes.get("/").ok(), "a\nc\n");

    server.create_tenant("other", json!({}));
    assert_eq!(server.deploy("other", "notes", &artifact, json!({})).get("/").ok(), "");
}

fn ordinary_c_gives_what_it_gives_natively(target: Target) {
    let (home, server) = (TempDir::new().unwrap(), target.start());
    let (source, usual) =
        (shipped("server/tests/guests/native/library.c"), home.path().join("usual"));
    assert!(
        run(Command::new("gcc").arg("-O2").arg(&source).args(["-lm", "-o"]).arg(&usual)).success
    );
    let expected = run(Command::new(usual).env("FOLDER", home.path())).stdout;
    assert!(expected.ends_with("at exit\n") && !expected.contains("fails"), "{expected}");
    for (name, flags) in [("fast", &["-O3"][..]), ("plain", &["-O0"]), ("small", &["-Os"])] {
        let artifact = target.build(std::slice::from_ref(&source), flags);
        let settings = json!({"env": {"FOLDER": "/tmp"}, "limits": {"scratch_mib": 1}});
        let answer = server.deploy("default", name, &artifact, settings).get("/").ok();
        assert_eq!(answer, expected.split_once("\n\n").unwrap().1, "with {flags:?}");
    }
}

fn zlib_and_sqlite_give_what_they_give_natively(target: Target) {
    let server = target.start();
    for name in ["zlib", "sqlite"] {
        let folder = guests::path("hello").with_file_name("programs").join(name);
        let Ok(answer) = fs::read_to_string(folder.join("answer")) else {
            skip(name, "its source package could not be downloaded");
            continue;
        };
        let arguments = fs::read_to_string(folder.join("arguments")).unwrap();
        let (flags, inputs): (Vec<_>, Vec<_>) =
            arguments.lines().partition(|line| line.starts_with('-'));
        let artifact = target.build(&Vec::from_iter(inputs.into_iter().map(Into::into)), &flags);
        assert_eq!(answer.len(), 17);
        assert_eq!(server.deploy("default", name, &artifact, json!({})).get("/").ok(), answer);
        let on_file = json!({"env": {"DATABASE": "/tmp/items.db"}, "limits": {"scratch_mib": 32}});
        if name == "sqlite" {
            assert_eq!(
                server.deploy("default", "on-file", &artifact, on_file).get("/").ok(),
                answer
            );
        }
    }
}

fn code_for_another_backend_is_refused_with_the_rule_that_it_breaks(target: Target) {
    use Scheme::*;
    let server = target.launch().set("compile.verify", "off").start();
    for built in Scheme::ALL {
        let answer =
            server.admin("PUT", PATH, guests::native(built, &[shipped("examples/c/hello.c")], &[]));
        let rules: &[_] = match (built, target.scheme().unwrap()) {
            (built, own) if built == own => &[],
            (Seg32, _) | (_, Seg32) => &["format"],
            (Lfi, SwivelAslr) => &["return-stack", "placement"],
            (Lfi, _) => &["return-stack", "conditional-branch"],
            (_, Lfi) => &["memory", "control-flow"],
            (SwivelAslr, _) => &["conditional-branch"],
            (SwivelDet, _) => &["placement"],
        };
        let answer = answer.expect(if rules.is_empty() { 201 } else { 422 }).json();
        let names = |rule| answer["detail"].as_str().unwrap().contains(&format!("(rule {rule})"));
        assert!(rules.is_empty() || rules.iter().any(names), "{built:?}: {answer}");
    }
}

#[test]
fn code_moves_within_its_page_for_each_request_only_under_swivel_aslr() {
    let source = [shipped("server/tests/guests/native/address.c")];
    for backend in ["swivel-aslr", "swivel-det"].into_iter().filter(|backend| runs_here(backend)) {
        let target = Target { backend, ..LFI };
        let server = target.launch().set("workers", 1).start();
        let function = server.deploy("default", "f", &target.build(&source, &[]), json!({}));
        let addresses =
            Vec::from_iter((0..64).map(|_| function.get("/").ok().parse::<u32>().unwrap()));
        let distinct =
            |part: fn(u32) -> u32| BTreeSet::from_iter(addresses.iter().copied().map(part)).len();
        // Of 128 places in a page, 64 draws give about 50. Fewer than 25 has a chance below one in 10^14.
        let expected = if backend == "swivel-aslr" { 25..=64 } else { 1..=1 };
        assert!(expected.contains(&distinct(|address| address % 4096)), "{addresses:x?}");
        assert!(expected.contains(&distinct(|address| address / 4096)), "{addresses:x?}");
    }
}

#[test]
fn a_bad_artifact_is_refused_with_the_offset_and_the_rule() {
    const PATH: &str = "/v1/tenants/default/functions/f?backend=lfi";
    if !runs_here(LFI.backend) {
        return;
    }
    let good = LFI.build(&[shipped("examples/c/hello.c")], &[]);
    let word = |at: usize| usize::from_le_bytes(good[at..at + 8].try_into().unwrap());
    let (segment, code) = (word(32), word(word(32) + 8));
    let changed =
        |at: usize, bytes: &[u8]| [&good[..at], bytes, &good[at + bytes.len()..]].concat();
    let system_call = changed(code + 32, &[&[0x0f, 0x05][..], &[0x90; 30]].concat());
    // Native code is a tenant's own bytes, so no setting lets it through.
    for mode in ["enforce", "report", "off"] {
        let server = Launch::new().set("compile.verify", mode).start();
        for (artifact, causes) in [
            (
                fs::read("/bin/sh").unwrap(),
                ["rule format", "an ordinary executable", "offset 0x7 in the file"],
            ),
            (system_call.clone(), ["rule instruction", "`syscall`", "offset 0x10020 in the slot"]),
            (
                changed(segment + 4, &[7]),
                ["rule format", "code is writable", "offset 0x44 in the file"],
            ),
            (
                good[..code + 100].to_vec(),
                ["rule format", "not within the file", "offset 0x60 in the file"],
            ),
            (guests::read("hello-c"), ["is WebAssembly", "another backend", "berth build"]),
        ] {
            causes.into_iter().fold(server.admin("PUT", PATH, artifact), |refusal, cause| {
                refusal.expect_problem(422, cause)
            });
        }
        server
            .admin("PUT", &PATH.replace("lfi", "packed"), &good)
            .expect_problem(422, "choose the backend lfi");
        server.admin("PUT", PATH, &good).expect(201);
        assert_eq!(server.function("default", "f").get("/").ok(), "Hello from C!\n");
    }
}

fn memory_above_the_limit_at_the_start_is_refused(target: Target) {
    let text = r#"(module (memory (export "memory") 2048) (func (export "_start")))"#;
    let (server, large) = (target.start(), target.script(wat::parse_str(text).unwrap()));
    server.admin("PUT", PATH, &large).expect_problem(422, "memory");
    let small = server.deploy("default", "f", &server.probe_artifact(), json!({}));
    let lowered = r#"{"limits": {"memory_mib": 1}}"#;
    server.admin("PATCH", "/v1/tenants/default/functions/f", lowered).expect_problem(422, "memory");
    small.expect_healthy();
}

fn a_server_whose_default_is_native_still_has_its_hello(target: Target) {
    target.start().function("default", "hello").get("/").expect(200);
}

#[test]
fn what_cannot_be_sandboxed_is_explained() {
    let home = TempDir::new().unwrap();
    let program = |body: &str| format!("int main(void) {{ {body}; return 0; }}").into_bytes();
    let module = |text: &str| wat::parse_str(text).unwrap();
    for (name, contents, causes) in [
        (
            "a.c",
            program(r#"__asm__("syscall")"#),
            &["a.c cannot be sandboxed", "`syscall`, in main", "no system calls"][..],
        ),
        ("a.c", program(r#"__asm__("movq %fs:0, %rax")"#), &["%fs and %gs"]),
        ("a.c", program(r#"__asm__("xorl %r14d, %r14d")"#), &["%r11 and %r14"]),
        ("a.c", program(r#"__asm__("std")"#), &["`std`", "function main", "inline assembly"]),
        (
            "a.c",
            program("int missing(void); missing()"),
            &["undefined reference to `missing'", "cannot link"],
        ),
        ("a.c", program("oops"), &["a.c:1:"]),
        ("a.cpp", program(""), &["files that end in .c"]),
        ("a.wasm", guests::read("probe"), &["it is a component"]),
        ("a.wasm", module(r#"(module (import "env" "f" (func)))"#), &[r#"imports "f" from "env""#]),
        ("a.wasm", module("(module (func (param v128)))"), &["SIMD"]),
        ("a.wasm", guests::core_module(), &["`_start`"]),
    ] {
        fs::write(home.path().join(name), contents).unwrap();
        let refused = build(home.path(), &[name, "-o", "out"]);
        assert!(
            !refused.success && causes.iter().all(|cause| refused.stderr.contains(cause)),
            "{refused:?}"
        );
        assert!(!home.path().join("out").exists());
    }
    assert!(build(home.path(), &["a.c", "-o", "a.c"]).stderr.contains("one of the inputs"));
    assert!(
        build(home.path(), &["a.c", "-o", "out", "--backend", "guard"])
            .stderr
            .contains("runs WebAssembly")
    );
}

#[test]
fn wasm_and_native_guests_fault_and_are_preempted_side_by_side() {
    if !runs_here(LFI.backend) {
        return;
    }
    let server = Launch::new().set("workers", 2).start();
    let functions = [("packed", "probe-cgi"), ("guard", "probe-cgi"), (LFI.backend, LFI.probe)]
        .map(|(backend, probe)| {
            let path = format!("/v1/tenants/default/functions/{backend}");
            server
                .admin("PUT", &format!("{path}?backend={backend}"), guests::read(probe))
                .expect(201);
            server.admin("PATCH", &path, r#"{"limits": {"cpu_ms": 30}}"#).expect(200);
            server.function("default", backend)
        });
    std::thread::scope(|scope| {
        for function in functions.iter().chain(&functions) {
            scope.spawn(|| {
                for _ in 0..10 {
                    function.get("/spin").expect_error(504, "cpu-limit");
                    for route in ["/trap", "/recurse"] {
                        function.get(route).expect_error(500, "trap");
                    }
                    assert_eq!(function.get("/count").ok(), "1\n");
                }
            });
        }
    });
    for backend in ["packed", "guard", "lfi"] {
        assert!(server.metric("berth_preemptions_total", &[("backend", backend)]) > 0.0);
    }
}
