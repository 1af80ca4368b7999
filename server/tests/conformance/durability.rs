//! Nothing that was acknowledged is lost, and nothing is left half-made.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::rig::{Connection, Disk, KIB, Launch, MIB, Server, eventually, guests, multipart};

const FUNCTION: &str = "/v1/tenants/default/functions/hello";

/// Sends a deploy of an artifact and a variable that only it has.
fn begin_deploy(server: &Server, seed: u32, bytes: usize) -> Connection {
    let settings =
        json!({"env": {"SEED": seed.to_string(), "BYTES": bytes.to_string()}}).to_string();
    let (kind, form) = multipart(&[
        ("settings", settings.as_bytes()),
        ("artifact", &guests::distinct(seed, bytes)),
    ]);
    let request = server.operator("PUT", FUNCTION).header("Content-Type", kind);
    let mut connection = request.header("Content-Length", form.len()).begin();
    connection.write(form);
    connection
}

fn keeping_every_version(launch: Launch) -> Server {
    let server = launch.start();
    server.admin("PATCH", "/v1/tenants/default", r#"{"quotas": {"versions": 1000}}"#).expect(200);
    begin_deploy(&server, 0, 0).response().expect(201);
    server
}

/// Checks that each of `acknowledged` is there, and that whatever else is there is whole.
#[track_caller]
fn expect_whole(server: &Server, acknowledged: &[Value]) {
    let versions = server.list(&format!("{FUNCTION}/versions"));
    for answer in acknowledged {
        let stored = &versions[usize::try_from(answer["version"].as_u64().unwrap()).unwrap() - 1];
        assert_eq!(
            [&stored["digest"], &stored["settings"]],
            [&answer["digest"], &answer["settings"]]
        );
    }
    let hex = |version: &Value| version["digest"].as_str().unwrap()["sha256:".len()..].to_owned();
    for (number, version) in (1..).zip(&versions).skip(1) {
        let variable =
            |name| version["settings"]["env"][name].as_str().unwrap().parse::<u32>().unwrap();
        let artifact = guests::distinct(variable("SEED"), variable("BYTES") as usize);
        assert_eq!(
            (&version["version"], hex(version)),
            (&json!(number), hex::encode(Sha256::digest(&artifact)))
        );
        assert!(
            fs::read(server.launch.data().join("artifacts").join(hex(version))).unwrap()
                == artifact
        );
    }
    assert_eq!(versions.last().unwrap()["traffic"], 100);
    server.function("default", "hello").get("/").expect_error(500, "no-response");
    let deploys = server
        .column("/v1/audit", "action")
        .into_iter()
        .filter(|action| action == "function.deploy");
    assert_eq!(deploys.count(), versions.len());
    let artifacts = Vec::from_iter(versions.iter().map(hex).collect::<BTreeSet<_>>());
    eventually("no other artifact is left", || server.files("artifacts") == artifacts);
    assert_eq!(server.files("tmp"), [""; 0]);
}

#[test]
fn kills_at_random_points_in_200_deploys_lose_nothing() {
    let (mut server, mut random) = (keeping_every_version(Launch::new()), StdRng::seed_from_u64(4));
    let (mut acknowledged, mut edge) = (Vec::new(), Duration::from_millis(20));
    for seed in 1..=200 {
        let mut connection = begin_deploy(&server, seed, KIB);
        // Half fall anywhere, and half near the moment of the answer, which `edge` follows.
        let share = if seed % 2 == 0 {
            random.random_range(0.0..2.0)
        } else {
            random.random_range(0.85..1.1)
        };
        std::thread::sleep(edge.mul_f64(share));
        let launch = server.stop(Signal::KILL);
        let response = connection.response();
        edge = edge.mul_f64(if response.whole { 0.93 } else { 1.07 });
        if response.whole {
            acknowledged.push(response.expect(201).json());
        }
        server = launch.start();
        if seed % 20 == 0 {
            expect_whole(&server, &acknowledged);
        }
    }
    assert!((20..180).contains(&acknowledged.len()), "{} were acknowledged", acknowledged.len());
}

#[test]
fn a_full_disk_refuses_changes_and_loses_nothing() {
    let launch = Launch::new();
    let Some(disk) = Disk::under(&launch) else { return };
    let (mut server, mut acknowledged) = (keeping_every_version(launch), Vec::new());

    // First with deploys alone. They leave room to delete something.
    let refusal = (1..).map(|seed| begin_deploy(&server, seed, MIB).response()).find(|response| {
        acknowledged.extend((response.status == 201).then(|| response.json()));
        response.status != 201
    });
    refusal.unwrap().expect_problem(507, "disk is full");
    assert!(acknowledged.len() > 5);
    expect_whole(&server, &acknowledged);

    // Then to the last byte and near it, so that the database's own writes fail, at one point or another.
    for (round, spare) in [0, 8, 32, 64, 0, 16].into_iter().enumerate() {
        disk.fill(spare * KIB);
        begin_deploy(&server, 1000, KIB).response().expect_problem(507, "disk is full");
        let changes = (0..200).map(|count| {
            let filling = format!("{round} {count} ").repeat(8 * KIB);
            server.admin("PATCH", FUNCTION, json!({"env": {"FILLING": filling}}).to_string())
        });
        let mut changes = changes.inspect(|response| {
            acknowledged.extend((response.status == 200).then(|| response.json()))
        });
        changes
            .find(|response| response.status != 200)
            .unwrap()
            .expect_problem(507, "disk is full");
        server.function("default", "hello").get("/").expect_error(500, "no-response");

        // It recovers by itself, and also from a crash in that state.
        if round % 2 == 1 {
            let launch = server.stop(Signal::KILL);
            disk.free();
            server = launch.start();
        } else {
            disk.free();
        }
        acknowledged.push(
            server.admin("PATCH", FUNCTION, r#"{"env": {"FILLING": null}}"#).expect(200).json(),
        );
        expect_whole(&server, &acknowledged);
    }
}

#[test]
fn a_full_disk_refuses_values_and_keeps_the_stored_ones() {
    let launch = Launch::new();
    let Some(disk) = Disk::under(&launch) else { return };
    let (server, key) = (launch.start(), "/v1/tenants/default/kv/default/key");
    server.admin("PUT", key, "kept").expect(201);
    disk.fill(64 * KIB);
    server.admin("PUT", key, vec![1; 900 * KIB]).expect_problem(507, "disk is full");
    assert_eq!(server.admin("GET", key, "").ok(), "kept");
    disk.free();
    server.admin("PUT", key, vec![1; 900 * KIB]).expect(200);
}
