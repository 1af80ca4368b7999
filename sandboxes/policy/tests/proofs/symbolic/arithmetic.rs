//! The meaning of the instructions that only turn operands into a result.

use wasmparser::Operator::{self, *};

use super::Unsupported;
use super::formula::{Formula, Term};

/// The lowest `from` bits of `value`, widened to `to` by `how`.
pub fn resize(formula: &mut Formula, value: Term, from: u32, how: &str, to: u32) -> Term {
    formula.number(to, format!("((_ {how} {}) ((_ extract {} 0) {value}))", to - from, from - 1))
}

enum Meaning {
    Constant(u64, u32),
    Binary(&'static str),
    Shift(&'static str),
    Compare(&'static str),
    Resize(u32, &'static str, u32),
    IsZero,
    Choose,
}

fn meaning(operator: &Operator) -> Result<Meaning, Unsupported> {
    use Meaning::*;
    Ok(match operator {
        I32Const { value } => Constant(value.cast_unsigned().into(), 32),
        I64Const { value } => Constant(value.cast_unsigned(), 64),
        I32Add | I64Add => Binary("bvadd"),
        I32Sub | I64Sub => Binary("bvsub"),
        I32Mul | I64Mul => Binary("bvmul"),
        I32And | I64And => Binary("bvand"),
        I32Or | I64Or => Binary("bvor"),
        I32Xor | I64Xor => Binary("bvxor"),
        I32Shl | I64Shl => Shift("bvshl"),
        I32ShrU | I64ShrU => Shift("bvlshr"),
        I32ShrS | I64ShrS => Shift("bvashr"),
        I32Eq | I64Eq => Compare("="),
        I32Ne | I64Ne => Compare("distinct"),
        I32LtU | I64LtU => Compare("bvult"),
        I32LeU | I64LeU => Compare("bvule"),
        I32GtU | I64GtU => Compare("bvugt"),
        I32GeU | I64GeU => Compare("bvuge"),
        I32LtS | I64LtS => Compare("bvslt"),
        I32LeS | I64LeS => Compare("bvsle"),
        I32GtS | I64GtS => Compare("bvsgt"),
        I32GeS | I64GeS => Compare("bvsge"),
        I32WrapI64 => Resize(32, "zero_extend", 32),
        I64ExtendI32U => Resize(32, "zero_extend", 64),
        I64ExtendI32S => Resize(32, "sign_extend", 64),
        I32Eqz | I64Eqz => IsZero,
        Select => Choose,
        unknown => return Err(Unsupported(format!("{unknown:?}"))),
    })
}

/// Takes the operands from `stack`, and leaves the result there.
pub fn apply(
    operator: &Operator,
    stack: &mut Vec<Term>,
    formula: &mut Formula,
) -> Result<(), Unsupported> {
    let mut pop = || stack.pop().unwrap();
    let (one, zero) = (Term::Constant(1, 32), Term::Constant(0, 32));
    let result = match meaning(operator)? {
        Meaning::Constant(value, bits) => Term::Constant(value, bits),
        Meaning::Binary(name) => {
            let (right, left) = (pop(), pop());
            formula.number(left.bits(), format!("({name} {left} {right})"))
        }
        Meaning::Shift(name) => {
            let (count, value) = (pop(), pop());
            // Wasm takes the count modulo the width, and SMT-LIB does not.
            let mask = Term::Constant((value.bits() - 1).into(), value.bits());
            formula.number(value.bits(), format!("({name} {value} (bvand {count} {mask}))"))
        }
        Meaning::Compare(name) => {
            let (right, left) = (pop(), pop());
            formula.number(32, format!("(ite ({name} {left} {right}) {one} {zero})"))
        }
        Meaning::Resize(from, how, to) => resize(formula, pop(), from, how, to),
        Meaning::IsZero => {
            let is_zero = formula.is_zero(pop());
            formula.choose(is_zero, one, zero)
        }
        Meaning::Choose => {
            let (is_zero, second, first) = (formula.is_zero(pop()), pop(), pop());
            formula.choose(is_zero, second, first)
        }
    };
    stack.push(result);
    Ok(())
}
