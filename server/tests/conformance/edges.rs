//! Input at each limit is taken, and input just past it is refused by name, in a server with little memory to spare.
//! Limits that need a scene of their own are tried beside their features.

use std::ops::Deref;

use rustix::process::Resource;
use serde_json::{Value, json};

use crate::faults::injection::Cap;
use crate::rig::{Archive, Inspected, KIB, Launch, MIB, Response, Server, guests, multipart};

const TENANT: &str = "/v1/tenants/default";
const HELLO: &str = "/v1/tenants/default/functions/hello";

/// A limit, the refusal beyond it, and a patch of a given size.
type Setting = (usize, &'static str, fn(usize) -> Value);

/// A server that is stopped by the kernel if it takes 128 MiB more than it began with.
struct Capped(Server, #[expect(dead_code, reason = "it is held")] Cap);

impl Capped {
    fn start(launch: Launch) -> Self {
        // By default the allocator takes a gibibyte at once, which no later cap could take back.
        let server = launch.env("MIMALLOC_ARENA_RESERVE", "32MiB").start();
        let held = Inspected(server.pid()).kib("VmData") << 10;
        let cap = Cap::set(&server, Resource::Data, held + 128 * MIB as u64);
        Self(server, cap)
    }
}

impl Deref for Capped {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.0
    }
}

#[track_caller]
fn expect_edge(limit: usize, (status, cause): (u16, &str), send: impl Fn(usize) -> Response) {
    let taken = send(limit);
    assert!((200..300).contains(&taken.status), "{cause}: {taken:?}");
    send(limit + 1).expect_problem(status, cause);
}

fn list(count: usize, each: impl Fn(usize) -> String) -> Value {
    (0..count).map(each).collect()
}

/// A host name of this many bytes.
fn host(bytes: usize) -> String {
    let labels = format!("{}.", "a".repeat(63)).repeat(3);
    format!("{labels}{}", "b".repeat(bytes - labels.len()))
}

#[test]
fn a_functions_settings_and_secrets() {
    let server = Capped::start(Launch::new());
    server.admin("PATCH", TENANT, r#"{"domains": ["a.example"]}"#).expect(200);
    let settings: [Setting; 8] = [
        (
            256,
            "variables in env is 257",
            |n| json!({"env": Value::from_iter((0..n).map(|n| (format!("V{n}"), "")))}),
        ),
        (64 * KIB, "env in bytes is 65537", |n| json!({"env": {"A": "x".repeat(n - 1)}})),
        (100, "routes is 101", |n| json!({"routes": list(n, |n| format!("a.example/{n}"))})),
        (
            16,
            "at most 16 segments",
            |n| json!({"routes": [format!("a.example{}", "/a".repeat(n))]}),
        ),
        (256, "in 256 bytes", |n| json!({"routes": [format!("a.example/{}", "a".repeat(n - 1))]})),
        (
            100,
            "allow_outbound is 101",
            |n| json!({"allow_outbound": list(n, |n| format!("https://h{n}.example"))}),
        ),
        (256, "scratch_mib is 257", |n| json!({"limits": {"scratch_mib": n}})),
        (
            256,
            "up to 256 characters",
            |n| json!({"schedule": format!("{}{} 0 1 1 *", "1,".repeat(123), &"010"[..n - 254])}),
        ),
    ];
    for (limit, cause, patch) in settings {
        expect_edge(limit, (400, cause), |n| {
            server.admin("PATCH", &format!("{HELLO}?base=1"), patch(n).to_string())
        });
    }
    let padded = |n| server.admin("PATCH", HELLO, format!("{{}}{}", " ".repeat(n - 2)));
    expect_edge(MIB, (413, "JSON is larger than the limit of 1 MiB"), padded);
    server
        .admin("PATCH", HELLO, format!(r#"{{"env": {}"#, "[".repeat(MIB - 10)))
        .expect_problem(400, "recursion limit");
    expect_edge(10, (400, "with traffic is 11"), |n| {
        let shares =
            (1..=n).map(|number| (number.to_string(), if number == 1 { 101 - n } else { 1 }));
        server.admin("PUT", &format!("{HELLO}/traffic"), Value::from_iter(shares).to_string())
    });

    let secret = |name: &str, bytes: usize| {
        server.admin("PUT", &format!("{HELLO}/secrets/{name}"), "s".repeat(bytes))
    };
    expect_edge(128, (400, "up to 128"), |n| secret(&"A".repeat(n), 0));
    expect_edge(64 * KIB, (413, "larger than the limit of 64 KiB"), |n| secret("B", n));
    secret("C", 1).expect_problem(400, "in bytes is 65537");
    (3..256).for_each(|n| drop(secret(&format!("S{n}"), 0).expect(201)));
    expect_edge(256, (400, "secrets is 257"), |n| secret(&format!("S{n}"), 0));
}

#[test]
fn a_tenants_settings_tokens_and_stores() {
    let server = Capped::start(Launch::new());
    let settings: [Setting; 4] = [
        (1000, "weight is 1001", |n| json!({"weight": n})),
        (1000, "domains is 1001", |n| json!({"domains": list(n, |n| format!("d{n}.example"))})),
        (253, "is not a host name", |n| json!({"domains": [host(n)]})),
        (
            100,
            "allow_private is 101",
            |n| json!({"allow_private": list(n, |n| format!("10.0.0.{n}"))}),
        ),
    ];
    for (limit, cause, patch) in settings {
        expect_edge(limit, (400, cause), |n| server.admin("PATCH", TENANT, patch(n).to_string()));
    }
    for (limit, keys) in [
        (64, &["compiles"][..]),
        (1000, &["versions"]),
        (4096, &["limits.memory_mib", "limits.scratch_mib"]),
        (1_000_000, &["functions", "connections", "concurrency", "limits.concurrency"]),
        (86_400_000, &["limits.cpu_ms", "limits.wall_ms"]),
        (100_000_000, &["requests_per_s"]),
        (1 << 30, &["resident_mib", "stored_mib", "kv_mib"]),
    ] {
        for key in keys.iter().map(|key| format!("quotas.{key}")) {
            let patch = |n| key.rsplit('.').fold(json!(n), |inner, part| json!({part: inner}));
            expect_edge(limit, (400, &key), |n| {
                server.admin("PATCH", TENANT, patch(n).to_string())
            });
        }
    }
    let token =
        |wanted: Value| server.admin("POST", &format!("{TENANT}/tokens"), wanted.to_string());
    expect_edge(200, (400, "note is 201"), |n| token(json!({"note": "n".repeat(n)})));
    expect_edge(3_155_760_000, (400, "expires_in_s"), |n| token(json!({"expires_in_s": n})));
    expect_edge(1000, (400, "limit is 1001"), |n| {
        server.admin("GET", &format!("/v1/tenants?limit={n}"), "")
    });

    let store = |store: &str, key: &str, bytes| {
        server.admin("PUT", &format!("{TENANT}/kv/{store}/{key}"), vec![0; bytes])
    };
    expect_edge(64, (400, "up to 64"), |n| store(&"s".repeat(n), "k", 0));
    expect_edge(512, (400, "512"), |n| store("s", &"k".repeat(n), 0));
    expect_edge(1_000_000, (413, "limit of 1000000 bytes"), |n| store("s", "k", n));
}

#[test]
fn calls_under_way_and_the_size_of_a_page() {
    let server = Capped::start(Launch::new());
    let token = server.token_for(Some("default"), json!({})).token;
    let mut held =
        Vec::from_iter((0..95).map(|n| server.begin_upload(&token, &format!("{TENANT}/kv/s/{n}"))));
    server.bearing(&token, "GET", TENANT).send().expect(200);
    held.push(server.begin_upload(&token, &format!("{TENANT}/kv/s/last")));
    server.bearing(&token, "GET", TENANT).send().expect_problem(429, "96 calls under way");
    drop(held);

    // JSON spells each of these bytes with six.
    let heavy = json!({"env": {"A": "\u{1}".repeat(60 * KIB)}}).to_string();
    (0..9).for_each(|_| drop(server.admin("PATCH", HELLO, &heavy).expect(200)));
    let page = server.admin("GET", &format!("{HELLO}/versions?limit=1000"), "").expect(200);
    assert!(page.body.len() < 2 * MIB && page.json()["next"] == "4");
    assert_eq!(server.column(&format!("{HELLO}/versions"), "version"), Vec::from_iter(1..=10));
}

#[test]
fn artifacts_and_assets() {
    let server = Capped::start(Launch::new());
    let script = |fields: &str| {
        let text =
            format!(r#"(module (memory (export "memory") 65) (func (export "_start")) {fields})"#);
        server.admin("PUT", HELLO, wat::parse_str(text).unwrap())
    };
    expect_edge(16, (422, "memories"), |n| script(&"(memory 0)".repeat(n - 1)));
    expect_edge(200_000, (422, "table elements"), |n| script(&format!("(table {n} funcref)")));
    expect_edge(4 * MIB, (422, "would copy 4194305 bytes"), |n| {
        script(&format!(
            r#"(data (offset (i32.add (i32.const 0) (i32.const 0))) "{}")"#,
            "x".repeat(n)
        ))
    });
    // An upload goes to the disk, so the largest needs no more memory than any.
    let offer = |n| server.operator("PUT", HELLO).send_body(vec![0; n]);
    offer(128 * MIB).expect_problem(422, "not a WebAssembly");
    offer(128 * MIB + 1).expect_problem(413, "limit of 128 MiB");
    let (kind, _) = multipart(&[]);
    let form = server.operator("PUT", HELLO).header("Content-Type", kind);
    form.clone()
        .header("Content-Length", 385 * MIB + 1)
        .send()
        .expect_problem(413, "limit of 385 MiB");
    let mut dribbled = form.chunked().begin();
    dribbled.write("1\r\na\r\n".repeat(20_000));
    dribbled.response().expect_problem(400, "boundary is missing");

    let assets = |archive: Vec<u8>| {
        let (kind, form) =
            multipart(&[("artifact", &guests::distinct(0, 0)), ("assets", &archive)]);
        server.operator("PUT", HELLO).header("Content-Type", kind).send_body(form)
    };
    let named = |archive: Archive, name: &str| {
        archive
            .entry(tar::EntryType::GNULongName, "././@LongLink", "", name.as_bytes())
            .file("long", "")
    };
    expect_edge(255, (422, "name that is too long"), |n| {
        assets(named(Archive::new(), &"a".repeat(n)).tar())
    });
    expect_edge(1024, (422, "path that is too long"), |n| {
        assets(
            named(Archive::new(), &format!("{}{}", "aaaaaaaaa/".repeat(100), "b".repeat(n - 1000)))
                .tar(),
        )
    });
    let record = format!("60000 comment={}\n", "c".repeat(60_000 - 15));
    let wordy = (0..1200).fold(Archive::new(), |archive, n| {
        archive
            .entry(tar::EntryType::XHeader, "pax", "", record.as_bytes())
            .file(&n.to_string(), "")
    });
    assets(wordy.gzip()).expect_problem(422, "64 MiB of headers");
}

#[test]
fn a_compilers_time_and_memory() {
    for (key, least) in [("compile.wall_s", 1), ("compile.memory_mib", 300)] {
        let server =
            Launch::new().start().stop(rustix::process::Signal::TERM).set(key, least).start();
        server.admin("PUT", HELLO, guests::read("hello-python")).expect_problem(422, key);
        server.function("default", "hello").get("/").expect(200);
    }
}

#[test]
fn requests_and_what_a_guest_makes() {
    let server = Capped::start(Launch::new());
    let probe = server.deploy("default", "probe", &guests::read("probe-cgi"), json!({}));
    let with_headers = |n| {
        (1..n).fold(probe.request("GET", "/"), |request, _| request.header("a", "b")).send().status
    };
    assert_eq!([100, 101].map(with_headers), [200, 431]);
    assert_eq!(probe.post("/drain", vec![0; 100 * MIB]).ok(), format!("{}\n", 100 * MIB));
    probe
        .request("POST", "/drain")
        .header("Content-Length", 100 * MIB + 1)
        .send()
        .expect_error(413, "body-too-large");

    // Each of the three lines counts as 64 bytes more.
    let head = |n: usize| {
        probe.post("/raw", format!("Status: 204\na: {}\n\n", "b".repeat(n - 3 * 64 - 17)))
    };
    head(64 * KIB).expect(204);
    head(64 * KIB + 1).expect_error(502, "bad-response");

    let run = |fields: &str, body: String| {
        let text = format!(
            r#"(module {fields} (memory (export "memory") 2) (func (export "_start") {body}))"#
        );
        server.deploy("default", "script", &wat::parse_str(text).unwrap(), json!({})).get("/")
    };
    let grow = |n| {
        run(
            "(table 0 funcref)",
            format!("(br_if 0 (i32.eqz (table.grow (ref.null func) (i32.const {n})))) unreachable"),
        )
    };
    grow(200_000).expect_error(500, "no-response");
    grow(200_001).expect_error(500, "memory-limit");
    let import = r#"(import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))"#;
    let poll = |n| {
        let call =
            format!("(call $poll (i32.const 8) (i32.const 65536) (i32.const {n}) (i32.const 0))");
        run(import, format!("(br_if 0 (i32.eqz {call})) unreachable"))
    };
    poll(1024).expect_error(500, "no-response");
    poll(1025).expect_error(500, "trap");
}
