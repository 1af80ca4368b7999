//! Runs a case on every backend and guest ABI, as one named test for each pair.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Mutex;

use berth_native::Scheme;
use berth_pool::{Feature, Kernel, Options};
use berth_sandbox::Registration;

use crate::rig::{Launch, Server, guests, skip};

/// A backend, and the build of the probe for one guest ABI.
#[derive(Clone, Copy)]
pub struct Target {
    pub backend: &'static str,
    pub probe: &'static str,
}

/// Hands the macro `$then` the targets of the given ABIs. A new backend or ABI is a line here.
macro_rules! with_targets {
    ($then:ident $($case:ident)? [] $($found:tt)*) => { $then! { $($case)? [$($found)*] } };
    ($then:ident $($case:ident)? [http_0_2 $($more:ident)*] $($found:tt)*) => {
        with_targets! { $then $($case)? [$($more)*] $($found)*
            packed_http_0_2: "packed", "probe";
            guard_http_0_2: "guard", "probe";
            striped_http_0_2: "striped", "probe";
            process_http_0_2: "process", "probe";
        }
    };
    ($then:ident $($case:ident)? [http_0_3 $($more:ident)*] $($found:tt)*) => {
        with_targets! { $then $($case)? [$($more)*] $($found)*
            packed_http_0_3: "packed", "probe-p3";
            guard_http_0_3: "guard", "probe-p3";
            striped_http_0_3: "striped", "probe-p3";
            process_http_0_3: "process", "probe-p3";
        }
    };
    ($then:ident $($case:ident)? [cgi $($more:ident)*] $($found:tt)*) => {
        with_targets! { $then $($case)? [$($more)*] $($found)*
            packed_cgi: "packed", "probe-cgi";
            guard_cgi: "guard", "probe-cgi";
            striped_cgi: "striped", "probe-cgi";
            process_cgi: "process", "probe-cgi";
        }
    };
    ($then:ident $($case:ident)? [native $($more:ident)*] $($found:tt)*) => {
        with_targets! { $then $($case)? [$($more)*] $($found)*
            lfi_cgi: "lfi", "probe-lfi";
            swivel_aslr_cgi: "swivel-aslr", "probe-swivel-aslr";
            swivel_det_cgi: "swivel-det", "probe-swivel-det";
            seg32_cgi: "seg32", "probe-seg32";
        }
    };
    // Not an ABI: one target for each backend that gives a tenant a process.
    ($then:ident $($case:ident)? [apart $($more:ident)*] $($found:tt)*) => {
        with_targets! { $then $($case)? [$($more)*] $($found)*
            process_http_0_2: "process", "probe";
            swivel_aslr_cgi: "swivel-aslr", "probe-swivel-aslr";
            swivel_det_cgi: "swivel-det", "probe-swivel-det";
            seg32_cgi: "seg32", "probe-seg32";
        }
    };
}

/// Turns each `fn case(Target)` into the tests `case::packed_http_0_2` and so on. After `components:`, `wasm:`
/// or a list of ABIs come cases that apply to no other ABI, or that bring a guest of their own.
macro_rules! matrix {
    (components: $($case:ident),+ $(,)?) => { matrix!([http_0_2 http_0_3]: $($case),+); };
    (wasm: $($case:ident),+ $(,)?) => { matrix!([http_0_2 http_0_3 cgi]: $($case),+); };
    ($abis:tt: $($case:ident),+ $(,)?) => { $(with_targets!(tests_of_case $case $abis);)+ };
    ($($case:ident),+ $(,)?) => { matrix!([http_0_2 http_0_3 cgi native]: $($case),+); };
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

const APART: [Registration; 4] = [
    berth_process::PROCESS,
    berth_process::SWIVEL_ASLR,
    berth_process::SWIVEL_DET,
    berth_process::SEG32,
];

/// Says whether this host has the hardware for `backend`, and if not, that a test is skipped.
pub fn runs_here(backend: &str) -> bool {
    let lack = match backend {
        "striped" if !Kernel::probe(&[]).has(Feature::ProtectionKeys) => {
            Some("this host has no memory protection keys".into())
        }
        "lfi" => lack_of(&berth_lfi::LFI),
        _ => APART.iter().find(|apart| apart.name == backend).and_then(lack_of),
    };
    lack.inspect(|lack| skip(&format!("a test on {backend}"), lack)).is_none()
}

fn lack_of(backend: &Registration) -> Option<String> {
    static KNOWN: Mutex<BTreeMap<&str, Option<String>>> = Mutex::new(BTreeMap::new());
    let open = || (backend.open)(&Options::new(Kernel::probe(&[]), 1).into()).err();
    KNOWN.lock().unwrap().entry(backend.name).or_insert_with(open).clone()
}

impl Target {
    pub fn is_cgi(self) -> bool {
        self.probe == "probe-cgi" || self.is_native()
    }

    pub fn is_native(self) -> bool {
        self.scheme().is_some()
    }

    pub fn scheme(self) -> Option<Scheme> {
        Scheme::named(self.backend)
    }

    pub fn is_apart(self) -> bool {
        APART.iter().any(|apart| apart.name == self.backend)
    }

    /// What `berth build` makes of them for this backend.
    pub fn build(self, inputs: &[PathBuf], flags: &[&str]) -> Vec<u8> {
        guests::native(self.scheme().unwrap(), inputs, flags)
    }

    /// A preview 1 module, in the form that this backend takes.
    pub fn script(self, module: Vec<u8>) -> Vec<u8> {
        self.scheme().map(|scheme| guests::translated(scheme, &module)).unwrap_or(module)
    }

    /// How many Wasm pages of a memory limit are not the module's. Native code has its stack and variables there.
    pub fn reserved_pages(self) -> u32 {
        self.scheme().map_or(0, |scheme| if scheme.bits() == 32 { 17 } else { 18 })
    }

    /// What the log has when the probe traps. Native code has an address in place of a backtrace.
    pub fn place_of_trap(self) -> &'static str {
        if self.is_native() { " in its code" } else { "trap_on_purpose" }
    }

    pub fn is_0_3(self) -> bool {
        self.probe == "probe-p3"
    }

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
        with_targets!(backends_of_targets [http_0_2 http_0_3 cgi native])
            .into_iter()
            .filter(|backend| runs_here(backend))
            .collect()
    );
}
