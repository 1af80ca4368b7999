//! Gives orders to `shim.c`, inside a server.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Command;

use berth_pool::Kernel;

use crate::rig::{Launch, eventually, run, shipped, skip};

/// Beyond this, taking every mapping would take gigabytes of the kernel's memory.
const MOST_MAPPINGS: usize = 2 << 20;

pub struct Shim(File);

/// Gives the mappings back when it is dropped.
pub struct Hoard<'a>(&'a Shim);

impl Shim {
    pub fn load_into(launch: Launch) -> (Self, Launch) {
        let [library, orders] = ["shim.so", "orders"].map(|name| launch.home().join(name));
        let source = shipped("server/tests/conformance/faults/shim.c");
        let built = run(Command::new("cc")
            .args(["-shared", "-fPIC", "-pthread", "-o"])
            .args([&library, &source]));
        assert!(built.success, "{built:?}");
        let file = File::create_new(&orders).unwrap();
        file.set_len(32).unwrap();
        let launch = launch.env("LD_PRELOAD", library.to_str().unwrap());
        (Self(file), launch.env("BERTH_SHIM", orders.to_str().unwrap()))
    }

    pub fn set_clock_ahead(&self, seconds: i64) {
        self.0.write_all_at(&seconds.to_ne_bytes(), 0).unwrap();
    }

    /// Once only.
    pub fn let_pass(&self, seconds: i64) {
        self.0.write_all_at(&seconds.to_ne_bytes(), 24).unwrap();
    }

    pub fn take_every_mapping(&self) -> Option<Hoard<'_>> {
        if Kernel::mapping_limit() > MOST_MAPPINGS {
            skip("running out of mappings", "vm.max_map_count is too high");
            return None;
        }
        self.order_mappings(Kernel::mapping_limit().next_power_of_two() * 2);
        Some(Hoard(self))
    }

    /// A power of two, of which only one byte changes, so that it is never read half written.
    fn order_mappings(&self, count: usize) {
        let (wanted, mut done) = ((count as u64).to_ne_bytes(), [0; 8]);
        self.0.write_all_at(&wanted, 8).unwrap();
        if count > 0 {
            eventually("the mappings are taken", || {
                self.0.read_exact_at(&mut done, 16).is_ok() && done == wanted
            });
        }
    }
}

impl Drop for Hoard<'_> {
    fn drop(&mut self) {
        self.0.order_mappings(0);
    }
}
