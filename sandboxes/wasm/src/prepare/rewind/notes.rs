//! Wraps lowered functions, so that the host hears the number and type of each handle they return.
//!
//! Wasmtime drops a handle only when told its type, and a guest that leaves one open does not say.
//! The notes are hints: a guest can falsify them from its allocator, and then is not rewound.

use std::cell::Cell;
use std::fmt::Write;

use wasmparser::component_types::{ComponentDefinedType, ComponentValType, ResourceId};
use wasmparser::types::TypesRef;
use wasmparser::{FuncType, PrimitiveValType};
use wasmtime_environ::component::{CanonicalAbiInfo, VariantInfo};

/// Where the handles lie in a value, as the canonical ABI stores it.
enum Shape {
    Handle(ResourceId),
    /// The fields that have any, by offset.
    Fields(Vec<(u32, Shape)>),
    /// The cases that have any, by discriminant, which is this many bytes wide.
    Cases {
        width: u32,
        payload: u32,
        cases: Vec<(usize, Shape)>,
    },
    List {
        stride: u32,
        element: Box<Shape>,
    },
}

/// The size and alignment of a type, and its shape if it has any handle.
type Layout = (CanonicalAbiInfo, Option<Shape>);

/// A component's types, and how many more of their parts may be looked at. Types share their parts, so a few
/// hundred bytes can describe a million.
pub(super) struct Types<'a> {
    all: TypesRef<'a>,
    parts_left: Cell<usize>,
}

impl<'a> Types<'a> {
    const MAX_PARTS: usize = 200_000;

    pub fn new(all: TypesRef<'a>) -> Self {
        Self { all, parts_left: Self::MAX_PARTS.into() }
    }

    /// Whether any layout may have been cut short, and so be wrong.
    pub fn are_too_large(&self) -> bool {
        self.parts_left.get() == 0
    }
}

fn layout(types: &Types<'_>, value: ComponentValType) -> Layout {
    use ComponentDefinedType as Type;
    types.parts_left.update(|left| left.saturating_sub(1));
    if types.are_too_large() {
        return (CanonicalAbiInfo::SCALAR4, None);
    }
    let defined = match value {
        ComponentValType::Primitive(primitive) => &Type::Primitive(primitive),
        ComponentValType::Type(id) => &types.all[id],
    };
    let plain = match defined {
        Type::Own(resource) => {
            return (CanonicalAbiInfo::SCALAR4, Some(Shape::Handle(resource.resource())));
        }
        Type::Record(record) => return fields(types, record.fields.values().copied()),
        Type::Tuple(tuple) => return fields(types, tuple.types.iter().copied()),
        Type::Variant(variant) => return cases(types, variant.cases.values().map(|case| case.ty)),
        Type::Option { ty, .. } => return cases(types, [None, Some(*ty)].into_iter()),
        Type::Result { ok, err, .. } => return cases(types, [*ok, *err].into_iter()),
        Type::List { element, .. } => {
            let (abi, shape) = layout(types, *element);
            let list = |shape| Shape::List { stride: abi.size32, element: Box::new(shape) };
            return (CanonicalAbiInfo::POINTER_PAIR, shape.map(list));
        }
        Type::Flags(names) => CanonicalAbiInfo::flags(names.len()),
        Type::Enum(names) => CanonicalAbiInfo::enum_(names.len()),
        Type::Primitive(primitive) => {
            use PrimitiveValType::{Bool, F64, S8, S16, S64, String, U8, U16, U64};
            match primitive {
                Bool | S8 | U8 => CanonicalAbiInfo::SCALAR1,
                S16 | U16 => CanonicalAbiInfo::SCALAR2,
                S64 | U64 | F64 => CanonicalAbiInfo::SCALAR8,
                String => CanonicalAbiInfo::POINTER_PAIR,
                _ => CanonicalAbiInfo::SCALAR4,
            }
        }
        // Streams and futures get no notes. No result can hold a borrow, and the other types need
        // features that are off.
        _ => CanonicalAbiInfo::SCALAR4,
    };
    (plain, None)
}

fn fields(types: &Types<'_>, fields: impl Iterator<Item = ComponentValType>) -> Layout {
    let (abis, shapes): (Vec<_>, Vec<_>) = fields.map(|field| layout(types, field)).unzip();
    let mut end = 0;
    let offsets = abis.iter().map(|abi| abi.next_field32(&mut end));
    let found: Vec<_> =
        offsets.zip(shapes).filter_map(|(offset, shape)| Some((offset, shape?))).collect();
    (CanonicalAbiInfo::record(abis.iter()), (!found.is_empty()).then_some(Shape::Fields(found)))
}

fn cases(types: &Types<'_>, cases: impl Iterator<Item = Option<ComponentValType>>) -> Layout {
    let (abis, shapes): (Vec<_>, Vec<_>) =
        cases.map(|case| case.map(|case| layout(types, case)).unzip()).unzip();
    let (variant, abi) = VariantInfo::new(abis.iter().map(Option::as_ref));
    let cases: Vec<_> =
        shapes.into_iter().enumerate().filter_map(|(case, shape)| Some((case, shape??))).collect();
    let (width, payload) = (variant.size.into(), variant.payload_offset32);
    (abi, (!cases.is_empty()).then_some(Shape::Cases { width, payload, cases }))
}

