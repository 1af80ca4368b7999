//! Linear memory, as a list of the bytes written and the condition under which each was.
//!
//! It is stricter than Wasm: reading a byte that nothing wrote, such as one past a path's end, or
//! writing anywhere but the top of the stack, counts as a trap.

use super::formula::{Formula, Term};

const STACK_BYTES: u32 = 4096;

struct Written {
    when: Term,
    address: Term,
    byte: Term,
}

pub struct Memory {
    stack_top: u32,
    /// In the order of any one run.
    written: Vec<Written>,
}

/// The address of a byte of an access, and whether it lies past 4 GiB, where Wasm traps.
fn locate(formula: &mut Formula, base: Term, offset: u64) -> (Term, Term) {
    let sum = formula.number(64, format!("(bvadd ((_ zero_extend 32) {base}) (_ bv{offset} 64))"));
    let address = formula.number(32, format!("((_ extract 31 0) {sum})"));
    (address, formula.condition(format!("(bvugt {sum} #x00000000ffffffff)")))
}

impl Memory {
    pub fn below(stack_top: u32) -> Self {
        Self { stack_top, written: Vec::new() }
    }

    pub fn give(&mut self, when: Term, address: Term, byte: Term) {
        self.written.push(Written { when, address, byte });
    }

    /// Returns the value, `bytes` wide, and whether the load traps.
    pub fn load(&self, formula: &mut Formula, base: Term, offset: u64, bytes: u32) -> (Term, Term) {
        let (mut value, mut traps) = (None::<Term>, Term::Truth(false));
        for at in 0..bytes {
            let (wanted, beyond) = locate(formula, base, offset + u64::from(at));
            let (mut found, mut known) = (Term::Constant(0, 8), Term::Truth(false));
            for Written { when, address, byte } in &self.written {
                let hit = formula.condition(format!("(and {when} (= {address} {wanted}))"));
                (found, known) = (formula.choose(hit, *byte, found), formula.either(hit, known));
            }
            traps = formula.condition(format!("(or {traps} {beyond} (not {known}))"));
            value = Some(value.map_or(found, |lower| {
                formula.number(lower.bits() + 8, format!("(concat {found} {lower})"))
            }));
        }
        (value.unwrap(), traps)
    }

    /// Writes all of `value`, and returns whether that traps.
    pub fn store(
        &mut self,
        formula: &mut Formula,
        when: Term,
        (base, offset): (Term, u64),
        value: Term,
    ) -> Term {
        let (lowest, top) = (self.stack_top - STACK_BYTES, self.stack_top);
        let mut traps = Term::Truth(false);
        for at in 0..value.bits() / 8 {
            let (address, beyond) = locate(formula, base, offset + u64::from(at));
            let byte =
                formula.number(8, format!("((_ extract {} {}) {value})", 8 * at + 7, 8 * at));
            self.give(when, address, byte);
            traps = formula.condition(format!(
                "(or {traps} {beyond} (bvult {address} (_ bv{lowest} 32)) (bvuge {address} (_ bv{top} 32)))"
            ));
        }
        traps
    }
}
