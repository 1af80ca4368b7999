//! What is made of an artifact stays in proportion to it.

use berth_sandbox::Obstacle;
use wasmtime::{Instance, Module, Store};

use super::engine;
use crate::engine::Model;
use crate::format::Contents;
use crate::prepare::{component, rewrite};

#[test]
fn a_backtrace_has_only_the_start_of_a_long_name() {
    let name = "n".repeat(90_000);
    let text = format!(r#"(module ${name} (func ${name} (export "run") (call ${name})))"#);
    let (engine, wasm) = (engine(), wat::parse_str(text).unwrap());
    let module = Module::new(&engine, rewrite::module(&wasm, false).unwrap().0).unwrap();
    let mut store = Store::new(&engine, ());
    store.set_epoch_deadline(1);
    let instance = Instance::new(&mut store, &module, &[]).unwrap();
    let run = instance.get_typed_func::<(), ()>(&mut store, "run").unwrap();
    let trap = format!("{:?}", run.call(&mut store, ()).unwrap_err());
    assert!(trap.contains(&name[..1024]) && !trap.contains(&name[..1025]));
}

#[test]
fn a_result_that_doubles_at_each_level_is_not_spelled_out() {
    let obstacle = |levels: usize| {
        let types: String =
            (0..levels).map(|n| format!("(type $t{} (tuple $t{n} $t{n}))", n + 1)).collect();
        let text = format!(
            r#"(component
                (import "r" (type $r (sub resource)))
                (type $t0 (own $r)) {types}
                (import "f" (func $f (result $t{levels})))
                (core module $m (memory (export "m") 1))
                (core instance $i (instantiate $m))
                (core func (canon lower (func $f) (memory (core memory $i "m")))))"#
        );
        let artifact = wat::parse_str(text).unwrap();
        let prepared = component::compile(&|_| Ok(Vec::new()), Model::Plain, &artifact).unwrap();
        Contents::decode(&prepared).unwrap().obstacle
    };
    assert_eq!([obstacle(5), obstacle(17)], [None, Some(Obstacle::TooLarge)]);
}
