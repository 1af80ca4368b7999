//! Makes `memory.copy`, `memory.fill` and `memory.init` preemptible.
//!
//! Each is one uninterruptible call into the host, however long. So each becomes a call to an added
//! function that does the same in chunks, with an epoch check between them. A short copy it does itself.

use std::collections::BTreeMap;

use wasm_encoder::{BlockType, Function, InstructionSink, MemArg};
use wasmparser::{FunctionBody, Operator};

const CHUNK: i32 = 64 << 10;

// The parameters of every added function. For a fill, the source is the byte to write.
const TARGET: u32 = 0;
const SOURCE: u32 = 1;
const LEN: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Bulk {
    Copy { target: u32, source: u32 },
    Fill { target: u32 },
    Init { target: u32, segment: u32 },
}

/// Rewrites the code of one module.
pub(super) struct Splitter {
    functions: u32,
    /// The index of the function that stands in for each instruction.
    added: BTreeMap<Bulk, u32>,
    names_segments: bool,
}

impl Splitter {
    /// The encoded type of the added functions: three `i32`s in, nothing out.
    pub const SIGNATURE: [u8; 6] = [0x60, 3, 0x7f, 0x7f, 0x7f, 0];

    /// For a module with this many functions, imported ones included.
    pub fn new(functions: u32) -> Self {
        Self { functions, added: BTreeMap::new(), names_segments: false }
    }

    /// How many functions were added.
    pub fn added(&self) -> u32 {
        // Each stands in for at least one instruction of a module that is under 4 GiB.
        u32::try_from(self.added.len()).unwrap_or(u32::MAX)
    }

    /// Whether any instruction refers to a data segment by its index.
    pub fn names_segments(&self) -> bool {
        self.names_segments
    }

    /// The bodies of the added functions, which follow the module's own.
    pub fn functions(&self) -> impl Iterator<Item = Function> {
        let by_index: BTreeMap<u32, Bulk> =
            self.added.iter().map(|(bulk, index)| (*index, *bulk)).collect();
        by_index.into_values().map(Bulk::in_chunks)
    }

    /// Returns `body` with calls in place of its long bulk instructions.
    pub fn splice(&mut self, body: &FunctionBody<'_>) -> wasmtime::Result<Vec<u8>> {
        let (bytes, base) = (body.as_bytes(), body.range().start);
        let (mut output, mut copied) = (Vec::with_capacity(bytes.len()), 0);
        let mut operators = body.get_operators_reader()?;
        let mut short_length = false;
        while !operators.eof() {
            let (operator, start) = operators.read_with_offset()?;
            self.names_segments |=
                matches!(operator, Operator::MemoryInit { .. } | Operator::DataDrop { .. });
            let bulk = match operator {
                Operator::MemoryCopy { dst_mem, src_mem } => {
                    Some(Bulk::Copy { target: dst_mem, source: src_mem })
                }
                Operator::MemoryFill { mem } => Some(Bulk::Fill { target: mem }),
                Operator::MemoryInit { mem, data_index } => {
                    Some(Bulk::Init { target: mem, segment: data_index })
                }
                _ => None,
            };
            // A short constant length is left for the compiler, which can inline the copy.
            if let Some(bulk) = bulk.filter(|_| !short_length) {
                let next = self.functions + self.added();
                output.extend_from_slice(&bytes[copied..start - base]);
                InstructionSink::new(&mut output).call(*self.added.entry(bulk).or_insert(next));
                copied = operators.original_position() - base;
            }
            short_length = matches!(operator, Operator::I32Const { value: 0..=CHUNK });
        }
        output.extend_from_slice(&bytes[copied..]);
        Ok(output)
    }
}

impl Bulk {
    fn in_chunks(self) -> Function {
        let mut function = Function::new([]);
        let code = &mut function.instructions();
        if let Self::Copy { target, source } = self {
            copy_short(code, target, source);
        }
        // Leaving this block runs the plain instruction on what remains. If a range is out of
        // bounds, that is everything, so it traps before writing anything, as the original does.
        code.block(BlockType::Empty);
        code.local_get(LEN).i32_const(CHUNK).i32_le_u().br_if(0);
        match self {
            Self::Fill { target } => leave_if_outside(code, TARGET, target),
            Self::Copy { target, source } => {
                leave_if_outside(code, TARGET, target);
                leave_if_outside(code, SOURCE, source);
                // The ranges may overlap, even under two indices, so a copy upwards starts at the top.
                code.local_get(TARGET).local_get(SOURCE).i32_gt_u().if_(BlockType::Empty);
                self.downwards(code);
                code.br(1).end();
            }
            Self::Init { target, .. } => {
                leave_if_outside(code, TARGET, target);
                code.local_get(SOURCE).local_get(LEN).i32_add().local_get(LEN).i32_lt_u().br_if(0);
                // A segment's length cannot be read, but an empty copy from beyond its end traps.
                code.i32_const(0).local_get(SOURCE).local_get(LEN).i32_add().i32_const(0);
                self.plain(code);
            }
        }
        self.upwards(code);
        code.end().local_get(TARGET).local_get(SOURCE).local_get(LEN);
        self.plain(code);
        code.end();
        function
    }

