//! A rewritten module, started from its images, behaves exactly as the original does.

mod fuzz;
mod pacing;
mod proportion;
mod random;
mod speedups;

use proptest::prelude::*;
use wasmtime::{Engine, Func, Instance, Memory, Module, Store, Trap, UpdateDeadline};

use super::{prepare, rewrite};
use crate::engine::Isolation;
use crate::format::Contents;
use crate::tests::runner;

const PAGE: u32 = 64 << 10;

fn engine() -> Engine {
    Engine::new(&Isolation::Guards.config(crate::engine::Model::Plain)).unwrap()
}

/// An instance that counts its epoch checks.
struct Running {
    store: Store<usize>,
    instance: Instance,
    memory: Memory,
}

impl Running {
    fn new(engine: &Engine, wasm: &[u8]) -> wasmtime::Result<Self> {
        let mut store = Store::new(engine, 0);
        store.epoch_deadline_callback(|mut store| {
            *store.data_mut() += 1;
            Ok(UpdateDeadline::Continue(0))
        });
        let instance = Instance::new(&mut store, &Module::new(engine, wasm)?, &[])?;
        let memory = instance.get_memory(&mut store, "memory").unwrap();
        Ok(Self { store, instance, memory })
    }

    fn call(&mut self, name: &str, arguments: (u32, u32, u32)) -> Result<(), Trap> {
        let function = self.instance.get_typed_func::<_, ()>(&mut self.store, name).unwrap();
        function.call(&mut self.store, arguments).map_err(|error| *error.downcast_ref().unwrap())
    }

    fn bytes(&mut self) -> &mut [u8] {
        self.memory.data_mut(&mut self.store)
    }
}

fn bulk_module() -> Vec<u8> {
    let segment: String = (0..3 * PAGE).map(|at| char::from(b'a' + (at % 23) as u8)).collect();
    let function = |name, instruction| {
        format!(
            r#"(func (export "{name}") (param i32 i32 i32) local.get 0 local.get 1 local.get 2 {instruction})"#
        )
    };
    let functions = [
        function("copy", "memory.copy"),
        function("fill", "memory.fill"),
        function("init", "memory.init $passive"),
        function("init-active", "memory.init $active"),
        function("copy-out", "memory.copy $second $first"),
        function("copy-in", "memory.copy $first $second"),
    ];
    let text = format!(
        r#"(module (memory $first (export "memory") 6) (memory $second 4)
             (data $active (i32.const 0) "\00") (data $passive "{segment}") {})"#,
        functions.concat()
    );
    wat::parse_str(text).unwrap()
}

#[test]
fn split_operations_write_and_trap_as_the_originals_do() {
    let (engine, wasm) = (engine(), bulk_module());
    let pair = [&wasm, &rewrite::module(&wasm, false).unwrap().0]
        .map(|wasm| Running::new(&engine, wasm).unwrap());
    let pair = std::cell::RefCell::new(pair);
    let pattern: Vec<u8> = (0..6 * PAGE).map(|at| (at % 251) as u8).collect();
    let near_a_boundary =
        (0..=6u32, 0..3u32).prop_map(|(pages, by)| (pages * PAGE + by).wrapping_sub(1));
    let number = || prop_oneof![3 => near_a_boundary.clone(), 3 => 0..70u32, 2 => 6 * PAGE - 70..=6 * PAGE, 3 => 0..3 * PAGE, 1 => u32::MAX - 3 * PAGE..];
    let names = prop::sample::select(vec![
        "copy",
        "copy",
        "fill",
        "init",
        "init-active",
        "copy-out",
        "copy-in",
    ]);
    let check = |(name, arguments)| {
        let [original, split] = &mut *pair.borrow_mut();
        original.bytes().copy_from_slice(&pattern);
        split.bytes().copy_from_slice(&pattern);
        prop_assert_eq!(original.call(name, arguments), split.call(name, arguments));
        prop_assert!(original.bytes() == split.bytes());
        Ok(())
    };
    runner(4000).run(&(names, (number(), number(), number())), check).unwrap();
}

#[test]
fn a_long_operation_checks_the_epoch_for_every_chunk() {
    let mut split =
        Running::new(&engine(), &rewrite::module(&bulk_module(), false).unwrap().0).unwrap();
    for (name, source) in [("copy", 0), ("copy", 2), ("fill", 0), ("init", 0)] {
        let mut checks = |pages| {
            *split.store.data_mut() = 0;
            split.call(name, (1, source, pages * PAGE)).unwrap();
            *split.store.data()
        };
        assert!(checks(3) > checks(2), "{name}");
    }
}

