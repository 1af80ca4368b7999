//! Runs the `z3` program.

use std::io::{Seek, Write};
use std::process::Command;

/// Only ends a proof that has gone astray: none takes nearly this long, even on a busy machine.
const TIMEOUT_SECONDS: u32 = 300;

/// Flattening would undo the sharing between the conditions of a loop's turns.
const TACTIC: &str = "(using-params (then simplify solve-eqs simplify bit-blast sat) :flat false)";

/// All that Z3 prints for `script`. It carries on after a command that it rejects, and could then
/// answer some other question, so a caller must account for every line.
pub fn z3(script: &str) -> String {
    // A file on its standard input cannot fill up, as a pipe would while Z3 waits to print.
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(script.as_bytes()).unwrap();
    input.rewind().unwrap();
    let output = Command::new("z3")
        .args(["-in", "-smt2", &format!("-T:{TIMEOUT_SECONDS}")])
        .stdin(input)
        .output()
        .expect("the proofs need `z3` on PATH: run scripts/test, or `apt-get install z3`");
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

/// Some model of `script`, on one line, if it has one.
pub fn model(script: &str) -> Option<String> {
    let printed = z3(&format!("{script}\n(check-sat-using {TACTIC})\n(get-model)"));
    match Vec::from_iter(printed.lines().map(str::trim)).as_slice() {
        ["unsat", refusal] if refusal.contains("model is not available") => None,
        ["sat", model @ ..] if !printed.contains("(error") => Some(model.join(" ")),
        _ => panic!("z3 did not decide: {printed}"),
    }
}