    /// Does whole chunks from the bottom, until at most one chunk's worth is left at the top.
    fn upwards(self, code: &mut InstructionSink<'_>) {
        code.loop_(BlockType::Empty).local_get(TARGET).local_get(SOURCE).i32_const(CHUNK);
        self.plain(code);
        code.local_get(TARGET).i32_const(CHUNK).i32_add().local_set(TARGET);
        if !matches!(self, Self::Fill { .. }) {
            code.local_get(SOURCE).i32_const(CHUNK).i32_add().local_set(SOURCE);
        }
        code.local_get(LEN).i32_const(CHUNK).i32_sub().local_tee(LEN);
        code.i32_const(CHUNK).i32_gt_u().br_if(0).end();
    }

    /// Does whole chunks from the top, until at most one chunk's worth is left at the bottom.
    fn downwards(self, code: &mut InstructionSink<'_>) {
        code.loop_(BlockType::Empty).local_get(LEN).i32_const(CHUNK).i32_sub().local_set(LEN);
        code.local_get(TARGET)
            .local_get(LEN)
            .i32_add()
            .local_get(SOURCE)
            .local_get(LEN)
            .i32_add()
            .i32_const(CHUNK);
        self.plain(code);
        code.local_get(LEN).i32_const(CHUNK).i32_gt_u().br_if(0).end();
    }

    fn plain(self, code: &mut InstructionSink<'_>) {
        match self {
            Self::Copy { target, source } => code.memory_copy(target, source),
            Self::Fill { target } => code.memory_fill(target),
            Self::Init { target, segment } => code.memory_init(target, segment),
        };
    }
}

/// Does a copy of up to 64 bytes and returns, which is quicker than the call into the host.
///
/// It loads the first and the last bytes, which may overlap, before it stores any. The last are stored
/// first, so that a range that ends out of bounds is not written at all.
fn copy_short(code: &mut InstructionSink<'_>, target: u32, source: u32) {
    let at = |memory_index, offset| MemArg { offset, align: 0, memory_index };
    code.block(BlockType::Empty);
    code.local_get(LEN).i32_const(1).i32_sub().i32_const(64).i32_ge_u().br_if(0);
    // An address that wrapped around would be in bounds.
    code.local_get(TARGET).local_get(SOURCE).i32_or().i32_const(0).i32_lt_s().br_if(0);
    for (least, width) in [(32, 16), (16, 16), (8, 8), (4, 4), (2, 2), (1, 1)] {
        code.local_get(LEN).i32_const(least).i32_ge_u().if_(BlockType::Empty);
        let offsets = (0..least.cast_unsigned().into()).step_by(width);
        let parts: Vec<(bool, u64)> = [false, true]
            .into_iter()
            .flat_map(|last| offsets.clone().map(move |offset| (last, offset)))
            .collect();
        for &(last, offset) in &parts {
            for start in [TARGET, SOURCE] {
                code.local_get(start);
                if last {
                    code.local_get(LEN).i32_add().i32_const(least).i32_sub();
                }
            }
            match width {
                16 => code.v128_load(at(source, offset)),
                8 => code.i64_load(at(source, offset)),
                4 => code.i32_load(at(source, offset)),
                2 => code.i32_load16_u(at(source, offset)),
                _ => code.i32_load8_u(at(source, offset)),
            };
        }
        for &(_, offset) in parts.iter().rev() {
            match width {
                16 => code.v128_store(at(target, offset)),
                8 => code.i64_store(at(target, offset)),
                4 => code.i32_store(at(target, offset)),
                2 => code.i32_store16(at(target, offset)),
                _ => code.i32_store8(at(target, offset)),
            };
        }
        code.return_().end();
    }
    code.end();
}

/// Leaves the innermost block unless the range from the parameter `start` lies within `memory`.
fn leave_if_outside(code: &mut InstructionSink<'_>, start: u32, memory: u32) {
    code.local_get(start).i64_extend_i32_u().local_get(LEN).i64_extend_i32_u().i64_add();
    code.memory_size(memory).i64_extend_i32_u().i64_const(16).i64_shl();
    code.i64_gt_u().br_if(0);
}
