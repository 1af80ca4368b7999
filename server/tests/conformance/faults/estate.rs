//! What a server has acknowledged, and so must still have after any fault.

use rustix::process::Signal;
use serde_json::json;

use crate::rig::{Response, Server, eventually};

const PROBE: &str = "/v1/tenants/default/functions/probe";
const STORE: &str = "/v1/tenants/default/kv/default";

/// The probe with a variable and a secret, and any number of versions and keys.
#[derive(Default)]
pub struct Estate {
    tries: u32,
    versions: Vec<(u64, u32)>,
    keys: Vec<u32>,
}

impl Estate {
    pub fn found(server: &Server) -> Self {
        server.probe_with(json!({"env": {"KEPT": "yes"}}));
        server.admin("PUT", &format!("{PROBE}/secrets/KEY"), "hunter2").expect(201);
        let mut estate = Self::default();
        assert!(estate.grow(server).is_empty());
        estate
    }

    /// Tries to add a version and a key, and gives the refusals.
    pub fn grow(&mut self, server: &Server) -> Vec<Response> {
        self.tries += 1;
        let (settings, key) = (json!({"env": {"TRY": self.tries.to_string()}}), self.tries);
        let version = server.admin("PATCH", PROBE, settings.to_string());
        let stored = server.admin("PUT", &format!("{STORE}/{key}"), value(key));
        self.versions.extend(
            (version.status == 200).then(|| (version.json()["version"].as_u64().unwrap(), key)),
        );
        self.keys.extend((stored.status == 201).then_some(key));
        [version, stored].into_iter().filter(|answer| !matches!(answer.status, 200 | 201)).collect()
    }

    #[track_caller]
    pub fn expect_whole(&self, server: &Server) {
        // Older ones have made way.
        for (number, tried) in self.versions.iter().rev().take(10) {
            let version =
                server.admin("GET", &format!("{PROBE}/versions/{number}"), "").expect(200);
            assert_eq!(version.json()["settings"]["env"]["TRY"], tried.to_string());
        }
        for &key in &self.keys {
            assert_eq!(server.admin("GET", &format!("{STORE}/{key}"), "").ok(), value(key));
        }
        let variables = server.function("default", "probe").get("/env").ok();
        assert!(variables.starts_with("KEPT=yes\nKEY=hunter2\nTRY="), "{variables}");
    }

    /// Once the fault is over: it serves and takes changes again, and has everything, even after a crash.
    #[track_caller]
    pub fn expect_recovery(mut self, server: Server) -> Server {
        let probe = server.function("default", "probe");
        eventually("it serves again", || probe.get("/count").text() == "1\n");
        eventually("it takes changes again", || self.grow(&server).is_empty());
        self.expect_whole(&server);
        let server = server.stop(Signal::KILL).start();
        self.expect_whole(&server);
        server
    }
}

fn value(key: u32) -> String {
    format!("value {key} ").repeat(1000)
}
