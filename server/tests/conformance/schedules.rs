//! Functions that run by themselves.

use serde_json::json;

use crate::rig::{Launch, Server, eventually};
use crate::stores::Store;

on_both_stores! {
    each_run_is_made_once_and_logged_until_the_schedule_goes,
    a_run_is_skipped_while_the_last_works_on_after_its_answer,
}

const HELLO: &str = "/v1/tenants/default/functions/hello";
const EVERY_SECOND: &str = "* * * * * *";

/// What the function's log says of its runs.
pub fn runs(server: &Server, function: &str) -> Vec<String> {
    let texts = server.column(&format!("/v1/tenants/default/functions/{function}/logs"), "text");
    texts
        .iter()
        .filter_map(|text| text.as_str().unwrap().strip_prefix("schedule: the run for "))
        .map(Into::into)
        .collect()
}

#[track_caller]
fn await_runs(server: &Server, function: &str, saying: &str, count: usize) {
    let found = || runs(server, function).iter().filter(|run| run.contains(saying)).count();
    eventually(&format!("{count} runs of {function} say {saying}"), || found() >= count);
}

/// A script with this body, which can `$print` its head and `$sleep` for a minute.
pub fn script(body: &str) -> Vec<u8> {
    let text = format!(
        r#"(module
             (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
             (import "wasi_snapshot_preview1" "fd_close" (func $close (param i32) (result i32)))
             (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
             (memory (export "memory") 1)
             (data (i32.const 0) "\40\00\00\00\0d\00\00\00")
             (data (i32.const 64) "Status: 202\n\n")
             (func $print
               (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 32)))
               (drop (call $close (i32.const 1))))
             (func $sleep
               (i64.store (i32.const 152) (i64.const 60_000_000_000))
               (drop (call $poll (i32.const 128) (i32.const 256) (i32.const 1) (i32.const 32))))
             (func (export "_start") {body}))"#
    );
    wat::parse_str(text).unwrap()
}

fn each_run_is_made_once_and_logged_until_the_schedule_goes(store: &Store) {
    let server = store.launch().start();
    server
        .admin("PATCH", HELLO, json!({"schedule": EVERY_SECOND, "private": true}).to_string())
        .expect(200);
    server.deploy("default", "broken", &script("unreachable"), json!({"schedule": EVERY_SECOND}));
    await_runs(&server, "hello", "answered 200", 2);
    await_runs(&server, "broken", "failed: trap", 1);
    let times: Vec<_> = runs(&server, "hello")
        .iter()
        .map(|run| run.split(' ').next().unwrap().to_owned())
        .collect();
    assert!(times.is_sorted_by(|earlier, later| earlier < later), "{times:?}");

    let server = server.restart();
    await_runs(&server, "hello", "answered 200", 1);
    server.admin("PATCH", HELLO, r#"{"schedule": null}"#).expect(200);
    // The other function's runs are the clock.
    let pass = |seconds| await_runs(&server, "broken", "", runs(&server, "broken").len() + seconds);
    pass(2);
    let made = runs(&server, "hello").len();
    pass(2);
    assert_eq!(runs(&server, "hello").len(), made);
}

fn a_run_is_skipped_while_the_last_works_on_after_its_answer(store: &Store) {
    let server = store.launch().start();
    let slow = script("(call $print) (call $sleep)");
    server.deploy("default", "slow", &slow, json!({"schedule": EVERY_SECOND}));
    await_runs(&server, "slow", "was skipped", 1);
    server.deploy("default", "slow", &slow, json!({"schedule": "*/1 * * * * *"}));
    await_runs(&server, "slow", "was skipped", runs(&server, "slow").len() + 2);
    assert!(runs(&server, "slow").iter().all(|run| run.contains("was skipped")));
    assert_eq!(server.metric("berth_slots", &[("state", "busy")]), 1.0);
}

#[test]
fn a_bad_expression_is_named_and_changes_nothing() {
    let server = Launch::new().start();
    for (schedule, cause) in [
        ("every day", "not a cron"),
        ("61 * * * *", "not a cron"),
        ("* * * * * * 2030", "not a cron"),
        ("*/0 * * * *", "not a cron"),
        ("0 0 30 2 *", "never"),
    ] {
        let refusal = server.admin("PATCH", HELLO, json!({"schedule": schedule}).to_string());
        refusal.expect_problem(400, schedule).expect_problem(400, cause);
    }
    assert_eq!(server.admin("GET", HELLO, "").json()["latest"], 1);
}
