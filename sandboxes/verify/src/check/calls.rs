//! That a call reaches a function of the type that it passes arguments for, in the right context.

use super::bounds::{Claim, Span};
use super::{Checker, Verdict, require};
use crate::artifact::{Builtin, Class, Entry, Field, Owner, Region, Signature, Spot, runtime};
use crate::callees::{Callee, Way, loaded_from};
use crate::graph::{Call, Id, Op, Variable};
use crate::rejection::{Breach, Rule};
use crate::values::Kind;

const UNTYPED: Breach = (Rule::TypedCall, "the target's type has not been checked");
const WRONG_CONTEXT: Breach = (Rule::TypedCall, "a context that is passed is not the right one");
const WRONG_STACK: Breach = (Rule::TypedCall, "the stack is not laid out for the target's type");

impl Checker<'_> {
    pub(super) fn call(&mut self, call: &Call, callee: Option<Callee<'_>>) -> Verdict {
        if !call.is_tail {
            self.note(self.may_call_from(call.depth));
        }
        let Callee { signature, way } = callee.ok_or(UNTYPED)?;
        let own = &self.subject.artifact.signatures[self.subject.function.signature];
        require(call.stack_bytes == signature.stack_bytes, WRONG_STACK)?;
        let returns_alike = match call.is_tail {
            true => signature.results == own.results,
            false => call.area_bytes == signature.area_bytes,
        };
        require(returns_alike, WRONG_STACK)?;
        for slot in &signature.params {
            let value = call.argument(slot.spot);
            let verdict = match slot.class {
                Class::Callee => self.context(call, way, value),
                Class::Caller => require(self.is(value, Kind::Context), WRONG_CONTEXT),
                Class::Area if call.is_tail => require(self.is(value, Kind::Area), WRONG_STACK),
                Class::Area => {
                    let area = Op::Stack(call.depth + call.stack_bytes);
                    require(self.subject.graph.op(value) == area, WRONG_STACK)
                }
                class => self.conforms(value, class),
            };
            self.note(verdict);
        }
        match way {
            Way::Direct(Entry::Builtin(builtin)) => self.builtin(call, builtin, signature),
            _ => Ok(()),
        }
    }

    fn is(&self, value: Id, kind: Kind) -> bool {
        self.kind(value).implies(kind)
    }

    /// The field of this instance's context that a value was loaded from.
    fn field(&self, value: Id, bytes: u8) -> Option<Field> {
        let (base, offset) = loaded_from(self.subject.graph, value, bytes)?;
        self.subject.instance().field(offset).filter(|_| self.is(base, Kind::Context))
    }

    /// Whether the context belongs with the code that is called.
    fn context(&self, call: &Call, way: Way, context: Id) -> Verdict {
        let import = match self.field(context, 8) {
            Some(Field::ImportContext(Owner::Function(index))) => Some(index),
            _ => None,
        };
        let fits = match way {
            Way::Reference { record, type_ids } => {
                require(
                    self.is(record, Kind::Reference) && self.is(type_ids, Kind::TypeIds),
                    UNTYPED,
                )?;
                loaded_from(self.subject.graph, context, 8) == Some((record, runtime().context))
            }
            Way::Import { context: own, index } => {
                self.is(own, Kind::Context) && import == Some(index)
            }
            Way::Direct(Entry::Builtin(Builtin::MemoryGrow)) => {
                self.owns(context, argument(call, Variable::RDX), Region::Memory)
            }
            Way::Direct(Entry::Builtin(Builtin::TableGrow)) => {
                self.owns(context, argument(call, Variable::RSI), Region::Table)
            }
            Way::Direct(Entry::Builtin(_)) => self.is(context, Kind::Context),
            Way::Direct(entry) => {
                let module = self.subject.function.module;
                let is_own =
                    matches!(entry, Entry::Function { module: home, .. } if home == module);
                let link = import.and_then(|index| self.subject.instance().links[index as usize]);
                is_own && self.is(context, Kind::Context) || link == Some(entry)
            }
        };
        require(fits, WRONG_CONTEXT)
    }

    /// Whether the instance with this context defines a memory or table of ours under this index.
    fn owns(&self, context: Id, index: Id, kind: fn(u32) -> Region) -> bool {
        let instance = self.subject.instance();
        let is_memory = |region| matches!(region, Region::Memory(_));
        if let Some(Field::ImportContext(Owner::Region(region))) = self.field(context, 8) {
            return is_memory(region) == is_memory(kind(0))
                && self.field(index, 4) == Some(Field::ImportIndex(region));
        }
        let count = if is_memory(kind(0)) { instance.own_memories } else { instance.own_tables };
        let index = self.subject.graph.constant(index);
        self.is(context, Kind::Context) && index.is_some_and(|index| index < count as u64)
    }

    fn builtin(&mut self, call: &Call, builtin: Builtin, signature: &Signature) -> Verdict {
        let arguments: Vec<_> =
            signature.params.iter().map(|slot| call.argument(slot.spot)).collect();
        let names = |index: Id, kind: fn(u32) -> Region| {
            let index =
                self.subject.graph.constant(index).and_then(|index| u32::try_from(index).ok());
            let exists =
                index.is_some_and(|index| self.subject.instance().lengths(kind(index)).is_some());
            require(
                exists,
                (
                    Rule::TypedCall,
                    "the runtime is asked about a table or segment that is not there",
                ),
            )
        };
        match (builtin, &arguments[..]) {
            (Builtin::MemoryCopy, &[_, to, from, bytes]) => {
                self.host_access(call, to, bytes, true)?;
                self.host_access(call, from, bytes, false)
            }
            (Builtin::MemoryFill, &[_, to, _, bytes]) => self.host_access(call, to, bytes, true),
            (Builtin::Reference, &[_, function]) => {
                let has_record = &self.subject.instance().has_record;
                let index = self.subject.graph.constant(function);
                let known = index.and_then(|index| has_record.get(usize::try_from(index).ok()?));
                let reason = "the runtime is asked for a reference that it cannot make";
                require(known == Some(&true), (Rule::TypedCall, reason))
            }
            (Builtin::TableEntry, &[_, table, _]) => names(table, Region::Table),
            (
                Builtin::ElementsBase | Builtin::ElementsLength | Builtin::ElementsDrop,
                &[_, segment],
            ) => names(segment, Region::Elements),
            _ => Ok(()),
        }
    }

    /// A fault in the runtime is no trap, so it gets only what is within the length.
    fn host_access(&mut self, call: &Call, address: Id, bytes: Id, is_written: bool) -> Verdict {
        let span = Span { address: self.algebra.form(address), bytes: self.algebra.form(bytes) };
        let claim = match self.kind(address).region() {
            Some(region @ Region::Memory(_)) => {
                Claim::Within { region, era: call.era, may_fault: false }
            }
            Some(region @ Region::Data(_)) if !is_written => {
                Claim::Within { region, era: call.era, may_fault: false }
            }
            _ => Claim::Empty,
        };
        require(
            self.holds(&span, claim),
            (Rule::Memory, "the runtime is given a range that may be out of bounds"),
        )
    }
}

fn argument(call: &Call, register: Variable) -> Id {
    call.argument(Spot::Register(register))
}
