//! Describes the machine and the build, without which a figure means little.

use std::fmt;

use serde::Serialize;

use super::Cores;

/// Where a run happened.
#[derive(Serialize)]
pub struct Machine {
    berth: &'static str,
    optimised: bool,
    cpu: String,
    cores: usize,
    kernel: String,
}

impl Machine {
    pub fn describe(cores: &Cores) -> Self {
        let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model =
            cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        let system = rustix::system::uname();
        Self {
            berth: env!("CARGO_PKG_VERSION"),
            optimised: !cfg!(debug_assertions),
            cpu: model.map_or("unknown CPU", |(_, name)| name.trim()).into(),
            cores: cores.count(),
            kernel: system.release().to_string_lossy().into_owned(),
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Berth {} on {}", self.berth, self.cpu)?;
        write!(f, " (cores: {}), Linux {}", self.cores, self.kernel)?;
        if !self.optimised {
            f.write_str("\nThis is a debug build: build with --release for figures to rely on.")?;
        }
        if self.cores < 2 {
            f.write_str("\nServer and load share the only core, which distorts every figure.")?;
        }
        Ok(())
    }
}
