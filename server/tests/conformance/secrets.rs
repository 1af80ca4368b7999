//! Secrets reach their guest, and nobody else.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::matrix::Target;
use crate::rig::{KIB, Launch, Server};
use crate::stores::Store;

on_both_stores! {
    a_secret_is_in_no_file_log_or_answer_even_if_its_guest_prints_it,
}

matrix!(a_secret_is_its_guests_variable_from_the_next_request_on);

const PROBE: &str = "/v1/tenants/default/functions/probe";
const SECRET: &str = "/v1/tenants/default/functions/probe/secrets/KEY";
const VALUE: &str = "sk-live-4f8a1c77e0b2";

fn with_secret(launch: Launch) -> Server {
    let server = launch.start();
    server.probe();
    server.admin("PUT", SECRET, VALUE).expect(201);
    server
}

#[track_caller]
fn expect_secret(server: &Server) {
    assert_eq!(server.function("default", "probe").get("/env").ok(), format!("KEY={VALUE}\n"));
}

fn a_secret_is_its_guests_variable_from_the_next_request_on(target: Target) {
    let server = target.start();
    let probe = server.probe_with(json!({"env": {"KEY": "plain"}}));
    let sibling = server.deploy("default", "sibling", &server.probe_artifact(), json!({}));
    server.admin("PATCH", PROBE, "{}").expect(200);
    server.admin("PUT", SECRET, " two\r\nlines\n").expect(201);
    assert_eq!(probe.get("/env").ok(), "KEY= two\r\nlines\n\n");
    server.admin("PUT", SECRET, VALUE).expect(200);
    server.admin("PUT", &format!("{PROBE}/traffic"), r#"{"1": 100}"#).expect(200);
    expect_secret(&server);
    assert_eq!(sibling.get("/env").ok(), "");

    let server = server.stop(Signal::KILL).start();
    expect_secret(&server);
    assert_eq!(server.column(&format!("{PROBE}/secrets"), "name"), ["KEY"]);
    server.admin("DELETE", SECRET, "").expect(204);
    server.admin("DELETE", SECRET, "").expect_problem(404, "KEY");
    assert_eq!(server.restart().function("default", "probe").get("/env").ok(), "KEY=plain\n");
}

fn a_secret_is_in_no_file_log_or_answer_even_if_its_guest_prints_it(store: &Store) {
    let server = with_secret(
        store.launch().set("log.level", "trace").set("log.access", true).set("limits.log_kib", 1),
    );
    let probe = server.function("default", "probe");
    // The last is cut off in the middle of the secret.
    for padding in [0, KIB - 15] {
        probe.get(&format!("/log-env?padding={padding}")).expect(200);
    }
    let texts = server.column(&format!("{PROBE}/logs"), "text");
    assert_eq!(texts[0], "KEY=***");
    let start = &VALUE[..6];
    assert!(texts.len() > 2 && !json!(texts).to_string().contains(start), "{texts:?}");

    server.admin("GET", SECRET, "").expect(405);
    for refused in [
        format!("{VALUE}\0").into_bytes(),
        [VALUE.as_bytes(), b"\xff"].concat(),
        VALUE.repeat(4 * KIB).into(),
    ] {
        let response = server.admin("PUT", SECRET, refused);
        assert!(
            matches!(response.status, 400 | 413) && !response.text().contains(start),
            "{response:?}"
        );
    }
    server.admin("PUT", &format!("{PROBE}/secrets/a%2Fb"), VALUE).expect_problem(400, "name");
    expect_secret(&server);
    assert!(!server.admin("GET", "/v1/backup", "").ok().contains(start));
    server.await_log(&["truncated"]);
    server.expect_nowhere(start);
}

#[test]
fn the_key_can_be_rotated_while_serving() {
    let server = with_secret(Launch::new());
    let file = server.launch.data().join("secrets.key");
    let old = fs::read_to_string(&file).unwrap();
    assert_eq!(server.admin("POST", "/v1/secrets/rotate", "").expect(200).json()["secrets"], 1);
    expect_secret(&server);

    // The old key is kept for old backups, and nothing else needs it.
    let both = fs::read_to_string(&file).unwrap();
    let launch = server.stop(Signal::KILL);
    fs::write(&file, format!("\u{feff}{}", both.strip_suffix(&old).unwrap().replace('\n', "\r\n")))
        .unwrap();
    expect_secret(&launch.start());
}

#[test]
fn a_key_from_the_environment_stays_off_the_disk_and_is_rotated_by_a_restart() {
    let [old, new] = ["a1", "b2"].map(|byte| byte.repeat(32));
    let server = with_secret(Launch::new().env("BERTH_SECRETS_KEY", &old));
    server.admin("POST", "/v1/secrets/rotate", "").expect_problem(409, "BERTH_SECRETS_KEY=NEW,OLD");
    server.expect_nowhere(&old);
    let server =
        server.stop(Signal::TERM).env("BERTH_SECRETS_KEY", &format!("{new},{old}")).start();
    let server = server.stop(Signal::KILL).env("BERTH_SECRETS_KEY", &new).start();
    expect_secret(&server);
    let said = server.stop(Signal::TERM).env("BERTH_SECRETS_KEY", &old).refusal();
    assert!(said.contains("BERTH_SECRETS_KEY") && !said.contains(&old), "{said}");
}

#[test]
fn a_lost_key_stops_the_start_and_is_not_replaced() {
    let launch =
        with_secret(Launch::new().set("secrets.key_file", "elsewhere.key")).stop(Signal::TERM);
    let file = launch.home().join("elsewhere.key");
    assert!(!launch.data().join("secrets.key").exists());
    fs::remove_file(&file).unwrap();
    let mut serve = crate::rig::berth(launch.home());
    serve.args([
        "serve",
        "--config",
        "berth.toml",
        "--data",
        "data",
        "--listen",
        "127.0.0.1:0",
        "--admin",
        "127.0.0.1:0",
    ]);
    let output = crate::rig::run(&mut serve);
    assert!(
        !output.success && output.stderr.contains("elsewhere.key") && !file.exists(),
        "{output:?}"
    );
}
