//! Rewrites one instruction of 64-bit code, with the guards that it needs. Swivel differs only in its branches.

use anyhow::{Result, ensure};
use berth_native::Scheme;
use berth_native::abi::{CALLS, TABLE};

use super::instruction::Instruction;
use super::operand::{confine, is_absolute, is_bare, is_memory, is_short, narrow};
use super::output::Output;
use super::swivel;
use crate::native::Target;

pub(super) const MASK: &str = "andl $-32, %r11d; addq %r14, %r11";
const REBASE: &str = "leaq (%rsp,%r14), %rsp";

/// Says whether it has dealt with `next` too.
pub(super) fn rewrite(
    output: &mut Output,
    target: Target,
    this: &Instruction<'_>,
    next: Option<&Instruction<'_>>,
) -> Result<bool> {
    let (scheme, mut this) = (target.scheme, this.clone());
    if scheme == Scheme::SwivelAslr {
        // The code moves, and the data does not.
        this.operands
            .iter_mut()
            .for_each(|operand| *operand = operand.strip_suffix("(%rip)").unwrap_or(operand));
    }
    let (this, is_swivel) = (&this, scheme.is_swivel());
    let pair = next.and_then(|next| Some((next, pair(scheme, this, next)?)));
    match &pair {
        Some((next, both)) => next.refuse_the_impossible(target).map(|()| output.together(both))?,
        None if is_swivel && swivel::transfer(output, scheme, this)? => {}
        None if transfer(output, this) => {}
        None if names_stack(this) => stack(output, this)?,
        None => other(output, this),
    }
    Ok(pair.is_some())
}

/// How far into the table of runtime calls an address is, if it is in that.
pub(super) fn entry(address: &str) -> Option<usize> {
    address.parse::<usize>().ok()?.checked_sub(TABLE).filter(|&offset| offset < 8 * CALLS.len())
}

fn names_stack(this: &Instruction<'_>) -> bool {
    this.operands.iter().any(|operand| stand_in(operand).is_some())
}

/// With each access confined.
pub(super) fn plain(name: &str, operands: &[&str]) -> String {
    let prefix = if operands.iter().any(|operand| is_bare(operand)) { "addr32 " } else { "" };
    format!(
        "{prefix}{name} {}",
        Vec::from_iter(operands.iter().map(|operand| confine(operand))).join(", ")
    )
}

/// Says whether it was a jump, a call or a return.
fn transfer(output: &mut Output, this: &Instruction<'_>) -> bool {
    let (is_call, target) = (this.is("call"), this.target());
    match target.strip_prefix('*') {
        _ if this.is("ret") => {
            output.line("popq %r11");
            output.together(&format!("{MASK}; pushq %r11; ret"));
        }
        _ if is_call && this.is_direct_branch() => output.call(5, &format!("call {target}")),
        _ if this.is_direct_branch() => output.line(&format!("{} {target}", this.name)),
        Some(address) if is_call && entry(address).is_some() => {
            output.call(7, &format!("call {target}"))
        }
        Some(pointer) if is_call || this.is("jmp") => {
            output.line(&plain("movl", &[&narrow(pointer), "%r11d"]));
            if is_call {
                output.call(10, &format!("{MASK}; call *%r11"));
            } else {
                output.together(&format!("{MASK}; jmp *%r11"));
            }
        }
        _ => return false,
    }
    true
}

