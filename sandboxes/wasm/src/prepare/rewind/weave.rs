//! Rebuilds a component around the added modules. Only core modules, core instances and core
//! functions come in between the component's own, so only their indices change.

use std::collections::{BTreeMap, BTreeSet};

use wasm_encoder::reencode::{Error, Reencode, ReencodeComponent};
use wasm_encoder::{
    Alias, CanonicalFunctionSection, Component, ComponentAliasSection, ComponentSectionId,
    ExportKind, InstanceSection, ModuleArg, RawSection,
};
use wasmparser::component_types::{ComponentDefinedType, ComponentValType, ResourceId};
use wasmparser::types::TypesRef;
use wasmparser::{
    BinaryReader, CanonicalFunction, CanonicalOption, ComponentAlias, ExternalKind, Instance,
    SectionLimited,
};

use super::notes::{Source, Types, wrappers};
use super::{glue, state};

const HEADER_BYTES: usize = 8;
/// The first core instance and the first core function.
pub(super) const HUB: u32 = 0;

/// One core index space of the output.
#[derive(Default)]
pub(super) struct Space {
    /// The new index of each of the component's own items.
    own: Vec<u32>,
    len: u32,
}

impl Space {
    pub fn add(&mut self) -> u32 {
        self.len += 1;
        self.len - 1
    }

    fn add_own(&mut self) -> u32 {
        let index = self.add();
        self.own.push(index);
        index
    }
}

pub(super) struct Weaver<'a> {
    pub types: TypesRef<'a>,
    results: Types<'a>,
    pub output: Component,
    modules: Space,
    instances: Space,
    pub functions: Space,
    /// The new indices of the modules that have `save` and `restore`, and of their instances.
    stateful_modules: BTreeSet<u32>,
    pub stateful_instances: Vec<u32>,
    /// The lowered functions that are still to be wrapped, by their old indices.
    unwrapped: BTreeMap<usize, Source>,
    /// The resource type of each kind that a note can name.
    pub kinds: Vec<ResourceId>,
}

/// `component` must have no obstacle, and the index spaces that `types` describes. `None` if those are too large.
pub(in crate::prepare) fn weave(
    component: &[u8],
    types: TypesRef<'_>,
) -> wasmtime::Result<Option<Vec<u8>>> {
    let mut weaver = Weaver {
        types,
        results: Types::new(types),
        output: Component::new(),
        modules: Space::default(),
        instances: Space::default(),
        functions: Space::default(),
        stateful_modules: BTreeSet::new(),
        stateful_instances: Vec::new(),
        unwrapped: BTreeMap::new(),
        kinds: handler_parameters(types).unwrap_or_default(),
    };
    weaver.instantiate(glue::HUB, &[])?;
    weaver.alias_function(HUB, "note");

    let mut reader = BinaryReader::new(&component[HEADER_BYTES..], 0);
    while !reader.eof() {
        let (id, len) = (reader.read_u8()?, reader.read_var_u32()?);
        weaver.section(id, reader.read_bytes(len as usize)?)?;
        if weaver.results.are_too_large() {
            return Ok(None);
        }
    }
    weaver.finish().map(Some)
}

/// The types of the parameters of the first function that looks like a handler, of either version.
fn handler_parameters(types: TypesRef<'_>) -> Option<Vec<ResourceId>> {
    let owned = |(_, value): &(_, ComponentValType)| match value {
        ComponentValType::Type(id) if let ComponentDefinedType::Own(own) = &types[*id] => {
            Some(own.resource())
        }
        _ => None,
    };
    let mut functions = (0..types.component_function_count())
        .map(|index| &types[types.component_function_at(index)]);
    functions.find_map(|function| {
        let fits = if function.async_ {
            function.params.len() == 1
        } else {
            function.params.len() == 2 && function.result.is_none()
        };
        function.params.iter().map(owned).collect::<Option<_>>().filter(|_| fits)
    })
}

