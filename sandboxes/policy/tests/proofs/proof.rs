//! Looks for an input on which a compiled predicate traps, runs on, or breaks a statement.

use crate::compile::compile;
use crate::signature::{PATH_BYTES, Predicate, Type};
use crate::solver::model;
use crate::symbolic::{Unsupported, evaluate};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Traps,
    Unfinished,
    WrongAnswer,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Proved,
    /// With the counterexample, as Z3 prints it.
    Refuted(Cause, String),
    Unsupported(Unsupported),
}

fn specifications() -> String {
    // Quantifiers over a path's positions are written out, which keeps the logic decidable.
    let (mut sum, mut climbs) = ("#x00".to_owned(), "false".to_owned());
    for at in 0..PATH_BYTES {
        sum = format!("(bvadd {sum} (step path (_ bv{at} 8)))");
        climbs = format!("(or {climbs} (bvslt {sum} #x00))");
    }
    let path = include_str!("spec/path.smt2")
        .replace("$BITS", &Type::Path.bits().to_string())
        .replace("$BYTES", &PATH_BYTES.to_string())
        .replace("$PADDING", &(8 * PATH_BYTES).to_string())
        .replace("$SOME_SUM_OF_FIRST_STEPS_IS_NEGATIVE", &climbs);
    [include_str!("spec/memory.smt2"), include_str!("spec/address.smt2"), &path].concat()
}

/// `statement` is SMT-LIB over the predicate's parameters and its `answer`.
pub fn prove(source: &str, predicate: &Predicate, statement: &str) -> Verdict {
    let outcome = match evaluate(&compile(source, predicate), predicate) {
        Ok(outcome) => outcome,
        Err(unsupported) => return Verdict::Unsupported(unsupported),
    };
    let mut script = specifications();
    for (name, kind) in predicate.parameters {
        script += &format!("(declare-const {name} (_ BitVec {}))\n", kind.bits());
        if *kind == Type::Path {
            script += &format!("(assert (is-path {name}))\n");
        }
    }
    script += &format!(
        "(declare-const traps Bool) (declare-const unfinished Bool) (declare-const answer Bool)
         (assert (let ((outcome {outcome}))
           (and (= traps (= ((_ extract 2 2) outcome) #b1))
                (= unfinished (= ((_ extract 1 1) outcome) #b1))
                (= answer (= ((_ extract 0 0) outcome) #b1)))))
         (assert (or traps unfinished (not {statement})))"
    );
    match model(&script) {
        None => Verdict::Proved,
        Some(values) if values.contains("traps () Bool true") => {
            Verdict::Refuted(Cause::Traps, values)
        }
        Some(values) if values.contains("unfinished () Bool true") => {
            Verdict::Refuted(Cause::Unfinished, values)
        }
        Some(values) => Verdict::Refuted(Cause::WrongAnswer, values),
    }
}
