//! What the passes over function bodies share.

use wasm_encoder::{InstructionSink, ValType};
use wasmparser::{BinaryReader, FunctionBody, Operator, OperatorsReader};

/// The instructions of a body, which follow its locals. Their offsets count from the body's start.
pub(super) fn operators(body: &[u8]) -> wasmparser::Result<OperatorsReader<'_>> {
    FunctionBody::new(BinaryReader::new(body, 0)).get_operators_reader()
}

/// How many more labels there are after `operator` than before it.
pub(super) fn nesting(operator: &Operator<'_>) -> i32 {
    match operator {
        Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } => 1,
        Operator::End => -1,
        _ => 0,
    }
}

/// Pushes the value that a local of this type begins with.
pub(super) fn push_zero(code: &mut InstructionSink<'_>, of: ValType) {
    match of {
        ValType::I32 => code.i32_const(0),
        ValType::I64 => code.i64_const(0),
        ValType::F32 => code.f32_const(0.0.into()),
        ValType::F64 => code.f64_const(0.0.into()),
        ValType::V128 => code.v128_const(0),
        ValType::Ref(reference) => code.ref_null(reference.heap_type),
    };
}
