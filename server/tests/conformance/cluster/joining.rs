//! Getting into a cluster: credentials, keys, and a single server's data.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use super::{PROBE, await_answer, await_nodes, await_rollout, command, is_in_step, nodes, say};
use crate::rig::{
    Authority, KEY, Launch, Nats, berth, eventually, installed, own_address, pattern, run, shipped,
};

const NEW_KEY: &str = "2222222222222222222222222222222222222222222222222222222222222222";

#[test]
fn a_node_proves_who_it_is_over_tls_and_is_told_when_it_cannot() {
    let (authority, folder) = (Authority::new(), tempfile::tempdir().unwrap());
    authority.issue(folder.path(), "nats", "nats", &["localhost"]);
    authority.issue(folder.path(), "node", "node", &["node"]);
    let [certificate, key, own, own_key] = ["nats.crt", "nats.key", "node.crt", "node.key"]
        .map(|name| folder.path().join(name).display().to_string());
    let trusted = authority.file().display().to_string();
    let Some(nats) = Nats::with(
        1,
        &format!(
            "tls {{ cert_file: {certificate:?}, key_file: {key:?}, ca_file: {trusted:?}, verify: true }}\n\
         authorization {{ user: berth, password: \"p@ss word\" }}"
        ),
    ) else {
        return;
    };
    // It is the way to an address that `localhost` names.
    let cable = crate::rig::Cable::to(nats.addresses[0]);
    let host = cable.url.replace("nats://127.0.0.1", "localhost");
    let node = |login: &str| nats.node("a").set("nats.url", format!("tls://{login}{host}"));
    let proving = |launch: Launch| launch.set("nats.certificate", &*own).set("nats.key", &*own_key);
    let secure = |login| proving(node(login)).set("nats.ca_file", &*trusted);

    say(
        &secure("").set("nats.user", "berth").env("BERTH_NATS_PASSWORD", "p@ss word").start(),
        "default",
        "f",
        "text",
    );
    await_answer(&secure("berth:p%40ss%20word@").start(), "default", "f", "text");
    let refusal = secure("berth:guessed@").refusal();
    assert!(refusal.contains("authorization") && !refusal.contains("guessed"), "{refusal}");
    assert!(proving(node("berth:p%40ss%20word@")).refusal().contains("certificate"));
    assert!(
        node("berth:p%40ss%20word@")
            .set("nats.ca_file", &*trusted)
            .refusal()
            .contains("cannot connect to NATS")
    );
    assert!(
        node("")
            .set("nats.credentials_file", &*trusted)
            .refusal()
            .contains("nats.credentials_file")
    );
}

#[test]
fn what_would_split_a_cluster_or_lose_data_stops_the_start() {
    let Some(nats) = Nats::start(1) else { return };
    let node = nats.node("a").start();
    assert!(
        nats.node("b")
            .env("BERTH_SECRETS_KEY", "")
            .refusal()
            .contains("needs the same secrets key")
    );
    assert!(
        nats.node("b")
            .env("BERTH_SECRETS_KEY", NEW_KEY)
            .refusal()
            .contains("the cluster's secrets key has the id")
    );
    let nowhere = format!("nats://{}", own_address(24222));
    assert!(nats.node("b").set("nats.url", nowhere).refusal().contains("cannot connect to NATS"));
    assert!(nats.node("b").set("nats.url", "http://a b").refusal().contains("nats.url must be"));
    let single = Launch::new().start().stop(Signal::TERM);
    assert!(single.arg("--nats").arg(nats.url()).refusal().contains("berth cluster import"));
    assert!(node.stop(Signal::TERM).file("").refusal().contains("belongs to a node of a cluster"));
}

#[test]
fn the_key_is_rotated_once_every_node_has_the_new_one() {
    let Some(nats) = Nats::start(1) else { return };
    let [a, b] = nodes(&nats, ["a", "b"]);
    a.probe();
    a.admin("POST", "/v1/secrets/rotate", "").expect_problem(409, "NEW,OLD");
    let both = format!("{NEW_KEY},{KEY}");
    let a = a.stop(Signal::TERM).env("BERTH_SECRETS_KEY", &both).start();
    await_nodes(&a, 2);
    a.admin("PUT", &format!("{PROBE}/secrets/KEY"), "value").expect(201);
    await_rollout(&a, PROBE);
    assert_eq!(b.function("default", "probe").get("/env").ok(), "KEY=value\n");
    a.admin("POST", "/v1/secrets/rotate", "").expect_problem(409, "the node b lacks the key");
    let b = b.stop(Signal::TERM).env("BERTH_SECRETS_KEY", &both).start();
    await_nodes(&a, 2);
    assert_eq!(a.admin("POST", "/v1/secrets/rotate", "").expect(200).json()["secrets"], 1);
    await_rollout(&a, PROBE);
    let b = b.stop(Signal::TERM).env("BERTH_SECRETS_KEY", NEW_KEY).start();
    assert_eq!(b.function("default", "probe").get("/env").ok(), "KEY=value\n");
}

