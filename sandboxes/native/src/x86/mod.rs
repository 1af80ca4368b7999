//! The verifier for x86: one pass over the code, a step at a time. Each scheme has a module of the sequences
//! that it allows, which says what they keep true.

mod allowlist;
mod lfi;
mod operands;
mod seg32;
mod step;
mod swivel;

use iced_x86::{Code, Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, Mnemonic};

pub use self::allowlist::allowed;
pub use self::operands::MAX_DISPLACEMENT;
pub use self::step::NOPS;
use self::step::Step;
use crate::abi::seg32::GATE;
use crate::abi::{BUNDLE_BYTES, CODE};
use crate::rejection::Breach;
use crate::{Rejection, Rule, Scheme};

/// `hlt`, which faults. It fills whatever is executable beyond the code.
pub const FILLER: u8 = 0xf4;

const CROSSES: Breach = (Rule::Bundle, "the instruction or its guard crosses the end of a bundle");
const RETURN_STACK: Breach = (
    Rule::ReturnStack,
    "`call` and `ret` keep a return address where the guest can write; build it for this backend",
);
const CONDITIONAL: Breach =
    (Rule::ConditionalBranch, "it branches or repeats on a condition; build it for this backend");

/// Checks code that is to be at [`CODE`], or under `swivel-aslr` at any bundle from there on.
pub fn verify(scheme: Scheme, code: &[u8]) -> Result<(), Rejection> {
    let reject = |at, breach| Rejection::new(breach, CODE + at, describe(scheme, code, at));
    let (mut starts, mut targets) = (Offsets::within(code), Offsets::within(code));
    let mut all_within = true;
    let mut pass = Pass::new(scheme, code);
    while let Some(at) = pass.position() {
        starts.insert(at);
        for target in pass.step(at).map_err(|breach| reject(at, breach))? {
            all_within &= targets.insert(target);
        }
    }
    if all_within && targets.is_subset(&starts) {
        return Ok(());
    }
    // A list of branches could take four times the code's size, so a second pass finds the one to blame.
    let (mut pass, mut culprit) = (Pass::new(scheme, code), 0);
    while let Some(at) = pass.position() {
        culprit = at;
        if pass.step(at).map_or(true, |mut targets| targets.any(|to| !starts.contains(to))) {
            break;
        }
    }
    let reason = "the target is outside the code, or within an instruction or its guard";
    Err(reject(culprit, (Rule::ControlFlow, reason)))
}

/// A set of offsets in the code, with a word for each bundle.
struct Offsets(Vec<u32>);

impl Offsets {
    fn within(code: &[u8]) -> Self {
        Self(vec![0; code.len().div_ceil(BUNDLE_BYTES)])
    }

    /// Says whether it is within a bundle of the code.
    fn insert(&mut self, at: usize) -> bool {
        self.0.get_mut(at / BUNDLE_BYTES).map(|word| *word |= 1 << (at % BUNDLE_BYTES)).is_some()
    }

    fn contains(&self, at: usize) -> bool {
        self.0.get(at / BUNDLE_BYTES).is_some_and(|word| word >> (at % BUNDLE_BYTES) & 1 == 1)
    }

    fn is_subset(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(own, other)| own & !other == 0)
    }
}

struct Pass<'a> {
    scheme: Scheme,
    code: &'a [u8],
    allowed: &'static [bool],
    decoder: Decoder<'a>,
    instruction: Instruction,
}

impl<'a> Pass<'a> {
    fn new(scheme: Scheme, code: &'a [u8]) -> Self {
        let decoder = Decoder::with_ip(scheme.bits(), code, CODE as u64, DecoderOptions::NONE);
        let (allowed, instruction) = (allowlist::table(), Instruction::default());
        Self { scheme, code, allowed, decoder, instruction }
    }

    /// The offset of the next step.
    fn position(&self) -> Option<usize> {
        self.decoder.can_decode().then(|| self.decoder.position())
    }

