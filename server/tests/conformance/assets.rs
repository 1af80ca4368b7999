//! Assets as part of a version: what is refused, what carries over, and what is kept for how long.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use tar::EntryType;

use crate::files::expect_fs;
use crate::rig::{Archive, Launch, MIB, berth, eventually, guests, run};

const PROBE: &str = "/v1/tenants/default/functions/probe";

fn saying(text: &str) -> Vec<u8> {
    Archive::new().file("a", text).tar()
}

#[test]
fn a_bad_archive_is_refused_by_name_and_changes_nothing() {
    let server = Launch::new().set("limits.assets_mib", 16).start();
    let probe = server.probe_with_assets(&saying("kept"), json!({}));
    let outside = server.launch.home().join("outside");
    let (new, outside) = (Archive::new, outside.to_str().unwrap());
    let crowd = (0..20_001).fold(new(), |archive, number| archive.file(&format!("f{number}"), ""));
    let web = (0..1001).fold(new(), |archive, number| archive.symlink(&format!("l{number}"), "."));
    let long_name =
        new().entry(EntryType::GNULongName, "././@LongLink", "", &vec![b'a'; MIB]).file("a", "");
    let (whole, mut damaged) =
        (new().file("cut", vec![7; 5000]).tar(), new().file("a", "text").gzip());
    *damaged.iter_mut().nth_back(5).unwrap() ^= 1;
    for (archive, causes) in [
        (new().file(outside, "x").tar(), [outside, "absolute"]),
        (new().file("../../../outside", "x").tar(), ["../../../outside", "`..`"]),
        (new().file("d/../b", "x").tar(), ["d/../b", "`..`"]),
        (new().symlink("abs", outside).tar(), ["\"abs\"", "leads out"]),
        (new().symlink("d/up", "../..").tar(), ["d/up", "leads out"]),
        (new().symlink("lost", "missing/../../x").tar(), ["lost", "leads out"]),
        (new().symlink("sly", "here/..").symlink("here", ".").tar(), ["sly", "leads out"]),
        (new().symlink("d", "../../..").file("d/outside", "x").tar(), ["\"d\"", "clashes"]),
        (
            new().entry(EntryType::Link, "hard", "../../admin.token", b"").tar(),
            ["hard", "leads out"],
        ),
        (new().entry(EntryType::Link, "hard", "missing", b"").tar(), ["hard", "no earlier file"]),
        (new().entry(EntryType::Fifo, "pipe", "", b"").tar(), ["pipe", "not a plain file"]),
        (new().entry(EntryType::Char, "device", "", b"").tar(), ["device", "not a plain file"]),
        (new().file("twice", "1").file("./twice", "2").tar(), ["twice", "clashes"]),
        (new().file("f", "").file("f/g", "").tar(), ["f/g", "clashes"]),
        (new().file("bomb", vec![0; 16 * MIB + 1]).gzip(), ["bomb", "limits.assets_mib"]),
        (crowd.gzip(), ["f20000", "20000 entries"]),
        (web.gzip(), ["l1000", "1000 symbolic links"]),
        (long_name.gzip(), ["archive", "header"]),
        (whole[..2000].to_vec(), ["cut", "cut off"]),
        (damaged, ["archive", "checksum"]),
        (b"PK\x03\x04 a zip file".repeat(100), ["not a whole .tar", "archive"]),
    ] {
        let refusal = server.put_assets(&archive);
        causes.into_iter().fold(refusal, |refusal, cause| refusal.expect_problem(422, cause));
    }
    server.put_assets(&vec![0; 16 * MIB + 1]).expect_problem(413, "assets");
    assert!(!fs::exists(outside).unwrap());
    assert_eq!((server.unpacked().len(), server.files("tmp").len()), (1, 0));
    assert_eq!(server.admin("GET", PROBE, "").json()["latest"], 1);
    expect_fs(&probe, &[("read /assets/a", "ok kept")]);
}

