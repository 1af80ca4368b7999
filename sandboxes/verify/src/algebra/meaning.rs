//! The forms of values, and the facts that conditions give.

use smallvec::{SmallVec, smallvec};

use super::atoms::About;
use super::{Atom, Atoms, Form, Meaning};
use crate::artifact::Region;
use crate::callees::comparison;
use crate::check::Subject;
use crate::graph::{Arithmetic, End, Id, Op, Test, ones};
use crate::hashed::Map;
use crate::values::Kind;

/// A longer sum becomes an atom. That of an index is kept shorter, to leave room for what is added to it.
const MAX_TERMS: usize = 8;
const MAX_NARROW_TERMS: usize = 2;
/// How deep a remainder looks into wider ones.
const MAX_NESTING: usize = 3;

pub(crate) struct Algebra<'a> {
    subject: Subject<'a>,
    pub atoms: Atoms,
    forms: Map<Id, Form>,
    /// The operands whose forms were asked for, and are not known yet.
    missing: Vec<Id>,
}

impl<'a> Algebra<'a> {
    pub fn new(subject: Subject<'a>) -> Self {
        Self { subject, atoms: Atoms::default(), forms: Map::default(), missing: Vec::new() }
    }

    /// It equals the low eight bytes of the value, modulo 2⁶⁴.
    pub fn form(&mut self, value: Id) -> Form {
        // A chain of operands can be as long as the function, so this does not recurse.
        let mut pending = SmallVec::<[Id; 16]>::from_elem(value, 1);
        while let Some(&next) = pending.last() {
            if self.forms.contains_key(&next) {
                pending.pop();
            } else if let Some(form) = self.derive(next) {
                let form = if form.terms().len() > MAX_TERMS {
                    self.unknown(next, u64::MAX)
                } else {
                    form
                };
                self.forms.insert(next, form.modulo(64));
            } else {
                pending.append(&mut SmallVec::<[Id; 2]>::from_iter(self.missing.drain(..)));
            }
        }
        self.forms[&value].clone()
    }

    /// It equals the low bytes of the value as a whole number.
    pub fn exact(&mut self, value: Id, width: u8) -> Form {
        let form = self.form(value);
        self.remainder(form, width)
    }

    fn operand(&mut self, value: Id) -> Option<Form> {
        let form = self.forms.get(&value).cloned();
        self.missing.extend(form.is_none().then_some(value));
        form
    }

    fn exact_operand(&mut self, value: Id, width: u8) -> Option<Form> {
        self.operand(value).map(|form| self.remainder(form, width))
    }

    /// `None` if an operand's form is missing.
    fn derive(&mut self, value: Id) -> Option<Form> {
        let (graph, op) = (self.subject.graph, self.subject.graph.op(value));
        match self.subject.values.kind(value) {
            Kind::Base(region, era) => return Some(self.base(region, era)),
            Kind::Length(region, era) => return Some(self.length(value, region, era)),
            _ => {}
        }
        Some(match op {
            Op::Constant(constant) => Form::constant(constant),
            Op::Low(width, inner) => self.exact_operand(inner, width)?,
            Op::Extend { from, width, value } => {
                let half = 1 << (8 * from - 1);
                let raised = self.operand(value)? + half;
                let signed = self.remainder(raised, from) + -half;
                self.narrow(signed, width)
            }
            Op::Binary(how, width, left, right) => {
                let form = self.arithmetic(value, how, width, [left, right])?;
                self.narrow(form, width)
            }
            // The rest of it is a multiple of what the new bytes can hold.
            Op::Splice { bytes, new, .. } => {
                let bits = 8 * u32::from(bytes);
                let (range, home) = ((0, u64::MAX >> bits), graph.home(value));
                self.exact_operand(new, bytes)?
                    + self.atom(Meaning::Rest(value), range, home) * (1 << bits)
            }
            Op::Select { width, then, otherwise, .. } => {
                let arms = [then, otherwise].map(|arm| graph.op(arm).width());
                self.unknown(value, ones(width.min(arms[0].max(arms[1]))))
            }
            Op::Condition(..) => self.unknown(value, 1),
            _ => match self.stepping(value) {
                Some((head, start, step)) => self.operand(start)? + self.turns(head) * step,
                None => self.unknown(value, ones(op.width())),
            },
        })
    }

