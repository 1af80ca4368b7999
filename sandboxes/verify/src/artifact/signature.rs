//! Where Cranelift's tail convention puts arguments and results.

use wasmtime_environ::{WasmHeapType, WasmValType};

use crate::graph::Variable;

/// What a value must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Class {
    /// Anything, so long as this many bytes are initialised.
    Integer(u8),
    /// The same, in a vector register.
    Vector(u8),
    /// Null, or a pointer to a function's record.
    Reference,
    /// The context of the function that is called.
    Callee,
    /// The context of the function that calls.
    Caller,
    /// Room on the caller's stack for the results that registers cannot hold.
    Area,
}

impl Class {
    pub fn of(ty: WasmValType) -> Option<Self> {
        match ty {
            WasmValType::I32 => Some(Self::Integer(4)),
            WasmValType::I64 => Some(Self::Integer(8)),
            WasmValType::F32 => Some(Self::Vector(4)),
            WasmValType::F64 => Some(Self::Vector(8)),
            WasmValType::V128 => Some(Self::Vector(16)),
            WasmValType::Ref(ty) => (ty.heap_type == WasmHeapType::Func).then_some(Self::Reference),
        }
    }

    pub fn bytes(self) -> u8 {
        match self {
            Self::Integer(bytes) | Self::Vector(bytes) => bytes,
            _ => 8,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Spot {
    Register(Variable),
    /// Eight bytes, this far into the arguments on the stack or into the area for results.
    Stack(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub spot: Spot,
    pub class: Class,
}

#[derive(Debug)]
pub(crate) struct Signature {
    /// The contexts and any area come first.
    pub params: Vec<Slot>,
    /// In the order of their spots.
    pub results: Vec<Slot>,
    /// The size of the arguments on the stack, which the callee pops.
    pub stack_bytes: i32,
    pub area_bytes: i32,
}

impl Signature {
    pub(super) fn of_wasm(params: &[WasmValType], results: &[WasmValType]) -> Option<Self> {
        // Wasm's own limit.
        (params.len().max(results.len()) <= 1000).then_some(())?;
        let classes = |types: &[WasmValType]| {
            types.iter().copied().map(Class::of).collect::<Option<Vec<_>>>()
        };
        let params = [&[Class::Callee, Class::Caller][..], &classes(params)?].concat();
        Some(Self::new(&params, &classes(results)?))
    }

    pub(super) fn new(params: &[Class], results: &[Class]) -> Self {
        let (mut results, area_bytes) = place(results, &Variable::RESULTS);
        results.sort_by_key(|slot| slot.spot);
        let area = if area_bytes > 0 { &[Class::Area][..] } else { &[] };
        let (params, stack_bytes) = place(&[area, params].concat(), &Variable::ARGUMENTS);
        Self { params, results, stack_bytes, area_bytes }
    }

    pub fn result(&self, spot: Spot) -> Option<Class> {
        let found = self.results.binary_search_by_key(&spot, |slot| slot.spot);
        found.ok().map(|index| self.results[index].class)
    }
}

fn place(classes: &[Class], integers: &[Variable]) -> (Vec<Slot>, i32) {
    let (mut integers, mut vectors) = (integers.iter().copied(), Variable::vector_arguments());
    let (mut slots, mut next) = (Vec::new(), 0);
    let align = |offset: i32| (offset + 15) & !15;
    for &class in classes {
        let register = if let Class::Vector(_) = class { vectors.next() } else { integers.next() };
        if let Some(register) = register {
            slots.push(Slot { spot: Spot::Register(register), class });
        } else if class == Class::Vector(16) {
            next = align(next) + 16;
            let half = |back| Slot { spot: Spot::Stack(next - back), class: Class::Vector(8) };
            slots.extend([half(16), half(8)]);
        } else {
            slots.push(Slot { spot: Spot::Stack(next), class });
            next += 8;
        }
    }
    (slots, align(next))
}
