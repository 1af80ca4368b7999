//! Rewrites GCC's assembly so that it keeps the verifier's rules.
//!
//! Every pointer that the program sees is an offset in its slot. Only `%rsp` and return addresses have the
//! slot's base too, and it is taken off whatever is worked out from `%rsp`.

mod instruction;
mod operand;
mod output;
mod seg32;
mod statement;
mod swivel;
mod window;

use std::collections::HashSet;
use std::fmt::Write;

use anyhow::{Context, Result};

use self::instruction::Instruction;
use self::output::Output;
use self::statement::Statement;
use super::Target;

/// For a cache of its output to tell one rewriter from another.
pub(super) const SOURCES: [&str; 8] = [
    include_str!("mod.rs"),
    include_str!("instruction.rs"),
    include_str!("operand.rs"),
    include_str!("output.rs"),
    include_str!("seg32.rs"),
    include_str!("statement.rs"),
    include_str!("swivel.rs"),
    include_str!("window.rs"),
];

/// Follows the directives that choose a section.
#[derive(Default)]
struct Sections<'a> {
    current: &'a str,
    previous: &'a str,
    pushed: Vec<&'a str>,
}

impl<'a> Sections<'a> {
    /// Says whether it was one of them.
    fn follow(&mut self, name: &'a str, arguments: &'a str) -> bool {
        let named = arguments.split(',').next().unwrap_or_default().trim().trim_matches('"');
        let next = match name {
            ".text" | ".data" | ".bss" => name,
            ".section" => named,
            ".previous" => self.previous,
            ".popsection" => self.pushed.pop().unwrap_or_default(),
            ".pushsection" => {
                self.pushed.push(self.current);
                named
            }
            _ => return false,
        };
        self.previous = std::mem::replace(&mut self.current, next);
        true
    }

    fn is_code(&self) -> bool {
        self.current.is_empty() || self.current.starts_with(".text")
    }

    fn is_loaded(&self) -> bool {
        !self.current.starts_with(".debug") && self.current != ".eh_frame"
    }
}

/// The labels that an indirect jump may reach: all that are named other than by a direct branch.
fn taken<'a>(statements: &[Statement<'a>]) -> HashSet<&'a str> {
    let (mut sections, mut all) = (Sections::default(), HashSet::new());
    for statement in statements {
        let text = match *statement {
            Statement::Directive(name, arguments) if sections.follow(name, arguments) => continue,
            Statement::Directive(
                ".size" | ".type" | ".string" | ".ascii" | ".file" | ".loc",
                _,
            ) => continue,
            Statement::Directive(_, arguments) if sections.is_loaded() => arguments,
            Statement::Instruction(text) if !Instruction::parse(text).is_direct_branch() => text,
            _ => continue,
        };
        let words = text.split(|letter: char| !statement::is_in_name(letter));
        all.extend(words.map(|word| word.trim_start_matches('$')).filter_map(|word| {
            // `1f` and `1b` are the labels `1`, and any other number is just that.
            let is_number = word.starts_with(|first: char| first.is_ascii_digit());
            if is_number { word.strip_suffix(['f', 'b']) } else { Some(word) }
        }));
    }
    all
}

pub(super) fn rewrite(target: Target, assembly: &str) -> Result<String> {
    let statements = statement::split(assembly);
    let (taken, mut sections) = (taken(&statements), Sections::default());
    let (mut output, mut function, mut starts_block) = (Output::new(), "", false);
    let mut rest = statements.iter().peekable();
    while let Some(statement) = rest.next() {
        match *statement {
            Statement::Label(name) => {
                if sections.is_code() && taken.contains(name) {
                    output.align();
                }
                if !name.starts_with(|first: char| first == '.' || first.is_ascii_digit()) {
                    function = name;
                }
                starts_block |= sections.is_code();
                writeln!(output.text, "{name}:")?;
            }
            Statement::Directive(name, arguments) => {
                writeln!(output.text, "{name} {arguments}")?;
                if sections.follow(name, arguments) {
                    output.enter(sections.current);
                }
            }
            Statement::Instruction(text) => {
                if let Some(text) = text.strip_prefix("verbatim ") {
                    output.line(text);
                    continue;
                }
                if std::mem::take(&mut starts_block) && target.is_fenced {
                    output.line("lfence");
                }
                let next = match rest.peek() {
                    Some(Statement::Instruction(next)) => Some(Instruction::parse(next)),
                    _ => None,
                };
                let this = Instruction::parse(text);
                let took_next = rewrite_one(&mut output, target, &this, next.as_ref());
                let took_next = took_next.with_context(|| format!("`{text}`, in {function}"))?;
                let last = next.as_ref().filter(|_| took_next).unwrap_or(&this);
                starts_block = last.condition().is_some() || last.is("call");
                rest.next_if(|_| took_next);
            }
        }
    }
    Ok(output.text)
}

/// Says whether it has dealt with `next` too.
fn rewrite_one(
    output: &mut Output,
    target: Target,
    this: &Instruction<'_>,
    next: Option<&Instruction<'_>>,
) -> Result<bool> {
    this.refuse_the_impossible(target)?;
    match this.stand_in() {
        Some(text) => output.line(&text),
        None if target.scheme.bits() == 32 => seg32::rewrite(output, this)?,
        None => return window::rewrite(output, target, this, next),
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use berth_native::Scheme;

    use super::*;

    #[test]
    fn a_prefix_on_a_line_of_its_own_is_kept_or_refused() {
        let lfi = |text| rewrite(Scheme::Lfi.into(), text);
        for text in ["rep\n\tmovsb", "rep;\n movsb"] {
            assert_eq!(lfi(text).unwrap(), lfi("rep movsb").unwrap());
            assert!(rewrite(Scheme::SwivelDet.into(), text).is_err());
        }
        assert!(lfi("rep # why\n movsb").is_err());
    }

    #[test]
    fn fuzz_assembly() {
        let examples = [
            ".text\nmain: pushq %rbp; movq %rsp, %rbp # why\nsubq $4096, %rsp\nleave\nret\n",
            "1: movl 8(%rax,%rbx,4), %ecx\ncmpl $1, %ecx\njne 1b\ncall *%rax\njmp *.L4(,%rdi,8)\n",
            ".pushsection .rodata\n.L4: .quad 1f\n.string \"a;\\\"b\"\n.popsection\n/* c */ x = 1\nrep stosq\n",
            "leaq 16(%rsp), %rdi\nmovq x(%rip), %rax\nlock xaddl %eax, (%rdx)\nvmovdqu %ymm0, -32(%rbp)\n",
            "pushl %ebp\nmovl 4(%esp), %eax\ncall f\njmp *%eax\nret $4\n",
        ];
        berth_fuzz::run(&examples, |input| {
            let text = String::from_utf8_lossy(input);
            let rewritten = Scheme::ALL.map(|scheme| rewrite(scheme.into(), &text).ok());
            assert!(rewritten.iter().flatten().all(|output| output.len() < 200 * (text.len() + 9)));
            rewritten.iter().any(Option::is_some)
        });
    }
}
