//! Swivel's branches: return addresses on their own stack, and for `swivel-det` an indirect jump for each
//! conditional one.

use anyhow::{Result, ensure};
use berth_native::Scheme;
use berth_native::abi::SWIVEL_TABLE;

use super::instruction::Instruction;
use super::operand::narrow;
use super::output::Output;
use super::window::{MASK, entry, plain};

/// Says whether it was one that differs from `lfi`'s.
pub(super) fn transfer(
    output: &mut Output,
    scheme: Scheme,
    this: &Instruction<'_>,
) -> Result<bool> {
    let (target, is_det) = (this.target(), scheme == Scheme::SwivelDet);
    ensure!(
        !(is_det && this.repeats && (this.is("stos") || this.is("movs"))),
        "a repeated instruction is a conditional branch. Use memcpy or memset"
    );
    match (this.condition(), target.strip_prefix('*')) {
        _ if this.is("ret") => {
            output.line("popq %r11");
            output.together("movq (%r15), %r11; leaq 8(%r15), %r15; jmp *%r11");
        }
        (_, pointer) if this.is("call") => call(output, scheme, target, pointer),
        (_, Some(pointer)) if this.is("jmp") => {
            load(output, scheme, pointer);
            output.together(&format!("{MASK}; jmp *%r11"));
        }
        (Some(condition), _) if is_det => {
            let next = output.new_label();
            output.together(&format!("leaq {next}(%rip), %r11; leaq {target}(%rip), %r12; cmov{condition} %r12, %r11; jmp *%r11"));
            output.line(&format!("{next}:"));
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn call(output: &mut Output, scheme: Scheme, target: &str, pointer: Option<&str>) {
    let next = output.new_label();
    if let Some(offset) = pointer.and_then(entry) {
        output.together(&format!("leaq {next}(%rip), %r11; jmp *{}", SWIVEL_TABLE + offset));
    } else {
        output.together(&format!(
            "leaq {next}(%rip), %r11; movq %r11, -8(%r15); leaq -8(%r15), %r15"
        ));
        pointer.inspect(|pointer| load(output, scheme, pointer));
        // The callee finds its arguments as if the return address were here.
        output.line("pushq %rax");
        match pointer {
            Some(_) => output.together(&format!("{MASK}; jmp *%r11")),
            None => output.line(&format!("jmp {target}")),
        }
    }
    // `longjmp` comes back through a pointer.
    if target.ends_with("setjmp") {
        output.align();
    }
    output.line(&format!("{next}:"));
}

/// A pointer to code is its link-time address.
fn load(output: &mut Output, scheme: Scheme, pointer: &str) {
    output.line(&plain("movl", &[&narrow(pointer), "%r11d"]));
    if scheme == Scheme::SwivelAslr {
        output.line(&plain("addl", &["__berth_shift", "%r11d"]));
    }
}
