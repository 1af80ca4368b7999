//! Cluster mode, with real nodes and real NATS servers. `stores.rs` runs the registry's own cases on NATS too.

mod failures;
mod joining;
mod sharing;

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::rig::{Nats, Output, Server, berth, eventually, guests, run};

const PROBE: &str = "/v1/tenants/default/functions/probe";

/// Starts them, and waits until each knows of all.
fn nodes<const N: usize>(nats: &Arc<Nats>, names: [&str; N]) -> [Server; N] {
    let all = names.map(|name| nats.node(name).start());
    all.iter().for_each(|node| await_nodes(node, N));
    all
}

#[track_caller]
fn await_nodes(node: &Server, count: usize) {
    let reachable = || {
        let all = node.admin("GET", "/v1/nodes", "").expect(200).json();
        all["items"].as_array().unwrap().iter().filter(|node| !node["status"].is_null()).count()
    };
    eventually(&format!("{count} nodes can be reached"), || reachable() == count);
}

fn rollout(node: &Server, function: &str) -> Value {
    node.admin("GET", &format!("{function}/rollout"), "").expect(200).json()
}

#[track_caller]
fn await_rollout(node: &Server, function: &str) {
    eventually(&format!("{function} serves everywhere"), || {
        rollout(node, function)["complete"] == true
    });
}

fn is_in_step(node: &Server) -> bool {
    node.metric("berth_cluster_in_step", &[]) == 1.0
}

/// A script that answers with `text`, and takes no time to compile.
fn saying(text: &str) -> Vec<u8> {
    let output = format!("Content-Type: text/plain\n\n{text}");
    wat::parse_str(format!(
        r#"(module
             (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
             (memory (export "memory") 1)
             (data (i32.const 64) {output:?})
             (func (export "_start")
               (i32.store (i32.const 0) (i32.const 64))
               (i32.store (i32.const 4) (i32.const {}))
               (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 32)))))"#,
        output.len()
    ))
    .unwrap()
}

#[track_caller]
fn say(node: &Server, tenant: &str, name: &str, text: &str) {
    node.admin("PUT", &format!("/v1/tenants/{tenant}/functions/{name}"), saying(text)).expect(201);
}

#[track_caller]
fn await_answer(node: &Server, tenant: &str, name: &str, text: &str) {
    eventually(&format!("{name} says {text}"), || {
        node.function(tenant, name).get("/").text() == text
    });
}

fn services(node: &Server) {
    node.deploy("default", "services", &guests::read("services"), json!({}));
}

/// Where [`command`] runs.
fn desk(node: &Server) -> PathBuf {
    let folder = node.launch.home().join("desk");
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// Runs a command as a client of `node`.
fn command(node: &Server, words: &[&str]) -> Output {
    let mut command = berth(node.launch.home());
    // The server's own berth.toml is no function's.
    command.current_dir(desk(node));
    run(command
        .env("BERTH_URL", node.admin_address.to_string())
        .env("BERTH_TOKEN", &node.token)
        .args(words))
}
