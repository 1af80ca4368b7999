//! The functions in `examples/` run unmodified.

use serde_json::json;

use crate::matrix::Target;
use crate::rewind::can_rewind;
use crate::rig::{MIB, eventually, guests, pattern};

matrix!([http_0_2]: rust, javascript, python);
matrix!([http_0_3]: rust_p3);
matrix!([cgi native]: rust_cgi, c, go);

fn rust(target: Target) {
    greets_counts_and_echoes(target, "Rust", "hello-rust");
}

fn rust_p3(target: Target) {
    greets_counts_and_echoes(target, "Rust", "hello-rust-p3");
}

fn javascript(target: Target) {
    greets_counts_and_echoes(target, "JavaScript", "hello-javascript");
}

fn python(target: Target) {
    greets_counts_and_echoes(target, "Python", "hello-python");
}

fn rust_cgi(target: Target) {
    greets_counts_and_echoes(target, "Rust", "hello-rust-cgi");
}

fn c(target: Target) {
    greets_counts_and_echoes(target, "C", "hello-c");
}

fn go(target: Target) {
    greets_counts_and_echoes(target, "Go", "hello-go");
}

/// One case for all three checks, since a language's runtime takes so long to compile.
fn greets_counts_and_echoes(target: Target, language: &str, name: &str) {
    let server = target.launch().set("workers", 1).start();
    let function = server.deploy("default", name, &target.script(guests::read(name)), json!({}));

    assert_eq!(function.get("/").ok(), format!("Hello from {language}!\n"));
    function.get("/missing").expect(404);

    let body = pattern(3 * MIB);
    let response = function.post("/echo", &body).expect(200);
    assert!(response.body == body, "{response:?}");

    let mut connection = function.request("POST", "/echo").header("Content-Length", 10).begin();
    connection.write(b"the start");
    let mut response = connection.head();
    assert_eq!(connection.chunks(9), b"the start");
    connection.write(b".");
    connection.finish(&mut response);
    assert_eq!(response.ok(), ".");

    let mut connection = function.request("POST", "/echo").chunked().begin();
    [&b"with no "[..], b"length", b""].into_iter().for_each(|chunk| connection.write_chunk(chunk));
    assert_eq!(connection.response().ok(), "with no length");

    for _ in 0..20 {
        assert_eq!(function.get("/count").ok(), "1\n");
    }
    if !target.is_native() && can_rewind() {
        let rewinds = || server.metric("berth_function_resets_total", &[("method", "rewind")]);
        eventually("the requests are followed by rewinds", || rewinds() >= 22.0);
    }
}
