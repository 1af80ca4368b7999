//! What the operator allows a tenant, and what is recorded of it.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::{MIB, Server, Upload, eventually, guests};
use crate::stores::Store;

on_both_stores! {
    the_number_of_functions_and_their_bytes_are_held_to_the_quotas,
    a_tenants_deploys_take_turns_and_keep_nobody_else_waiting,
    a_tenant_uses_only_its_backends,
    requiring_a_backend_first_names_every_function_that_would_stop,
    no_two_tenants_have_overlapping_domains,
    what_is_shown_of_a_tenant_can_be_sent_back,
    a_suspended_tenant_serves_and_changes_nothing_until_it_is_resumed,
    a_deleted_tenant_leaves_nothing_to_the_next_of_its_name,
    the_audit_log_says_who_changed_what_and_is_bounded,
    usage_is_exact_and_durable,
}

const ACME: &str = "/v1/tenants/acme";
const PROBE: &str = "/v1/tenants/acme/functions/probe";

fn the_number_of_functions_and_their_bytes_are_held_to_the_quotas(store: &Store) {
    let server = store.launch().start();
    server.create_tenant("acme", json!({"quotas": {"functions": 2, "stored_mib": 1}}));
    let put = |name: &str, artifact: &[u8]| {
        server.admin("PUT", &format!("{ACME}/functions/{name}"), artifact)
    };
    let [one, two] = [1, 2].map(|seed| guests::distinct(seed, MIB * 3 / 5));
    put("a", &one).expect(201);
    put("b", &two).expect_problem(403, "quotas.stored_mib");
    // The same bytes count once.
    put("b", &one).expect(201);
    put("c", &one).expect_problem(403, "quotas.functions");
    put("b", &one).expect(201);
    let stored = server.admin("GET", ACME, "").json()["stored_bytes"].as_u64().unwrap();
    assert!((one.len()..one.len() + 1000).contains(&stored.try_into().unwrap()), "{stored}");

    for name in ["a", "b"] {
        server.admin("DELETE", &format!("{ACME}/functions/{name}"), "").expect(204);
    }
    put("c", &two).expect(201);
    assert_eq!(server.files("tmp"), [""; 0]);
}

fn a_tenants_deploys_take_turns_and_keep_nobody_else_waiting(store: &Store) {
    let server = store.launch().start();
    server.create_tenant("acme", json!({"quotas": {"compiles": 1}}));
    let first = server.begin_upload(&server.token, &format!("{ACME}/functions/first"));
    let mut second = server.offer_upload(&server.token, &format!("{ACME}/functions/second"));
    server.deploy("default", "free", &guests::silent_component("", ""), json!({}));
    assert!(!second.is_answered());

    // The wait is bounded too.
    let mut more = Vec::from(
        [(); 63].map(|()| server.offer_upload(&server.token, &format!("{ACME}/functions/more"))),
    );
    eventually("one is refused", || more.iter().any(Upload::is_answered));
    more.retain(Upload::is_answered);
    assert_eq!(more.len(), 1);
    more[0].0.response().expect_problem(429, "try again");

    first.finish().expect(201);
    second.0.response().expect(100);
    second.finish().expect(201);
}

