//! Turns a Wasm module into an SMT-LIB term that says what it does on every input.
//!
//! It computes nothing itself, not even on constants: all arithmetic is left to the solver.

mod arithmetic;
mod control;
mod formula;
mod memory;
mod module;

use self::control::Machine;
use self::formula::{Formula, Term};
use self::memory::Memory;
use self::module::Module;
use crate::signature::{PATH_BYTES, Predicate, Type};

/// Where a path is put: far below what the predicates use of their stack, and not null.
const PATH_ADDRESS: u64 = 0x1000;

/// Something in the module whose meaning the evaluator does not know.
#[derive(Debug, PartialEq)]
pub struct Unsupported(pub String);

/// The two words in which the shim takes the parameter `name`.
fn words(name: &str, kind: Type, formula: &mut Formula, memory: &mut Memory) -> [Term; 2] {
    let mut part = |from: u32, bits: u32, width: u32| {
        let part = format!("((_ extract {} {from}) {name})", from + bits - 1);
        formula.number(width, format!("((_ zero_extend {}) {part})", width - bits))
    };
    match kind {
        Type::U128 => [part(0, 64, 64), part(64, 64, 64)],
        Type::Path => {
            let len = part(8 * PATH_BYTES, 8, 64);
            let bytes: Vec<_> = (0..PATH_BYTES).map(|at| part(8 * at, 8, 8)).collect();
            for (at, byte) in (0..).zip(bytes) {
                let counts = formula.condition(format!("(bvult (_ bv{at} 64) {len})"));
                memory.give(counts, Term::Constant(PATH_ADDRESS + at, 32), byte);
            }
            [Term::Constant(PATH_ADDRESS, 64), len]
        }
        _ => [part(0, kind.bits(), 64), Term::Constant(0, 64)],
    }
}

/// A term over the predicate's parameters, of three bits: from the highest, whether it traps, whether
/// it is still running when the evaluator gives up, and its answer.
///
/// It is not a `define-fun`, because Z3 takes far longer to expand one this big than to solve it.
pub fn evaluate(wasm: &[u8], predicate: &Predicate) -> Result<String, Unsupported> {
    let module = Module::read(wasm)?;
    let (mut formula, mut memory) = (Formula::default(), Memory::below(module.stack_top));
    let mut arguments = Vec::new();
    for &(name, kind) in predicate.parameters {
        arguments.extend(words(name, kind, &mut formula, &mut memory));
    }
    let mut machine = Machine::new(&module, formula, memory);
    let answer = machine.run(arguments)?;
    let Machine { formula, traps, unfinished, .. } = machine;
    let outcome = format!(
        "(concat (ite {traps} #b1 #b0) (ite {unfinished} #b1 #b0) (ite (= {answer} #x00000000) #b0 #b1))"
    );
    Ok(formula.around(&outcome))
}
