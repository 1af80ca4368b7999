//! The layout of an instance's context, and of the runtime's records that it leads to.

use std::ops::{Range, RangeInclusive};
use std::sync::LazyLock;

use wasmtime_environ::{
    CompiledModuleInfo, FuncIndex, IndexType, Module, NUM_COMPONENT_CONTEXT_SLOTS, PtrSize,
    VMOffsets, WasmHeapType,
};

use super::metadata::Metadata;
use super::{Class, Entry};
use crate::hashed::Map;

const POINTER: u8 = 8;

/// An array that code reaches with an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Region {
    Memory(u32),
    Table(u32),
    /// A data segment.
    Data(u32),
    /// An element segment.
    Elements(u32),
    /// The running function, which has its constants within it.
    Code,
}

impl Region {
    /// The bytes in each unit of its length.
    pub fn stride(self) -> u8 {
        match self {
            Self::Memory(_) | Self::Data(_) | Self::Code => 1,
            Self::Table(_) => 8,
            Self::Elements(_) => 16,
        }
    }
}

/// What an import belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Function(u32),
    Region(Region),
}

/// A part of a context that code may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Store,
    EpochCounter,
    TypeIds,
    Base(Region),
    Length(Region),
    /// Points to the base and length of an imported memory or table.
    Definition(Region),
    Global(u32),
    GlobalAddress(u32),
    ImportCode(u32),
    ImportContext(Owner),
    /// The index of an imported memory or table in its own instance.
    ImportIndex(Region),
}

pub(crate) struct Instance {
    /// For each function.
    pub signatures: Vec<usize>,
    /// For each function, whether the runtime has a record of it.
    pub has_record: Vec<bool>,
    /// What each imported function is, where that is the same for every instance.
    pub links: Vec<Option<Entry>>,
    /// Whether it is an adapter between components, which lists its calls in the store.
    pub is_adapter: bool,
    /// With whether each can change.
    pub globals: Vec<(Class, bool)>,
    pub own_memories: usize,
    pub own_tables: usize,
    fields: Map<u32, Field>,
    /// The lengths that a region may have. Those of a segment reach down to 0, as it can be dropped.
    lengths: Map<Region, RangeInclusive<u64>>,
    names: Vec<(u32, Range<usize>)>,
}

impl Instance {
    pub(super) fn new(
        info: &CompiledModuleInfo,
        metadata: &Metadata,
    ) -> Result<Self, &'static str> {
        let module = &info.module;
        let signatures = module.functions.values().map(|ty| metadata.signature(ty.signature));
        let globals =
            module.globals.values().map(|ty| Some((Class::of(ty.wasm_ty)?, ty.mutability)));
        let names = info.func_names.iter().map(|name| {
            (name.idx.as_u32(), name.offset as usize..name.offset as usize + name.len as usize)
        });
        let refused = "a memory, table, global or function is of a kind that Berth does not allow";
        let lengths = lengths(module).ok_or(refused)?;
        Ok(Self {
            signatures: signatures.collect::<Option<_>>().ok_or(refused)?,
            has_record: (module.functions.iter())
                .map(|(index, ty)| module.is_imported_function(index) || ty.is_escaping())
                .collect(),
            links: vec![None; module.num_imported_funcs],
            is_adapter: false,
            globals: globals.collect::<Option<_>>().ok_or(refused)?,
            own_memories: module.num_defined_memories(),
            own_tables: module.num_defined_tables(),
            fields: fields(module),
            lengths,
            names: names.collect(),
        })
    }

    pub fn field(&self, offset: i32) -> Option<Field> {
        self.fields.get(&u32::try_from(offset).ok()?).copied()
    }

    /// The least and the most, if there is such a region.
    pub fn lengths(&self, region: Region) -> Option<(u64, u64)> {
        self.lengths.get(&region).map(|range| (*range.start(), *range.end()))
    }

    /// Whether a call can move or free it. No memory moves, since it has its slot from the start.
    pub fn can_move(&self, region: Region) -> bool {
        match region {
            Region::Memory(_) | Region::Data(_) | Region::Code => false,
            Region::Table(_) => self.lengths(region).is_none_or(|(least, most)| least != most),
            Region::Elements(_) => true,
        }
    }

    pub(super) fn name(&self, function: u32) -> Option<Range<usize>> {
        self.names.iter().find(|(index, _)| *index == function).map(|(_, name)| name.clone())
    }
}

