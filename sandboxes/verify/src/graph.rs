//! A function as the values that it computes, each once, and the duties that its instructions have.

use std::ops::Range;

use crate::artifact::{Class, Entry, Spot};
use crate::rejection::Breach;

/// Something that holds a value: a register, the flags, the era, or eight bytes of the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Variable(pub u32);

impl Variable {
    pub const RAX: Self = Self(0);
    pub const RCX: Self = Self(1);
    pub const RDX: Self = Self(2);
    pub const RBP: Self = Self(5);
    pub const RSI: Self = Self(6);
    pub const RDI: Self = Self(7);
    pub const XMM0: Self = Self(16);
    pub const FLAGS: Self = Self(32);
    /// Gets a new value at each call that could move a table.
    pub const ERA: Self = Self(33);
    pub const FIRST_CELL: u32 = 34;

    pub const ARGUMENTS: [Self; 6] = [Self::RDI, Self::RSI, Self::RDX, Self::RCX, Self(8), Self(9)];
    pub const RESULTS: [Self; 8] =
        [Self::RAX, Self::RCX, Self::RDX, Self::RSI, Self::RDI, Self(8), Self(9), Self(10)];
    pub const CALLEE_SAVED: [Self; 6] =
        [Self(3), Self::RBP, Self(12), Self(13), Self(14), Self(15)];

    /// The vector registers that hold arguments and results.
    pub fn vector_arguments() -> impl Iterator<Item = Self> {
        (Self::XMM0.0..Self::XMM0.0 + 8).map(Self)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Names a value. Within a loop, it stands for the one computed last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id(pub u32);

impl Id {
    pub const UNDEFINED: Self = Self(0);
    /// The era in which the function was entered.
    pub const FIRST_ERA: Self = Self(1);
    pub const ZERO: Self = Self(2);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A bit for each of a value's 16 bytes, or for each flag.
pub(crate) type Bytes = u16;

pub(crate) fn low(bytes: u8) -> Bytes {
    Bytes::MAX.checked_shr(16 - u32::from(bytes.min(16))).unwrap_or(0)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

/// A condition on flags. Each of the others is the opposite of one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Test {
    Overflow,
    Below,
    Equal,
    BelowOrEqual,
    Sign,
    Parity,
    Less,
    LessOrEqual,
}

/// Of a number's bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum End {
    Low,
    High,
}

/// What the caller leaves, and must get back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Heirloom {
    Register(Variable),
    ReturnAddress,
}

/// An instruction whose result depends on its operands alone, and its constant.
pub(crate) type Name = (iced_x86::Code, u8);

/// How a value comes about. A width is in bytes, and what lies above it is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// Whatever other code left.
    Undefined,
    Era,
    Inherited(Heirloom),
    Parameter(Class),
    /// What a variable held when the block began. It becomes a copy once blocks are connected.
    Read(Variable),
    Copy(Id),
    /// One of several values, by the way that the block was entered. They start at `first` in `merged`.
    Merge {
        block: u32,
        first: u32,
        count: u32,
    },
    Constant(u64),
    /// An address, relative to the stack pointer on entry.
    Stack(i32),
    /// The address of the function itself.
    Start,
    Low(u8, Id),
    Extend {
        from: u8,
        width: u8,
        value: Id,
    },
    Binary(Arithmetic, u8, Id, Id),
    Select {
        width: u8,
        condition: Id,
        then: Id,
        otherwise: Id,
    },
    /// The low bytes of `new`, and the rest of `old`.
    Splice {
        bytes: u8,
        new: Id,
        old: Id,
    },
    /// The flags of a subtraction.
    Compare(u8, Id, Id),
    /// Flags of which only the zero flag is set or cleared, by whether the value is zero.
    ZeroTest(u8, Id),
    /// One if it holds, and otherwise zero.
    Condition(Test, Id),
    Load {
        bytes: u8,
        base: Id,
        offset: i32,
        era: Id,
    },
    /// Any function of the given bytes of two values.
    Opaque {
        inputs: [Id; 2],
        needs: [Bytes; 2],
        gives: Bytes,
    },
    /// The same, where the instruction and its constant say which function it is.
    Named {
        name: Name,
        inputs: [Id; 2],
        needs: Bytes,
    },
    /// Any function of a value and the low byte of a count that gives zero for a value of zero.
    Scramble {
        width: u8,
        value: Id,
        count: Id,
    },
    /// How many bits are clear at one end of a value.
    Zeros(End, u8, Id),
    /// A function that takes each byte from the same byte of both.
    Bytewise(Name, Id, Id),
    /// Bytes of two values, as `patterns` lists them.
    Gather {
        inputs: [Id; 2],
        pattern: u32,
    },
    Result {
        call: u32,
        spot: Spot,
    },
}

/// For each byte of a result: 0 to 15 for a byte of the first input, 16 to 31 for one of the second,
/// or [`ZERO`].
pub(crate) type Pattern = [u8; 16];

pub(crate) const ZERO: u8 = 32;

impl Op {
    /// The bytes above this many are zero, whatever the operands are.
    pub fn width(self) -> u8 {
        match self {
            Self::Low(width, _)
            | Self::Extend { width, .. }
            | Self::Binary(_, width, ..)
            | Self::Select { width, .. }
            | Self::Scramble { width, .. }
            | Self::Zeros(_, width, _)
            | Self::Load { bytes: width, .. } => width,
            Self::Condition(..) => 1,
            _ => 16,
        }
    }

