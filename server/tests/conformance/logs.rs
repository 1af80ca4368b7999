//! Logs and traces: what a guest says, what the server adds, and where it all goes.

use rustix::process::Signal;
use serde_json::Value;

use crate::matrix::Target;
use crate::rig::{Collector, KIB, Launch, Server, find};

matrix! {
    a_guests_output_is_logged_with_its_request_id,
    a_flood_of_output_is_truncated,
    a_valid_traceparent_reaches_the_guest,
}

const TRACE_ID: &str = "5a1ce0ff1ce0b0a710adedbea7500d1e";
const PARENT_ID: &str = "0b5e55ed0ddba115";

/// Stops the server, so that its log is complete.
fn final_log(server: Server) -> String {
    let launch = server.stop(Signal::TERM);
    std::fs::read_to_string(launch.home().join("stderr")).unwrap()
}

fn a_guests_output_is_logged_with_its_request_id(target: Target) {
    let server = target.start();
    let response = server.probe().get("/log").expect(200);
    for text in ["said on stdout", "said on stderr", "left unended"] {
        server.await_log(&[response.id(), text]);
    }
    let line = server.await_log(&[response.id(), "before", "after"]);
    assert!(!line.trim_end_matches('\n').contains(char::is_control), "{line:?}");
}

fn a_flood_of_output_is_truncated(target: Target) {
    let lowered = target.launch().set("limits.log_kib", 4);
    for (launch, limit) in [(target.launch(), 64 * KIB), (lowered, 4 * KIB)] {
        let server = launch.start();
        let probe = server.probe();
        let floods = ["lines=2000&width=100", "lines=1&width=200000"];
        let responses = floods.map(|flood| probe.get(&format!("/flood-log?{flood}")).expect(200));
        let log = final_log(server);
        for response in responses {
            let lines = log.lines().filter(|line| line.contains(response.id()));
            let own: String = lines.collect();
            let kept = own.matches('~').count();
            assert!((limit / 4..=limit).contains(&kept), "{kept} of {limit} bytes were kept");
            assert_eq!(own.matches("truncated").count(), 1);
        }
    }
}

fn a_valid_traceparent_reaches_the_guest(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let seen = |value: &str| {
        let dump = probe.request("GET", "/dump").header("traceparent", value).send();
        dump.expect(200).seen("traceparent")
    };
    let passed = seen(&format!("00-{TRACE_ID}-{PARENT_ID}-01")).concat();
    assert!(passed.starts_with(&format!("00-{TRACE_ID}-")) && passed.len() == 55, "{passed}");

    for invalid in [
        "nonsense".to_owned(),
        format!("00-{}-{PARENT_ID}-01", "0".repeat(32)),
        format!("00-{TRACE_ID}-{}-01", "0".repeat(16)),
        format!("00-{}-{PARENT_ID}-01", TRACE_ID.to_uppercase()),
        format!("00-{TRACE_ID}-{PARENT_ID}"),
        format!("ff-{TRACE_ID}-{PARENT_ID}-01"),
    ] {
        assert_eq!(seen(&invalid), [""; 0], "for {invalid}");
    }
}

#[test]
fn every_line_of_a_json_log_is_json() {
    let server = Launch::new().set("log.format", "json").set("log.access", true).start();
    let probe = server.probe();
    let (logged, trapped) = (probe.get("/log"), probe.get("/trap"));
    server.await_log(&[logged.id(), "said on stdout"]);
    server.await_log(&[trapped.id(), "trap_on_purpose"]);
    for line in final_log(server).lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok_and(|line| line.is_object()), "{line}");
    }
}

#[test]
fn the_access_log_has_one_line_for_each_request() {
    let server = Launch::new().set("log.access", true).start();
    let served = server.probe().get("/status?code=418");
    let unrouted = server.request("PATCH", "localhost", "/nowhere").send();
    server.await_log(&[served.id(), "GET", "/status", "418", "probe"]);
    server.await_log(&[unrouted.id(), "PATCH", "/nowhere", "404"]);
    assert_eq!(final_log(server).lines().filter(|line| line.contains(served.id())).count(), 1);
}

#[test]
fn a_quiet_request_is_not_logged_by_default() {
    let server = Launch::new().start();
    let response = server.function("default", "hello").get("/").expect(200);
    assert!(!final_log(server).contains(response.id()));
}

#[test]
fn the_log_level_silences_what_is_below_it() {
    let server = Launch::new().set("log.level", "error").start();
    server.probe().get("/log").expect(200);
    assert!(!final_log(server).contains("said on stdout"));
}

#[test]
fn spans_are_exported_under_the_clients_trace() {
    let collector = Collector::start();
    let server = Launch::new().set("log.otlp_url", collector.url.as_str()).start();
    let request = server.probe().request("GET", "/dump");
    let traceparent = format!("00-{TRACE_ID}-{PARENT_ID}-01");
    let dump = request.header("traceparent", traceparent).send().expect(200);
    // Stopping sends whatever is still waiting for a batch.
    server.stop(Signal::TERM);

    let trace_id = hex::decode(TRACE_ID).unwrap();
    let mut exports = std::iter::repeat_with(|| collector.next());
    let export = exports.find(|export| find(&export.body, &trace_id).is_some()).unwrap();
    assert!(export.head.starts_with("post /v1/traces "), "{}", export.head);
    assert!(export.head.contains("application/x-protobuf"), "{}", export.head);

    // The client's span is the parent of the server's, which is the parent of the guest's.
    let passed = dump.seen("traceparent").concat();
    let span_id = passed.split('-').nth(2).unwrap();
    for id in [PARENT_ID, span_id] {
        assert!(find(&export.body, &hex::decode(id).unwrap()).is_some(), "no span has {id}");
    }
    assert!(find(&export.body, dump.id().as_bytes()).is_some(), "no span has the request id");
}