fn lengths(module: &Module) -> Option<Map<Region, RangeInclusive<u64>>> {
    let mut all = Map::default();
    for (index, memory) in module.memories.iter() {
        let (least, most) = (memory.limits.min, memory.limits.max.unwrap_or(1 << 16));
        let is_usual =
            memory.idx_type == IndexType::I32 && !memory.shared && memory.page_size_log2 == 16;
        (is_usual && least <= most && most <= 1 << 16).then_some(())?;
        all.insert(Region::Memory(index.as_u32()), least << 16..=most << 16);
    }
    for (index, table) in module.tables.iter() {
        let (least, most) = (table.limits.min, table.limits.max.unwrap_or(u32::MAX.into()));
        let is_usual =
            table.idx_type == IndexType::I32 && table.ref_type.heap_type == WasmHeapType::Func;
        (is_usual && least <= most && most <= u32::MAX.into()).then_some(())?;
        all.insert(Region::Table(index.as_u32()), least..=most);
    }
    for (index, _) in module.runtime_data.iter() {
        all.insert(Region::Data(index.as_u32()), 0..=u32::MAX.into());
    }
    for (index, &(ty, count)) in module.passive_elements.iter() {
        (ty.heap_type == WasmHeapType::Func && count <= u32::MAX.into()).then_some(())?;
        all.insert(Region::Elements(index.as_u32()), 0..=count);
    }
    Some(all)
}

fn fields(module: &Module) -> Map<u32, Field> {
    let offsets = VMOffsets::new(POINTER, module);
    let mut all = vec![
        (POINTER.vmctx_store_context().into(), Field::Store),
        (POINTER.vmctx_epoch_ptr().into(), Field::EpochCounter),
        (POINTER.vmctx_type_ids_array().into(), Field::TypeIds),
    ];
    let own = |start: u32, region| {
        [(start, Field::Base(region)), (start + u32::from(POINTER), Field::Length(region))]
    };
    let imported = |start: u32, [from, context, index]: [u8; 3], region| {
        [
            (start + u32::from(from), Field::Definition(region)),
            (start + u32::from(context), Field::ImportContext(Owner::Region(region))),
            (start + u32::from(index), Field::ImportIndex(region)),
        ]
    };
    let (import, mut owned) = (POINTER.vm_memory_import(), offsets.vmctx_owned_memories_begin());
    for index in module.memories.keys() {
        let region = Region::Memory(index.as_u32());
        if module.is_imported_memory(index) {
            let parts = [import.from(), import.vmctx(), import.index()];
            all.extend(imported(offsets.vmctx_vmmemory_import(index), parts, region));
        } else {
            all.extend(own(owned, region));
            owned += u32::from(POINTER.vm_memory_definition().size());
        }
    }
    let import = POINTER.vm_table_import();
    for index in module.tables.keys() {
        let (region, parts) =
            (Region::Table(index.as_u32()), [import.from(), import.vmctx(), import.index()]);
        match module.defined_table_index(index) {
            Some(index) => all.extend(own(offsets.vmctx_vmtable_definition(index), region)),
            None => all.extend(imported(offsets.vmctx_vmtable_import(index), parts, region)),
        }
    }
    all.extend(module.globals.keys().map(|index| match module.defined_global_index(index) {
        Some(own) => (offsets.vmctx_vmglobal_definition(own), Field::Global(index.as_u32())),
        None => (offsets.vmctx_vmglobal_import_from(index), Field::GlobalAddress(index.as_u32())),
    }));
    for index in (0..offsets.num_imported_functions).map(FuncIndex::from_u32) {
        let context = Field::ImportContext(Owner::Function(index.as_u32()));
        all.push((
            offsets.vmctx_vmfunction_import_wasm_call(index),
            Field::ImportCode(index.as_u32()),
        ));
        all.push((offsets.vmctx_vmfunction_import_vmctx(index), context));
    }
    for index in module.runtime_data.keys() {
        let region = Region::Data(index.as_u32());
        all.push((offsets.vmctx_runtime_data_base(index), Field::Base(region)));
        all.push((offsets.vmctx_runtime_data_length(index), Field::Length(region)));
    }
    all.into_iter().collect()
}

/// Offsets in the store's context, and in a function's record.
pub(crate) struct Runtime {
    /// This one is in an instance's context.
    pub type_ids: i32,
    pub deadline: i32,
    pub stack_limit: i32,
    pub task_slots: Range<i32>,
    pub thread: i32,
    pub code: i32,
    pub type_id: i32,
    pub context: i32,
}

pub(crate) fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let (store, record) = (POINTER.vm_store_context(), POINTER.vm_func_ref());
        let slots = i32::from(store.component_context());
        Runtime {
            type_ids: POINTER.vmctx_type_ids_array().into(),
            deadline: store.epoch_deadline().into(),
            stack_limit: store.stack_limit().into(),
            task_slots: slots..slots + 4 * i32::try_from(NUM_COMPONENT_CONTEXT_SLOTS).unwrap_or(0),
            thread: store.current_thread().into(),
            code: record.wasm_call().into(),
            type_id: record.type_index().into(),
            context: record.vmctx().into(),
        }
    });
    &RUNTIME
}
