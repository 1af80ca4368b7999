//! The functions in `examples/` run unmodified.

use serde_json::json;

use crate::matrix::Target;
use crate::rewind::can_rewind;
use crate::rig::{MIB, eventually, guests, pattern};

matrix!(rust, javascript, python);

fn rust(target: Target) {
    greets_counts_and_echoes(target, "Rust");
}

fn javascript(target: Target) {
    greets_counts_and_echoes(target, "JavaScript");
}

fn python(target: Target) {
    greets_counts_and_echoes(target, "Python");
}

/// One case for all three checks, since a language's runtime takes so long to compile.
fn greets_counts_and_echoes(target: Target, language: &str) {
    let server = target.launch().set("workers", 1).start();
    let name = format!("hello-{}", language.to_lowercase());
    let function = server.deploy("default", &name, &guests::read(&name), json!({}));

    assert_eq!(function.get("/").ok(), format!("Hello from {language}!\n"));
    function.get("/missing").expect(404);

    let body = pattern(3 * MIB);
    let response = function.post("/echo", &body).expect(200);
    assert!(response.body == body, "{response:?}");

    let mut connection = function.request("POST", "/echo").chunked().begin();
    connection.write_chunk(b"the start");
    let mut response = connection.head();
    assert_eq!(connection.chunks(9), b"the start");
    connection.write_chunk(b"");
    connection.finish(&mut response);
    response.expect(200);

    for _ in 0..20 {
        assert_eq!(function.get("/count").ok(), "1\n");
    }
    if can_rewind() {
        let rewinds = || server.metric("berth_function_resets_total", &[("method", "rewind")]);
        eventually("the requests are followed by rewinds", || rewinds() >= 22.0);
    }
}
