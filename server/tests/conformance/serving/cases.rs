//! The cases that other hosts got wrong, in each protocol and with real clients.

use serde_json::json;

use crate::matrix::Target;
use crate::rig::{MIB, PROBE_HOST, Protocol, Upstream, eventually, pattern, run};

protocols! {
    large_bodies_arrive_intact,
    a_failure_never_looks_like_success,
    heads_arrive_as_they_were_sent,
    limits_and_other_guests_hold_nobody_up,
    more_slow_requests_than_slots_get_503_until_their_clients_hang_up,
    many_requests_at_once_are_all_answered,
}

protocols! {
    components:
    an_outbound_request_has_one_host_and_ends_with_its_client,
    trailers_reach_the_client,
}

fn large_bodies_arrive_intact(target: Target, protocol: Protocol) {
    let site = protocol.start(target.launch());
    site.server.probe();
    for bytes in [0, 1, 65_537, 3 * MIB] {
        let response = site.get(&format!("/stream?bytes={bytes}")).expect(200);
        assert!(response.body == pattern(bytes), "for {bytes} bytes: {response:?}");
    }
    let body = pattern(50 * MIB);
    let response = site.post("/echo", &body).expect(200);
    assert!(response.body == body, "{response:?}");
}

fn a_failure_never_looks_like_success(target: Target, protocol: Protocol) {
    let site = protocol.start(target.launch().set("pool.slots", 1));
    site.server.probe();
    site.get("/no-response").expect_error(500, "no-response");
    site.send("/no-response", &["--head"]).expect_error(500, "no-response");

    // The guest has to wait for so large a body, and by then its first chunk has gone.
    let trapped = site.post("/trap-after-chunk", &pattern(8 * MIB));
    assert!(trapped.status == 200 && !trapped.whole, "{trapped:?}");

    let mismatches = || site.server.log().matches("Content-Length").count();
    for query in ["100&step=10", "4&step=10", "100&step=2&pause_ms=10", "4&step=2&pause_ms=10"] {
        let before = mismatches();
        let response = site.get(&format!("/length?declared={query}"));
        if response.whole {
            response.expect_error(502, "bad-response");
        }
        eventually("the mismatch is logged", || mismatches() > before);
    }
    assert_eq!(site.get("/count").ok(), "1\n");
}

fn heads_arrive_as_they_were_sent(target: Target, protocol: Protocol) {
    let site = protocol.start(target.launch());
    site.server.probe();
    assert_eq!(site.get("/cookies").expect(200).all("set-cookie"), ["a=1", "b=2"]);
    site.send("/stream?bytes=1000000", &["--head"]).expect(200);
    site.send("/", &["-H", "Host:"]).expect_error(400, "bad-request");

    let forged = ["berth-error", "spin-client-addr", "x-forwarded-for", "x-forwarded-proto"];
    let forged = forged.map(|name| format!("-H{name}: forged"));
    let dump = site.send("/a%20b?c", &forged.each_ref().map(String::as_str)).expect(200);
    assert!(!dump.text().contains("forged"), "{dump:?}");
    assert_eq!(dump.seen(":target"), ["/a%20b?c"]);
    assert_eq!(dump.seen(":scheme"), [protocol.scheme()]);
    assert_eq!(dump.seen(":authority"), [format!("{PROBE_HOST}:{}", site.server.address.port())]);
    assert_eq!(dump.seen("x-forwarded-for"), ["127.0.0.1"]);

    let bodiless = ["204", "204&body=unwanted", "304", "304&body=unwanted"];
    let targets = bodiless.map(|query| format!("/status?code={query}"));
    let report = site.load(&["-n8", "-c1"], &targets.each_ref().map(String::as_str)).stdout;
    assert!(report.contains("4 2xx, 4 3xx") && report.contains("(0) data"), "{report}");
    // h2load has shown it for HTTP/2, in which it never makes a second connection.
    if protocol == Protocol::Http1Tls {
        let mut curl = site.curl();
        curl.args(["--write-out", "%{response_code}:%{num_connects} "]);
        let reused = run(curl.args(targets.map(|target| site.url(&target))));
        assert_eq!(reused.stdout, "204:1 204:0 304:0 304:0 ");
    }
}

fn limits_and_other_guests_hold_nobody_up(target: Target, protocol: Protocol) {
    let site = protocol.start(target.launch().set("workers", 1));
    let server = &site.server;
    server.probe();
    assert_eq!(site.get("/afterwards?ms=200000").ok(), "answered\n");
    let answered = site.get("/afterwards?ms=100").expect(200);
    server.await_log(&[answered.id(), "finished afterwards"]);

    let spinning = site.begin("/spin?announce=true");
    spinning.await_text("held\n");
    assert_eq!(site.get("/sleep?ms=10").ok(), "slept\n");
    drop(spinning);
    server.await_busy_slots(1);

    server.probe_with(json!({"limits": {"wall_ms": 500}}));
    site.get("/sleep?ms=200000").expect_error(504, "wall-limit");
}

fn more_slow_requests_than_slots_get_503_until_their_clients_hang_up(
    target: Target,
    protocol: Protocol,
) {
    let site = protocol.start(target.launch().set("pool.slots", 1).set("scheduler.queue", 0));
    site.server.probe();
    // The second event is further off than the test waits, so the first was not held back for it.
    let events = site.begin("/events?ms=200000");
    events.await_text("data: 1\n\n");
    site.get("/").expect_error(503, "overloaded");
    drop(events);
    eventually("a request is served again", || site.get("/").status == 200);
}

fn many_requests_at_once_are_all_answered(target: Target, protocol: Protocol) {
    let site = protocol.start(target.launch());
    site.server.probe();
    let report = site.load(&["-n400", "-c4", "-m20"], &["/", "/stream?bytes=100000"]).stdout;
    assert!(report.contains("400 succeeded") && report.contains("400 2xx"), "{report}");
    site.server.await_metric("berth_requests_total", &[("outcome", "ok")], 400);
}

fn an_outbound_request_has_one_host_and_ends_with_its_client(target: Target, protocol: Protocol) {
    let (site, upstream) = (protocol.start(target.launch()), Upstream::http());
    let consent = json!({"allow_private": ["127.0.0.1"]}).to_string();
    site.server.admin("PUT", "/v1/tenants/default", consent).expect(200);
    site.server.probe_with(json!({"allow_outbound": [format!("http://{}", upstream.address)]}));

    let waiting = site.begin(&format!("/request?url=http://{}/stall", upstream.address));
    eventually("the request has arrived", || upstream.heads().len() == 1);
    let heads = upstream.heads();
    let hosts: Vec<_> = heads[0].lines().filter_map(|line| line.strip_prefix("host: ")).collect();
    assert_eq!(hosts, [upstream.address.to_string()]);
    drop(waiting);
    upstream.await_open(0);
    site.server.await_busy_slots(0);
}

fn trailers_reach_the_client(target: Target, protocol: Protocol) {
    let site = protocol.start(target.launch());
    site.server.probe();
    for message in ["message", ""] {
        let response = site.send("/trailers", &["-H", "TE: trailers", "--data", message]);
        assert_eq!(response.header("grpc-status"), Some("0"), "{response:?}");
        assert_eq!(response.header("berth-error"), None);
        assert_eq!(response.ok(), message);
    }
}