    /// It equals the result in its low `width` bytes.
    fn arithmetic(
        &mut self,
        value: Id,
        how: Arithmetic,
        width: u8,
        operands: [Id; 2],
    ) -> Option<Form> {
        let [left, right] = operands.map(|operand| self.operand(operand));
        let (left, right) = (left?, right?);
        let bits = 8 * u32::from(width);
        let constant = |form: &Form| form.clone().modulo(bits).as_constant();
        let either = (constant(&right).map(|constant| (left.clone(), constant)))
            .or_else(|| constant(&left).map(|constant| (right.clone(), constant)));
        let count = right.as_constant().map(|count| count & if width == 8 { 63 } else { 31 });
        let mut most = |form: Form| {
            let exact = self.remainder(form, width);
            self.atoms.range(&exact).map_or(ones(width), |(_, most)| most)
        };
        let most = match (how, either, count) {
            (Arithmetic::Add, ..) => return Some(left + right),
            (Arithmetic::Subtract, ..) => return Some(left - right),
            (Arithmetic::Multiply, Some((form, by)), _) => return Some(form * by),
            (Arithmetic::ShiftLeft, _, Some(count)) => return Some(left * (1 << count)),
            (Arithmetic::Xor, Some((form, -1)), _) => return Some(-form + -1),
            (Arithmetic::And, Some((form, 0xff)), _) => return Some(self.remainder(form, 1)),
            (Arithmetic::And, Some((form, 0xffff)), _) => return Some(self.remainder(form, 2)),
            (Arithmetic::And, Some((form, 0xffff_ffff)), _) => {
                return Some(self.remainder(form, 4));
            }
            (Arithmetic::And, ..) => most(left).min(most(right)),
            (Arithmetic::ShiftRight, _, count) => most(left) >> count.unwrap_or(0),
            _ => ones(width),
        };
        Some(self.unknown(value, most))
    }

    /// For a pointer that a loop moves by a constant: the loop's head, the first value, and the step.
    pub fn stepping(&self, value: Id) -> Option<(usize, Id, i128)> {
        let Subject { graph, flow, values, .. } = self.subject;
        let (head, &[start, next]) = (graph.home(value), graph.choices(value)) else { return None };
        let from = &flow.blocks[head].predecessors;
        let is_loop = from[0] < head && head <= from[1];
        let Op::Binary(how, 8, left, right) = graph.op(next) else { return None };
        let step = |other| graph.constant(other).map(|step| i128::from(step.cast_signed()));
        let step = match how {
            Arithmetic::Add if right == value => step(left)?,
            Arithmetic::Add if left == value => step(right)?,
            Arithmetic::Subtract if left == value => -step(right)?,
            _ => return None,
        };
        (is_loop && values.kind(value).region().is_some()).then_some((head, start, step))
    }

    fn narrow(&mut self, form: Form, width: u8) -> Form {
        if width == 8 { form } else { self.remainder(form.modulo(64), width) }
    }

    /// A form that equals this one's low bytes as a whole number. Equal sums give the same atom.
    pub fn remainder(&mut self, form: Form, width: u8) -> Form {
        let bits = 8 * u32::from(width);
        let most_terms = if width == 8 { MAX_TERMS } else { MAX_NARROW_TERMS };
        let fitting = |atoms: &Atoms, form: &Form| {
            let mut shifts = [form.clone(), form.clone() + (1 << bits)].into_iter();
            shifts.find_map(|form| {
                Some((atoms.range(&form).filter(|range| range.1 <= ones(width))?, form))
            })
        };
        let mut form = form.modulo(bits);
        let mut fit = fitting(&self.atoms, &form);
        for _ in 0..MAX_NESTING {
            if fit.is_some() {
                break;
            }
            let opened = form.terms().iter().fold(form.clone(), |sum, &(atom, _)| {
                match self.atoms.meaning(atom) {
                    Meaning::Remainder(wider, inner) if *wider >= bits => {
                        sum.substitute(atom, inner)
                    }
                    _ => sum,
                }
            });
            if opened == form || opened.terms().len() > MAX_TERMS {
                break;
            }
            form = opened.modulo(bits);
            fit = fitting(&self.atoms, &form);
        }
        let range = match fit {
            Some((_, form)) if form.terms().len() <= most_terms => return form,
            Some((range, _)) => range,
            None => (0, ones(width)),
        };
        let home = self.atoms.home(&form);
        self.atom(Meaning::Remainder(bits, form), range, home)
    }

