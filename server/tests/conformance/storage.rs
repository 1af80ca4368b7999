//! Key-value stores, and the other services that a component imports.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::matrix::Target;
use crate::rewind::can_rewind;
use crate::rig::{Function, Launch, Server, berth, eventually, guests, pattern, run};
use crate::stores::Store;

on_both_stores! {
    bad_input_is_named_and_changes_nothing,
    a_guest_can_move_more_than_the_host_may_hold_for_it_and_list_many_pages,
    a_thousand_concurrent_increments_end_at_a_thousand_and_survive_a_kill,
    a_read_sees_every_write_that_has_been_answered,
    no_tenant_reaches_anothers_keys_or_those_of_an_earlier_one_of_its_name,
    the_api_and_the_command_read_and_write_exact_bytes_and_a_backup_keeps_them,
}

matrix!([http_0_2]: both_drafts_work_on_the_same_stores);

const STORE: &str = "/v1/tenants/default/kv/default";
const FULL: &str = "error the tenant is at its quotas.kv_mib";

fn deploy(server: &Server, tenant: &str, settings: Value) -> Function {
    server.deploy(tenant, "services", &guests::read("services"), settings)
}

/// Runs operations, each of whose answers must be as given or, for an error, begin so.
#[track_caller]
fn expect(function: &Function, draft: &str, steps: &[(&str, &str)]) {
    let script: String = steps.iter().map(|(operation, _)| format!("{operation}\n")).collect();
    let answers = function.post(&format!("/{draft}"), script).ok();
    assert_eq!(answers.lines().count(), steps.len());
    for ((operation, wanted), answer) in steps.iter().zip(answers.lines()) {
        let fits = answer == *wanted || wanted.starts_with("error") && answer.starts_with(wanted);
        assert!(fits, "{draft}: {operation:.60} gave {answer:.200}, and not {wanted:.200}");
    }
}

fn both_drafts_work_on_the_same_stores(target: Target) {
    let server = target.launch().set("workers", 1).start();
    let function = deploy(&server, "default", json!({}));
    for draft in ["draft", "draft2"] {
        expect(
            &function,
            draft,
            &[
                ("get a", "ok none"),
                ("exists a", "ok false"),
                ("set a one", "ok"),
                ("get a", "ok one"),
                ("set a two", "ok"),
                ("get a", "ok two"),
                ("set-many é/ü 1 b 2 b #1000000", "ok"),
                ("get-many é/ü missing b", "ok 1,none,#1000000"),
                ("add é/ü 41", "ok 42"),
                ("get é/ü", "ok 42"),
                ("list", "ok a,b,é/ü"),
                ("open default2", "ok"),
                ("list", "ok"),
                ("open default", "ok"),
                ("delete a", "ok"),
                ("delete a", "ok"),
                ("delete-many b é/ü", "ok"),
                ("get-many a b", "ok none,none"),
            ],
        );
    }
    expect(&function, "draft", &[("add n 5", "ok 5")]);
    expect(
        &function,
        "draft2",
        &[
            ("add n -7", "ok -2"),
            ("append s a", "ok"),
            ("race s", "ok winner"),
            ("get s", "ok winner"),
        ],
    );
    let rewinds = || server.metric("berth_function_resets_total", &[("method", "rewind")]);
    eventually("using a store is no obstacle to a rewind", || !can_rewind() || rewinds() >= 3.0);
}

