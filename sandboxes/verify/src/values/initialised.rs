//! Which bytes of each value are free of anything that other code left behind.

use super::Inference;
use crate::graph::{Arithmetic, Bytes, Id, Op, Test, low};

const ALL: Bytes = Bytes::MAX;

impl Inference<'_> {
    pub(super) fn initialised(&self, value: Id) -> Bytes {
        let of = |value| self.values.initialised(value);
        let has = |value, needs: Bytes| of(value) & needs == needs;
        let given = |is_met: bool, bytes: Bytes| if is_met { bytes } else { 0 };
        // A carry runs upwards, so a sum is good as far as the first byte that is not.
        let carried = |bytes: Bytes| bytes & !bytes.wrapping_add(1);
        let op = self.graph.op(value);
        let within = match op {
            Op::Undefined | Op::Inherited(_) | Op::Read(_) | Op::Era => 0,
            Op::Parameter(class) => low(class.bytes()),
            Op::Constant(_) | Op::Stack(_) | Op::Start | Op::Load { .. } => ALL,
            Op::Copy(value) | Op::Low(_, value) => of(value),
            Op::Merge { .. } => {
                self.graph.choices(value).iter().fold(ALL, |all, &choice| all & of(choice))
            }
            Op::Extend { from, value, .. } => given(has(value, low(from)), ALL),
            Op::Binary(how, width, left, right) => match how {
                Arithmetic::And => of(left) & of(right) | self.zeros(left) | self.zeros(right),
                Arithmetic::Or | Arithmetic::Xor => of(left) & of(right),
                Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Multiply => {
                    carried(of(left) & of(right))
                }
                Arithmetic::ShiftLeft => given(has(right, low(1)), carried(of(left))),
                Arithmetic::ShiftRight => given(has(right, low(1)) && has(left, low(width)), ALL),
            },
            Op::Select { condition, then, otherwise, .. } => {
                let arm = |value, truth| match self.graph.op(value) {
                    // This is how the result of a bit scan is replaced when it has none.
                    Op::Select { width, condition: inner, then, otherwise }
                        if inner == condition =>
                    {
                        of(if truth { then } else { otherwise }) | !low(width)
                    }
                    _ => of(value),
                };
                given(has(condition, low(1)), arm(then, true) & arm(otherwise, false))
            }
            Op::Splice { bytes, new, old } => of(new) & low(bytes) | of(old) & !low(bytes),
            Op::Compare(width, left, right) => {
                given(has(left, low(width)) && has(right, low(width)), ALL)
            }
            Op::ZeroTest(width, value) => given(has(value, low(width)), flags(Test::Equal)),
            Op::Condition(test, value) => given(has(value, flags(test)), ALL),
            Op::Opaque { inputs, needs, gives } => {
                given(has(inputs[0], needs[0]) && has(inputs[1], needs[1]), gives)
            }
            Op::Scramble { width, value, count } => {
                given(has(value, low(width)) && has(count, low(1)), ALL)
            }
            Op::Zeros(_, width, value) => given(has(value, low(width)), ALL),
            Op::Named { inputs, needs, .. } => {
                given(inputs.iter().all(|&input| has(input, needs)), ALL)
            }
            Op::Bytewise(_, one, other) => of(one) & of(other),
            Op::Gather { inputs, pattern } => {
                let sources = u64::from(of(inputs[0])) | u64::from(of(inputs[1])) << 16 | 1 << 32;
                let from = self.graph.patterns[pattern as usize].iter().rev();
                from.fold(0, |bytes, &from| bytes << 1 | Bytes::from(sources >> from & 1 == 1))
            }
            Op::Result { call, spot } => self
                .result(call, spot)
                .map_or(ALL, |class| class.map_or(0, |class| low(class.bytes()))),
        };
        within | !low(op.width())
    }

    /// The bytes of a constant that are zero.
    fn zeros(&self, value: Id) -> Bytes {
        let bytes = self.graph.constant(value).unwrap_or(u64::MAX).to_be_bytes();
        bytes.into_iter().fold(0, |zeros, byte| zeros << 1 | Bytes::from(byte == 0))
    }
}

/// The flags that a test reads, numbered as `iced_x86::RflagsBits` has them.
fn flags(test: Test) -> Bytes {
    let [overflow, sign, zero, carry, parity] = [1, 2, 4, 0x10, 0x20];
    match test {
        Test::Overflow => overflow,
        Test::Below => carry,
        Test::Equal => zero,
        Test::BelowOrEqual => carry | zero,
        Test::Sign => sign,
        Test::Parity => parity,
        Test::Less => sign | overflow,
        Test::LessOrEqual => sign | overflow | zero,
    }
}
