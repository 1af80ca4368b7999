//! The settings of cluster mode.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::input::within;
use crate::name::Name;

settings!(Nats {
    url: Option<String> = None,
    cluster: String = "berth".into(),
    node: Option<String> = None,
    replicas: u8 = 0,
    user: Option<String> = None,
    password: Option<String> = None,
    token: Option<String> = None,
    credentials_file: Option<PathBuf> = None,
    ca_file: Option<PathBuf> = None,
    certificate: Option<PathBuf> = None,
    key: Option<PathBuf> = None,
    checkpoint: u64 = 1000,
    sweep_s: u64 = 600,
});

impl Nats {
    /// What this node is called in the API.
    pub fn node_name(&self) -> String {
        let host = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        self.node.clone().unwrap_or_else(host)
    }

    pub fn sweep_period(&self) -> Duration {
        Duration::from_secs(self.sweep_s)
    }

    /// An object that no version has is removed only when it is this old. A deploy relies on one of half this age.
    pub fn grace(&self) -> Duration {
        self.sweep_period() * 6
    }

    pub(super) fn check(&self) -> Result<(), String> {
        self.cluster.parse::<Name>().map_err(|error| format!("nats.cluster: {error}"))?;
        within("nats.replicas", self.replicas, 0..=5)?;
        within("nats.checkpoint", self.checkpoint, 2..=1_000_000)?;
        within("nats.sweep_s", self.sweep_s, 1..=super::DAY_S)?;
        let is_plain = |name: &String| {
            (1..=253).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_graphic())
        };
        if !self.node.iter().all(is_plain) {
            return Err("nats.node must be 1 to 253 characters of ASCII, with no spaces".into());
        }
        if self.user.is_some() != self.password.is_some() {
            return Err("nats.user and nats.password go together; set both or neither".into());
        }
        if self.certificate.is_some() != self.key.is_some() {
            return Err("nats.certificate and nats.key go together; set both or neither".into());
        }
        Ok(())
    }
}
