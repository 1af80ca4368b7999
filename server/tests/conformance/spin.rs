//! Guests of Spin's published SDKs run unmodified: version 7 on WASI 0.3, and version 5 on 0.2.

use serde_json::json;

use crate::matrix::Target;
use crate::rig::{Launch, guests};

matrix!(components: routers_stores_and_variables_work, a_request_is_described_as_spin_would);

fn routers_stores_and_variables_work(target: Target) {
    let (server, artifact) =
        (target.start(), guests::read(if target.is_0_3() { "spin" } else { "spin5" }));
    let notes = server.deploy("default", "notes", &artifact, json!({}));
    notes.get("/hello/you").expect(500);
    notes.get("/nothing").expect(404);
    for name in ["SPIN_VARIABLE_GREETING", "GREETING", "greeting"] {
        server
            .admin("PUT", &format!("/v1/tenants/default/functions/notes/secrets/{name}"), name)
            .expect(201);
        assert_eq!(notes.get("/hello/you").ok(), format!("{name}, you!\n"));
    }
    assert_eq!(notes.get("/relay/all").ok(), "greeting, all!\n");
    assert_eq!(
        server.request("GET", "localhost", "/default/notes/hello/path").send().ok(),
        "greeting, path!\n"
    );

    let put =
        |key: &str, note: &str| notes.request("PUT", &format!("/notes/{key}")).send_body(note);
    notes.get("/notes/a").expect(404);
    put("a", "one").expect(201);
    put("a", "two").expect(200);
    put(&"k".repeat(513), "").expect(500);
    assert_eq!(notes.get("/notes/a").ok(), "two");
    assert_eq!(server.admin("GET", "/v1/tenants/default/kv/default/a", "").ok(), "two");

    server.create_tenant("other", json!({}));
    let stranger = server.deploy("other", "notes", &artifact, json!({}));
    stranger.get("/notes/a").expect(404);
    assert_eq!(stranger.get("/notes").ok(), "");

    // More than a page of keys, through the other interface.
    let keys: Vec<_> = (0..1500).map(|number| format!("b{number:04}")).collect();
    let script: String =
        keys.chunks(500).map(|some| format!("set-many {} x\n", some.join(" x "))).collect();
    server
        .deploy("default", "services", &guests::read("services"), json!({}))
        .post("/draft2", script)
        .expect(200);
    notes.request("DELETE", "/notes/a").send().expect(204);
    assert_eq!(notes.get("/notes").ok(), keys.join("\n") + "\n");
}

fn a_request_is_described_as_spin_would(target: Target) {
    let server = target.launch().set("routing.trusted_proxies", ["127.0.0.1/32"]).start();
    server.admin("PATCH", "/v1/tenants/default", r#"{"domains": ["a.example"]}"#).expect(200);
    server.probe_with(json!({"routes": ["a.example/api"]}));
    let names =
        ["full-url", "path-info", "matched-route", "component-route", "base-path", "client-addr"];
    let described = |request: crate::rig::Request| {
        let dump = request.send().expect(200);
        names.map(|name| dump.seen(&format!("spin-{name}")).join("|"))
    };
    assert_eq!(
        described(server.request("GET", "a.example:81", "/api/b%20c?d=e")),
        ["http://a.example:81/api/b%20c?d=e", "/b%20c", "/api/...", "/api", "/", "127.0.0.1:0"]
    );
    let proxied =
        server.request("GET", "localhost", "/default/probe/b").header("X-Forwarded-Proto", "https");
    assert_eq!(
        described(proxied.header("X-Forwarded-For", "2001:db8::1")),
        ["https://localhost/b", "/b", "/...", "", "/", "[2001:db8::1]:0"]
    );
}

#[test]
fn spins_other_services_are_refused_by_name() {
    let import = "fermyon:spin/sqlite@2.0.0";
    let imports = format!(r#"(import "{import}" (instance (export "open" (func))))"#);
    let server = Launch::new().start();
    let refusal = server.admin(
        "PUT",
        "/v1/tenants/default/functions/a",
        guests::silent_component(&imports, ""),
    );
    refusal.expect_problem(422, import);
}
