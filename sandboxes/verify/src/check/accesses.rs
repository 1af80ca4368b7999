//! Loads and stores outside the frame.

use super::bounds::{Claim, Span};
use super::{Checker, Verdict, require};
use crate::algebra::Form;
use crate::artifact::{Class, Field, Region, Spot, runtime};
use crate::graph::{Access, Id, low};
use crate::rejection::{Breach, Rule};
use crate::values::Kind;

const UNKNOWN: Breach =
    (Rule::Memory, "the address is not known to be in anything that the instance owns");
const OFF_LIMITS: Breach =
    (Rule::Memory, "code may not use that part of the runtime's records in that way");
const OUT_OF_BOUNDS: Breach = (Rule::Memory, "the access may be out of bounds");
const UNLISTED: Breach = (Rule::Trap, "the access can fault, and is not listed as a trap");

impl Checker<'_> {
    pub(super) fn access(&mut self, access: Access) -> Verdict {
        let first = |value| self.subject.graph.first(value);
        let (base, era, stored) = (first(access.base), first(access.era), access.stored.map(first));
        let access = Access { base, era, stored, ..access };
        let Access { offset, bytes, .. } = access;
        // A store into the area for results may be wider than its result.
        if let Some(value) = stored.filter(|_| self.kind(base) != Kind::Area) {
            self.note(self.initialised(value, low(bytes)));
        }
        let (runtime, signatures) = (runtime(), self.subject.artifact.signatures.len());
        let reads = |is_readable: bool| require(is_readable && stored.is_none(), OFF_LIMITS);
        let verdict = match self.kind(base) {
            Kind::Context => match self.subject.instance().field(offset) {
                Some(Field::Global(index)) => self.global(index, access),
                // A data segment is dropped by giving it a length of zero.
                Some(Field::Length(Region::Data(_))) => {
                    require(bytes == 4 && stored.is_none_or(|value| value == Id::ZERO), OFF_LIMITS)
                }
                Some(Field::ImportIndex(_)) => reads(bytes == 4),
                field => reads(field.is_some() && bytes <= 8),
            },
            Kind::GlobalAddress(index) if offset == 0 => self.global(index, access),
            Kind::Definition(_) => reads([0, 8].contains(&offset) && bytes <= 8),
            Kind::EpochCounter => reads(offset == 0 && bytes == 8),
            Kind::TypeIds => {
                let is_listed =
                    usize::try_from(offset).is_ok_and(|at| at % 4 == 0 && at / 4 < signatures);
                reads(is_listed && bytes == 4)
            }
            Kind::Store if runtime.task_slots.contains(&offset) => {
                require(offset % 4 == 0 && bytes == 4, OFF_LIMITS)
            }
            Kind::Store if offset == runtime.thread && self.subject.instance().is_adapter => {
                let is_thread = |value| matches!(self.kind(value), Kind::Thread | Kind::Stack);
                require(bytes == 8 && stored.is_none_or(is_thread), OFF_LIMITS)
            }
            Kind::Store => {
                reads([runtime.deadline, runtime.stack_limit].contains(&offset) && bytes == 8)
            }
            Kind::Reference => {
                let fields = [(runtime.code, 8), (runtime.type_id, 4), (runtime.context, 8)];
                reads(fields.contains(&(offset, bytes))).and_then(|()| self.may_be_null(access))
            }
            Kind::Area => self.fill(access),
            Kind::Stack => Err((Rule::Frame, "the stack is reached by way of another register")),
            Kind::Never => Ok(()),
            kind => self.indexed(kind.region(), access),
        };
        verdict.and_then(|()| self.initialised(base, low(8)))
    }

    fn is_listed(&self) -> bool {
        self.subject.artifact.expects_fault(self.subject.function, self.at)
    }

    /// Only the read of a record's type is listed. The others come after that one.
    fn may_be_null(&mut self, access: Access) -> Verdict {
        let (is_listed, block) = (self.is_listed(), self.block);
        let shown = self.not_null.entry(access.base).or_default();
        // Blocks come in preorder, so one that does not dominate this will dominate no later one.
        while shown.pop_if(|above| !self.subject.flow.dominators.dominates(*above, block)).is_some()
        {
        }
        shown.extend(is_listed.then_some(block));
        require(!shown.is_empty(), UNLISTED)
    }

    fn global(&self, index: u32, Access { bytes, stored, .. }: Access) -> Verdict {
        let (class, can_change) = self.subject.instance().globals[index as usize];
        require(bytes <= class.bytes(), OFF_LIMITS)?;
        let Some(value) = stored else { return Ok(()) };
        require(bytes == class.bytes() && (can_change || self.subject.is_start_up()), OFF_LIMITS)?;
        self.conforms(value, class)
    }

    fn indexed(&mut self, region: Option<Region>, access: Access) -> Verdict {
        let Access { base, offset, bytes, era, stored } = access;
        let address = (self.algebra.form(base) + i128::from(offset)).modulo(64);
        let span = Span { address, bytes: Form::constant(bytes) };
        let Some(region) = region else {
            require(self.holds(&span, Claim::Null), UNKNOWN)?;
            self.standing.is_dead = self.is_listed();
            return require(self.is_listed(), UNLISTED);
        };
        let holds = |value: Id, kind| bytes == 8 && self.kind(value).implies(kind);
        match (region, stored) {
            (Region::Memory(_), _) | (Region::Data(_) | Region::Code, None) => {}
            (Region::Table(_) | Region::Elements(_), None) if bytes == 8 => {}
            (Region::Table(_), Some(value)) if holds(value, Kind::Entry) => {}
            (Region::Elements(_), Some(value)) if holds(value, Kind::Reference) => {}
            _ => {
                return Err((
                    Rule::Memory,
                    "a table or segment is accessed as something that it is not",
                ));
            }
        }
        let claim = |may_fault| Claim::Within { region, era, may_fault };
        if self.holds(&span, claim(self.is_listed())) {
            return Ok(());
        }
        Err(if self.holds(&span, claim(true)) { UNLISTED } else { OUT_OF_BOUNDS })
    }

    /// A store of one result, or of the two halves of a vector.
    fn fill(&mut self, Access { offset, bytes, stored, .. }: Access) -> Verdict {
        let astray = (Rule::Frame, "the access is not a store of one of the function's results");
        let signature = &self.subject.artifact.signatures[self.subject.function.signature];
        let (value, class) = stored.zip(signature.result(Spot::Stack(offset))).ok_or(astray)?;
        self.filled.push(offset);
        if bytes == 16 {
            let halves = [Some(class), signature.result(Spot::Stack(offset + 8))];
            require(halves == [Some(Class::Vector(8)); 2], astray)?;
            self.filled.push(offset + 8);
            return self.initialised(value, low(16));
        }
        require(bytes >= class.bytes(), astray)?;
        self.conforms(value, class)
    }

    pub(super) fn results_are_stored(&mut self) -> Verdict {
        let signature = &self.subject.artifact.signatures[self.subject.function.signature];
        self.filled.sort_unstable();
        let is_stored = |spot| match spot {
            Spot::Stack(offset) => self.filled.binary_search(&offset).is_ok(),
            Spot::Register(_) => true,
        };
        let reason = "a result on the caller's stack is not given a value";
        require(
            signature.results.iter().all(|slot| is_stored(slot.spot)),
            (Rule::Initialised, reason),
        )
    }
}