impl Weaver<'_> {
    fn section(&mut self, id: u8, data: &[u8]) -> wasmtime::Result<()> {
        const MODULE: u8 = ComponentSectionId::CoreModule as u8;
        const INSTANCE: u8 = ComponentSectionId::CoreInstance as u8;
        const ALIAS: u8 = ComponentSectionId::Alias as u8;
        const CANONICAL: u8 = ComponentSectionId::CanonicalFunction as u8;
        const CUSTOM: u8 = ComponentSectionId::CoreCustom as u8;

        let reader = BinaryReader::new(data, 0);
        match id {
            MODULE => {
                let (changed, index) =
                    (state::with_save_and_restore(data)?, self.modules.add_own());
                self.stateful_modules.extend(changed.is_some().then_some(index));
                self.output.section(&RawSection { id, data: changed.as_deref().unwrap_or(data) });
            }
            INSTANCE => {
                // Only a core instance can call a lowered function, so they are wrapped in batches.
                self.wrap()?;
                SectionLimited::new(reader)?
                    .into_iter()
                    .try_for_each(|instance| self.instance(instance?))?;
            }
            ALIAS => SectionLimited::new(reader)?
                .into_iter()
                .try_for_each(|alias| self.own_alias(alias?))?,
            CANONICAL => SectionLimited::new(reader)?
                .into_iter()
                .try_for_each(|function| self.canonical(function?))?,
            // Its names would be for the old indices.
            CUSTOM => {}
            _ => _ = self.output.section(&RawSection { id, data }),
        }
        Ok(())
    }

    fn instance(&mut self, instance: Instance<'_>) -> wasmtime::Result<()> {
        let index = self.instances.add_own();
        if let Instance::Instantiate { module_index, .. } = instance
            && self.stateful_modules.contains(&self.modules.own[module_index as usize])
        {
            self.stateful_instances.push(index);
        }
        let mut section = InstanceSection::new();
        self.parse_instance(&mut section, instance)?;
        self.output.section(&section);
        Ok(())
    }

    fn own_alias(&mut self, alias: ComponentAlias<'_>) -> wasmtime::Result<()> {
        if let ComponentAlias::CoreInstanceExport {
            kind: ExternalKind::Func | ExternalKind::FuncExact,
            ..
        } = alias
        {
            self.functions.add_own();
        }
        let alias = self.component_alias(alias)?;
        self.alias(alias);
        Ok(())
    }

    fn canonical(&mut self, function: CanonicalFunction) -> wasmtime::Result<()> {
        let index = self.functions.own.len();
        // An asynchronous call has no result yet when it returns, so its handles get no notes.
        if let CanonicalFunction::Lower { func_index, options } = &function
            && !options.contains(&CanonicalOption::Async)
        {
            let memory = options.iter().find_map(|option| match option {
                CanonicalOption::Memory(memory) => Some(*memory),
                _ => None,
            });
            let source = Source::of(&self.results, *func_index, u32::try_from(index)?, memory);
            self.unwrapped.extend(source.map(|source| (index, source)));
        }
        if !matches!(function, CanonicalFunction::Lift { .. }) {
            self.functions.add_own();
        }
        let mut section = CanonicalFunctionSection::new();
        self.parse_component_canonical(&mut section, function)?;
        self.output.section(&section);
        Ok(())
    }

    /// From here on, the component's own indices for the unwrapped functions lead to their wrappers.
    fn wrap(&mut self) -> wasmtime::Result<()> {
        let sources = std::mem::take(&mut self.unwrapped);
        if sources.is_empty() {
            return Ok(());
        }
        let memories = Vec::from_iter(BTreeSet::from_iter(
            sources.values().filter_map(|source| source.memory),
        ));
        let mut imports = vec![("note".to_owned(), ExportKind::Func, HUB)];
        imports.extend(
            memories.iter().map(|&memory| (format!("memory{memory}"), ExportKind::Memory, memory)),
        );
        imports.extend(
            sources.keys().enumerate().map(|(place, &old)| {
                (place.to_string(), ExportKind::Func, self.functions.own[old])
            }),
        );

        let text = wrappers(&Vec::from_iter(sources.values()), &memories, &mut self.kinds)?;
        let instance = self.instantiate(&text, &imports)?;
        for (place, old) in sources.into_keys().enumerate() {
            self.functions.own[old] = self.alias_function(instance, &place.to_string());
        }
        Ok(())
    }

    /// Adds a module that imports everything from `""`, and returns the index of its instance.
    pub fn instantiate(
        &mut self,
        text: &str,
        imports: &[(String, ExportKind, u32)],
    ) -> wasmtime::Result<u32> {
        let data = &wat::parse_str(text)?;
        self.output.section(&RawSection { id: ComponentSectionId::CoreModule.into(), data });
        let (mut section, mut arguments) = (InstanceSection::new(), None);
        if !imports.is_empty() {
            section.export_items(imports.iter().map(|(name, kind, index)| (name, *kind, *index)));
            arguments = Some(("", ModuleArg::Instance(self.instances.add())));
        }
        self.output.section(section.instantiate(self.modules.add(), arguments));
        Ok(self.instances.add())
    }

    pub fn alias(&mut self, alias: Alias<'_>) {
        self.output.section(ComponentAliasSection::new().alias(alias));
    }

    pub fn alias_function(&mut self, instance: u32, name: &str) -> u32 {
        self.alias(Alias::CoreInstanceExport { instance, kind: ExportKind::Func, name });
        self.functions.add()
    }
}

impl Reencode for Weaver<'_> {
    type Error = std::convert::Infallible;

    fn function_index(&mut self, function: u32) -> Result<u32, Error> {
        Ok(self.functions.own[function as usize])
    }
}

impl ReencodeComponent for Weaver<'_> {
    fn module_index(&mut self, module: u32) -> u32 {
        self.modules.own[module as usize]
    }

    fn instance_index(&mut self, instance: u32) -> u32 {
        self.instances.own[instance as usize]
    }
}