    /// The same with each operand replaced. Those of a merge are not in it.
    pub fn map(self, to: impl Fn(Id) -> Id) -> Self {
        match self {
            Self::Copy(value) => Self::Copy(to(value)),
            Self::Low(width, value) => Self::Low(width, to(value)),
            Self::Extend { from, width, value } => Self::Extend { from, width, value: to(value) },
            Self::Binary(how, width, left, right) => Self::Binary(how, width, to(left), to(right)),
            Self::Select { width, condition, then, otherwise } => {
                let [condition, then, otherwise] = [condition, then, otherwise].map(to);
                Self::Select { width, condition, then, otherwise }
            }
            Self::Splice { bytes, new, old } => Self::Splice { bytes, new: to(new), old: to(old) },
            Self::Compare(width, left, right) => Self::Compare(width, to(left), to(right)),
            Self::ZeroTest(width, value) => Self::ZeroTest(width, to(value)),
            Self::Condition(test, flags) => Self::Condition(test, to(flags)),
            Self::Load { bytes, base, offset, era } => {
                Self::Load { bytes, base: to(base), offset, era: to(era) }
            }
            Self::Opaque { inputs, needs, gives } => {
                Self::Opaque { inputs: inputs.map(to), needs, gives }
            }
            Self::Scramble { width, value, count } => {
                Self::Scramble { width, value: to(value), count: to(count) }
            }
            Self::Zeros(end, width, value) => Self::Zeros(end, width, to(value)),
            Self::Named { name, inputs, needs } => {
                Self::Named { name, inputs: inputs.map(to), needs }
            }
            Self::Bytewise(name, one, other) => Self::Bytewise(name, to(one), to(other)),
            Self::Gather { inputs, pattern } => Self::Gather { inputs: inputs.map(to), pattern },
            Self::Undefined
            | Self::Era
            | Self::Inherited(_)
            | Self::Parameter(_)
            | Self::Read(_)
            | Self::Merge { .. }
            | Self::Constant(_)
            | Self::Stack(_)
            | Self::Start
            | Self::Result { .. } => self,
        }
    }
}

/// A load or store outside the frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub base: Id,
    pub offset: i32,
    pub bytes: u8,
    pub era: Id,
    pub stored: Option<Id>,
}

/// What must hold for an instruction to be safe.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Duty {
    /// Only that it never runs.
    Broken(Breach),
    Initialised(Id, Bytes),
    Is(Id, Heirloom, Breach),
    Access(Access),
    /// The stack is used down to here.
    Descend(i32),
    Below(Id, u32),
    Call(usize),
    /// The value is a result of this class.
    Result(Id, Class),
    /// The area for results, if there is one, has been filled.
    Return,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    Entry(Entry),
    Pointer(Id),
}

#[derive(Debug)]
pub(crate) struct Call {
    pub at: u32,
    pub block: usize,
    pub target: Target,
    pub is_tail: bool,
    /// All that might be arguments, in the order of their spots.
    pub arguments: Vec<(Spot, Id)>,
    /// The stack pointer before it.
    pub depth: i32,
    /// What the callee is taken to pop.
    pub stack_bytes: i32,
    /// The room just above that which it is taken to put results in.
    pub area_bytes: i32,
    pub era: Id,
}

#[derive(Default)]
pub(crate) struct Block {
    pub merges: Range<u32>,
    pub values: Range<u32>,
    /// The last value that it gives to each variable that it changes.
    pub writes: Range<usize>,
    pub duties: Range<usize>,
    /// The condition of its last jump, and the truth for which that is taken.
    pub branch: Option<(Id, bool)>,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub ops: Vec<Op>,
    pub blocks: Vec<Block>,
    pub writes: Vec<(Variable, Id)>,
    /// With the offsets of their instructions.
    pub duties: Vec<(u32, Duty)>,
    pub calls: Vec<Call>,
    pub merged: Vec<Id>,
    pub patterns: Vec<Pattern>,
    pub variables: usize,
    /// For each value, the first that is known to equal it. The operands of all such firsts, and the
    /// values in calls and branches, are firsts too.
    pub firsts: Vec<Id>,
}

impl Graph {
    pub fn push(&mut self, op: Op) -> Id {
        self.ops.push(op);
        Id(self.len() - 1)
    }

    /// The limit on effort keeps this far from overflowing.
    pub fn len(&self) -> u32 {
        u32::try_from(self.ops.len()).unwrap_or(u32::MAX)
    }

    pub fn op(&self, value: Id) -> Op {
        self.ops[value.index()]
    }

    pub fn first(&self, value: Id) -> Id {
        self.firsts[value.index()]
    }

    /// Every value, with each after its operands unless it merges them.
    pub fn in_order(&self) -> impl Iterator<Item = Id> {
        self.blocks
            .iter()
            .flat_map(|block| block.merges.clone().chain(block.values.clone()))
            .map(Id)
    }

    /// The block that computes a value.
    pub fn home(&self, value: Id) -> usize {
        match self.op(value) {
            Op::Merge { block, .. } => block as usize,
            _ => self.blocks.partition_point(|block| block.values.end <= value.0),
        }
    }

    /// What a merge chooses from, in the order of its block's predecessors.
    pub fn choices(&self, merge: Id) -> &[Id] {
        match self.op(merge) {
            Op::Merge { first, count, .. } => &self.merged[first as usize..][..count as usize],
            _ => &[],
        }
    }

    pub fn constant(&self, value: Id) -> Option<u64> {
        match self.op(value) {
            Op::Constant(constant) => Some(constant),
            _ => None,
        }
    }
}

impl Call {
    pub fn argument(&self, spot: Spot) -> Id {
        let found = self.arguments.binary_search_by_key(&spot, |&(spot, _)| spot);
        found.map_or(Id::UNDEFINED, |index| self.arguments[index].1)
    }
}

/// All ones in the low `width` bytes.
pub(crate) fn ones(width: u8) -> u64 {
    u64::MAX >> (64 - 8 * u32::from(width.clamp(1, 8)))
}
