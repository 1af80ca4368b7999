//! The end of a rewindable component: its import from the host, the glue, and the glue's exports.

use std::collections::BTreeMap;

use wasm_encoder::{
    Alias, CanonicalFunctionSection, ComponentExportKind, ComponentExportSection,
    ComponentImportSection, ComponentTypeRef, ComponentTypeSection, ExportKind, InstanceType,
    PrimitiveValType::{U32, U64},
    ValType,
};
use wasmparser::component_types::{ComponentAnyTypeId, ComponentEntityType, ResourceId};

use super::glue::glue;
use super::weave::{HUB, Weaver};
use super::{CLOSE, HOST, NEXT, NOTE, RESTORE, SAVE};

/// The next index in each of the component's own index spaces that the tail adds to.
struct Tail<'a> {
    weaver: Weaver<'a>,
    types: u32,
    functions: u32,
    /// What the glue imports.
    imports: Vec<(String, ExportKind, u32)>,
}

fn next(count: &mut u32) -> u32 {
    *count += 1;
    *count - 1
}

impl Weaver<'_> {
    pub(super) fn finish(self) -> wasmtime::Result<Vec<u8>> {
        let (types, functions) =
            (self.types.component_type_count(), self.types.component_function_count());
        let mut tail = Tail { weaver: self, types, functions, imports: Vec::new() };
        tail.import_host();
        let kinds = tail.import_handles();
        let instances = tail.import_state();
        let glue = tail.weaver.instantiate(&glue(instances, &kinds)?, &tail.imports)?;
        for (name, inner, parameter) in
            [(SAVE, "save", None), (CLOSE, "close", Some(U32)), (RESTORE, "restore", Some(U32))]
        {
            let core = tail.weaver.alias_function(glue, inner);
            let signature = tail.add_type(|types| {
                types
                    .function()
                    .params(parameter.map(|parameter| ("handles", parameter)))
                    .result(None);
            });
            let (output, function) = (&mut tail.weaver.output, next(&mut tail.functions));
            output.section(CanonicalFunctionSection::new().lift(core, signature, []));
            output.section(ComponentExportSection::new().export(
                name,
                ComponentExportKind::Func,
                function,
                None,
            ));
            // An export is a function of its own.
            tail.functions += 1;
        }
        Ok(tail.weaver.output.finish())
    }
}

impl Tail<'_> {
    fn add_type(&mut self, define: impl FnOnce(&mut ComponentTypeSection)) -> u32 {
        let mut section = ComponentTypeSection::new();
        define(&mut section);
        self.weaver.output.section(&section);
        next(&mut self.types)
    }

    /// Gives the glue a canonical function.
    fn provide(
        &mut self,
        name: &str,
        define: impl FnOnce(&mut CanonicalFunctionSection) -> &mut CanonicalFunctionSection,
    ) {
        self.weaver.output.section(define(&mut CanonicalFunctionSection::new()));
        self.imports.push((name.to_owned(), ExportKind::Func, self.weaver.functions.add()));
    }

    fn import_host(&mut self) {
        let mut host = InstanceType::new();
        host.ty().function().params([("handle", U32), ("kind", U32)]).result(None);
        host.ty().function().params([("", U32); 0]).result(Some(U64.into()));
        host.export(NOTE, ComponentTypeRef::Func(0)).export(NEXT, ComponentTypeRef::Func(1));
        let host = self.add_type(|types| _ = types.instance(&host));
        self.weaver
            .output
            .section(ComponentImportSection::new().import(HOST, ComponentTypeRef::Instance(host)));
        let instance = self.weaver.types.component_instance_count();
        for name in [NOTE, NEXT] {
            self.weaver.alias(Alias::InstanceExport {
                instance,
                kind: ComponentExportKind::Func,
                name,
            });
            let function = next(&mut self.functions);
            self.provide(name, |section| section.lower(function, []));
        }
        self.weaver.alias(Alias::CoreInstanceExport {
            instance: HUB,
            kind: ExportKind::Table,
            name: "table",
        });
        self.imports.push(("table".to_owned(), ExportKind::Table, self.weaver.types.table_count()));
    }

    /// Returns the kinds that can be dropped.
    fn import_handles(&mut self) -> Vec<usize> {
        let filler = self.add_type(|types| _ = types.resource(ValType::I32, None));
        self.provide("new", |section| section.resource_new(filler));
        self.provide("drop", |section| section.resource_drop(filler));

        let types = self.weaver.types;
        let mut homes: BTreeMap<ResourceId, (u32, &str)> = BTreeMap::new();
        for instance in 0..types.component_instance_count() {
            for (name, item) in &types[types.component_instance_at(instance)].exports {
                if let ComponentEntityType::Type {
                    created: ComponentAnyTypeId::Resource(id), ..
                } = item.ty
                {
                    homes.entry(id.resource()).or_insert((instance, name));
                }
            }
        }
        let mut kinds = Vec::new();
        for (kind, resource) in std::mem::take(&mut self.weaver.kinds).iter().enumerate() {
            let Some(&(instance, name)) = homes.get(resource) else { continue };
            self.weaver.alias(Alias::InstanceExport {
                instance,
                kind: ComponentExportKind::Type,
                name,
            });
            let index = next(&mut self.types);
            self.provide(&format!("drop{kind}"), |section| section.resource_drop(index));
            kinds.push(kind);
        }
        kinds
    }

    /// Returns how many instances have any.
    fn import_state(&mut self) -> usize {
        let instances = std::mem::take(&mut self.weaver.stateful_instances);
        for (place, &instance) in instances.iter().enumerate() {
            for (name, export) in [("save", SAVE), ("restore", RESTORE)] {
                let function = self.weaver.alias_function(instance, export);
                self.imports.push((format!("{name}{place}"), ExportKind::Func, function));
            }
        }
        instances.len()
    }
}
