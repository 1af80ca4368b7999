//! Random modules behave the same once rewritten.

use proptest::collection::vec;
use proptest::prelude::*;
use wasm_smith::Config;
use wasmtime::{Engine, Instance, Module, Store, Trap, V128, Val, ValType};

use super::engine;
use crate::prepare::{relay, rewrite};
use crate::tests::runner;

fn generate(entropy: &[u8]) -> Vec<u8> {
    let config = Config {
        max_imports: 0,
        min_types: 4,
        min_funcs: 8,
        max_funcs: 12,
        min_memories: 1,
        max_memories: 2,
        max_memory32_bytes: 4 << 16,
        memory_max_size_required: true,
        max_table_elements: 100,
        table_max_size_required: true,
        // The images are another test's business.
        max_data_segments: 0,
        max_instructions: 60,
        export_everything: true,
        canonicalize_nans: true,
        disallow_traps: entropy[0] > 64,
        gc_enabled: false,
        exceptions_enabled: false,
        threads_enabled: false,
        memory64_enabled: false,
        wide_arithmetic_enabled: false,
        relaxed_simd_enabled: false,
        reference_types_enabled: false,
        ..Config::default()
    };
    let mut module =
        wasm_smith::Module::new(config, &mut arbitrary::Unstructured::new(entropy)).unwrap();
    module.ensure_termination(2000).unwrap();
    module.to_bytes()
}

/// What each function returns, and then every global and memory.
fn behaviour(engine: &Engine, wasm: &[u8]) -> Vec<String> {
    let mut store = Store::new(engine, ());
    store.set_epoch_deadline(1);
    let failure = |error: wasmtime::Error| format!("{:?}", error.downcast_ref::<Trap>().unwrap());
    let module = Module::new(engine, wasm).unwrap();
    let mut seen = Vec::new();
    for name in
        module.exports().filter(|export| export.ty().func().is_some()).map(|export| export.name())
    {
        // A new instance each time, since the first endless loop uses up the fuel.
        let instance = match Instance::new(&mut store, &module, &[]) {
            Ok(instance) => instance,
            Err(error) => return vec![failure(error)],
        };
        let function = instance.get_func(&mut store, name).unwrap();
        let argument = |(place, of): (i32, ValType)| match of {
            ValType::I32 => Val::I32(place),
            ValType::V128 => Val::V128(V128::from(7)),
            other => Val::default_for_ty(&other).unwrap(),
        };
        let arguments: Vec<_> = (1..).zip(function.ty(&store).params()).map(argument).collect();
        let mut results = vec![Val::I32(0); function.ty(&store).results().len()];
        seen.push(
            function
                .call(&mut store, &arguments, &mut results)
                .map_or_else(failure, |()| format!("{results:?}")),
        );
        for export in
            instance.exports(&mut store).map(|export| export.into_extern()).collect::<Vec<_>>()
        {
            seen.extend(
                export.clone().into_global().map(|global| format!("{:?}", global.get(&mut store))),
            );
            seen.extend(export.into_memory().map(|memory| digest(memory.data(&store))));
        }
    }
    seen
}

fn digest(bytes: &[u8]) -> String {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::new().hash_one(bytes).to_string()
}

#[test]
fn a_random_module_does_what_it_did() {
    let engine = engine();
    let check = |entropy: Vec<u8>| {
        let original = generate(&entropy);
        let rewritten =
            rewrite::module(&original, relay::takes_reference_to_import(&original).unwrap())
                .unwrap()
                .0;
        prop_assert_eq!(behaviour(&engine, &original), behaviour(&engine, &rewritten));
        Ok(())
    };
    runner(500).run(&vec(any::<u8>(), 6000), check).unwrap();
}
