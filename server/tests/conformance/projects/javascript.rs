//! The adapter for JavaScript and TypeScript.

use serde_json::json;

use super::developer::Developer;
use super::fixtures::{expect_in_no_artifact, expect_new_random_numbers, set_secret, with_mock};
use crate::rig::{Launch, run};

const SECRET: &str = "the-first-key-7f3a";

#[test]
fn a_stock_hono_project_runs_unmodified() {
    let (server, mock, origin) = with_mock();
    let developer = Developer::of(&server);
    developer.copy("server/tests/projects/hono", "weather");
    developer.write("weather/.env", &format!("API_KEY={SECRET}"));
    let mut deploy = developer.berth(&[
        "deploy",
        "weather",
        "--env",
        &format!("API={origin}"),
        "--allow-outbound",
        &origin,
    ]);
    let output = run(deploy.env("API_KEY", SECRET));
    assert!(output.success, "{output:?}");
    expect_in_no_artifact(&server, SECRET);

    let function = server.function("default", "weather");
    for key in [SECRET, "the-second-key"] {
        set_secret(&server, "weather", "API_KEY", key);
        let answer = function.post("/forecast", r#"["é"]"#).expect(200).json();
        assert_eq!(answer, json!({"status": 200, "asked": ["é"]}));
        assert!(mock.heads().last().unwrap().contains(&format!("authorization: bearer {key}")));
    }
    assert_eq!(function.get("/token").ok().split('.').count(), 3);
    expect_new_random_numbers(&function);

    let put = |key: &str| function.request("PUT", &format!("/kv/{key}")).send_body(r#"{"a": "é"}"#);
    ["a", "b", "b1", "b2", "c"].into_iter().for_each(|key| drop(put(key).expect(204)));
    assert_eq!(function.get("/kv/a").expect(200).json(), json!({"a": "é"}));
    assert_eq!(function.get("/kv/missing").ok(), "null");
    let first =
        json!({"keys": [{"name": "b"}, {"name": "b1"}], "list_complete": false, "cursor": "b1"});
    assert_eq!(function.get("/kv?prefix=b").expect(200).json(), first);
    let second = json!({"keys": [{"name": "b2"}], "list_complete": true});
    assert_eq!(function.get("/kv?prefix=b&cursor=b1").expect(200).json(), second);
    put("d?expirationTtl=60").expect(500);
    put(&"k".repeat(513)).expect(500);
    server.await_log(&["no option", "expirationTtl"]);
    server.await_log(&["at src/index.ts:25"]);
    server.await_log(&["a key has 1 to 512 bytes"]);

    // In its folder, commands find the function without a berth.toml.
    assert!(
        run(developer.berth(&["secret", "list"]).current_dir(developer.path("weather")))
            .stdout
            .contains("API_KEY")
    );
}

#[test]
fn what_cannot_work_fails_the_build_by_name() {
    let server = Launch::new().start();
    let developer = Developer::of(&server);
    developer.write("a/node_modules/@acme/disk/index.js", "module.exports = require('fs');");
    developer.write("a/node_modules/quick/index.js", "module.exports = require('./quick.node');");
    developer.write("a/node_modules/quick/quick.node", "\x7fELF");
    for (source, cause) in [
        ("import '@acme/disk';", r#"The package "@acme/disk" needs "fs""#),
        ("import 'quick';", r#"The package "quick" needs a native extension"#),
        ("import 'node:net';", r#"This file needs "node:net""#),
        ("import 'absent';", r#"Could not resolve "absent""#),
        ("export const app = {};", "must `export default`"),
        ("export default { key: process.env.KEY };", "process is not defined"),
    ] {
        developer.write("a/index.js", source);
        let said = developer.fails(&["deploy", "a"]);
        assert!(said.contains(cause), "{said}");
    }
}
