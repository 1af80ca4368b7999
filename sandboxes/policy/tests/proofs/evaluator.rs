//! Tests the evaluator: it agrees with the native predicates, and what it cannot follow is not proved.

use std::collections::BTreeSet;

use crate::claims::PROVED;
use crate::compile::{SOURCE, compile, mutant};
use crate::native;
use crate::proof::{Cause, Verdict, prove};
use crate::signature::{PATH_BYTES, Predicate, RANGE_FITS, STAYS_BENEATH, Type};
use crate::solver::{model, z3};
use crate::symbolic::evaluate;

const SEED: u64 = 0x0062_6572_7468;
const SAMPLES: usize = 100;

/// Knuth's linear congruential generator, so that the inputs never change with a dependency.
struct Random(u64);

/// One argument. A path is its bytes, and anything else is a number.
#[derive(Debug, Default)]
struct Value {
    number: u128,
    path: Vec<u8>,
}

impl Random {
    fn below(&mut self, bound: u32) -> u32 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 32) as u32 % bound
    }

    fn pick<T: Copy>(&mut self, from: &[T]) -> T {
        from[self.below(from.len().try_into().unwrap()) as usize]
    }

    fn bits(&mut self, bits: u32) -> u128 {
        (0..bits).fold(0, |number, _| number << 1 | u128::from(self.below(2)))
    }

    /// Uniform values would nearly all take the same branch, so these crowd around the edges.
    fn value(&mut self, kind: Type) -> Value {
        let (bits, some) = (kind.bits(), self.below(kind.bits().min(34) + 1));
        let number = match kind {
            Type::Path => {
                let path = (0..self.below(PATH_BYTES + 1)).map(|_| self.pick(b"....///a\xff"));
                return Value { number: 0, path: path.collect() };
            }
            Type::U128 => {
                let v4 = self.pick(&[0, 0x0808_0808, 0x7f00_0001, 0xac10_0000, 0xe000_0000]);
                let (mapped, nat64) = (0xffff << 32 | v4, 0x64_ff9b << 96 | v4);
                let near = self.pick(&[0, mapped, mapped, nat64, 0x2001 << 112, 0xff << 120]);
                let noise = self.pick(&[0, 0, some, 112]);
                near ^ self.bits(noise)
            }
            Type::U16 => self.pick(&[0, 443, 443, 0xffff]),
            _ => {
                let (any, small) = (self.bits(some), self.below(132).into());
                self.pick(&[any, any, small, !small]) & u128::MAX >> (128 - bits)
            }
        };
        Value { number, path: Vec::new() }
    }
}

impl Value {
    fn literal(&self, kind: Type) -> String {
        if kind != Type::Path {
            return format!("(_ bv{} {})", self.number, kind.bits());
        }
        // Dots past the end would change the answer of code that read them.
        let byte = |at| format!("{:02x}", self.path.get(at).unwrap_or(&b'.'));
        let bytes: String = (0..PATH_BYTES as usize).rev().map(byte).collect();
        format!("#x{:02x}{bytes}", self.path.len())
    }

    fn get<T: TryFrom<u128>>(&self) -> T {
        T::try_from(self.number).ok().unwrap()
    }
}

fn natively(name: &str, arguments: &[Value]) -> bool {
    match (name, arguments) {
        ("range_fits", [a, b, c]) => native::range_fits(a.get(), b.get(), c.get()),
        ("array_fits", [a, b, c, d]) => native::array_fits(a.get(), b.get(), c.get(), d.get()),
        ("iovec_fits", [a, b, c, d]) => native::iovec_fits(a.get(), b.get(), c.get(), d.get()),
        ("stays_beneath", [a]) => native::stays_beneath(&a.path),
        ("covers", [a, b, c]) => native::covers(a.get(), b.get(), c.get()),
        ("is_unicast", [a]) => native::is_unicast(a.get()),
        ("is_public", [a]) => native::is_public(a.get()),
        ("reaches_admin", [a, b, c, d]) => {
            native::reaches_admin(a.get(), b.get(), c.get(), d.get())
        }
        ("may_connect", [a, b, c, d, e]) => {
            native::may_connect(a.get(), b.get(), c.get(), d.get(), e.number == 1)
        }
        _ => panic!("add {name} here"),
    }
}

