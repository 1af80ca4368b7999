//! The command line: `berth deploy`, `berth serve FILE` and `--help`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::{Launch, Server, berth, guests, run};

/// `berth deploy` on another machine, where only variables can name the server.
fn remote_deploy(server: &Server, home: &TempDir) -> Command {
    let mut command = berth(home.path());
    command.env("BERTH_URL", format!("http://{}", server.admin_address));
    command.env("BERTH_TOKEN", &server.token).arg("deploy");
    command
}

#[test]
fn deploy_needs_no_variables_on_the_servers_own_machine() {
    let server = Launch::new().start();
    let output = run(berth(server.launch.home()).arg("deploy").arg(guests::path("hello-rust")));
    assert!(output.success && output.stdout.contains("http://"), "{output:?}");
    assert_eq!(server.function("default", "hello-rust").get("/").ok(), "Hello from Rust!\n");
}

#[test]
fn deploy_finds_a_server_by_its_data_folder() {
    let (server, home) = (Launch::new().start(), TempDir::new().unwrap());
    fs::write(home.path().join("quiet.wasm"), guests::silent_component("", "")).unwrap();
    let mut command = berth(home.path());
    let output = run(command.args(["deploy", "quiet.wasm", "--data"]).arg(server.launch.data()));
    assert!(output.success, "{output:?}");
    server.admin("GET", "/v1/tenants/default/functions/quiet", "").expect(200);
}

#[test]
fn deploy_takes_a_tenant_a_name_and_a_backend_and_prints_json() {
    let (server, home) = (Launch::new().start(), TempDir::new().unwrap());
    server.create_tenant("acme", json!({}));
    let flags = ["--tenant", "acme", "--name", "greeter", "--backend", "guard", "--json"];
    let output = run(remote_deploy(&server, &home).arg(guests::path("hello-rust")).args(flags));
    assert!(output.success, "{output:?}");
    let printed: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!((&printed["version"], &printed["backend"]), (&json!(1), &json!("guard")));
    assert_eq!(server.function("acme", "greeter").get("/").ok(), "Hello from Rust!\n");
}

#[test]
fn a_failed_deploy_says_why_and_exits_non_zero() {
    let (server, home) = (Launch::new().start(), TempDir::new().unwrap());
    fs::write(home.path().join("module.wasm"), guests::core_module()).unwrap();
    // Larger than a socket's buffers, so that the refusal comes while the upload is under way.
    let large = guests::path("hello-python");
    let deploy = || remote_deploy(&server, &home);
    for (output, cause) in [
        (run(deploy().arg("missing.wasm")), "missing.wasm"),
        (run(deploy().arg("module.wasm")), "core module"),
        (run(deploy().arg(&large).args(["--tenant", "nobody"])), "nobody"),
        (run(deploy().arg(&large).env("BERTH_TOKEN", "wrong")), "token"),
    ] {
        assert!(!output.success && output.stderr.contains(cause), "{cause}: {output:?}");
    }
}

#[test]
fn serve_file_gets_every_request_that_no_route_claims() {
    let launch = Launch::new().arg(guests::path("probe"));
    let server = launch.arg("--addr").arg("127.0.0.1:0").start();
    for (host, target) in [("localhost", "/a/b/c?d=e"), ("elsewhere.example", "/default/x")] {
        let dump = server.request("GET", host, target).send().expect(200);
        assert_eq!(dump.seen(":target"), [target]);
    }
    server.function("default", "probe").expect_healthy();

    let other = server.deploy("default", "other", &guests::read("hello-rust"), json!({}));
    assert_eq!(other.get("/").ok(), "Hello from Rust!\n");
}

#[test]
fn serve_refuses_a_file_that_it_cannot_deploy() {
    let said = Launch::new().arg("missing.wasm").refusal();
    assert!(said.contains("missing.wasm"), "{said}");

    let launch = Launch::new().arg("module.wasm");
    fs::write(launch.home().join("module.wasm"), guests::core_module()).unwrap();
    let said = launch.refusal();
    assert!(said.contains("core module"), "{said}");
}

#[test]
fn every_command_has_help_with_an_example() {
    let home = TempDir::new().unwrap();
    let (mut commands, mut seen) = (vec![Vec::<String>::new()], Vec::new());
    while let Some(command) = commands.pop() {
        let output = run(berth(home.path()).args(&command).arg("--help"));
        assert!(output.success && output.stdout.contains("Example"), "{output:?}");
        let (_, listed) = output.stdout.split_once("Commands:\n").unwrap_or_default();
        let names = (listed.lines().take_while(|line| !line.is_empty()))
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
            .filter(|name| !matches!(*name, "" | "help"));
        commands.extend(names.map(|name| [&command[..], &[name.to_owned()]].concat()));
        seen.push(command.join(" "));
    }
    assert!(
        ["serve", "deploy", "secret set"].iter().all(|name| seen.contains(&(*name).into())),
        "{seen:?}"
    );
    assert!(!run(berth(home.path()).arg("no-such-command")).success);
}
