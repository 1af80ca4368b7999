//! Backups, and the data of earlier releases.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::rig::{Launch, MIB, Output, Server, berth, guests, run};
use crate::stores::Store;

on_both_stores! {
    a_backup_is_of_one_moment_whatever_changes_while_it_is_read,
}

const PROBE: &str = "/v1/tenants/acme/functions/probe";

fn restore(launch: &Launch, backup: &Path, flags: &[&str]) -> Output {
    run(berth(launch.home()).arg("restore").arg(backup).args(["--data", "data"]).args(flags))
}

/// A verdict is kept with the compiled code, which a backup leaves out.
fn without_verdict(mut record: Value) -> Value {
    record["verification"].take();
    record
}

#[test]
fn a_restored_backup_serves_the_same_functions_with_their_secrets() {
    let server = Launch::new().start();
    server.tenant_with_probe("acme", json!({"domains": ["acme.example"]})).expect_healthy();
    server.admin("PATCH", PROBE, r#"{"env": {"A": "1"}, "routes": ["acme.example"]}"#).expect(200);
    server.admin("PUT", &format!("{PROBE}?activate=false"), guests::read("hello-rust")).expect(201);
    server.admin("PUT", &format!("{PROBE}/secrets/KEY"), "hunter2").expect(201);
    let token = server.token_for(Some("acme"), json!({})).token;
    server.await_busy_slots(0);
    let saved = run(berth(server.launch.home()).args(["backup", "berth.tar"]));
    assert!(saved.success && saved.stderr.contains("key"), "{saved:?}");
    let [backup, key] =
        ["berth.tar", "data/secrets.key"].map(|name| server.launch.home().join(name));
    // A later key opens it too, since the file keeps the earlier ones.
    let records = |server: &Server| {
        [&format!("{PROBE}/versions"), "/v1/tenants", "/v1/usage", "/v1/tenants/acme/audit"]
            .map(|path| Vec::from_iter(server.list(path).into_iter().map(without_verdict)))
    };
    server.admin("POST", "/v1/secrets/rotate", "").expect(200);

    let launch = Launch::new();
    let keyless = restore(&launch, &backup, &[]);
    assert!(!keyless.success && keyless.stderr.contains("--key"), "{keyless:?}");
    assert!(restore(&launch, &backup, &["--key", key.to_str().unwrap()]).success);
    assert_eq!(fs::read_dir(launch.data().join("cache")).unwrap().count(), 0);
    let again = restore(&launch, &backup, &["--without-secrets"]);
    assert!(!again.success && again.stderr.contains("empty folder"), "{again:?}");

    let restored = launch.start();
    assert_eq!(records(&restored), records(&server));
    assert_eq!(restored.request("GET", "acme.example", "/env").send().ok(), "A=1\nKEY=hunter2\n");
    restored
        .bearing(&token, "PUT", &format!("{PROBE}/traffic"))
        .send_body(r#"{"3": 100}"#)
        .expect(200);
    assert_eq!(restored.function("acme", "probe").get("/").ok(), "Hello from Rust!\n");

    let launch = Launch::new();
    assert!(restore(&launch, &backup, &["--without-secrets"]).success);
    assert_eq!(launch.start().function("acme", "probe").get("/env").ok(), "A=1\n");
}

fn a_backup_is_of_one_moment_whatever_changes_while_it_is_read(store: &Store) {
    let server = store.launch().start();
    let names = ["a", "b", "c", "d", "e", "f"];
    for (seed, name) in (0..).zip(names) {
        server.deploy("default", name, &guests::distinct(seed, 6 * MIB), json!({}));
    }
    // Far more than the sockets hold, so that the server is kept waiting in the middle of it.
    let mut connection = server.operator("GET", "/v1/backup").begin();
    let mut response = connection.head();
    let start = connection.chunks(1);
    server.admin("DELETE", "/v1/tenants/default", "").expect(204);
    connection.finish(&mut response);

    let launch = Launch::new();
    fs::write(launch.home().join("berth.tar"), [start, response.expect(200).body].concat())
        .unwrap();
    let output = restore(&launch, Path::new("berth.tar"), &[]);
    assert!(output.success && output.stderr.is_empty(), "{output:?}");
    let restored = launch.start();
    for name in names {
        restored.function("default", name).get("/").expect_error(500, "no-response");
    }
}

#[test]
fn a_cut_off_damaged_or_foreign_backup_is_refused() {
    let whole = Launch::new().start().admin("GET", "/v1/backup", "").expect(200).body;
    let flipped = |text: &[u8]| {
        let mut bytes = whole.clone();
        bytes[crate::rig::find(&whole, text).unwrap()] ^= 1;
        bytes
    };
    let launch = Launch::new();
    for (bytes, cause) in [
        (whole[..whole.len() / 2].to_vec(), "cut off"),
        (whole[..whole.len() - 2048].to_vec(), "cut off"),
        (flipped(b"Hello from Berth"), "damaged"),
        (flipped(b"weight"), "damaged"),
        (guests::read("hello-rust"), "not a backup"),
    ] {
        fs::write(launch.home().join("berth.tar"), bytes).unwrap();
        let output = restore(&launch, Path::new("berth.tar"), &[]);
        assert!(!output.success && output.stderr.contains(cause), "{cause}: {output:?}");
        assert!(!launch.data().join("berth.redb").exists());
    }
}

/// Whether `found` is `expected`, but for any keys that a later release has added.
fn holds(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(_), Value::Object(keys)) => {
            keys.iter().all(|(key, value)| holds(&found[key], value))
        }
        (Value::Array(found), Value::Array(items)) => {
            found.len() == items.len()
                && found.iter().zip(items).all(|(found, item)| holds(found, item))
        }
        _ => found == expected,
    }
}

/// `tests/formats/README.md` says what these files hold. They must open in every later release.
#[test]
fn a_data_folder_and_a_backup_of_format_1_open_whole() {
    let key = "11".repeat(32);
    let unpack = |name: &str| {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/1").join(name);
        Command::new("gzip").arg("-dc").arg(path).output().unwrap().stdout
    };
    let [folder, backup] = [(); 2].map(|()| Launch::new().env("BERTH_SECRETS_KEY", &key));
    fs::create_dir_all(folder.data().join("artifacts")).unwrap();
    fs::write(folder.data().join("berth.redb"), unpack("berth.redb.gz")).unwrap();
    fs::write(backup.home().join("berth.tar"), unpack("berth.tar.gz")).unwrap();
    let restored = run(berth(backup.home())
        .args(["restore", "berth.tar", "--data", "data"])
        .env("BERTH_SECRETS_KEY", &key));
    assert!(restored.success, "{restored:?}");

    for launch in [folder, backup] {
        let artifact = wat::parse_str(include_str!("../formats/1/silent.wat")).unwrap();
        let digest = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&artifact));
        fs::write(launch.data().join("artifacts").join(digest), artifact).unwrap();
        let server = launch.start();
        let expected: Value =
            serde_json::from_str(include_str!("../formats/1/answers.json")).unwrap();
        for (path, items) in expected.as_object().unwrap() {
            let found = json!(server.list(path));
            assert!(holds(&found, items), "{path}: {found} is not {items}");
        }
        server.request("GET", "acme.example", "/api").send().expect_error(500, "no-response");
        server.function("paused", "probe").get("/").expect_error(403, "suspended");
        let token = include_str!("../formats/1/token.txt").trim();
        server.bearing(token, "PUT", PROBE).send_body(server.probe_artifact()).expect(201);
        assert_eq!(server.function("acme", "probe").get("/env").ok(), "A=1\nKEY=hunter2\n");
    }
}
