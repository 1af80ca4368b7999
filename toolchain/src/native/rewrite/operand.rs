//! Operands in AT&T's syntax.

use berth_native::x86::MAX_DISPLACEMENT;

/// At the commas that are outside brackets.
pub(super) fn split(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_end = |letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth == 0
    };
    text.split(is_end).map(str::trim).filter(|operand| !operand.is_empty()).collect()
}

pub(super) fn is_memory(operand: &str) -> bool {
    !operand.starts_with(['$', '%', '{'])
}

/// The low half of a register of 64 bits. Anything else stays as it is.
pub(super) fn narrow(operand: &str) -> String {
    match operand.strip_prefix("%r") {
        Some(number) if number.parse::<u8>().is_ok() => format!("{operand}d"),
        Some(name @ ("ax" | "bx" | "cx" | "dx" | "si" | "di" | "bp" | "sp")) => format!("%e{name}"),
        _ => operand.to_owned(),
    }
}

/// The displacement, and what is in the brackets: a base, an index and a scale.
fn parts(operand: &str) -> (&str, Vec<&str>) {
    let inner = operand.strip_suffix(')').and_then(|rest| rest.rsplit_once('('));
    match inner.filter(|(_, inner)| inner.contains('%')) {
        Some((displacement, inner)) => (displacement, inner.split(',').map(str::trim).collect()),
        None => (operand, Vec::new()),
    }
}

/// Whether the address that it stands for would have the slot's base in it.
pub(super) fn is_absolute(operand: &str) -> bool {
    matches!(parts(operand).1[..], ["%rsp" | "%rip", ..])
}

/// Whether it needs the prefix for a 32-bit address spelled out, having no register to imply it.
pub(super) fn is_bare(operand: &str) -> bool {
    is_memory(operand) && parts(operand).1.is_empty()
}

pub(super) fn is_short(number: &str) -> bool {
    number.parse::<i64>().is_ok_and(|number| number.unsigned_abs() <= MAX_DISPLACEMENT)
}

/// An access to memory as the verifier allows it. Any other operand stays as it is.
pub(super) fn confine(operand: &str) -> String {
    if !is_memory(operand) {
        return operand.to_owned();
    }
    let (displacement, registers) = parts(operand);
    match registers[..] {
        [] => format!("%gs:{operand}"),
        ["%rip"] => operand.to_owned(),
        ["%rsp"] if displacement.is_empty() || is_short(displacement) => operand.to_owned(),
        _ => format!(
            "%gs:{displacement}({})",
            Vec::from_iter(registers.into_iter().map(narrow)).join(",")
        ),
    }
}
