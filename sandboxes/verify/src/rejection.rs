//! The rules, and what is said of code that breaks one.

use std::fmt;

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

use crate::artifact::{Artifact, Function};

macro_rules! rules {
    ($($(#[$doc:meta])* $rule:ident $name:literal,)*) => {
        /// One thing that must hold of the code.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Rule {
            $($(#[$doc])* $rule,)*
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$rule),*];

            /// Its name in the API and the manual.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$rule => $name,)*
                }
            }
        }
    };
}

rules! {
    /// The file is Wasmtime's output for x86-64, and uses only the features that Berth turns on.
    Format "format",
    /// Every instruction that can run is on the allowlist.
    Instruction "instruction",
    /// A function gives back the registers that its caller keeps values in.
    CalleeSaved "callee-saved",
    /// Jumps stay in their function, and a return goes to the caller with the stack as it was.
    ControlFlow "control-flow",
    /// A call reaches the start of a function, with its context and arguments of its type.
    TypedCall "typed-call",
    /// Stack accesses stay in the frame, and off the return address.
    Frame "frame",
    /// Nothing that other code left in a register or on the stack has any effect.
    Initialised "initialised",
    /// Every other access is to something that the instance owns, within its bounds.
    Memory "memory",
    /// An instruction that may fault is one that the runtime expects to.
    Trap "trap",
    /// Every loop and recursion can be preempted.
    EpochCheck "epoch-check",
    /// Every frame is compared with the stack's limit.
    StackCheck "stack-check",
    /// The function can be checked in time and memory in proportion to its size.
    Effort "effort",
}

/// A broken rule, within one function.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    pub rule: Rule,
    /// The instruction's offset in the function.
    pub at: u32,
    pub reason: &'static str,
}

/// A broken rule and the reason, before the place is added.
pub(crate) type Breach = (Rule, &'static str);

impl Fault {
    pub fn new(at: u32, (rule, reason): Breach) -> Self {
        Self { rule, at, reason }
    }
}

/// An instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The function's module and index, and its name if it has one. It is printable.
    pub function: String,
    /// From the start of the function's machine code.
    pub offset: u32,
    /// In Intel's syntax.
    pub instruction: String,
}

/// Why code may not run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    /// The first rule found broken, in the first function that breaks any.
    pub rule: Rule,
    /// How it was broken.
    pub reason: &'static str,
    /// Where, unless the fault is in the file as a whole.
    pub place: Option<Place>,
    /// The other rules that the same function was found to break.
    pub others: Vec<Rule>,
}

impl Rejection {
    /// Of a file that cannot be read.
    pub fn malformed(reason: &'static str) -> Self {
        Self { rule: Rule::Format, reason, place: None, others: Vec::new() }
    }

    pub(crate) fn of(
        artifact: &Artifact<'_>,
        function: &Function<'_>,
        faults: &[Fault],
    ) -> Option<Self> {
        let (&Fault { rule, at, reason }, others) = faults.split_first()?;
        let code = function.code.get(at as usize..).unwrap_or_default();
        let mut instruction = String::new();
        let mut formatter = IntelFormatter::new();
        formatter.options_mut().set_hex_prefix("0x");
        formatter.options_mut().set_hex_suffix("");
        formatter.options_mut().set_uppercase_hex(false);
        formatter.options_mut().set_branch_leading_zeros(false);
        formatter.options_mut().set_space_after_operand_separator(true);
        let decoded = Decoder::with_ip(64, code, at.into(), DecoderOptions::NONE).decode();
        formatter.format(&decoded, &mut instruction);
        let place = Place { function: artifact.describe(function), offset: at, instruction };
        let others = others.iter().map(|fault| fault.rule).collect();
        Some(Self { rule, reason, place: Some(place), others })
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Place { function, offset, instruction }) = &self.place {
            write!(formatter, "{function}, offset {offset:#x}, `{instruction}`: ")?;
        }
        write!(formatter, "{} (rule {})", self.reason, self.rule.name())
    }
}

impl std::error::Error for Rejection {}
