//! Runs a case on every backend and guest ABI, as one named test for each pair.

use std::collections::BTreeSet;

use berth_pool::{Feature, Kernel};

use crate::rig::{Launch, Server, skip};

/// A backend, and the build of the probe for one guest ABI.
#[derive(Clone, Copy)]
pub struct Target {
    pub backend: &'static str,
    pub probe: &'static str,
}

/// Hands the list of targets to the macro `$then`. A new backend or ABI is a line here.
macro_rules! with_targets {
    ($then:ident $($case:ident)?) => {
        $then! {
            $($case)? [
                packed_http_0_2: "packed", "probe";
                guard_http_0_2: "guard", "probe";
                striped_http_0_2: "striped", "probe";
            ]
        }
    };
}

/// Turns each `fn case(Target)` into the tests `case::packed_http_0_2` and so on.
macro_rules! matrix {
    ($($case:ident),+ $(,)?) => {
        $(with_targets!(tests_of_case $case);)+
    };
}

macro_rules! tests_of_case {
    ($case:ident [$($name:ident: $backend:literal, $probe:literal;)+]) => {
        mod $case {
            $(#[test]
            fn $name() {
                if $crate::matrix::runs_here($backend) {
                    super::$case($crate::matrix::Target { backend: $backend, probe: $probe });
                }
            })+
        }
    };
}

macro_rules! backends_of_targets {
    ([$($name:ident: $backend:literal, $probe:literal;)+]) => {
        [$($backend),+]
    };
}

/// Says whether this host has the hardware for `backend`, and if not, that a test is skipped.
pub fn runs_here(backend: &str) -> bool {
    let runs = backend != "striped" || Kernel::probe(&[]).has(Feature::ProtectionKeys);
    if !runs {
        skip("a test on striped", "this host has no memory protection keys");
    }
    runs
}

impl Target {
    /// A server, yet to be started, whose deploys go to this target.
    pub fn launch(self) -> Launch {
        Launch::new().target(self)
    }

    pub fn start(self) -> Server {
        self.launch().start()
    }
}

#[test]
fn the_matrix_covers_exactly_the_available_backends() {
    let server = Launch::new().start();
    let listed = server.admin("GET", "/v1/backends", "").expect(200).json();
    let available: BTreeSet<_> = (listed.as_array().unwrap().iter())
        .filter(|backend| backend["available"].as_bool().unwrap())
        .map(|backend| backend["name"].as_str().unwrap())
        .collect();
    assert_eq!(
        available,
        with_targets!(backends_of_targets)
            .into_iter()
            .filter(|backend| runs_here(backend))
            .collect()
    );
}
