//! The functions in `examples/`, as their own toolchains build them, are rewound to what new ones are.

use std::env::var_os;
use std::path::PathBuf;

use berth_sandbox::Backend as _;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::oracle::compare;
use super::rig::{Ask, Backend, rewinding_backends};
use super::runner;

/// What `scripts/guests` has built.
fn artifact(name: &str) -> Vec<u8> {
    let variable = |name| var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache =
        || variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap().join(".cache"));
    let folder = variable("BERTH_GUESTS").unwrap_or_else(|| cache().join("berth/guests"));
    std::fs::read(folder.join(name).with_extension("wasm")).expect("run scripts/guests")
}

fn get(paths: &'static [&'static str]) -> impl Strategy<Value = Ask> {
    select(paths).prop_map(|path| Ask { path: path.into(), ..Ask::default() })
}

/// A long body makes the guest grow, and one that stalls gets it cancelled.
fn echo() -> impl Strategy<Value = Ask> {
    let ask = |(len, byte, stalls)| Ask {
        path: "/echo".into(),
        body: vec![byte; len],
        stalls,
        variable: byte,
        budget: None,
    };
    (1..400_000usize, any::<u8>(), prop::bool::weighted(0.3)).prop_map(ask)
}

fn check(backend: &Backend, name: &str, paths: &'static [&'static str]) {
    let (function, before) =
        (backend.load(&artifact(name), 128 << 20), backend.inner.stats().rewound);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let _runtime = runtime.enter();
    let compare = |mut asks: Vec<Ask>| {
        // So that there is a rewound instance to look into.
        asks.push(Ask { path: "/count".into(), ..Ask::default() });
        compare(&function, &asks).map_err(TestCaseError::fail)
    };
    runner(8).run(&vec(prop_oneof![2 => get(paths), 1 => echo()], 1..8), compare).unwrap();
    assert!(backend.inner.stats().rewound >= before + 16);
}

const USUAL: &[&str] = &["/", "/count", "/missing"];

#[test]
fn rust() {
    rewinding_backends().iter().for_each(|backend| check(backend, "hello-rust", USUAL));
}

#[test]
fn rust_on_0_3() {
    rewinding_backends().iter().for_each(|backend| check(backend, "hello-rust-p3", USUAL));
}

#[test]
fn a_rust_guest_that_prints_grows_and_traps() {
    let paths = &[
        "/log",
        "/log-env",
        "/plant?mask=1&grow=9",
        "/search?mask=1&grow=20",
        "/trap",
        "/unfinished",
        "/no-response",
    ];
    for name in ["probe", "probe-p3"] {
        rewinding_backends().iter().for_each(|backend| check(backend, name, paths));
    }
}

// A language's runtime takes so long to compile that each is tried on one backend.

#[test]
fn javascript() {
    rewinding_backends().first().inspect(|backend| check(backend, "hello-javascript", USUAL));
}

#[test]
fn python() {
    rewinding_backends().last().inspect(|backend| check(backend, "hello-python", USUAL));
}
