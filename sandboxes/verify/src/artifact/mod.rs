//! What a precompiled file says of its code: where the functions are, their types and their contexts.
//!
//! The runtime reads the same metadata, so the two agree on it. Nothing here trusts it to be whole.

mod builtin;
mod extensions;
mod instance;
mod links;
mod metadata;
mod sections;
mod signature;
mod unhinted;

use wasmtime_environ::component::UnsafeIntrinsic;
use wasmtime_environ::{Abi, FuncKey, FunctionLoc, ModuleStartup, StaticModuleIndex};

pub(crate) use self::builtin::Builtin;
use self::extensions::Extensions;
pub(crate) use self::instance::{Field, Instance, Owner, Region, runtime};
use self::metadata::Metadata;
use self::sections::{Sections, Traps};
pub(crate) use self::signature::{Class, Signature, Spot};
use crate::hashed::Map;

const MAX_NAME_CHARS: usize = 120;

pub(crate) struct Artifact<'a> {
    /// In the order of their code.
    pub functions: Vec<Function<'a>>,
    pub instances: Vec<Instance>,
    /// By the index with which code finds a type's id.
    pub signatures: Vec<Signature>,
    /// See [`verify`](crate::verify).
    pub reach: u64,
    pub extensions: Extensions,
    entries: Map<u32, Entry>,
    traps: Traps,
    names: &'a [u8],
}

/// Code that was compiled from a tenant's Wasm.
pub(crate) struct Function<'a> {
    pub code: &'a [u8],
    /// Its offset in the text section.
    pub start: u32,
    pub module: usize,
    /// The code that initialises an instance has none. Only the host calls that, and only once.
    pub index: Option<u32>,
    pub signature: usize,
}

/// What may be called directly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    Function {
        module: usize,
        index: u32,
    },
    Builtin(Builtin),
    /// Gets or sets a slot of the running task's context.
    Intrinsic(UnsafeIntrinsic),
}

impl<'a> Artifact<'a> {
    pub fn read(bytes: &'a [u8], reach: u64) -> Result<Self, &'static str> {
        let sections = Sections::read(bytes)?;
        let metadata = Metadata::read(&sections)?;
        let instances = metadata.modules.iter().map(|info| Instance::new(info, &metadata));
        let mut instances = instances.collect::<Result<Vec<_>, _>>()?;
        links::link(&metadata, &mut instances);
        let mut artifact = Self {
            functions: Vec::new(),
            instances,
            signatures: Vec::new(),
            reach,
            extensions: Extensions::read(sections.engine).ok_or("the settings are damaged")?,
            entries: Map::default(),
            traps: Traps::read(&sections).ok_or("the list of traps is damaged")?,
            names: sections.names,
        };
        artifact.locate(&metadata, sections.text).ok_or("the list of functions is damaged")?;
        artifact.signatures = metadata.signatures;
        Ok(artifact)
    }

    fn locate(&mut self, metadata: &Metadata, text: &'a [u8]) -> Option<()> {
        let code = |at: FunctionLoc| text.get(at.start as usize..)?.get(..at.length as usize);
        for (module, info) in metadata.modules.iter().enumerate() {
            let owner = StaticModuleIndex::from_u32(u32::try_from(module).ok()?);
            for defined in info.module.defined_func_indices() {
                let at = metadata.locate(FuncKey::DefinedWasmFunction(owner, defined))?;
                let index = info.module.func_index(defined).as_u32();
                let signature = *self.instances[module].signatures.get(index as usize)?;
                let (code, start) = (code(at)?, at.start);
                self.functions.push(Function {
                    code,
                    start,
                    module,
                    index: Some(index),
                    signature,
                });
                self.entries.insert(start, Entry::Function { module, index });
            }
            if let ModuleStartup::Always(ty) | ModuleStartup::IfMemoriesNeedInit(ty) =
                info.module.startup
            {
                let at = metadata.locate(FuncKey::ModuleStartup(Abi::Wasm, owner))?;
                let (code, start, signature) = (code(at)?, at.start, metadata.signature(ty)?);
                self.functions.push(Function { code, start, module, index: None, signature });
            }
        }
        self.functions.sort_by_key(|function| function.start);

        let builtins = Builtin::all().map(|(index, builtin)| {
            (FuncKey::WasmToBuiltinTrampoline(index), Entry::Builtin(builtin))
        });
        let intrinsics = [
            UnsafeIntrinsic::ContextGetI32_0,
            UnsafeIntrinsic::ContextGetI32_1,
            UnsafeIntrinsic::ContextSetI32_0,
            UnsafeIntrinsic::ContextSetI32_1,
        ]
        .map(|which| (FuncKey::UnsafeIntrinsic(Abi::Wasm, which), Entry::Intrinsic(which)));
        for (key, entry) in builtins.chain(intrinsics) {
            self.entries.extend(metadata.locate(key).map(|at| (at.start, entry)));
        }
        Some(())
    }

    /// What starts `offset` bytes from the start of `function`.
    pub fn entry(&self, function: &Function<'_>, offset: u64) -> Option<Entry> {
        let target = u32::try_from(offset.wrapping_add(function.start.into())).ok()?;
        self.entries.get(&target).copied()
    }

    /// The type of a function of `module`, imported or its own.
    pub fn signature(&self, module: usize, index: u32) -> Option<&Signature> {
        self.signatures.get(*self.instances.get(module)?.signatures.get(index as usize)?)
    }

    /// Whether the runtime turns a fault at this instruction into a trap.
    pub fn expects_fault(&self, function: &Function<'_>, at: u32) -> bool {
        self.traps.contains(function.start as usize + at as usize)
    }

    pub fn describe(&self, function: &Function<'_>) -> String {
        let module = function.module;
        let Some(index) = function.index else {
            return format!("the start-up code of module {module}");
        };
        let name = self.instances[module].name(index).and_then(|range| self.names.get(range));
        let name = name.map(|name| {
            let short: String =
                String::from_utf8_lossy(name).chars().take(MAX_NAME_CHARS).collect();
            format!(" ({})", short.escape_debug())
        });
        format!("function {index}{} of module {module}", name.unwrap_or_default())
    }
}