#[test]
fn segments_move_in_order_until_one_cannot() {
    let wasm = wat::parse_str(
        r#"(module (memory (export "memory") 1)
             (data (i32.const 0) "aaaa") (data (i32.const 1) "b")
             (data (offset (i32.add (i32.const 1) (i32.const 1))) "cc") (data (i32.const 3) "d"))"#,
    )
    .unwrap();
    let (rewritten, data) = rewrite::module(&wasm, false).unwrap();
    assert_eq!(data.memories[0].segments, [(0, &b"aaaa"[..]), (1, b"b")]);
    assert_eq!(data.unmoved_bytes, 3);
    assert_eq!(&Running::new(&engine(), &rewritten).unwrap().bytes()[..4], b"\0\0cd");
}

#[test]
fn a_segment_out_of_range_still_fails_the_instantiation() {
    let wasm =
        wat::parse_str(r#"(module (memory (export "memory") 1) (data (i32.const 65535) "ab"))"#)
            .unwrap();
    let error = Running::new(&engine(), &rewrite::module(&wasm, false).unwrap().0).err().unwrap();
    assert_eq!(error.downcast_ref(), Some(&Trap::MemoryOutOfBounds));
}

#[test]
fn memories_are_listed_in_the_order_of_instantiation_through_nested_components() {
    let component = wat::parse_str(
        r#"(component
             (core module $unused (memory 9))
             (core module $a (memory 1) (memory 1) (data (memory 1) (i32.const 0) "a"))
             (component $inner
               (import "m" (core module $given))
               (core module $b (memory 2) (data (i32.const 5) "b"))
               (core instance (instantiate $b))
               (core instance (instantiate $given)))
             (instance (instantiate $inner (with "m" (core module $a))))
             (core instance (instantiate $a)))"#,
    )
    .unwrap();
    let prepared = prepare(Isolation::Checks, &component).unwrap();
    let memories = Contents::decode(&prepared).unwrap().memories;
    let found: Vec<_> = memories
        .iter()
        .map(|memory| (memory.size >> 16, memory.segments.first().copied()))
        .collect();
    let (a, b) = (Some((0, &b"a"[..])), Some((5, &b"b"[..])));
    assert_eq!(found, [(2, b), (1, None), (1, a), (1, None), (1, a)]);
}

/// A memory with one byte of data in every 64 MiB.
fn scattered(segments: usize) -> String {
    let segment = |index| format!(r#"(data (i32.const {}) "x")"#, index << 26);
    format!("(memory 20000) {}", (0..segments).map(segment).collect::<String>())
}

#[test]
fn a_few_pages_of_data_may_lie_anywhere() {
    let text =
        format!("(component (core module $m {}) (core instance (instantiate $m)))", scattered(16));
    prepare(Isolation::Checks, &wat::parse_str(text).unwrap()).unwrap();
}

#[test]
fn what_instantiation_would_create_is_capped() {
    let instances = |module: &str, count| {
        format!(
            "(component (core module $m {module}) {})",
            "(core instance (instantiate $m))".repeat(count)
        )
    };
    for (text, cause) in [
        (instances("", 257), "257 core instances"),
        (instances("(memory 0)", 17), "17 memories"),
        (instances("(table 0 funcref) (table 0 funcref)", 129), "258 tables"),
        (instances("(table 100001 funcref)", 2), "200002 table elements"),
        (instances(&"(global i32 (i32.const 0))".repeat(1000), 201), "globals"),
        (instances(&r#"(data "x")"#.repeat(5001), 2), "10002 data segments"),
        (instances(&scattered(17), 1), "spread over 1025 MiB"),
        (instances("(memory 1 1 shared)", 1), "threads"),
        (instances("(memory i64 1)", 1), "64-bit"),
        (r#"(module (import "async" "enter-sync-call" (func)))"#.into(), "no import may be named"),
    ] {
        let refusal =
            prepare(Isolation::Checks, &wat::parse_str(text).unwrap()).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_module_with_no_code_of_its_own_can_still_fill_a_table_with_imports() {
    let text = r#"(module (import "host" "less" (func $less (param i32 i32) (result i32))) (memory 1)
                    (table (export "table") 2 funcref) (elem (i32.const 0) $less)
                    (elem (i32.const 1) funcref (ref.func $less)) (data "kept"))"#;
    let (engine, wasm) = (engine(), wat::parse_str(text).unwrap());
    let module = Module::new(&engine, rewrite::module(&wasm, false).unwrap().0).unwrap();
    let mut store = Store::new(&engine, 0);
    store.epoch_deadline_callback(|mut store| {
        *store.data_mut() += 1;
        Ok(UpdateDeadline::Continue(0))
    });
    let less = Func::wrap(&mut store, |one: i32, other: i32| one - other);
    let table = Instance::new(&mut store, &module, &[less.into()])
        .unwrap()
        .get_table(&mut store, "table")
        .unwrap();
    for index in 0..2 {
        let (function, checks) =
            (*table.get(&mut store, index).unwrap().unwrap_func().unwrap(), *store.data());
        assert_eq!(
            function.typed::<(i32, i32), i32>(&store).unwrap().call(&mut store, (7, 2)).unwrap(),
            5
        );
        assert!(*store.data() > checks);
    }
}
