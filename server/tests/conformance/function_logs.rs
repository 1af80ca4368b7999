//! The log that a tenant reads of its own function.

use serde_json::{Value, json};

use crate::matrix::Target;
use crate::rig::{Connection, KIB, Launch, Server};
use crate::stores::Store;

on_both_stores! {
    a_follower_gets_each_entry_once_until_its_token_or_its_function_goes,
}

matrix!(output_and_backtraces_are_listed_by_request);

const LOGS: &str = "/v1/tenants/default/functions/probe/logs";

fn output_and_backtraces_are_listed_by_request(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let said = probe.get("/log");
    let of = |id: &str| server.list(&format!("{LOGS}?request_id={id}"));
    let has = |entries: &[Value], stream: &str, text: &str| {
        entries.iter().any(|entry| {
            entry["stream"] == stream && entry["text"].as_str().unwrap().contains(text)
        })
    };
    crate::rig::eventually("the output is logged", || {
        has(&of(said.id()), "stdout", "left unended")
            || has(&of(said.id()), "stderr", "left unended")
    });
    assert!(
        has(&of(said.id()), if target.is_cgi() { "stderr" } else { "stdout" }, "said on stdout")
            && has(&of(said.id()), "stderr", "said on stderr")
    );
    let trapped = probe.get("/trap");
    let failure = of(trapped.id());
    assert!(
        has(&failure, "berth", target.place_of_trap()) && !has(&failure, "stdout", "said"),
        "{failure:?}"
    );
    assert_eq!(
        failure.last().map(|entry| (&entry["error"], &entry["version"])),
        Some((&json!("trap"), &json!(1)))
    );

    assert_eq!(server.list(&format!("{LOGS}?last=1")), failure[failure.len() - 1..]);
    assert_eq!(server.list("/v1/tenants/default/functions/hello/logs"), [Value::Null; 0]);
}

#[test]
fn a_flood_pushes_out_only_its_own_functions_oldest_entries() {
    // Each function is held to its own limit, or to what is assured once all the logs are full.
    for (all_mib, kept_kib) in [(256, 32), (0, 16)] {
        let server = Launch::new()
            .set("retention.function_log_kib", 32)
            .set("retention.all_logs_mib", all_mib)
            .start();
        server
            .deploy("default", "quiet", &server.probe_artifact(), json!({}))
            .get("/log")
            .expect(200);
        let probe = server.probe();
        let floods = [(); 20].map(|()| probe.get("/flood-log?lines=10&width=1000").expect(200));
        let entries = server.list(LOGS);
        let bytes: usize = entries.iter().map(|entry| entry["text"].as_str().unwrap().len()).sum();
        assert!((kept_kib * KIB * 3 / 4..=kept_kib * KIB).contains(&bytes), "{bytes}");
        assert_eq!(entries.last().unwrap()["request_id"], floods[19].id());
        assert!(server.list("/v1/tenants/default/functions/quiet/logs").len() > 1);
    }
}

/// A client of the event stream.
struct Follower(Connection, String);

impl Follower {
    fn new(server: &Server, token: &str, last_id: &str) -> Self {
        let request = server.bearing(token, "GET", &format!("{LOGS}?follow=true"));
        let mut connection = request.header("Last-Event-ID", last_id).begin();
        assert_eq!(connection.head().header("content-type"), Some("text/event-stream"));
        Self(connection, String::new())
    }

    fn next(&mut self) -> Value {
        while !self.1.contains("\n\n") {
            self.1 += std::str::from_utf8(&self.0.chunks(1)).unwrap();
        }
        let event: String = self.1.drain(..self.1.find("\n\n").unwrap() + 2).collect();
        let (id, data) = event.strip_prefix("id: ").unwrap().split_once("\ndata: ").unwrap();
        let entry: Value = serde_json::from_str(data).unwrap();
        assert_eq!(entry["id"].to_string(), id);
        entry
    }

    fn expect_end(mut self) {
        let mut rest = crate::rig::Response {
            status: 200,
            headers: vec![("transfer-encoding".into(), "chunked".into())],
            ..Default::default()
        };
        self.0.finish(&mut rest);
        assert!(rest.whole, "{rest:?}");
    }
}

fn a_follower_gets_each_entry_once_until_its_token_or_its_function_goes(store: &Store) {
    let server = store.launch().start();
    let probe = server.probe();
    let reader = server.token_for(Some("default"), json!({"role": "read"}));
    let flood = || probe.get("/flood-log?lines=2&width=10").expect(200);
    let earlier = flood();
    let mut follower = Follower::new(&server, &reader.token, "");
    let [first, second] = [(); 2].map(|()| follower.next());
    assert_eq!(first["request_id"], earlier.id());

    server.admin("PATCH", "/v1/tenants/default/functions/probe", "{}").expect(200);
    let later = flood();
    let third = follower.next();
    assert_eq!((&third["request_id"], &third["version"]), (&json!(later.id()), &json!(2)));
    let mut resumed = Follower::new(&server, &server.token, &first["id"].to_string());
    assert_eq!([resumed.next(), resumed.next()], [second, third]);

    server.admin("DELETE", &format!("/v1/tenants/default/tokens/{}", reader.id), "").expect(204);
    follower.expect_end();
    server.admin("DELETE", "/v1/tenants/default/functions/probe", "").expect(204);
    resumed.expect_end();
}
