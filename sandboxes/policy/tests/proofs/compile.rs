//! Compiles one predicate to Wasm, as it is written or deliberately broken.

use std::fs;
use std::process::Command;

use crate::signature::Predicate;

pub const SOURCE: &str = include_str!("../../src/predicates.rs");
/// The name under which the module exports the predicate.
pub const ENTRY: &str = "entry";
const TARGET: &str = "wasm32-unknown-unknown";

/// The source with one piece of text replaced.
pub fn mutant(from: &str, to: &str) -> String {
    assert_eq!(SOURCE.matches(from).count(), 1, "predicates.rs must have `{from}` exactly once");
    assert_ne!(from, to, "a mutant must differ from the source");
    SOURCE.replace(from, to)
}

fn shim(Predicate { name, parameters }: &Predicate) -> String {
    let (mut words, mut arguments) = (String::new(), String::new());
    for (name, kind) in *parameters {
        let (low, high) = (format!("{name}_low"), format!("{name}_high"));
        words += &format!("{low}: u64, {high}: u64, ");
        arguments += &format!("{}, ", kind.rebuilt(&low, &high));
    }
    format!(
        r#"#![no_std]
        mod predicates;

        #[panic_handler]
        fn panic(_: &core::panic::PanicInfo) -> ! {{ core::arch::wasm32::unreachable() }}

        #[unsafe(no_mangle)]
        extern "C" fn {ENTRY}({words}) -> u32 {{ u32::from(predicates::{name}({arguments})) }}"#
    )
}

pub fn compile(source: &str, predicate: &Predicate) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let file = |name| folder.path().join(name);
    fs::write(file("predicates.rs"), source).unwrap();
    fs::write(file("shim.rs"), shim(predicate)).unwrap();
    let output = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--target", TARGET, "-O", "-C", "overflow-checks=on", "-C", "strip=symbols"])
        .args(["--edition", "2024", "--crate-type", "cdylib", "-A", "warnings", "-o"])
        .args([file("shim.wasm"), file("shim.rs")])
        .output()
        .expect("the proofs need `rustc` on PATH");
    assert!(
        output.status.success(),
        "rustc failed. If it lacks the target, run `rustup target add {TARGET}`.\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    fs::read(file("shim.wasm")).unwrap()
}
