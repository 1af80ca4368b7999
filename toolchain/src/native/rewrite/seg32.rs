//! Rewrites one instruction of 32-bit code. Segments confine its accesses, so little but its branches change.

use anyhow::{Context, Result, ensure};

use super::instruction::Instruction;
use super::operand::is_memory;
use super::output::Output;

pub(super) fn rewrite(output: &mut Output, this: &Instruction<'_>) -> Result<()> {
    let is_call = this.is("call");
    match (this.target().strip_prefix('*'), &this.operands[..]) {
        _ if this.is("ret") => {
            output.together(&format!("andl $-32, (%esp); ret {}", this.target()))
        }
        (Some(register), _) if is_call || this.is("jmp") => {
            ensure!(
                !is_memory(register),
                "a jump or call through memory has no register to be masked in. Load its target first"
            );
            let masked = format!("andl $-32, {register}; {}", this.text());
            if is_call { output.call(5, &masked) } else { output.together(&masked) }
        }
        _ if is_call => output.call(5, &this.text()),
        (_, []) if this.is("leave") => output.line("movl %ebp, %esp; popl %ebp"),
        (_, &[register, memory] | &[memory, register]) if this.is("xchg") && is_memory(memory) => {
            exchange(output, register, memory)?
        }
        _ => output.line(&this.text()),
    }
    Ok(())
}

/// With no lock, by way of a register that neither operand has.
fn exchange(output: &mut Output, register: &str, memory: &str) -> Result<()> {
    let is_free = |letter: &char| {
        ["x", "l", "h"].iter().all(|end| !register.ends_with(&format!("{letter}{end}")))
            && !memory.contains(&format!("%e{letter}x"))
    };
    let letter = "abcd".chars().find(is_free).context("no register is free")?;
    let spare = match register.as_bytes() {
        [b'%', b'e', ..] => format!("%e{letter}x"),
        [.., b'l' | b'h'] => format!("%{letter}l"),
        _ => format!("%{letter}x"),
    };
    let memory = match memory {
        _ if memory.starts_with("(%esp") => format!("4{memory}"),
        _ if memory.contains("(%esp") => format!("4+{memory}"),
        _ => memory.to_owned(),
    };
    output.line(&format!("pushl %e{letter}x; mov {memory}, {spare}; mov {register}, {memory}; mov {spare}, {register}; popl %e{letter}x"));
    Ok(())
}