#[test]
fn a_single_servers_data_moves_into_a_cluster_and_a_backup_brings_it_out() {
    let Some(nats) = Nats::start(1) else { return };
    let single = Launch::new().env("BERTH_SECRETS_KEY", KEY).start();
    // So much that the records take several messages.
    let large = json!({"env": {"LARGE": "\u{1}".repeat(60_000)}});
    single.probe_with(json!({"env": {"V": "1"}})).expect_healthy();
    single.admin("PATCH", &format!("{PROBE}?activate=false"), large.to_string()).expect(200);
    single.admin("PATCH", &format!("{PROBE}?activate=false"), large.to_string()).expect(200);
    single.admin("PUT", &format!("{PROBE}/secrets/KEY"), "value").expect(201);
    let (value, token) =
        ("/v1/tenants/default/kv/my.store/a%20key", single.token_for(Some("default"), json!({})));
    single.admin("PUT", value, pattern(1_000_000)).expect(201);
    let audit = single.list("/v1/audit");

    let import = |launch: &Launch| {
        let mut command = berth(launch.home());
        run(command.env("BERTH_SECRETS_KEY", KEY).args([
            "cluster",
            "import",
            "--data",
            "data",
            "--nats",
            &nats.url(),
        ]))
    };
    assert!(import(&single.launch).stderr.contains("another server is using"));
    let first = single.stop(Signal::TERM);
    let imported = import(&first);
    assert!(
        imported.stdout.contains("1 tenants, 2 functions, 2 artifacts and 1 keys"),
        "{imported:?}"
    );
    assert!(import(&first).stderr.contains("already"));

    let whole = |server: &crate::rig::Server| {
        assert_eq!(server.function("default", "probe").get("/env").ok(), "KEY=value\nV=1\n");
        assert!(
            server.bearing(&token.token, "GET", value).send().expect(200).body
                == pattern(1_000_000)
        );
        assert_eq!(server.list("/v1/audit")[..audit.len()], audit);
        assert_eq!(server.list(&format!("{PROBE}/versions")).len(), 3);
    };
    let (first, second) =
        (first.arg("--nats").arg(nats.url()).start(), nats.node("second").start());
    [&first, &second].into_iter().for_each(whole);
    first.await_busy_slots(0);
    let first = first.stop(Signal::TERM);
    let used = |server: &crate::rig::Server| {
        server
            .column("/v1/usage", "requests")
            .iter()
            .filter_map(|count| count.as_u64())
            .sum::<u64>()
    };
    eventually("nothing is billed twice", || used(&second) == 3);

    let restored = Launch::new().env("BERTH_SECRETS_KEY", KEY);
    assert!(command(&second, &["backup", "saved.tar"]).success);
    let mut restore = berth(second.launch.home());
    assert!(
        run(restore
            .env("BERTH_SECRETS_KEY", KEY)
            .args(["restore", "desk/saved.tar", "--data"])
            .arg(restored.data()))
        .success
    );
    let restored = restored.start();
    assert_eq!(used(&restored), 3);
    whole(&restored);

    // A node's copy is enough to begin again when NATS is lost, but for the key-value stores.
    drop(second);
    nats.wipe(0);
    nats.revive();
    assert!(import(&first).stdout.contains("2 functions, 2 artifacts and 0 keys"));
    let third = nats.node("third").start();
    assert!(is_in_step(&first.start()));
    assert_eq!(third.function("default", "probe").get("/env").ok(), "KEY=value\nV=1\n");
}

#[test]
fn a_cluster_of_format_1_opens_whole() {
    let Some(nats) = Nats::start(1) else { return };
    nats.restore(&shipped("server/tests/formats/1/nats.tar.gz"));
    let node = nats.node("a").set("retention.usage_days", 36_500).start();
    let function = "/v1/tenants/default/functions/f";
    assert_eq!(node.column("/v1/usage", "requests"), [1]);
    assert_eq!(node.column("/v1/tenants/default/functions", "name"), ["f"]);
    assert_eq!(node.function("default", "f").get("/").ok(), "kept");
    assert_eq!(node.column(&format!("{function}/secrets"), "name"), ["KEY"]);
    let second = node.admin("GET", &format!("{function}/versions/2"), "").json();
    assert_eq!(second["settings"]["env"]["LARGE"], "x".repeat(33_000));
    let store = "/v1/tenants/default/kv/default";
    assert_eq!(node.column(store, "key"), ["a key of some length"]);
    assert_eq!(
        node.admin("GET", &format!("{store}/a%20key%20of%20some%20length"), "").ok(),
        "kept"
    );
    say(&node, "default", "f", "changed");
}

#[test]
fn the_shipped_files_suit_their_programs() {
    let home = tempfile::tempdir().unwrap();
    let mut check = berth(home.path());
    let checked = run(check
        .env("BERTH_SECRETS_KEY", KEY)
        .args(["serve", "--check", "--config"])
        .arg(shipped("configs/cluster.toml")));
    assert!(checked.success, "{checked:?}");
    let Some(server) = installed("nats-server", "checking nats.conf") else { return };
    let file = home.path().join("nats.conf");
    fs::copy(shipped("configs/nats.conf"), &file).unwrap();
    let variables = [("NATS_NAME", "nats-1"), ("NATS_PASSWORD", "secret")];
    let checked = run(Command::new(server).envs(variables).args(["-t", "-c"]).arg(file));
    assert!(checked.success, "{checked:?}");
}
