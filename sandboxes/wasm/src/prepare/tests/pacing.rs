//! A rewritten module passes an epoch check often, whatever its code.

use wasmtime::{Caller, Func, Instance, Module, Store, UpdateDeadline};

use super::engine;
use crate::prepare::{relay, rewrite};

#[test]
fn no_path_runs_far_without_an_epoch_check() {
    let unwinding = |tail: &str| {
        format!(
            "(if (local.get 0) (then (call $run (i32.sub (local.get 0) (i32.const 1)) (i32.const 0) (i32.const 0)))) {tail}"
        )
    };
    let (count, indirect) = ("(call $count)", "(call_indirect (i32.const 0))");
    let store = "(i32.store (local.get 1) (local.get 0))";
    let stores = store.repeat(100);
    // A chain of distinct functions, each of which does its work on the way back.
    let link = |index| {
        format!(
            "(func $f{index} (param i32 i32) (call $f{} (local.get 0) (local.get 1)) {stores})",
            index + 1
        )
    };
    let chain: String = (0..100).map(link).collect();
    // So that no function is inlined, which would leave fewer frames to pass checks.
    let padding = "(nop)".repeat(200);
    // Each body, with the most calls of the host that may come between two checks and the fewest
    // checks that it must pass.
    for (body, most_calls, fewest_checks) in [
        (count.repeat(100), 1, 99),
        (indirect.repeat(100), 1, 99),
        (unwinding(indirect), 1, 200),
        (format!("(table.set (i32.const 0) (ref.func $count)) {}", indirect.repeat(100)), 1, 99),
        (format!("(block (br_if 0 (local.get 1)) {count})").repeat(100), 1, 99),
        (format!("(if (local.get 1) (then (loop)) (else {count}))").repeat(100), 1, 99),
        (format!("(block (block {count} (br_table 1 0 (local.get 1))) (loop))").repeat(100), 1, 99),
        (unwinding(count), 1, 200),
        (unwinding("(return_call $count)"), 1, 200),
        (unwinding(&format!("{store} (br_if 0 (i32.const 1)) (loop)")), 0, 200),
        (unwinding(&format!("{store} (return)")), 0, 200),
        (format!("(block {stores} (br_if 0 (local.get 0)) (loop))").repeat(100), 0, 30),
        ("(call $f0 (i32.const 0) (i32.const 0))".to_owned(), 0, 130),
        (format!("(if (local.get 0) (then (call $back (local.get 0)))) {store}"), 0, 300),
    ] {
        let text = format!(
            r#"(module (import "host" "count" (func $count)) (memory 1) (table funcref (elem $count))
                 (func $run (export "run") (param i32 i32 i32) {padding} {body})
                 (func $back (param i32) (return_call $run (i32.sub (local.get 0) (i32.const 1)) (i32.const 0) (i32.const 0)))
                 {chain} (func $f100 (param i32 i32)))"#
        );
        let (engine, wasm) = (engine(), wat::parse_str(text).unwrap());
        let module = Module::new(
            &engine,
            rewrite::module(&wasm, relay::takes_reference_to_import(&wasm).unwrap()).unwrap().0,
        )
        .unwrap();
        // The calls since each check.
        let mut store = Store::new(&engine, vec![0]);
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().push(0);
            Ok(UpdateDeadline::Continue(0))
        });
        let count = Func::wrap(&mut store, |mut caller: Caller<'_, Vec<u32>>| {
            *caller.data_mut().last_mut().unwrap() += 1;
        });
        let instance = Instance::new(&mut store, &module, &[count.into()]).unwrap();
        let run = instance.get_typed_func::<_, ()>(&mut store, "run").unwrap();
        run.call(&mut store, (100, 0, 0)).unwrap();
        let stretches = store.data();
        assert_eq!(stretches.iter().max(), Some(&most_calls), "{body:.200}");
        assert!(stretches.len() > fewest_checks, "{} checks in {body:.200}", stretches.len());
    }
}