#[test]
fn assets_carry_over_roll_back_and_go_with_their_versions() {
    let server = Launch::new().start();
    let stored = server.files("artifacts");
    let probe = server.probe_with_assets(&saying("one"), json!({}));
    server.probe();
    server.admin("PATCH", PROBE, r#"{"env": {"A": "1"}}"#).expect(200);
    expect_fs(&probe, &[("read /assets/a", "ok one")]);

    let second = server.put_assets(&saying("two")).expect(201).json();
    assert_eq!((&second["assets"]["files"], &second["assets"]["bytes"]), (&json!(1), &json!(4096)));
    expect_fs(&probe, &[("read /assets/a", "ok two")]);
    assert_eq!(server.put_assets(b"").expect(201).json()["assets"], json!(null));
    assert_eq!(probe.get("/files?path=/assets/a").ok(), "0 false\n");

    server.admin("PUT", &format!("{PROBE}/traffic"), r#"{"1": 100}"#).expect(200);
    expect_fs(&probe, &[("read /assets/a", "ok one")]);
    let server = server.stop(rustix::process::Signal::KILL).start();
    expect_fs(&server.function("default", "probe"), &[("read /assets/a", "ok one")]);

    server.admin("DELETE", PROBE, "").expect(204);
    eventually("they are gone", || {
        server.unpacked().is_empty() && server.files("artifacts") == stored
    });
}

#[test]
fn a_running_request_keeps_the_assets_that_it_began_with() {
    let server = Launch::new().start();
    let probe = server.probe_with_assets(&saying("old"), json!({}));
    let script = "read /assets/a\n";
    let mut connection =
        probe.request("POST", "/fs").header("Content-Length", script.len()).begin();
    server.await_busy_slots(1);
    server.admin("DELETE", PROBE, "").expect(204);
    connection.write(script);
    assert_eq!(connection.response().ok(), "ok old\n");
}

#[test]
fn unpacked_assets_count_against_the_stored_quota() {
    let server = Launch::new().start();
    server.admin("PATCH", "/v1/tenants/default", r#"{"quotas": {"stored_mib": 4}}"#).expect(200);
    // They count once for the tenant, and so may be on the disk only once.
    let archive = Archive::new().file("a", vec![0; 2 * MIB]).gzip();
    for name in ["one", "two"] {
        server.deploy_parts("default", name, &server.probe_artifact(), json!({}), Some(&archive));
    }
    assert_eq!(server.unpacked().len(), 1);
    server
        .put_assets(&Archive::new().file("a", vec![0; 4 * MIB]).gzip())
        .expect_problem(403, "stored_mib");
}

#[test]
fn the_command_packs_a_folder_and_a_backup_keeps_it() {
    let server = Launch::new().start();
    let (home, deep) = (server.launch.home(), "é-".repeat(50));
    let berth = |words: &str| {
        let mut command = berth(home);
        command
            .env("BERTH_URL", server.admin_address.to_string())
            .env("BERTH_TOKEN", &server.token);
        run(command.args(words.split(' ')))
    };
    fs::create_dir_all(home.join("app/public").join(&deep)).unwrap();
    fs::write(home.join("app/public").join(&deep).join("a"), "packed").unwrap();
    symlink(&deep, home.join("app/public/short")).unwrap();
    fs::copy(guests::path("probe-cgi"), home.join("app/probe.wasm")).unwrap();
    let manifest = "artifact = 'probe.wasm'\nassets = 'public'\nallow_outbound = ['https://a.example']\n[limits]\nscratch_mib = 1\n";
    fs::write(home.join("app/berth.toml"), manifest).unwrap();

    let shown = || server.admin("GET", PROBE, "").json();
    assert!(berth("deploy app").success);
    let first = shown();
    assert_eq!(first["settings"]["allow_outbound"], json!(["https://a.example"]));
    assert!(berth("deploy app --no-assets --no-outbound").success);
    assert_eq!(
        (&shown()["assets"], &shown()["settings"]["allow_outbound"]),
        (&json!(null), &json!([]))
    );
    assert!(
        berth("deploy app/probe.wasm --assets app/public --allow-outbound tcp://db.example:5432")
            .success
    );
    assert_eq!(shown()["assets"], first["assets"]);
    assert!(berth("deploy app --assets missing").stderr.contains("cannot read the assets missing"));
    symlink("../berth.toml", home.join("app/public/leak")).unwrap();
    assert!(berth("deploy app").stderr.contains("\"leak\" in the assets is a link that leads out"));

    let restored = Launch::new();
    assert!(berth("backup saved.tar").success);
    let done =
        berth(&format!("restore saved.tar --without-secrets --data {}", restored.data().display()));
    assert!(done.success, "{done:?}");
    let restored = restored.start();
    expect_fs(
        &restored.function("default", "probe"),
        &[("read /assets/short/a", "ok packed"), ("write /tmp/a x", "ok")],
    );
    // Killing it any sooner would leave the scratch folder behind.
    restored.await_busy_slots(0);
}
