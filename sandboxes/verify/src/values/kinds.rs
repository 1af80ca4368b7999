//! What each value is to the runtime: which record it points to, or which of its numbers it holds.

use super::Inference;
use crate::artifact::{Builtin, Class, Entry, Field, Region, Spot, runtime};
use crate::graph::{Arithmetic, Id, Op, Target, Variable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It is never computed, since something before it is sure to trap.
    Never,
    Zero,
    One,
    /// Null, or a function's record.
    Reference,
    /// A reference, perhaps with its lowest bit set, as tables hold them.
    Entry,
    Context,
    Store,
    EpochCounter,
    TypeIds,
    Definition(Region),
    GlobalAddress(u32),
    /// The start of a region, in an era if it can move.
    Base(Region, Id),
    /// A length that the region has had. In the era, if it can shrink, it has at least that.
    Length(Region, Id),
    /// Was worked out from the region's start. This is only a hint of where to look for it.
    Within(Region),
    Area,
    Stack,
    StackLimit,
    Epoch,
    Deadline,
    /// What the store has for its current thread.
    Thread,
    Number,
}

impl Kind {
    /// The strongest that both imply.
    pub(super) fn join(self, other: Self) -> Self {
        let is_entry =
            |kind| matches!(kind, Self::Zero | Self::One | Self::Reference | Self::Entry);
        match (self, other) {
            (Self::Never, only) | (only, Self::Never) => only,
            _ if self == other => self,
            (Self::Zero, Self::Reference) | (Self::Reference, Self::Zero) => Self::Reference,
            _ if is_entry(self) && is_entry(other) => Self::Entry,
            (Self::Zero, only) | (only, Self::Zero) => {
                only.region().map_or(Self::Number, Self::Within)
            }
            _ => self
                .region()
                .filter(|&region| other.region() == Some(region))
                .map_or(Self::Number, Self::Within),
        }
    }

    pub fn implies(self, other: Self) -> bool {
        self.join(other) == other
    }

    /// The region that it is an address in.
    pub fn region(self) -> Option<Region> {
        match self {
            Self::Base(region, _) | Self::Within(region) => Some(region),
            _ => None,
        }
    }

    fn of(class: Class) -> Self {
        match class {
            Class::Reference => Self::Reference,
            Class::Callee => Self::Context,
            Class::Area => Self::Area,
            Class::Integer(_) | Class::Vector(_) | Class::Caller => Self::Number,
        }
    }
}

impl Inference<'_> {
    pub(super) fn kind(&self, value: Id) -> Kind {
        let of = |value| self.values.kind(value);
        match self.graph.op(value) {
            Op::Constant(0) => Kind::Zero,
            Op::Constant(1) => Kind::One,
            Op::Parameter(class) => Kind::of(class),
            Op::Stack(_) => Kind::Stack,
            Op::Start => Kind::Base(Region::Code, Id::FIRST_ERA),
            Op::Merge { .. } => self
                .graph
                .choices(value)
                .iter()
                .fold(Kind::Never, |all, &choice| all.join(of(choice))),
            Op::Select { width: 8, then, otherwise, .. } => of(then).join(of(otherwise)),
            Op::Binary(how, 8, left, right) => self.combined(how, left, right),
            Op::Load { bytes, base, offset, era } => self.loaded(of(base), offset, bytes, era),
            Op::Result { call, spot } => self.returned(call, spot),
            _ => Kind::Number,
        }
    }

    fn combined(&self, how: Arithmetic, left: Id, right: Id) -> Kind {
        let kinds = [left, right].map(|value| self.values.kind(value));
        // One operand is the constant, and the other is an entry.
        let masks = |constant| {
            let is = |value| self.graph.constant(value) == Some(constant);
            is(right) && kinds[0].implies(Kind::Entry) || is(left) && kinds[1].implies(Kind::Entry)
        };
        match (how, kinds.map(Kind::region)) {
            _ if kinds.contains(&Kind::Never) => Kind::Never,
            (Arithmetic::Add, [Some(region), None] | [None, Some(region)])
            | (Arithmetic::Subtract, [Some(region), None]) => Kind::Within(region),
            (Arithmetic::And, _) if masks(!1) => Kind::Reference,
            (Arithmetic::Or, _) if masks(1) => Kind::Entry,
            _ => Kind::Number,
        }
    }

    /// The era, if it matters for the region.
    fn era(&self, region: Region, era: Id) -> Id {
        let can_move = self.artifact.instances[self.function.module].can_move(region);
        if can_move { era } else { Id::FIRST_ERA }
    }

    fn loaded(&self, base: Kind, offset: i32, bytes: u8, era: Id) -> Kind {
        let (instance, runtime) = (&self.artifact.instances[self.function.module], runtime());
        let field = match (base, offset) {
            (Kind::Never | Kind::Zero, _) => return Kind::Never,
            (Kind::Context, _) => instance.field(offset),
            (Kind::Definition(region), 0) => Some(Field::Base(region)),
            (Kind::Definition(region), 8) => Some(Field::Length(region)),
            (Kind::GlobalAddress(index), 0) => Some(Field::Global(index)),
            _ => None,
        };
        match (field, base, bytes) {
            (Some(Field::Length(region @ Region::Data(_))), _, 4)
            | (Some(Field::Length(region @ Region::Table(_))), _, 4 | 8)
            | (Some(Field::Length(region @ Region::Memory(_))), _, 8) => {
                Kind::Length(region, Id::FIRST_ERA)
            }
            (Some(field), _, 8) => match field {
                Field::Store => Kind::Store,
                Field::EpochCounter => Kind::EpochCounter,
                Field::TypeIds => Kind::TypeIds,
                Field::Base(region) => Kind::Base(region, self.era(region, era)),
                Field::Definition(region) => Kind::Definition(region),
                Field::GlobalAddress(index) => Kind::GlobalAddress(index),
                Field::Global(index) => Kind::of(instance.globals[index as usize].0),
                _ => Kind::Number,
            },
            (_, Kind::Store, 8) if offset == runtime.deadline => Kind::Deadline,
            (_, Kind::Store, 8) if offset == runtime.stack_limit => Kind::StackLimit,
            (_, Kind::Store, 8) if offset == runtime.thread => Kind::Thread,
            (_, Kind::EpochCounter, 8) => Kind::Epoch,
            (_, _, 8) => match base.region() {
                Some(Region::Table(_)) => Kind::Entry,
                Some(Region::Elements(_)) => Kind::Reference,
                _ => Kind::Number,
            },
            _ => Kind::Number,
        }
    }

    fn returned(&self, index: u32, spot: Spot) -> Kind {
        let Some(class) = self.result(index, spot) else { return Kind::Never };
        let call = &self.graph.calls[index as usize];
        let segment = self.graph.constant(call.argument(Spot::Register(Variable::RSI)));
        let segment = segment.and_then(|index| u32::try_from(index).ok()).map(Region::Elements);
        let builtin = match call.target {
            Target::Entry(Entry::Builtin(builtin)) => Some(builtin),
            _ => None,
        };
        match (builtin, segment) {
            (Some(Builtin::NewEpoch), _) => Kind::Deadline,
            (Some(Builtin::ElementsBase), Some(region)) => Kind::Base(region, call.era),
            (Some(Builtin::ElementsLength), Some(region)) => Kind::Length(region, call.era),
            _ => class.map_or(Kind::Number, Kind::of),
        }
    }
}
