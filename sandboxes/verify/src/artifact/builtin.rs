//! The functions of the runtime that code may call. A call to any other is rejected.

use std::sync::LazyLock;

use wasmtime_environ::BuiltinFunctionIndex as Index;

use super::signature::{Class, Signature};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Builtin {
    MemoryGrow,
    MemoryCopy,
    MemoryFill,
    TableGrow,
    /// Fills in a table's entry on first use.
    TableEntry,
    Reference,
    ElementsLength,
    ElementsBase,
    ElementsDrop,
    NewEpoch,
    /// Stands in for an instruction that the processor lacks.
    Arithmetic {
        bytes: u8,
        operands: u8,
    },
}

static BUILTINS: LazyLock<Vec<(Index, Builtin, Signature)>> = LazyLock::new(|| {
    let arithmetic = |bytes, operands| Builtin::Arithmetic { bytes, operands };
    let all = [
        (Index::memory_grow(), Builtin::MemoryGrow),
        (Index::memory_copy(), Builtin::MemoryCopy),
        (Index::memory_fill(), Builtin::MemoryFill),
        (Index::table_grow(), Builtin::TableGrow),
        (Index::table_get_lazy_init_func_ref(), Builtin::TableEntry),
        (Index::ref_func(), Builtin::Reference),
        (Index::passive_elem_segment_len(), Builtin::ElementsLength),
        (Index::passive_elem_segment_base(), Builtin::ElementsBase),
        (Index::passive_elem_segment_drop(), Builtin::ElementsDrop),
        (Index::new_epoch(), Builtin::NewEpoch),
        (Index::ceil_f32(), arithmetic(4, 1)),
        (Index::ceil_f64(), arithmetic(8, 1)),
        (Index::floor_f32(), arithmetic(4, 1)),
        (Index::floor_f64(), arithmetic(8, 1)),
        (Index::trunc_f32(), arithmetic(4, 1)),
        (Index::trunc_f64(), arithmetic(8, 1)),
        (Index::nearest_f32(), arithmetic(4, 1)),
        (Index::nearest_f64(), arithmetic(8, 1)),
        (Index::i8x16_swizzle(), arithmetic(16, 2)),
        (Index::i8x16_shuffle(), arithmetic(16, 3)),
        (Index::fma_f32x4(), arithmetic(16, 3)),
        (Index::fma_f64x2(), arithmetic(16, 3)),
    ];
    all.into_iter().map(|(index, builtin)| (index, builtin, builtin.lay_out())).collect()
});

impl Builtin {
    pub(super) fn all() -> impl Iterator<Item = (Index, Self)> {
        BUILTINS.iter().map(|&(index, builtin, _)| (index, builtin))
    }

    pub fn signature(self) -> Option<&'static Signature> {
        BUILTINS.iter().find(|(_, builtin, _)| *builtin == self).map(|(.., signature)| signature)
    }

    /// Whether tables and element segments are sure to be where they were afterwards.
    pub fn moves_nothing(self) -> bool {
        matches!(
            self,
            Self::TableEntry | Self::Reference | Self::ElementsLength | Self::ElementsBase
        )
    }

    fn lay_out(self) -> Signature {
        let (word, index) = (Class::Integer(8), Class::Integer(4));
        let (params, results): (&[Class], &[Class]) = match self {
            Self::MemoryGrow => (&[word, index], &[word]),
            Self::MemoryCopy => (&[word, word, word], &[]),
            Self::MemoryFill => (&[word, index, word], &[]),
            Self::TableGrow => (&[index, word], &[word]),
            Self::TableEntry => (&[index, word], &[Class::Reference]),
            Self::Reference => (&[index], &[Class::Reference]),
            Self::ElementsLength | Self::ElementsBase => (&[index], &[word]),
            Self::ElementsDrop => (&[index], &[]),
            Self::NewEpoch => (&[], &[word]),
            Self::Arithmetic { bytes, operands } => {
                (&[Class::Vector(bytes); 3][..operands.into()], &[Class::Vector(bytes)])
            }
        };
        Signature::new(&[&[Class::Callee], params].concat(), results)
    }
}
