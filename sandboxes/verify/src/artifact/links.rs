//! Works out which imports of a component's modules are always one known function.

use wasmtime_environ::component::{
    CoreDef, Export, ExportItem, GlobalInitializer, InstantiateModule,
};
use wasmtime_environ::{EntityIndex, Initializer};

use super::metadata::Metadata;
use super::{Entry, Instance};

pub(super) fn link(metadata: &Metadata, instances: &mut [Instance]) {
    let Some(component) = &metadata.component else { return };
    let mut made: Vec<Option<usize>> = Vec::new();
    let mut is_linked = vec![false; instances.len()];
    for initializer in &component.initializers {
        let GlobalInitializer::InstantiateModule(how, _) = initializer else { continue };
        let InstantiateModule::Static(module, arguments) = how else {
            made.push(None);
            continue;
        };
        let module = module.as_u32() as usize;
        let Some(info) = metadata.modules.get(module) else { return };
        let instance = &mut instances[module];
        for (import, argument) in info.module.initializers.iter().zip(arguments) {
            let Initializer::Import { field, index: EntityIndex::Function(index), .. } = import
            else {
                continue;
            };
            let entry = entry(argument, &made);
            if let Some(link) = instance.links.get_mut(index.as_u32() as usize) {
                *link = entry.filter(|_| !is_linked[module] || *link == entry);
            }
            instance.is_adapter |= matches!(argument, CoreDef::Trampoline(_))
                && info.module.strings.get(*field) == Some(crate::ADAPTER_IMPORT);
        }
        is_linked[module] = true;
        made.push(Some(module));
    }
    // The host could give an exported module any imports.
    for export in component.export_items.values() {
        if let Export::ModuleStatic { index, .. } = export
            && let Some(instance) = instances.get_mut(index.as_u32() as usize)
        {
            instance.links.fill(None);
        }
    }
}

fn entry(argument: &CoreDef, made: &[Option<usize>]) -> Option<Entry> {
    match argument {
        CoreDef::UnsafeIntrinsic(which) => Some(Entry::Intrinsic(*which)),
        CoreDef::Export(export) => {
            let ExportItem::Index(EntityIndex::Function(index)) = &export.item else { return None };
            let module = (*made.get(export.instance.as_u32() as usize)?)?;
            Some(Entry::Function { module, index: index.as_u32() })
        }
        _ => None,
    }
}