fn bad_input_is_named_and_changes_nothing(store: &Store) {
    let server = store.launch().start();
    server.create_tenant("small", json!({"quotas": {"kv_mib": 1}}));
    let function = deploy(&server, "small", json!({}));
    let (long, crowd) =
        (format!("set {} x", "k".repeat(513)), format!("delete-many{}", " a".repeat(1001)));
    expect(
        &function,
        "draft2",
        &[
            ("set a #600000", "ok"),
            ("set  x", "error a key has 1 to 512 bytes"),
            (&long, "error a key has 1 to 512 bytes"),
            ("set-many good 1 b\u{1b}d 2", "error a key has"),
            ("set b #1000001", "error a value has at most"),
            (&crowd, "error a batch has at most 1000"),
            ("get-many a a a a a a a", "error a batch reads at most"),
            ("open a/b", "error Error::NoSuchStore"),
            ("add a 1", "error the value is not a whole number"),
            ("add n 9223372036854775807", "ok 9223372036854775807"),
            (
                "add n 1",
                "error the value is not a whole number in decimal, or the sum is out of range",
            ),
            ("set b #600000", FULL),
            ("set-many good 1 b #600000", FULL),
            ("list", "ok a,n"),
            ("set a #900000", "ok"),
        ],
    );
    server
        .admin("PUT", "/v1/tenants/small/kv/other/c", pattern(200_000))
        .expect_problem(403, "kv_mib");
    server.admin("PATCH", "/v1/tenants/small", r#"{"quotas": {"kv_mib": 0}}"#).expect(200);
    expect(&function, "draft", &[("set a #800000", "ok"), ("set c x", FULL), ("delete a", "ok")]);
}

fn a_guest_can_move_more_than_the_host_may_hold_for_it_and_list_many_pages(store: &Store) {
    let server = store.launch().start();
    let function = deploy(&server, "default", json!({}));
    expect(&function, "draft2", &[("set a #1000000", "ok"), ("get a", "ok #1000000")].repeat(20));
    let keys: Vec<_> = (0..2500).map(|number| format!("k{number:04}")).collect();
    for some in keys.chunks(1000) {
        expect(&function, "draft", &[(&format!("set-many {} 1", some.join(" 1 ")), "ok")]);
    }
    for draft in ["draft", "draft2"] {
        expect(&function, draft, &[("list", &format!("ok a,{}", keys.join(",")))]);
    }
}

fn a_thousand_concurrent_increments_end_at_a_thousand_and_survive_a_kill(store: &Store) {
    let server = store.launch().set("scheduler.queue_ms", 60_000).start();
    let function = deploy(&server, "default", json!({}));
    // Each is running, and has all but the end of its script, before any goes on.
    let begin = |script: &str| {
        let mut connection =
            function.request("POST", "/draft2").header("Content-Length", script.len() + 1).begin();
        connection.write(script);
        connection
    };
    let mut waiting: Vec<_> = (0..1000)
        .map(|number| begin(if number % 20 == 0 { "append s x\nadd n 1" } else { "add n 1" }))
        .collect();
    server.await_busy_slots(1000);
    waiting.iter_mut().for_each(|connection| connection.write("\n"));
    let sum = |text: String| text.rsplit(' ').next().unwrap().trim().parse::<u32>().unwrap();
    let mut sums: Vec<_> =
        waiting.iter_mut().map(|connection| sum(connection.response().ok())).collect();
    sums.sort_unstable();
    assert_eq!(sums, Vec::from_iter(1..=1000));

    let server = server.stop(Signal::KILL).start();
    let fifty = format!("ok {}", "x".repeat(50));
    expect(
        &server.function("default", "services"),
        "draft",
        &[("get n", "ok 1000"), ("get s", &fifty)],
    );
}

fn a_read_sees_every_write_that_has_been_answered(store: &Store) {
    let server = store.launch().start();
    let function = deploy(&server, "default", json!({}));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for value in 0..150 {
                expect(
                    &function,
                    "draft2",
                    &[(&format!("set n {value}"), "ok"), ("get n", &format!("ok {value}"))],
                );
            }
        });
        // These fill the cache, racing with the commits.
        while !writer.is_finished() {
            function.post("/draft2", "get n\n".repeat(200)).expect(200);
        }
    });
}