    /// Checks the step there, and gives the offsets of its targets.
    fn step(&mut self, at: usize) -> Result<impl Iterator<Item = usize> + use<>, Breach> {
        let rest = &self.code[at..];
        let sequence = match self.scheme {
            Scheme::Lfi => lfi::sequence(rest),
            Scheme::SwivelAslr => swivel::sequence(rest, true),
            Scheme::SwivelDet => swivel::sequence(rest, false),
            Scheme::Seg32 => seg32::sequence(rest),
        };
        let step = match sequence.or_else(|| Step::nop(rest)) {
            Some(found) => found,
            None => self.decoded(at)?,
        };
        let end = at % BUNDLE_BYTES + step.length;
        if end > BUNDLE_BYTES {
            return Err(CROSSES);
        }
        if step.is_call && end < BUNDLE_BYTES {
            return Err((Rule::Bundle, "the call does not end at the end of a bundle"));
        }
        self.decoder.set_ip((CODE + at + step.length) as u64);
        self.decoder.set_position(at + step.length).map_err(|_| CROSSES)?;
        Ok(step.targets.into_iter().flatten().map(move |distance| at.wrapping_add_signed(distance)))
    }

    /// A step that starts with any one instruction.
    fn decoded(&mut self, at: usize) -> Result<Step, Breach> {
        self.decoder.decode_out(&mut self.instruction);
        let (scheme, instruction) = (self.scheme, &self.instruction);
        let (bytes, rest) = self.code[at..].split_at(instruction.len());
        let code = instruction.code();
        if self.allowed[code as usize] {
            let is_confined = operands::check(scheme, instruction, bytes)?;
            let guard = if is_confined {
                Some(0)
            } else {
                lfi::of_stack(instruction, rest, !scheme.is_swivel())
            };
            let reason =
                "the stack pointer is used other than through `esp`, or is not rebased at once";
            return Ok(Step::plain(bytes.len() + guard.ok_or((Rule::Register, reason))?));
        }
        // The first byte is the opcode, so there is no prefix, on which Intel and AMD disagree.
        let (is_call, is_conditional) = match bytes {
            _ if code == Code::INVALID => return Err(self.refusal()),
            [0xe8, ..] => (true, false),
            [0xe9 | 0xeb, ..] => (false, false),
            [0x70..=0x7f, ..] | [0x0f, 0x80..=0x8f, ..] => (false, true),
            _ => return Err(self.refusal()),
        };
        let target = usize::try_from(instruction.near_branch_target()).unwrap_or(0);
        match scheme {
            Scheme::SwivelAslr | Scheme::SwivelDet if is_call => Err(RETURN_STACK),
            Scheme::SwivelDet if is_conditional => Err(CONDITIONAL),
            Scheme::Seg32 if target == GATE => Ok(Step { is_call, ..Step::plain(bytes.len()) }),
            _ => {
                let distance = target.wrapping_sub(CODE + at).cast_signed();
                Ok(Step { length: bytes.len(), is_call, targets: [Some(distance), None] })
            }
        }
    }

    /// Why the instruction just decoded may not stand alone.
    #[cold]
    fn refusal(&self) -> Breach {
        let (scheme, instruction) = (self.scheme, &self.instruction);
        let is_far = instruction.is_jmp_far()
            || instruction.is_call_far()
            || instruction.is_jmp_far_indirect()
            || instruction.is_call_far_indirect();
        match instruction.mnemonic() {
            _ if is_far => {
                (Rule::ControlFlow, "a far jump or call would leave the segment of the code")
            }
            Mnemonic::Call | Mnemonic::Ret if scheme.is_swivel() => RETURN_STACK,
            Mnemonic::Call | Mnemonic::Jmp | Mnemonic::Ret => (
                Rule::ControlFlow,
                "the target is not masked to a bundle of the slot, nor in the runtime's table",
            ),
            Mnemonic::Syscall | Mnemonic::Sysenter | Mnemonic::Int => {
                (Rule::Instruction, "system calls are not allowed")
            }
            _ if scheme == Scheme::SwivelDet && instruction.has_rep_prefix() => CONDITIONAL,
            _ if scheme != Scheme::Seg32 && instruction.is_string_instruction() => {
                (Rule::Memory, "the string instruction's pointers are not rebased just before it")
            }
            _ => (Rule::Instruction, "the instruction is not on the allowlist"),
        }
    }
}

fn describe(scheme: Scheme, code: &[u8], at: usize) -> String {
    let mut decoder =
        Decoder::with_ip(scheme.bits(), &code[at..], (CODE + at) as u64, DecoderOptions::NONE);
    let (mut formatter, mut text) = (IntelFormatter::new(), String::new());
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_space_after_operand_separator(true);
    formatter.format(&decoder.decode(), &mut text);
    text
}
