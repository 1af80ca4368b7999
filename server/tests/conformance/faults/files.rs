//! The data folder is damaged, or cannot be written.

use std::fs;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use serde_json::json;

use super::estate::Estate;
use super::injection::Injection;
use crate::rig::{Disk, KIB, Launch, Server, berth, find, run};

const PAGE: usize = 4 * KIB;

/// Starts a server on a copy of the folder of `good`, in which one file has other contents or none.
fn start_damaged(good: &Launch, name: &str, contents: Option<&[u8]>) -> Result<Server, String> {
    let launch = Launch::new();
    assert!(
        run(std::process::Command::new("cp").arg("-a").args([good.data(), launch.data()])).success
    );
    let path = launch.data().join(name);
    contents.map_or_else(|| fs::remove_file(&path), |contents| fs::write(&path, contents)).unwrap();
    launch.try_start()
}

#[test]
fn a_damaged_database_is_named_and_never_served_or_replaced() {
    let server = Launch::new().start();
    let mut estate = Estate::found(&server);
    (0..3).for_each(|_| assert!(estate.grow(&server).is_empty()));
    let (good, mut random) = (server.stop(Signal::KILL), StdRng::seed_from_u64(1));
    for (name, wanted) in [("berth.redb", r#""TRY":"4""#), ("kv.redb", "value 4 ")] {
        let whole = fs::read(good.data().join(name)).unwrap();
        let changed =
            |at: usize, bytes: &[u8]| [&whole[..at], bytes, &whole[at + bytes.len()..]].concat();
        let is_named = |refusal: &str| refusal.contains(name) && refusal.contains("damaged");
        let mut altered = whole.clone();
        while let Some(at) = find(&altered, wanted.as_bytes()) {
            altered[at + 2] ^= 1;
        }
        for hopeless in [
            Vec::new(),
            b"text".to_vec(),
            whole[..whole.len() / 2 - PAGE].to_vec(),
            changed(0, &[0; 512]),
            altered,
        ] {
            let refusal = start_damaged(&good, name, Some(&hopeless)).err().expect("it started");
            assert!(is_named(&refusal), "{refusal}");
        }
        // Some of these fall on pages that are free.
        let used = (PAGE..whole.len()).step_by(PAGE).filter(|&at| whole[at..at + 8] != [0; 8]);
        let used = Vec::from_iter(used);
        for _ in 0..12 {
            let at = used[random.random_range(..used.len())] + random.random_range(..64_usize);
            match start_damaged(&good, name, Some(&changed(at, &random.random::<[u8; 8]>()))) {
                Ok(server) => estate.expect_whole(&server),
                Err(refusal) => assert!(is_named(&refusal), "at {at}: {refusal}"),
            }
        }
    }
}

#[test]
fn a_missing_database_does_not_take_the_rest_with_it() {
    let server = Launch::new().start();
    let estate = Estate::found(&server);
    let launch = server.stop(Signal::TERM);
    let server = start_damaged(&launch, "kv.redb", None).unwrap();
    server.await_log(&["kv.redb is missing"]);
    server.function("default", "probe").expect_healthy();

    let (database, aside) = (launch.data().join("berth.redb"), launch.home().join("aside"));
    fs::rename(&database, &aside).unwrap();
    let serve = ["serve", "--data", "data", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"];
    let refusal = run(berth(launch.home()).args(serve));
    assert!(!refusal.success && refusal.stderr.contains("missing or empty"), "{refusal:?}");
    fs::rename(aside, database).unwrap();
    estate.expect_whole(&launch.start());
}

#[test]
fn a_damaged_key_or_token_is_named_and_other_files_are_made_anew() {
    let server = Launch::new().start();
    let estate = Estate::found(&server);
    let good = server.stop(Signal::TERM);
    for garbage in [&b""[..], b"\xff\0 not what it was"] {
        for name in ["secrets.key", "admin.token"] {
            let refusal = start_damaged(&good, name, Some(garbage)).err().expect("it started");
            assert!(refusal.contains(name), "{refusal}");
        }
        estate.expect_whole(&start_damaged(&good, "lock", Some(garbage)).unwrap());
    }
}

#[test]
fn a_read_only_disk_stops_the_start_with_a_message() {
    let launch = Launch::new();
    let Some(mut disk) = Disk::under(&launch) else { return };
    let server = launch.start();
    let estate = Estate::found(&server);
    let launch = server.stop(Signal::KILL);
    disk.remount("ro");
    let refusal = run(berth(launch.home()).args([
        "serve",
        "--data",
        "data",
        "--listen",
        "127.0.0.1:0",
        "--admin",
        "127.0.0.1:0",
    ]));
    assert!(!refusal.success && refusal.stderr.contains("Read-only file system"), "{refusal:?}");

    // A full one does not.
    disk.remount("rw");
    let launch = launch.start().stop(Signal::KILL);
    disk.fill(8 * KIB);
    estate.expect_whole(&launch.start());
}

/// Linux does not remount a disk under a running server, so this emulates what ext4 does after an error.
#[test]
fn a_disk_that_turns_read_only_or_fails_refuses_changes_and_loses_nothing() {
    let server = Launch::new().start();
    let mut estate = Estate::found(&server);
    let other = server.tenant_with_probe("other", json!({}));
    let [records, stores] = ["berth.redb", "kv.redb"]
        .map(|name| format!("-P{}", server.launch.data().join(name).display()));
    for (calls, error, status, cause) in [
        ("pwrite64,ftruncate,fdatasync,openat", "EROFS", 507, "read-only"),
        ("fdatasync", "EIO", 500, "input/output error"),
        ("pread64,pwrite64", "EIO", 500, "input/output error"),
    ] {
        let Some(injection) = Injection::begin(&server, calls, error, &[&records, &stores]) else {
            return;
        };
        for _ in 0..2 {
            let mut refusals = estate.grow(&server);
            assert!(refusals.last().is_some_and(|refusal| refusal.status >= 500));
            // A change whose sync failed may be found to be there all the same.
            if refusals.len() == 2 {
                refusals.remove(0).expect_problem(status, cause);
            }
            other.expect_healthy();
        }
        drop(injection);
        assert!(estate.grow(&server).is_empty());
        estate.expect_whole(&server);
    }
    estate.expect_recovery(server);
}
