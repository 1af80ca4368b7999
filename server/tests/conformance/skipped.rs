//! The parts of the interface that the suite does not check, each with its reason.

use crate::rig::{Launch, guests, skip};

const SKIPPED: &[(&str, &str)] = &[
    ("CGI guests, and malformed CGI output", "core modules are refused at deploy"),
    ("WASI 0.3 guests", "only wasi:http 0.2 is served"),
    ("the Host header of an outbound request", "outbound requests are denied"),
    ("a hang-up during a stalled outbound request", "outbound requests are denied"),
    ("the limit of 50 outbound requests", "outbound requests are denied"),
    ("508 call-depth", "functions cannot call each other"),
    ("a function's schedule", "this setting is refused"),
];

/// Prints the list, and fails when one of the features behind it arrives without its tests.
#[test]
fn what_is_skipped_does_not_exist() {
    for (what, why) in SKIPPED {
        skip(what, why);
    }
    let server = Launch::new().start();
    let function = "/v1/tenants/default/functions/hello";
    for (name, value) in
        [("allow_outbound", r#"["https://api.example.com"]"#), ("schedule", r#""*/5 * * * *""#)]
    {
        let patch = format!(r#"{{"{name}": {value}}}"#);
        server.admin("PATCH", function, patch).expect_problem(400, name);
    }
    server.admin("PUT", function, guests::core_module()).expect(422);
}
