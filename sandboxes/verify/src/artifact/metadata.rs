//! Reads Wasmtime's description of the modules, and checks what its accessors would panic on.

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasmtime_environ::component::{Component, ComponentArtifacts};
use wasmtime_environ::{
    CompiledFunctionsTable, CompiledModuleInfo, EngineOrModuleTypeIndex, FuncKey, FunctionLoc,
    Module, ModuleTypes, WasmValType,
};

use super::sections::Sections;
use super::signature::Signature;
use super::unhinted;

/// Far above what Wasm allows of anything, and low enough that no offset in a context overflows.
const MAX_ITEMS: usize = 4 << 20;

const DAMAGED: &str = "the metadata is damaged";

pub(super) struct Metadata {
    pub modules: Vec<CompiledModuleInfo>,
    pub component: Option<Component>,
    pub signatures: Vec<Signature>,
    table: CompiledFunctionsTable,
}

impl Metadata {
    pub fn read(sections: &Sections<'_>) -> Result<Self, &'static str> {
        let metadata = if sections.is_component {
            let ComponentArtifacts { info, table, types, static_modules, .. } =
                unhinted::from_bytes(sections.info).ok_or(DAMAGED)?;
            let modules = static_modules.into_iter().map(|(_, info)| info).collect();
            let signatures = signatures(types.module_types())?;
            Self { modules, component: Some(info.component), signatures, table }
        } else {
            let (info, table, types): (_, _, ModuleTypes) =
                unhinted::from_bytes(sections.info).ok_or(DAMAGED)?;
            Self { modules: vec![info], component: None, signatures: signatures(&types)?, table }
        };
        let mut modules = metadata.modules.iter().enumerate();
        let is_whole = modules.all(|(index, info)| is_whole(&info.module, index));
        if is_whole && is_ordered(&metadata.table) { Ok(metadata) } else { Err(DAMAGED) }
    }

    pub fn locate(&self, key: FuncKey) -> Option<FunctionLoc> {
        self.table.func_loc(key).copied()
    }

    pub fn signature(&self, ty: EngineOrModuleTypeIndex) -> Option<usize> {
        let index = ty.as_module_type_index()?.as_u32() as usize;
        (index < self.signatures.len()).then_some(index)
    }
}

/// The private fields of a value.
fn fields<Fields: DeserializeOwned>(value: &impl Serialize) -> Option<Fields> {
    postcard::from_bytes(&postcard::to_stdvec(value).ok()?).ok()
}

fn signatures(types: &ModuleTypes) -> Result<Vec<Signature>, &'static str> {
    let signatures = types.wasm_types().map(|(_, ty)| {
        let (both, params): (Vec<WasmValType>, usize) = fields(ty.as_func()?)?;
        let (params, results) = both.split_at_checked(params)?;
        Signature::of_wasm(params, results)
    });
    signatures.collect::<Option<_>>().ok_or("a type is not one that Berth allows")
}

fn is_whole(module: &Module, index: usize) -> bool {
    let counts = [
        (module.num_imported_funcs, module.functions.len()),
        (module.num_imported_tables, module.tables.len()),
        (module.num_imported_memories, module.memories.len()),
        (module.num_imported_globals, module.globals.len()),
        (module.num_imported_tags, module.tags.len()),
        (module.num_escaped_funcs, MAX_ITEMS),
        (0, module.runtime_data.len()),
    ];
    module.module_index.as_u32() as usize == index
        && counts.into_iter().all(|(some, all)| some <= all && all <= MAX_ITEMS)
}

/// Whether its indices are in range, and no two functions overlap.
fn is_ordered(table: &CompiledFunctionsTable) -> bool {
    type List = Vec<u32>;
    type Table = (List, List, List, List, List, Vec<(u32, u32)>);
    let Some((spaces, starts, sparse_starts, _, sparse, places)) = fields::<Table>(table) else {
        return false;
    };
    let divides = |starts: &[u32], all: usize| {
        starts.len() == spaces.len()
            && starts.is_sorted()
            && starts.iter().all(|&start| start as usize <= all)
    };
    let edges = places
        .iter()
        .flat_map(|&(start, length)| [u64::from(start), u64::from(start) + u64::from(length)]);
    divides(&starts, places.len()) && divides(&sparse_starts, sparse.len()) && edges.is_sorted()
}
