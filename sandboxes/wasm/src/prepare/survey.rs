//! Works out what instantiating an artifact creates, with Wasmtime's own translator, and caps it.
//!
//! Instantiation is host code: it cannot be preempted, and its bookkeeping lies outside the guest's
//! memory. These caps are what bounds both.

use wasmparser::types::Types;
use wasmparser::{Parser, Validator};
use wasmtime::error::Context;
use wasmtime::{bail, ensure};
use wasmtime_environ::component::{
    ComponentTypesBuilder, GlobalInitializer, InstantiateModule, Trampoline, Translator,
};
use wasmtime_environ::{
    ModuleEnvironment, ModuleTranslation, ModuleTypesBuilder, ScopeVec, StaticModuleIndex, Tunables,
};

use crate::engine::Model;

pub(crate) const MAX_INSTANCES: usize = 256;
pub(crate) const MAX_MEMORIES: usize = 16;
pub(crate) const MAX_TABLES: usize = 256;
pub(crate) const MAX_TABLE_ELEMENTS: usize = 200_000;

/// Imports, globals, segments, table initialisers, function references and lowered functions.
const MAX_ITEMS: usize = 200_000;

const INVALID: &str = "the artifact is truncated, is not valid WebAssembly, or uses a feature that Berth does not support";

pub(super) struct Survey {
    /// Where each core module starts in the artifact, once for each of its instances, in the order of
    /// instantiation. Wasmtime's own adapter modules define no memories, and are left out.
    pub instances: Vec<usize>,
    /// Whether there is such an adapter, through which one part of the component calls another.
    pub adapts: bool,
    /// The outermost component's index spaces.
    pub types: Types,
}

/// The translator skips function bodies, and the rewriter must see only valid ones.
fn validate(artifact: &[u8], model: Model) -> wasmtime::Result<Types> {
    Validator::new_with_features(model.features()).validate_all(artifact).context(INVALID)
}

/// Checks a core module's validity, and the caps.
pub(super) fn module(artifact: &[u8]) -> wasmtime::Result<()> {
    validate(artifact, Model::Plain)?;
    let (tunables, mut validator) =
        (Tunables::default_host(), Validator::new_with_features(Model::Plain.features()));
    let (mut types, mut total) = (ModuleTypesBuilder::new(&validator), Totals::default());
    let translator = ModuleEnvironment::new(
        &tunables,
        &mut validator,
        &mut types,
        StaticModuleIndex::from_u32(0),
    );
    total.add(&translator.translate(Parser::new(0), artifact).context(INVALID)?);
    total.check()
}

pub(super) fn survey(artifact: &[u8], model: Model) -> wasmtime::Result<Survey> {
    let validated = validate(artifact, model)?;
    let (instances, adapts) = count(artifact, model)?;
    Ok(Survey { instances, adapts, types: validated })
}

/// Checks the caps, and all of the component's validity but for its function bodies.
pub(super) fn count(artifact: &[u8], model: Model) -> wasmtime::Result<(Vec<usize>, bool)> {
    let (mut tunables, scope) = (Tunables::default_host(), ScopeVec::new());
    tunables.concurrency_support = model == Model::Concurrent;
    let mut validator = Validator::new_with_features(model.features());
    let mut types = ComponentTypesBuilder::new(&validator);
    let translator = Translator::new(&tunables, &mut validator, &mut types, &scope);
    let (translation, modules) = translator.translate(artifact).context(INVALID)?;
    let component = &translation.component;

    // Wasmtime lets an allocator make such a call, and wait in it. That breaks the count of a stack's
    // allowances, and can fail an assertion while unwinding. Either would abort the process.
    ensure!(
        !translation
            .trampolines
            .values()
            .any(|made| matches!(made, Trampoline::PrepareCall { .. })),
        "one part of the component calls another asynchronously, which Berth does not support; \
         deploy the parts as functions of their own, and chain them"
    );

    let mut total = Totals {
        items: component.initializers.len() + component.trampolines.len(),
        ..Totals::default()
    };
    let mut offsets = Vec::new();
    for initializer in &component.initializers {
        let GlobalInitializer::InstantiateModule(instantiation, _) = initializer else { continue };
        let InstantiateModule::Static(index, _) = instantiation else {
            bail!("the component imports a core module, and Berth provides none");
        };
        let module = &modules[*index];
        total.add(module);
        if artifact.as_ptr_range().contains(&module.wasm.as_ptr()) {
            offsets.push(usize::try_from(module.wasm_module_offset)?);
        }
    }
    total.check()?;
    let adapts = offsets.len() < total.instances;
    Ok((offsets, adapts))
}

#[derive(Default)]
struct Totals {
    instances: usize,
    memories: usize,
    tables: usize,
    elements: usize,
    items: usize,
}

impl Totals {
    fn add(&mut self, translation: &ModuleTranslation<'_>) {
        let size = |count: u64| usize::try_from(count).unwrap_or(usize::MAX).min(1 << 32);
        let module = &translation.module;
        let tables = module.tables.values().skip(module.num_imported_tables);
        let active =
            translation.table_initialization.segments.iter().map(|segment| &segment.elements);
        let segments = active.chain(translation.passive_elements.values());
        self.instances += 1;
        self.memories += module.num_defined_memories();
        self.tables += module.num_defined_tables();
        self.elements += tables.map(|table| size(table.limits.min)).sum::<usize>();
        self.items += module.initializers.len() + module.globals.len() + module.num_escaped_funcs;
        self.items += segments.map(|elements| 1 + size(elements.len())).sum::<usize>();
    }

    fn check(&self) -> wasmtime::Result<()> {
        for (count, limit, what) in [
            (self.instances, MAX_INSTANCES, "core instances"),
            (self.memories, MAX_MEMORIES, "memories"),
            (self.tables, MAX_TABLES, "tables"),
            (self.elements, MAX_TABLE_ELEMENTS, "table elements"),
            (self.items, MAX_ITEMS, "imports, globals and function references"),
        ] {
            ensure!(
                count <= limit,
                "the artifact creates {count} {what}, and the limit is {limit}"
            );
        }
        Ok(())
    }
}