fn a_tenant_uses_only_its_backends(store: &Store) {
    let server = store.launch().start();
    server.create_tenant("acme", json!({"backends": ["guard"]}));
    let artifact = guests::silent_component("", "");
    assert_eq!(server.admin("PUT", PROBE, &artifact).expect(201).json()["backend"], "guard");
    server.admin("PUT", &format!("{PROBE}?backend=packed"), &artifact).expect_problem(403, "guard");
    server.admin("PATCH", PROBE, r#"{"backend": "packed"}"#).expect_problem(403, "guard");
    let token = server.token_for(Some("acme"), json!({})).token;
    let backends = server.bearing(&token, "GET", "/v1/backends").send().json();
    let available =
        backends.as_array().unwrap().iter().filter(|backend| backend["available"] == true);
    assert_eq!(available.map(|backend| &backend["name"]).collect::<Vec<_>>(), ["guard"]);

    // One that is in use cannot be taken away, and a rollback cannot bring one back.
    server.admin("PATCH", ACME, r#"{"backends": ["packed"]}"#).expect_problem(409, "probe");
    server.admin("PATCH", ACME, r#"{"backends": null}"#).expect(200);
    server.admin("PATCH", PROBE, r#"{"backend": "packed"}"#).expect(200);
    server.admin("PATCH", ACME, r#"{"backends": ["packed"]}"#).expect(200);
    server.admin("PUT", &format!("{PROBE}/traffic"), r#"{"1": 100}"#).expect_problem(403, "guard");
    server.admin("PATCH", ACME, r#"{"backends": ["gaurd"]}"#).expect_problem(400, "gaurd");
}

fn requiring_a_backend_first_names_every_function_that_would_stop(store: &Store) {
    let server = store.launch().start();
    let artifact = guests::silent_component("", "");
    for (name, backend) in [("a", "packed"), ("b", "guard"), ("c", "packed")] {
        server.deploy("default", name, &artifact, json!({"backend": backend}));
    }
    // Only its canary is on the wrong backend.
    let c = "/v1/tenants/default/functions/c";
    server.admin("PATCH", c, r#"{"backend": "guard"}"#).expect(200);
    server.admin("PUT", &format!("{c}/traffic"), r#"{"1": 5, "2": 95}"#).expect(200);
    let serving = |server: &Server| {
        ["a", "b", "c"].map(|name| server.function("default", name).get("/").status != 404)
    };

    let (path, change) = ("/v1/tenants/default", r#"{"backends": ["guard"]}"#);
    let refusal = server.admin("PATCH", path, change).expect(409).json();
    assert_eq!(refusal["stops"], json!(["a", "c", "hello"]));
    assert!(refusal["detail"].as_str().unwrap().starts_with("a, c, hello would stop"));
    assert_eq!(serving(&server), [true; 3]);

    server.admin("PATCH", &format!("{path}?stop=true"), change).expect(200);
    assert_eq!(serving(&server), [false, true, false]);
    let server = server.restart();
    assert_eq!(serving(&server), [false, true, false]);
    assert!(json!(server.list("/v1/audit")).to_string().contains(r#""stopped":["a","c","hello"]"#));

    server.admin("PUT", &format!("{c}/traffic"), r#"{"2": 100}"#).expect(200);
    server.admin("PATCH", &format!("{path}/functions/a"), r#"{"backend": "guard"}"#).expect(200);
    assert_eq!(serving(&server), [true; 3]);
}

fn no_two_tenants_have_overlapping_domains(store: &Store) {
    let server = store.launch().start();
    server.create_tenant("acme", json!({"domains": ["Shop.Example.com"]}));
    let claim = |domain: &str| {
        server.admin("PUT", "/v1/tenants/rival", json!({"domains": [domain]}).to_string())
    };
    for domain in [
        "shop.example.com.",
        "eu.shop.example.com",
        "example.com",
        "*.example.com",
        "*.shop.example.com",
    ] {
        claim(domain).expect_problem(409, "acme");
    }
    claim("https://example.org").expect_problem(400, "https://example.org");
    claim("workshop.example.com").expect(201);
    server.admin("DELETE", ACME, "").expect(204);
    claim("example.com").expect(200);
}

fn what_is_shown_of_a_tenant_can_be_sent_back(store: &Store) {
    let server = store.launch().start();
    server.create_tenant("acme", json!({"domains": ["example.com"], "quotas": {"functions": 7}}));
    let mut tenant = server.admin("GET", ACME, "").json();
    tenant["weight"] = 5.into();
    assert_eq!(server.admin("PUT", ACME, tenant.to_string()).expect(200).json(), tenant);
    let patched = server.admin("PATCH", ACME, r#"{"quotas": {"versions": 3}}"#).expect(200).json();
    tenant["quotas"]["versions"] = 3.into();
    assert_eq!(patched, tenant);
    server.admin("PATCH", ACME, r#"{"quotas": []}"#).expect_problem(400, "quotas");
}

fn a_suspended_tenant_serves_and_changes_nothing_until_it_is_resumed(store: &Store) {
    let server = store.launch().start();
    let held = server.tenant_with_probe("acme", json!({})).hold("/hold");
    let token = server.token_for(Some("acme"), json!({})).token;
    server.admin("PATCH", ACME, r#"{"suspended": true}"#).expect(200);
    assert_eq!(held.release().ok(), "intact\n");
    // Replacing its settings does not resume it by accident.
    server.admin("PUT", ACME, "{}").expect(200);

    let server = server.restart();
    let probe = server.function("acme", "probe");
    probe.get("/").expect_error(403, "suspended");
    server.bearing(&token, "PATCH", PROBE).send_body("{}").expect_problem(403, "suspended");
    server.bearing(&token, "GET", PROBE).send().expect(200);
    server.function("default", "hello").get("/").expect(200);

    server.admin("PATCH", ACME, r#"{"suspended": false}"#).expect(200);
    probe.expect_healthy();
    server.bearing(&token, "PATCH", PROBE).send_body("{}").expect(200);
}

fn a_deleted_tenant_leaves_nothing_to_the_next_of_its_name(store: &Store) {
    let server = store.launch().start();
    let (artifacts, cache) = (server.files("artifacts"), server.files("cache"));
    let probe = server.tenant_with_probe("acme", json!({}));
    server.create_tenant("acme-2", json!({}));
    server.admin("PUT", &format!("{PROBE}/secrets/KEY"), "value").expect(201);
    probe.get("/log").expect(200);
    server.await_busy_slots(0);
    let token = server.token_for(Some("acme"), json!({})).token;

    server.admin("DELETE", ACME, "").expect(204);
    probe.get("/").expect_error(404, "no-route");
    assert_eq!((server.files("artifacts"), server.files("cache")), (artifacts, cache));
    assert!(!server.admin("GET", "/metrics", "").ok().contains("acme"));
    // The operator can still bill it.
    eventually("its usage is counted", || server.column("/v1/usage", "tenant") == ["acme"]);

    server.create_tenant("acme", json!({}));
    let server = server.restart();
    assert_eq!(server.column("/v1/tenants", "name"), ["acme", "acme-2", "default"]);
    server.bearing(&token, "GET", ACME).send().expect(401);
    for list in ["functions", "tokens", "usage"] {
        assert_eq!(server.list(&format!("{ACME}/{list}")), [Value::Null; 0]);
    }
    assert_eq!(server.column(&format!("{ACME}/audit"), "action"), ["tenant.create"]);
    assert_eq!(
        server.deploy("acme", "probe", &server.probe_artifact(), json!({})).get("/env").ok(),
        ""
    );
    assert_eq!(server.column(&format!("{PROBE}/versions"), "version"), [1]);
}

fn the_audit_log_says_who_changed_what_and_is_bounded(store: &Store) {
    let server = store.launch().set("retention.audit_entries", 4).start();
    server.create_tenant("acme", json!({}));
    let made = server.token_for(Some("acme"), json!({}));
    let call = |method, path: &str, body: &[u8]| {
        server.bearing(&made.token, method, &format!("{PROBE}{path}")).send_body(body)
    };
    call("PUT", "", &guests::silent_component("", "")).expect(201);
    call("PATCH", "", br#"{"env": {"A": "not for the log"}}"#).expect(200);
    call("PATCH", "", b"{}").expect(200);
    call("PATCH", "", b"{").expect(400);
    call("PUT", "/traffic", br#"{"1": 100}"#).expect(200);
    call("DELETE", "", b"").expect(204);

    let server = server.stop(Signal::KILL).start();
    let entries = server.list(&format!("{ACME}/audit"));
    let told: Vec<_> = entries
        .iter()
        .map(|entry| json!([entry["id"], entry["action"], entry["actor"], entry["function"]]))
        .collect();
    let actions = ["function.deploy", "function.deploy", "function.traffic", "function.delete"];
    assert_eq!(
        told,
        (4..)
            .zip(actions)
            .map(|(id, action)| json!([id, action, made.id, "probe"]))
            .collect::<Vec<_>>()
    );
    assert_eq!(entries[2]["detail"], json!({"from": {"3": 100}, "to": {"1": 100}}));
    assert!(!json!(entries).to_string().contains("not for the log"));
    // It has pushed out neither another tenant's entries nor the operator's.
    let all = server.column("/v1/audit", "action");
    assert_eq!(all[..4], ["tenant.create", "function.deploy", "tenant.create", "token.create"]);
    assert_eq!(all[4..], actions);
}

/// The tenant's requests, CPU time, and bytes in and out, over all hours.
fn totals(server: &Server, path: &str) -> [u64; 4] {
    let rows = server.list(path);
    let own = || rows.iter().filter(|row| row["tenant"] == "acme");
    ["requests", "cpu_us", "bytes_in", "bytes_out"]
        .map(|key| own().map(|row| row[key].as_u64().unwrap()).sum())
}

fn usage_is_exact_and_durable(store: &Store) {
    let server = store.launch().start();
    let probe = server.tenant_with_probe("acme", json!({}));
    server.function("default", "hello").get("/").expect(200);
    for _ in 0..10 {
        probe.post("/echo", [7; 1000]).expect(200);
    }
    probe.get("/stream?bytes=100000").expect(200);
    server.admin("PATCH", PROBE, r#"{"limits": {"cpu_ms": 200, "concurrency": 1}}"#).expect(200);
    probe.get("/spin").expect_error(504, "cpu-limit");
    // A request that is refused is not billed.
    let held = probe.hold("/hold");
    probe.get("/").expect_error(429, "tenant-quota");
    held.release().expect(200);

    // Stopping saves it, and nobody has asked for it yet.
    let server = server.restart();
    let [requests, cpu_us, bytes_in, bytes_out] = totals(&server, "/v1/usage");
    assert_eq!(
        [requests, bytes_in, bytes_out],
        [13, 10_000 + ".".len() as u64, 110_000 + "held\nintact\n".len() as u64]
    );
    assert!(cpu_us >= 200_000, "{cpu_us}");

    // What has been shown is on disk.
    server.function("acme", "probe").expect_healthy();
    eventually("the request is counted", || totals(&server, "/v1/usage")[0] == 14);
    let server = server.stop(Signal::KILL).start();
    assert_eq!(
        totals(&server, &format!("{ACME}/usage")),
        totals(&server, "/v1/usage?from=2020-01-01")
    );
    assert_eq!(totals(&server, &format!("{ACME}/usage"))[0], 14);
    for period in ["to=2020-01-01", "from=2999-01-01T00:00:00Z"] {
        assert_eq!(
            [
                totals(&server, &format!("/v1/usage?{period}")),
                totals(&server, &format!("{ACME}/usage?{period}"))
            ],
            [[0; 4]; 2]
        );
    }
    server.admin("GET", "/v1/usage?from=yesterday", "").expect_problem(400, "yesterday");
    server.admin("GET", "/v1/usage?form=2020-01-01", "").expect_problem(400, "`from`");
}
