//! One instruction, as GCC or a program's own assembly has it.

use anyhow::{Result, bail, ensure};

use super::operand;
use crate::native::Target;

#[derive(Clone)]
pub(super) struct Instruction<'a> {
    pub repeats: bool,
    pub name: &'a str,
    pub operands: Vec<&'a str>,
}

impl<'a> Instruction<'a> {
    /// There is one thread, so a lock is dropped.
    pub fn parse(mut text: &'a str) -> Self {
        let mut repeats = false;
        loop {
            let (name, rest) = text.split_once([' ', '\t', '\n', ';']).unwrap_or((text, ""));
            match name {
                "rep" | "repz" | "repe" => repeats = true,
                "lock" | "notrack" => {}
                _ => return Self { repeats, name, operands: operand::split(rest) },
            }
            text = rest.trim_start_matches([' ', '\t', '\n', ';']);
        }
    }

    /// Whether it is `stem`, with or without a letter for its size.
    pub fn is(&self, stem: &str) -> bool {
        self.name.strip_prefix(stem).is_some_and(|size| ["", "b", "w", "l", "q"].contains(&size))
    }

    pub fn is_direct_branch(&self) -> bool {
        let is_direct = matches!(self.operands[..], [target] if !target.starts_with('*'));
        is_direct && (self.name.starts_with('j') || self.is("call"))
    }

    /// What it branches on, such as `ne`, if it is a conditional branch.
    pub fn condition(&self) -> Option<&'a str> {
        self.name.strip_prefix('j').filter(|_| self.is_direct_branch() && !self.is("jmp"))
    }

    /// The first operand, which for a branch is where it goes.
    pub fn target(&self) -> &'a str {
        self.operands.first().copied().unwrap_or_default()
    }

    /// As it came.
    pub fn text(&self) -> String {
        format!(
            "{}{} {}",
            if self.repeats { "rep " } else { "" },
            self.name,
            self.operands.join(", ")
        )
    }

    /// What stands in for it on every backend, if anything does.
    pub fn stand_in(&self) -> Option<String> {
        let zeros =
            |names: &str| names.chars().map(|name| format!("movl $0, %e{name}x\n")).collect();
        match self.name {
            // The assembler pads as the verifier wants it, and `endbr64` does nothing here.
            "" | "endbr32" | "endbr64" => Some(String::new()),
            _ if self.is("nop") => Some("nop".into()),
            // Libraries that ask find no extensions, and take their plain paths.
            "cpuid" => Some(zeros("abcd")),
            "xgetbv" => Some(zeros("ad")),
            _ => None,
        }
    }

    pub fn refuse_the_impossible(&self, target: Target) -> Result<()> {
        ensure!(
            !(self.repeats && self.name.is_empty()),
            "a prefix must come just before its instruction"
        );
        let mentions = |part: &str| self.operands.iter().any(|operand| operand.contains(part));
        let reserved = || target.reserved().iter().map(|name| format!("%{name}"));
        ensure!(
            !mentions("%r1") || !reserved().any(|name| mentions(&name)),
            "the guards need {}, so assembly must use other registers",
            Vec::from_iter(reserved()).join(" and ")
        );
        ensure!(
            !mentions("%fs") && !mentions("%gs"),
            "%fs and %gs are the host's. Build without a stack protector, and use plain variables, since there is one thread"
        );
        match self.name {
            "syscall" | "sysenter" | "int" => {
                bail!("a sandbox makes no system calls. Use the C library, or <berth.h>")
            }
            "rdtsc" | "rdtscp" => {
                bail!("a sandbox cannot read the processor's clock. Use clock_gettime")
            }
            "rdrand" | "rdseed" => {
                bail!("a sandbox has no random numbers but the host's. Use getrandom")
            }
            _ => Ok(()),
        }
    }
}
