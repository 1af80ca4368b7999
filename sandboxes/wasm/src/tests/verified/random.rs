//! No module from `wasm-smith` is rejected. `BERTH_RANDOM_MODULES` says how many to try.

use std::convert::Infallible;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use wasm_encoder::reencode::{Error, Reencode};
use wasm_smith::InstructionKind::{
    Memory, MemoryInt, Numeric, NumericInt, Parametric, Reference, Table, Variable, Vector,
};
use wasm_smith::{Config, InstructionKinds, MemoryOffsetChoices};

use super::{EXTENSIONS, LAYOUTS, verdict};

const USUAL_COUNT: u32 = 150;

/// `wasm-smith` cannot be told to use references to functions alone, which is all that Berth allows.
struct OnlyFunctions;

impl Reencode for OnlyFunctions {
    type Error = Infallible;

    fn abstract_heap_type(
        &mut self,
        _: wasmparser::AbstractHeapType,
    ) -> Result<wasm_encoder::AbstractHeapType, Error> {
        Ok(wasm_encoder::AbstractHeapType::Func)
    }
}

fn generate(seed: u32) -> Option<Vec<u8>> {
    let mut entropy = vec![0; 2000 << (seed % 6)];
    TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(8))
        .fill_bytes(&mut entropy);
    let config = Config {
        min_types: 2,
        min_funcs: 8,
        max_funcs: 12,
        max_imports: 6,
        min_memories: u32::from(!seed.is_multiple_of(8)),
        max_memories: 3,
        max_memory32_bytes: if entropy[0] > 64 { 4 << 16 } else { 1 << 32 },
        memory_offset_choices: MemoryOffsetChoices(80, 15, 5),
        min_tables: u32::from(entropy[1] > 64),
        max_tables: 3,
        max_table_elements: if entropy[2] > 128 { 4 } else { 1000 },
        max_data_segments: 4,
        max_element_segments: 4,
        max_elements: 8,
        max_instructions: 400,
        disallow_traps: entropy[3] > 192,
        // Control instructions make most of what follows them unreachable.
        allowed_instructions: match entropy[4] % 3 {
            0 => InstructionKinds::all(),
            1 => InstructionKinds::new(&[
                Numeric, Vector, Reference, Parametric, Variable, Table, Memory,
            ]),
            _ => InstructionKinds::new(&[
                NumericInt, Reference, Parametric, Variable, Table, MemoryInt,
            ]),
        },
        gc_enabled: false,
        exceptions_enabled: false,
        threads_enabled: false,
        memory64_enabled: false,
        wide_arithmetic_enabled: false,
        ..Config::default()
    };
    let module = wasm_smith::Module::new(config, &mut arbitrary::Unstructured::new(&entropy));
    let (original, mut allowed) = (module.ok()?.to_bytes(), wasm_encoder::Module::new());
    OnlyFunctions.parse_core_module(&mut allowed, wasmparser::Parser::new(0), &original).unwrap();
    Some(allowed.finish())
}

#[test]
fn no_random_module_is_rejected() {
    let wanted =
        std::env::var("BERTH_RANDOM_MODULES").map_or(USUAL_COUNT, |count| count.parse().unwrap());
    let (mut tried, mut code_bytes, mut rejected) = (0, 0, Vec::new());
    // Some seeds give no module, and a deploy refuses a few for their size. Those do not count.
    for seed in 0..2 * wanted {
        let Some(wasm) = generate(seed) else { continue };
        let generation = seed as usize / 6 % (EXTENSIONS.len() + 1);
        for layout in LAYOUTS {
            match verdict(layout, generation, &wasm) {
                Some(Ok(checked)) => code_bytes += checked.code_bytes,
                Some(Err(rejection)) => {
                    rejected.push(format!("seed {seed}, {layout:?}: {rejection}"))
                }
                None => break,
            }
            tried += u32::from(layout == LAYOUTS[0]);
        }
        if tried == wanted {
            break;
        }
    }
    println!("{tried} modules, {code_bytes} bytes of machine code");
    assert!(rejected.is_empty(), "{} rejected:\n{}", rejected.len(), rejected.join("\n"));
    assert_eq!(tried, wanted);
    assert!(code_bytes > wanted as usize * 1000, "the modules are too small to show anything");
}