    fn atom(&mut self, meaning: Meaning, range: (u64, u64), home: usize) -> Form {
        self.atoms.intern(About { meaning, range, home, extent: None }).into()
    }

    fn unknown(&mut self, value: Id, most: u64) -> Form {
        self.atom(Meaning::Value(value), (0, most), self.subject.graph.home(value))
    }

    /// A form that is not negative only if the bit at one end of the value is set.
    pub fn end_is_set(&mut self, end: End, width: u8, value: Id) -> Form {
        match end {
            End::Low => {
                let byte = self.exact(value, 1);
                let home = self.atoms.home(&byte);
                self.atom(Meaning::Parity(byte), (0, 1), home) + -1
            }
            End::High => self.exact(value, width) + -(1 << (8 * width - 1)),
        }
    }

    pub fn turns(&mut self, head: usize) -> Form {
        self.atom(Meaning::Turns(head), (0, u64::MAX), head)
    }

    pub fn base(&mut self, region: Region, era: Id) -> Form {
        let era = if self.subject.instance().can_move(region) { era } else { Id::FIRST_ERA };
        self.atom(Meaning::Base(region, era), (0, u64::MAX), self.subject.graph.home(era))
    }

    /// Memories and tables only grow, and a data segment stays where it is when it is dropped.
    pub fn extent(&mut self, region: Region, era: Id) -> Atom {
        let era = if let Region::Elements(_) = region { era } else { Id::FIRST_ERA };
        let (meaning, range) = (Meaning::Extent(region, era), self.subject.lengths(region, era));
        self.atoms.intern(About {
            meaning,
            range,
            home: self.subject.graph.home(era),
            extent: None,
        })
    }

    fn length(&mut self, value: Id, region: Region, era: Id) -> Form {
        let (meaning, extent) = (Meaning::Value(value), Some(self.extent(region, era)));
        let (range, home) = (self.subject.lengths(region, era), self.subject.graph.home(value));
        self.atoms.intern(About { meaning, range, home, extent }).into()
    }

    /// What follows if the condition has this truth.
    pub fn facts(&mut self, condition: Id, truth: bool) -> SmallVec<[Form; 2]> {
        let Some((test, width, left, right)) = comparison(self.subject.graph, condition) else {
            return SmallVec::new();
        };
        let (left, right) = (self.exact(left, width), self.exact(right, width));
        let is_small =
            |form: &Form| self.atoms.range(form).is_some_and(|range| range.1 <= ones(width) / 2);
        let has_no_sign = is_small(&left) && is_small(&right);
        // The fact that holds if the condition does. Otherwise this is negative.
        let margin = match test {
            Test::Below => right - left + -1,
            Test::BelowOrEqual => right - left,
            Test::Less if has_no_sign => right - left + -1,
            Test::LessOrEqual if has_no_sign => right - left,
            Test::Equal if truth => return smallvec![left.clone() - right.clone(), right - left],
            Test::Equal => -self.remainder(left - right, width),
            _ => return SmallVec::new(),
        };
        smallvec![if truth { margin } else { -margin + -1 }]
    }

    /// What else follows, which matters only where the compiler rewrote a comparison with zero.
    pub fn more_facts(&mut self, condition: Id, truth: bool) -> SmallVec<[Form; 3]> {
        let itself = self.form(condition);
        let mut facts = smallvec![if truth { itself + -1 } else { -itself }];
        let graph = self.subject.graph;
        match (comparison(graph, condition), truth) {
            (Some((Test::Equal, width, left, right)), true) => {
                let difference = self.form(left) - self.form(right);
                facts.push(-self.remainder(difference.clone(), width));
                facts.push(-self.remainder(-difference, width));
            }
            (Some((Test::Equal, width, masked, Id::ZERO)), false) => {
                if let Op::Binary(Arithmetic::And, _, left, right) = graph.op(masked) {
                    let orders = [(left, right), (right, left)].into_iter();
                    let odd = orders.filter(|&(_, mask)| graph.constant(mask) == Some(1));
                    facts.extend(odd.map(|(value, _)| self.end_is_set(End::Low, width, value)));
                }
            }
            (Some((Test::Sign | Test::Less, width, value, Id::ZERO)), _) => {
                let is_set = self.end_is_set(End::High, width, value);
                facts.push(if truth { is_set } else { -is_set + -1 });
            }
            _ => {}
        }
        facts
    }
}