fn assert_agrees(predicate: &Predicate) {
    let (name, mut random) = (predicate.name, Random(SEED));
    // The very formula that the proofs use, with every branch in it.
    let formula = evaluate(&compile(SOURCE, predicate), predicate).unwrap();
    let (mut script, mut samples) = (String::new(), Vec::new());
    for _ in 0..SAMPLES {
        let (mut arguments, mut bindings) = (Vec::new(), String::new());
        for &(parameter, kind) in predicate.parameters {
            let value = random.value(kind);
            bindings += &format!("({parameter} {})", value.literal(kind));
            arguments.push(value);
        }
        script += &format!("(simplify (let ({bindings}) {formula}))\n");
        samples.push(arguments);
    }
    let printed = z3(&script);
    assert_eq!(printed.lines().count(), SAMPLES, "{name}: {printed}");
    for (outcome, arguments) in printed.lines().zip(&samples) {
        let expected = if natively(name, arguments) { "#b001" } else { "#b000" };
        assert_eq!(outcome, expected, "{name}{arguments:x?}");
    }
    assert_eq!(BTreeSet::from_iter(printed.lines()).len(), 2, "{name} gave only one answer");
}

#[test]
fn the_formulas_give_the_native_answers_on_seeded_inputs() {
    let mut seen = BTreeSet::new();
    PROVED.iter().filter(|it| seen.insert(it.name)).for_each(|it| assert_agrees(it));
}

/// Tries to prove nothing more than that a mutant always returns.
fn returns(predicate: &Predicate, from: &str, to: &str) -> Verdict {
    prove(&mutant(from, to), predicate, "true")
}

#[test]
fn a_panic_fails_a_proof() {
    let verdict =
        returns(&RANGE_FITS, "u64::from(start) + u64::from(len)", "u64::from(start + len)");
    assert!(matches!(verdict, Verdict::Refuted(Cause::Traps, _)), "{verdict:?}");
}

#[test]
fn a_read_past_the_end_of_a_path_fails_a_proof() {
    let past = "Some(unsafe { &*path.as_ptr().add(path.len()) })";
    let verdict = returns(&STAYS_BENEATH, "path.first()", past);
    assert!(matches!(verdict, Verdict::Refuted(Cause::Traps, _)), "{verdict:?}");
}

#[test]
fn an_unfinished_loop_fails_a_proof() {
    let verdict = returns(&RANGE_FITS, "<= size", "<= { while start == 12345 {} size }");
    let Verdict::Refuted(Cause::Unfinished, values) = verdict else { panic!("{verdict:?}") };
    assert!(values.contains("start () (_ BitVec 32) #x00003039"), "{values}");
}

#[test]
fn an_unknown_instruction_fails_a_proof() {
    let verdict = returns(&RANGE_FITS, "<= size", "<= (size as f64 * 0.3) as u64");
    assert!(
        matches!(&verdict, Verdict::Unsupported(what) if what.0.contains("F64")),
        "{verdict:?}"
    );
}

#[test]
#[should_panic(expected = "unknown constant misspelt")]
fn a_command_that_z3_rejects_fails_a_proof() {
    model("(assert false) (assert misspelt)");
}

#[test]
#[should_panic(expected = "z3 did not decide: unknown")]
fn an_undecided_question_fails_a_proof() {
    model("(declare-const n Int) (assert (= (* n n) 2))");
}

#[test]
#[should_panic(expected = "exactly once")]
fn a_mutation_that_does_not_apply_fails_its_test() {
    mutant("text that the predicates lack", "");
}
