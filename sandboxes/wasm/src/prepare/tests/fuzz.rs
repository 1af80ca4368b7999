//! No artifact makes the rewriter panic, or turn valid code into invalid.

use arbitrary::Unstructured;
use wasm_smith::Config;
use wasmparser::{Parser, Validator};

use crate::engine::Model;
use crate::format::Contents;
use crate::prepare::{component, model, module};
use crate::tests::script::Script;

/// Changing bytes blindly seldom leaves a function's body valid, so any input that is not Wasm describes some.
fn generated(entropy: &[u8]) -> Option<Vec<u8>> {
    let config = Config {
        max_memories: 3,
        max_tables: 3,
        max_table_elements: 1000,
        gc_enabled: false,
        exceptions_enabled: false,
        threads_enabled: false,
        memory64_enabled: false,
        wide_arithmetic_enabled: false,
        reference_types_enabled: entropy.first()? % 2 == 0,
        ..Config::default()
    };
    Some(wasm_smith::Module::new(config, &mut Unstructured::new(entropy)).ok()?.to_bytes())
}

#[test]
fn fuzz_wasm() {
    let texts = [
        include_str!("../../crossings/modules.wat"),
        include_str!("../../tests/verified/subjects.wat"),
        include_str!("../../../../../server/src/serve/hello.wat"),
    ];
    let mut examples = Vec::from(texts.map(|text| wat::parse_str(text).unwrap()));
    examples.extend([Script::of(&["(drop (memory.grow (i32.const 1)))"]).build(), vec![1]]);
    berth_fuzz::run(&examples, |input| {
        let is_wasm = input.starts_with(b"\0asm");
        let Some(artifact) = (if is_wasm { Some(input.to_vec()) } else { generated(input) }) else {
            return false;
        };
        let is_component = Parser::is_component(&artifact);
        let model = if is_component { model::of(&artifact) } else { Model::Plain };
        let validate = |rewritten: &[u8]| {
            Validator::new_with_features(model.features()).validate_all(rewritten).unwrap();
            Ok(Vec::new())
        };
        let prepared = if is_component {
            component::compile(&validate, model, &artifact)
        } else {
            module::compile(&validate, &artifact)
        };
        let Ok(prepared) = prepared else { return false };
        for memory in Contents::decode(&prepared).unwrap().memories {
            assert!(memory.segments.iter().all(|(at, bytes)| at + bytes.len() <= memory.size));
        }
        true
    });
}
