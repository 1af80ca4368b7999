//! What the client sees for each way in which a guest can answer, or fail to.

use serde_json::json;

use crate::matrix::Target;
use crate::rig::eventually;

matrix! {
    no_response_is_a_prompt_500_that_frees_the_slot,
    a_trap_is_a_500_and_its_backtrace_goes_only_to_the_log,
    a_trap_before_the_first_byte_is_a_clean_500,
    a_trap_after_the_first_chunk_breaks_the_transfer,
    an_unfinished_body_never_looks_whole,
    a_right_content_length_is_kept,
    a_wrong_content_length_is_never_a_clean_200,
    statuses_without_a_body_leave_the_connection_reusable,
    a_head_request_gets_no_body,
    a_guests_own_error_statuses_pass_unmarked,
    a_status_outside_200_to_599_is_a_bad_response,
    two_cookies_are_two_header_lines,
    a_guest_cannot_set_berth_headers,
    work_after_the_response_neither_delays_it_nor_is_lost,
    work_after_the_response_ends_at_the_wall_limit,
}

fn no_response_is_a_prompt_500_that_frees_the_slot(target: Target) {
    let server = target.launch().set("pool.slots", 1).start();
    let probe = server.probe();
    for _ in 0..3 {
        probe.get("/no-response").expect_error(500, "no-response");
    }
    server.await_busy_slots(0);
    probe.expect_healthy();
}

fn a_trap_is_a_500_and_its_backtrace_goes_only_to_the_log(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let response = probe.get("/trap").expect_error(500, "trap");
    server.await_log(&[response.id(), target.place_of_trap()]);
    assert!(!format!("{response:?}").contains(target.place_of_trap()));
    probe.expect_healthy();
}

fn a_trap_before_the_first_byte_is_a_clean_500(target: Target) {
    let server = target.start();
    server.probe().get("/trap-after-head").expect_error(500, "trap");
}

fn a_trap_after_the_first_chunk_breaks_the_transfer(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let seen_first = probe.hold("/trap-after-chunk").release();
    assert!(!seen_first.whole, "{seen_first:?}");
    // With no request body to wait for, the trap may come before anything was sent.
    let at_once = probe.get("/trap-after-chunk");
    if at_once.whole {
        at_once.expect_error(500, "trap");
    }
    probe.expect_healthy();
}

fn an_unfinished_body_never_looks_whole(target: Target) {
    let server = target.start();
    let probe = server.probe();
    for query in ["code=200", "code=200&body=start", "code=500&body=start"] {
        let response = probe.get(&format!("/unfinished?{query}"));
        assert!(!response.whole || response.header("berth-error").is_some(), "{response:?}");
    }
    // As the JavaScript engine reports an exception.
    let error = target.is_cgi().then_some("trap");
    assert_eq!(probe.get("/unfinished?code=500").expect(500).header("berth-error"), error);
}

fn a_right_content_length_is_kept(target: Target) {
    let server = target.start();
    let probe = server.probe();
    for writes in ["step=10", "step=2", "step=2&pause_ms=10"] {
        let response = probe.get(&format!("/length?declared=10&{writes}"));
        assert_eq!(response.header("content-length"), Some("10"));
        assert_eq!(response.ok(), "0123456789");
    }
}

fn a_wrong_content_length_is_never_a_clean_200(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let mismatches = || server.log().matches("Content-Length").count();
    for declared in [100, 11, 9, 4, 0] {
        // In steps of two with pauses, the first four bytes look like the whole body for a while.
        for writes in ["step=10", "step=2", "step=2&pause_ms=10"] {
            println!("declared {declared}, {writes}");
            let before = mismatches();
            // The connection stays open, or the guest would be cancelled before its mistake.
            let target = format!("/length?declared={declared}&{writes}");
            let mut connection = probe.request("GET", &target).begin();
            let response = connection.response();
            if response.whole {
                response.expect_error(502, "bad-response");
            }
            eventually("the mismatch is logged", || mismatches() > before);
        }
    }
}

fn statuses_without_a_body_leave_the_connection_reusable(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let mut connection = probe.request("GET", "/").begin();
    connection.response().expect(200);
    for code in [204, 304] {
        for body in ["", "&body=unwanted"] {
            let request = probe.request("GET", &format!("/status?code={code}{body}"));
            let response = connection.send(&request).expect(code);
            assert_eq!(response.header("transfer-encoding"), None);
            // A stray body would be read here, in place of a status line.
            assert_eq!(connection.send(&probe.request("GET", "/count")).ok(), "1\n");
        }
    }
}

fn a_head_request_gets_no_body(target: Target) {
    let server = target.start();
    let probe = server.probe();
    for target in ["/", "/length?declared=10&step=10", "/stream?bytes=1000000"] {
        let mut connection = probe.request("HEAD", target).begin();
        connection.response().expect(200);
        assert_eq!(connection.send(&probe.request("GET", "/count")).ok(), "1\n");
    }
    server.await_busy_slots(0);
}

fn a_guests_own_error_statuses_pass_unmarked(target: Target) {
    let server = target.start();
    let probe = server.probe();
    for code in [200, 302, 404, 429, 500, 503, 599] {
        let response = probe.get(&format!("/status?code={code}&body=mine")).expect(code);
        assert_eq!((response.header("berth-error"), &*response.text()), (None, "mine"));
        assert!(!response.id().is_empty());
    }
}

fn a_status_outside_200_to_599_is_a_bad_response(target: Target) {
    let server = target.start();
    let probe = server.probe();
    for code in [100, 101, 199, 600, 999] {
        // In 0.3 the setter itself refuses these, and the probe traps on that.
        let (status, kind) =
            if target.is_0_3() && code > 599 { (500, "trap") } else { (502, "bad-response") };
        probe.get(&format!("/status?code={code}")).expect_error(status, kind);
    }
    server.await_busy_slots(0);
}

fn two_cookies_are_two_header_lines(target: Target) {
    let server = target.start();
    assert_eq!(server.probe().get("/cookies").expect(200).all("set-cookie"), ["a=1", "b=2"]);
}

fn a_guest_cannot_set_berth_headers(target: Target) {
    let server = target.start();
    let response = server.probe().get("/berth-headers").expect(200);
    let forged = response.headers.iter().filter(|(_, value)| value == "forged");
    assert_eq!(forged.map(|(name, _)| name).collect::<Vec<_>>(), ["x-kept"]);
    assert!(!response.id().is_empty());
}

fn work_after_the_response_neither_delays_it_nor_is_lost(target: Target) {
    let server = target.start();
    let probe = server.probe();
    // Longer than the client waits.
    assert_eq!(probe.get("/afterwards?ms=200000").ok(), "answered\n");
    // The client has closed its connection by the time that this one wakes.
    let response = probe.get("/afterwards?ms=300").expect(200);
    server.await_log(&[response.id(), "finished afterwards"]);
    server.await_busy_slots(1);
}

fn work_after_the_response_ends_at_the_wall_limit(target: Target) {
    let server = target.start();
    let probe = server.probe_with(json!({"limits": {"wall_ms": 1000}}));
    let response = probe.get("/afterwards?ms=200000").expect(200);
    server.await_log(&[response.id(), "wall"]);
    server.await_busy_slots(0);
}
