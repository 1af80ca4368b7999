//! The rules, and what is said of an artifact that breaks one.

use std::fmt;

macro_rules! rules {
    ($($(#[$doc:meta])* $rule:ident $name:literal,)*) => {
        /// One thing that must hold of an artifact.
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
    /// The file is a static executable for a slot, with no segment that is both written and run.
    Format "format",
    /// Every instruction is on the allowlist, with no prefix that it does not need.
    Instruction "instruction",
    /// No instruction or guarded sequence crosses a bundle's end, and calls end at one.
    Bundle "bundle",
    /// The slot's base stays as it is, and the stack pointer in the slot.
    Register "register",
    /// Every load and store is confined to the slot.
    Memory "memory",
    /// Every jump goes to an instruction that was checked, or to the runtime through its table.
    ControlFlow "control-flow",
    /// Under Swivel, return addresses are on a stack of their own, and the processor predicts no return.
    ReturnStack "return-stack",
    /// Under `swivel-aslr`, no access depends on where the code is.
    Placement "placement",
    /// Under `swivel-det`, no instruction branches or repeats on a condition.
    ConditionalBranch "conditional-branch",
}

/// A broken rule and the reason, before the place is added.
pub(crate) type Breach = (Rule, &'static str);

/// Why an artifact may not run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    /// The first rule found broken.
    pub rule: Rule,
    /// How.
    pub reason: &'static str,
    /// In the file for [`Rule::Format`]. Otherwise it is in the slot, as a disassembler shows it.
    pub offset: u32,
    /// The instruction in Intel's syntax, or the name of the ELF field.
    pub what: String,
    /// The function that the file says is there. It is printable.
    pub symbol: Option<String>,
}

impl Rejection {
    pub(crate) fn new((rule, reason): Breach, offset: usize, what: String) -> Self {
        Self { rule, reason, offset: offset.try_into().unwrap_or(u32::MAX), what, symbol: None }
    }

    /// What the offset is in.
    pub fn place(&self) -> String {
        match (self.rule, &self.symbol) {
            (Rule::Format, _) => "the file".to_owned(),
            (_, Some(symbol)) => format!("the slot (function {symbol})"),
            (_, None) => "the slot".to_owned(),
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rule, reason, offset, what, .. } = self;
        let (rule, place) = (rule.name(), self.place());
        write!(formatter, "{reason} (rule {rule}). See `{what}`, at offset {offset:#x} in {place}")
    }
}

impl std::error::Error for Rejection {}