fn stack(output: &mut Output, this: &Instruction<'_>) -> Result<()> {
    let stem = ["mov", "lea", "add", "sub", "and"].into_iter().find(|stem| this.is(stem));
    match (stem, &this.operands[..]) {
        (Some("lea"), [address, "%rsp"]) => {
            output.together(&format!("leal {address}, %esp; {REBASE}"))
        }
        (Some(stem), [source, "%rsp"]) => {
            let change = plain(&format!("{stem}l"), &[&narrow(source), "%esp"]);
            output.together(&format!("{change}; {REBASE}"));
        }
        // GCC's short ways to align it to 256 bytes, and to 64 KiB.
        (_, [source, low @ ("%spl" | "%sp")])
            if (this.is("mov") && *source == "$0") || (this.is("xor") && source == low) =>
        {
            let mask = if *low == "%spl" { -256 } else { -65_536 };
            output.together(&format!("andl ${mask}, %esp; {REBASE}"));
        }
        (Some("mov"), ["%rsp", to]) if !is_memory(to) && narrow(to) != *to => {
            output.line(&format!("movl %esp, {}", narrow(to)))
        }
        (_, operands) => {
            let only_reads = ["cmp", "test", "push"].iter().any(|stem| this.is(stem));
            let is_last = operands.last().is_some_and(|last| stand_in(last).is_some());
            ensure!(
                only_reads || !(is_last || this.is("xchg")),
                "only mov, lea, add, sub and `and` may change %rsp"
            );
            let operands = operands.iter().map(|&operand| stand_in(operand).unwrap_or(operand));
            output.line("movl %esp, %r11d");
            output.line(&plain(this.name, &Vec::from_iter(operands)));
        }
    }
    Ok(())
}

fn other(output: &mut Output, this: &Instruction<'_>) {
    let repeat = if this.repeats { "rep " } else { "" };
    match this.operands[..] {
        [] if this.is("leave") => {
            output.together(&format!("movl %ebp, %esp; {REBASE}"));
            output.line("popq %rbp");
        }
        [] if this.is("stos") || this.is("movs") => {
            let pointers = if this.is("movs") { &["si", "di"][..] } else { &["di"] };
            let guards = pointers
                .iter()
                .map(|name| format!("movl %e{name}, %e{name}; leaq (%r14,%r{name}), %r{name}; "));
            output.together(&format!("{}{repeat}{}", String::from_iter(guards), this.name));
            pointers.iter().for_each(|name| output.line(&format!("movl %e{name}, %e{name}")));
        }
        [address, to] if this.is("lea") && is_absolute(address) => {
            output.line(&format!("lea {address}, {}", narrow(to)))
        }
        [address, to] if this.is("lea") => output.line(&format!("{} {address}, {to}", this.name)),
        [one, other] if this.is("xchg") && (is_memory(one) || is_memory(other)) => {
            let (memory, register) = if is_memory(one) { (one, other) } else { (other, one) };
            let scratch = scratch_like(register);
            for operands in [[memory, scratch], [register, memory], [scratch, register]] {
                output.line(&plain("mov", &operands));
            }
        }
        ref operands => output.line(&format!("{repeat}{}", plain(this.name, operands))),
    }
}

/// Two instructions that gain from having no padding between them.
fn pair(scheme: Scheme, this: &Instruction<'_>, next: &Instruction<'_>) -> Option<String> {
    match (&this.operands[..], &next.operands[..]) {
        // The `pop` faults if the stack pointer has left the slot, so that needs no guard.
        ([distance, "%rsp"], _)
            if this.is("add")
                && scheme == Scheme::Lfi
                && distance
                    .strip_prefix('$')
                    .is_some_and(|number| is_short(number) && !number.starts_with('-')) =>
        {
            match next.operands[..] {
                [to] if next.is("pop") && !is_memory(to) && to != "%rsp" => {
                    Some(format!("addq {distance}, %rsp; popq {to}"))
                }
                _ => None,
            }
        }
        // The processor fuses these.
        (operands, [target])
            if (this.is("cmp") || this.is("test"))
                && scheme != Scheme::SwivelDet
                && !names_stack(this)
                && next.name.starts_with('j')
                && next.is_direct_branch() =>
        {
            Some(format!("{}; {} {target}", plain(this.name, operands), next.name))
        }
        _ => None,
    }
}

/// What is read in place of this part of the stack pointer, which the verifier lets be named only as `%esp`.
fn stand_in(operand: &str) -> Option<&'static str> {
    match operand {
        "%rsp" => Some("%r11"),
        "%sp" => Some("%r11w"),
        "%spl" => Some("%r11b"),
        _ => None,
    }
}

/// The part of `%r11` that is as wide as `register`.
fn scratch_like(register: &str) -> &'static str {
    match register.as_bytes() {
        _ if narrow(register) != register => "%r11",
        [b'%', b'e', ..] | [b'%', b'r', .., b'd'] => "%r11d",
        [.., b'l' | b'b'] => "%r11b",
        _ => "%r11w",
    }
}