/// A lowered function that returns handles.
pub(super) struct Source {
    signature: FuncType,
    shape: Shape,
    /// The component's index of the memory that its result goes to, if it does not fit in one value.
    pub memory: Option<u32>,
}

impl Source {
    /// `None` if the component function `function`, lowered as the core function `lowered`, returns none.
    pub fn of(
        results: &Types<'_>,
        function: u32,
        lowered: u32,
        memory: Option<u32>,
    ) -> Option<Self> {
        let types = results.all;
        let shape = layout(results, types[types.component_function_at(function)].result?).1?;
        let signature = types[types.core_function_at(lowered)].unwrap_func().clone();
        Some(Self { memory: memory.filter(|_| signature.results().is_empty()), signature, shape })
    }
}

/// The text of a module that imports `note`, each of `sources` by its place, and each of their
/// memories as `memory` and its index. It exports a wrapper for each, by its place.
pub(super) fn wrappers(
    sources: &[&Source],
    memories: &[u32],
    kinds: &mut Vec<ResourceId>,
) -> Result<String, std::fmt::Error> {
    let mut imports = String::from(r#"(import "" "note" (func $note (param i32 i32)))"#);
    for memory in memories {
        write!(imports, r#"(import "" "memory{memory}" (memory $memory{memory} 0))"#)?;
    }
    let mut functions = String::new();
    for (place, Source { signature, shape, memory }) in sources.iter().enumerate() {
        let list = |types: &[wasmparser::ValType]| {
            types.iter().map(|found| format!(" {found}")).collect::<String>()
        };
        let declared =
            format!("(param{}) (result{})", list(signature.params()), list(signature.results()));
        write!(imports, r#"(import "" "{place}" (func $source{place} {declared}))"#)?;

        let count = signature.params().len();
        let mut body =
            Body { text: String::new(), memory: *memory, first_local: count + 1, depth: 0, kinds };
        (0..count).try_for_each(|parameter| write!(body.text, " local.get {parameter}"))?;
        write!(body.text, " call $source{place}")?;
        if memory.is_some() {
            body.walk(shape, count - 1, 0, 0)?;
        } else {
            write!(body.text, " local.tee {count}")?;
            body.walk(shape, count, 0, 0)?;
        }
        let locals = " i32".repeat(1 + 2 * body.depth);
        write!(functions, r#"(func (export "{place}") {declared} (local{locals}) {})"#, body.text)?;
    }
    Ok(format!("(module {imports} {functions})"))
}

struct Body<'a> {
    text: String,
    memory: Option<u32>,
    /// From here on, each level of lists has two locals: an element's address, and how many are left.
    first_local: usize,
    depth: usize,
    kinds: &'a mut Vec<ResourceId>,
}

impl Body<'_> {
    /// Notes the handles of the value at `offset` from the address in the local `base`, within `depth`
    /// lists. With no memory, that local is the one handle itself.
    fn walk(&mut self, shape: &Shape, base: usize, offset: u32, depth: usize) -> std::fmt::Result {
        let memory = self.memory;
        let load = |how: &str, offset: u32| match memory {
            Some(memory) => {
                format!("(i32.{how} $memory{memory} offset={offset} (local.get {base}))")
            }
            None => format!("(local.get {base})"),
        };
        match shape {
            Shape::Handle(resource) => {
                let kind =
                    self.kinds.iter().position(|known| known == resource).unwrap_or_else(|| {
                        self.kinds.push(*resource);
                        self.kinds.len() - 1
                    });
                write!(self.text, " (call $note {} (i32.const {kind}))", load("load", offset))
            }
            Shape::Fields(fields) => {
                fields.iter().try_for_each(|(at, field)| self.walk(field, base, offset + at, depth))
            }
            Shape::Cases { width, payload, cases } => cases.iter().try_for_each(|(case, shape)| {
                let how = match width {
                    1 => "load8_u",
                    2 => "load16_u",
                    _ => "load",
                };
                write!(self.text, " (if (i32.eq {} (i32.const {case})) (then", load(how, offset))?;
                self.walk(shape, base, offset + payload, depth)?;
                write!(self.text, "))")
            }),
            Shape::List { stride, element } => {
                let (at, left) = (self.first_local + 2 * depth, self.first_local + 2 * depth + 1);
                self.depth = self.depth.max(depth + 1);
                write!(
                    self.text,
                    " (local.set {at} {}) (local.set {left} {})",
                    load("load", offset),
                    load("load", offset + 4)
                )?;
                write!(self.text, " (loop (if (local.get {left}) (then")?;
                self.walk(element, at, 0, depth + 1)?;
                write!(
                    self.text,
                    " (local.set {at} (i32.add (local.get {at}) (i32.const {stride})))"
                )?;
                write!(
                    self.text,
                    " (local.set {left} (i32.sub (local.get {left}) (i32.const 1))) (br 1))))"
                )
            }
        }
    }
}