fn no_tenant_reaches_anothers_keys_or_those_of_an_earlier_one_of_its_name(store: &Store) {
    let server = store.launch().start();
    let [one, other] = ["one", "other"].map(|tenant| {
        server.create_tenant(tenant, json!({}));
        deploy(&server, tenant, json!({}))
    });
    expect(&one, "draft2", &[("set secret hers", "ok"), ("get secret", "ok hers")]);
    let id = server.admin("GET", "/v1/tenants/one", "").json()["id"].as_str().unwrap().to_owned();
    let (sideways, by_id) =
        (format!("get ../../{id}/default/secret"), format!("open ../{id}/default"));
    expect(
        &other,
        "draft2",
        &[("get secret", "ok none"), (&sideways, "ok none"), (&by_id, "error"), ("list", "ok")],
    );
    let path = "/v1/tenants/one/kv/default/secret";
    let (foreign, reader) = (
        server.token_for(Some("other"), json!({})),
        server.token_for(Some("one"), json!({"role": "read"})),
    );
    server.bearing(&foreign.token, "GET", path).send().expect(404);
    assert_eq!(server.bearing(&reader.token, "GET", path).send().ok(), "hers");
    server.bearing(&reader.token, "DELETE", path).send().expect(403);

    let mut outliving = one.request("POST", "/draft2").header("Content-Length", 11).begin();
    server.await_busy_slots(1);
    server.admin("DELETE", "/v1/tenants/one", "").expect(204);
    server.create_tenant("one", json!({}));
    expect(
        &deploy(&server, "one", json!({})),
        "draft2",
        &[("list", "ok"), ("set secret his", "ok")],
    );
    outliving.write("get secret\n");
    assert!(outliving.response().ok().starts_with("error"));
    eventually("the old keys are purged", || {
        crate::rig::find(&server.admin("GET", "/v1/backup", "").body, b"hers").is_none()
    });
}

fn the_api_and_the_command_read_and_write_exact_bytes_and_a_backup_keeps_them(store: &Store) {
    let server = store.launch().start();
    let berth = |words: &[&str]| {
        let mut command = berth(server.launch.home());
        command
            .env("BERTH_URL", server.admin_address.to_string())
            .env("BERTH_TOKEN", &server.token);
        run(command.args(words))
    };
    let (large, odd) = (pattern(1_000_000), "a/b c&d=é?%41");
    for key in ["l1", "l2", "l3"] {
        server.admin("PUT", &format!("{STORE}/{key}"), &large).expect(201);
    }
    server.admin("PUT", &format!("{STORE}/l4"), pattern(1_000_001)).expect_problem(413, "value");
    server.admin("PUT", &format!("{STORE}/a%00"), "").expect_problem(400, "control");
    server.admin("GET", &format!("{STORE}/l4"), "").expect_problem(404, "l4");
    assert_eq!(server.column(&format!("{STORE}?prefix=l"), "key"), ["l1", "l2", "l3"]);

    assert!(berth(&["kv", "set", odd, "two\nlines", "--store", "notes"]).success);
    assert_eq!(berth(&["kv", "get", odd, "--store", "notes"]).stdout, "two\nlines");
    assert!(berth(&["kv", "list", "--store", "notes", "--prefix", "a/b c&"]).stdout.contains(odd));
    assert!(berth(&["kv", "delete", "l2"]).success && !berth(&["kv", "get", "l2"]).success);

    let restored = Launch::new();
    assert!(berth(&["backup", "saved.tar"]).success);
    assert!(
        berth(&[
            "restore",
            "saved.tar",
            "--without-secrets",
            "--data",
            restored.data().to_str().unwrap()
        ])
        .success
    );
    let restored = restored.start();
    assert_eq!(restored.column(STORE, "key"), ["l1", "l3"]);
    assert!(restored.admin("GET", &format!("{STORE}/l3"), "").expect(200).body == large);
    restored.admin("PATCH", "/v1/tenants/default", r#"{"quotas": {"kv_mib": 2}}"#).expect(200);
    restored.admin("PUT", &format!("{STORE}/l2"), &large).expect_problem(403, "kv_mib");
}

#[test]
fn config_has_the_variables_and_secrets_and_logging_hides_those() {
    let server = Launch::new().start();
    let function = deploy(&server, "default", json!({"env": {"A": "1"}}));
    server
        .admin("PUT", "/v1/tenants/default/functions/services/secrets/KEY", "hunter2")
        .expect(201);
    let all = r#"Ok([("A", "1"), ("KEY", "hunter2")])"#;
    assert_eq!(
        function.get("/config/KEY").ok(),
        format!("Ok(Some(\"hunter2\")) {all}\n").repeat(3)
    );
    assert_eq!(function.get("/config/B").ok(), format!("Ok(None) {all}\n").repeat(3));
    let logged = function.get("/log").expect(200);
    server.await_log(&[logged.id(), "WARN cart: it is heavy"]);
    server.await_log(&[logged.id(), "CRITICAL ***"]);
}
