//! Inlined calls and unrolled loops do what the originals do, with fewer epoch checks.

use super::{Running, engine};
use crate::prepare::rewrite;

/// Checks that both leave the same memory, and returns how many epoch checks each passed.
fn compare(fields: &str, body: &str, argument: u32) -> [usize; 2] {
    let text = format!(
        r#"(module (memory (export "memory") 1) {fields}
             (func $put (param i32)
               (i32.store (i32.const 0) (i32.add (i32.mul (i32.load (i32.const 0)) (i32.const 31)) (local.get 0))))
             (func (export "run") (param $n i32) (param $i i32) (param $sum i32) {body} (call $put (local.get $sum))))"#
    );
    let (engine, wasm) = (engine(), wat::parse_str(text).unwrap());
    let [original, rewritten] = [&wasm, &rewrite::module(&wasm, false).unwrap().0].map(|wasm| {
        let mut running = Running::new(&engine, wasm).unwrap();
        let outcome = running.call("run", (argument, 0, 0));
        (outcome, running.bytes().to_vec(), *running.store.data())
    });
    assert!(original.0 == rewritten.0 && original.1 == rewritten.1, "{body} with {argument}");
    [original.2, rewritten.2]
}

const STEP: &str = "(local.set $sum (i32.add (i32.mul (local.get $sum) (i32.const 3)) (local.tee $i (i32.add (local.get $i) (i32.const 1)))))";
const MORE: &str = "(i32.lt_u (local.get $i) (local.get $n))";

#[test]
fn a_loop_ends_where_it_did_whichever_copy_it_leaves_from() {
    let mark = |value| format!("(call $put (i32.const {value}))");
    let (one, two) = (mark(1), mark(2));
    for body in [
        format!("(loop {STEP} (br_if 0 {MORE})) {one}"),
        format!("(block (loop (br_if 1 (i32.eqz {MORE})) {STEP} (br 0)) {one}) {two}"),
        format!(
            "(loop {STEP} (if {MORE} (then (br 1)) (else (br_if 2 (i32.and (local.get $i) (i32.const 1)))))) {one}"
        ),
        format!(
            "(block (block (loop {STEP} (br_table 1 2 0 (select (i32.const 9) (i32.and (local.get $i) (i32.const 1)) {MORE})))) {one}) {two}"
        ),
        format!(
            "(call $put (block (result i32) (loop {STEP} (drop (br_if 1 (local.get $sum) (i32.eqz {MORE}))) (br 0)) (i32.const 0)))"
        ),
        format!(
            "(loop {STEP} (drop (i32.div_u (i32.const 1) {MORE})) (i32.store (i32.const 8) (local.get $sum)) (br 0))"
        ),
    ] {
        (0..10).for_each(|count| _ = compare("", &body, count));
        let [before, after] = compare("", &body, 1000);
        assert!(after * 3 < before, "{after} checks and not {before} in {body}");
    }
}

#[test]
fn an_inlined_function_starts_afresh_and_returns_to_its_caller() {
    for callee in [
        "(local $count i32) (local.tee $count (i32.add (local.get $count) (i32.sub (local.get 0) (local.get 1))))",
        "(block (if (i32.and (local.get 0) (i32.const 1)) (then (return (i32.const 7))))) (local.get 1)",
        "(drop (br_if 0 (local.get 0) (i32.and (local.get 1) (i32.const 1)))) (local.set 0 (i32.const 5)) (local.get 0)",
    ] {
        let fields = format!("(func $callee (param i32 i32) (result i32) {callee})");
        let body = format!(
            "(loop {STEP} (call $put (i32.add (local.get $i) (call $callee (local.get $i) (local.get $sum)))) (br_if 0 {MORE}))"
        );
        let [before, after] = compare(&fields, &body, 1000);
        assert!(after * 3 < before, "{after} checks and not {before} with {callee}");
    }
}

#[test]
fn inlining_cannot_make_a_module_many_times_its_size() {
    let callee = format!(
        "(func $callee (local {}) {})",
        "i32 ".repeat(32),
        "(drop (i32.const 0))".repeat(50)
    );
    let caller = format!("(func {})", "(call $callee)".repeat(50));
    let wasm = wat::parse_str(format!("(module {callee} {})", caller.repeat(1000))).unwrap();
    assert!(rewrite::module(&wasm, false).unwrap().0.len() < 3 * wasm.len());
}

#[test]
fn tail_calls_through_a_table_of_imports_need_no_stack() {
    let engine = engine();
    let load = |text| {
        let wasm = wat::parse_str(text).unwrap();
        wasmtime::Module::new(&engine, rewrite::module(&wasm, false).unwrap().0).unwrap()
    };
    let looping = load(
        r#"(module (table (export "table") 1 funcref)
             (func (export "run") (param i32)
               (if (local.get 0) (then (return_call_indirect (param i32) (i32.sub (local.get 0) (i32.const 1)) (i32.const 0))))))"#,
    );
    let linking = load(
        r#"(module (import "" "table" (table 1 funcref)) (import "" "run" (func (param i32))) (elem (i32.const 0) 0))"#,
    );
    let mut store = wasmtime::Store::new(&engine, ());
    store.set_epoch_deadline(1);
    let instance = wasmtime::Instance::new(&mut store, &looping, &[]).unwrap();
    let imports = ["table", "run"].map(|name| instance.get_export(&mut store, name).unwrap());
    wasmtime::Instance::new(&mut store, &linking, &imports).unwrap();
    instance
        .get_typed_func::<u32, ()>(&mut store, "run")
        .unwrap()
        .call(&mut store, 1_000_000)
        .unwrap();
}
