//! Turns a preview 1 module into C with `wasm2c`. Its data does not go that way, but straight into the image.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use berth_native::Scheme;
use berth_native::abi::{CALLS, PAGE_BYTES, call};
use wasm_encoder::{DataSection, RawSection};
use wasmparser::{
    DataKind, ExternalKind, FuncType, Operator, Parser, Payload, TypeRef, ValType, Validator,
    WasmFeatures,
};

use super::Program;
use super::compile::Unit;
use crate::carried;
use crate::tool::Tool;

const INSTALL: &str = "sudo apt-get install wabt";
/// The C that it writes, and the runtime that this needs, change from one version to the next.
const VERSION: &str = "1.0.32";
const HOST: &str = "wasi_snapshot_preview1";
const HOST_TYPE: &str = "struct Z_wasi_snapshot_preview1_instance_t";
/// How many entries the tables can grow by, beyond being moved once.
const SPARE_ENTRIES: u64 = 4096;

/// The memory's address is known at link time. A load whose result is not used must still fault, but a
/// float need not go to a general register for that.
const EDITS: [(&str, &str); 3] = [
    ("&mem->data[addr]", "&__berth_end[addr]"),
    (
        r#"wasm_asm("" ::"r"(result));"#,
        r#"if (_Generic(result, f32: 1, f64: 1, default: 0)) wasm_asm("" ::"x"(result)); else wasm_asm("" ::"r"(result));"#,
    ),
    ("#include \"module.h\"", "#include \"module.h\"\nextern u8 __berth_end[];"),
];

#[derive(Default)]
struct Survey<'a> {
    types: Vec<FuncType>,
    imports: Vec<(&'a str, u32)>,
    memories: Vec<u64>,
    table_entries: u64,
    has_start: bool,
    data: Vec<(usize, &'a [u8])>,
    /// The module with those segments emptied, and no custom sections.
    rest: wasm_encoder::Module,
}

pub(super) fn translate(scheme: Scheme, module: &[u8], work: &Path) -> Result<Program> {
    ensure!(
        !Parser::is_component(module),
        "it is a component, and only a core module for WASI preview 1 can be made native"
    );
    let invalid = "it is not valid WebAssembly, or uses SIMD or another feature that wasm2c lacks";
    Validator::new_with_features(WasmFeatures::WASM2 - WasmFeatures::SIMD)
        .validate_all(module)
        .context(invalid)?;
    let survey = Survey::of(module)?;
    ensure!(survey.has_start, "it exports no function `_start`");
    let wasm2c = || Tool::new("wasm2c", INSTALL, work);
    let version = wasm2c().arg("--version").read()?;
    ensure!(
        version == VERSION,
        "it needs wasm2c {VERSION}, which Debian 12 has, and this one is {version}"
    );

    carried::write(&work.join("module.wasm"), survey.rest.as_slice())?;
    wasm2c().args(["--module-name=module", "--output=module.c", "module.wasm"]).run()?;
    let source = fs::read_to_string(work.join("module.c"))?;
    carried::write(
        &work.join("module.c"),
        EDITS.iter().fold(source, |text, (old, new)| text.replace(old, new)),
    )?;
    carried::write(&work.join("wasm-rt.h"), runtime_header()?)?;
    carried::write(&work.join("runtime.c"), carried::text("native/module/runtime.c"))?;
    carried::write(&work.join("module_imports.h"), survey.glue()?)?;
    let linear_start = Some(survey.write_memory(scheme, work)?);

    // Wasm's arithmetic wraps and is not fused, and a recursion must use up the stack.
    let flags = [
        "-DNDEBUG",
        // An access past the memory faults, in 32-bit code too.
        "-DWASM_RT_MEMCHECK_SIGNAL_HANDLER=1",
        "-DWASM_RT_SKIP_SIGNAL_RECOVERY=1",
        "-w",
        "-fno-strict-aliasing",
        "-fwrapv",
        "-ffp-contract=off",
        "-fno-math-errno",
        "-fno-optimize-sibling-calls",
    ];
    let unit = |name| Unit { flags: flags.map(Into::into).into(), ..Unit::new(work.join(name)) };
    Ok(Program { units: ["module.c", "runtime.c", "memory.s"].map(unit).into(), linear_start })
}

/// It is installed beside the program.
fn runtime_header() -> Result<Vec<u8>> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut programs =
        std::env::split_paths(&path).filter_map(|folder| folder.join("wasm2c").canonicalize().ok());
    let header = programs
        .next()
        .and_then(|program| fs::read(program.parent()?.join("../include/wasm-rt.h")).ok());
    header.with_context(|| {
        format!("wasm2c's header wasm-rt.h is missing. Install it with: {INSTALL}")
    })
}

impl<'a> Survey<'a> {
    fn of(module: &'a [u8]) -> Result<Self> {
        let mut survey = Self::default();
        for payload in Parser::new(0).parse_all(module) {
            let payload = payload?;
            let section = payload.as_section();
            if let (true, Some((id, range))) = (survey.read(payload)?, section) {
                survey.rest.section(&RawSection { id, data: &module[range] });
            }
        }
        Ok(survey)
    }

    /// Says whether the section is to be kept as it is.
    fn read(&mut self, payload: Payload<'a>) -> Result<bool> {
        match payload {
            Payload::CustomSection(_) => return Ok(false),
            Payload::TypeSection(types) => {
                self.types = types.into_iter_err_on_gc_types().collect::<Result<_, _>>()?
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let import = import?;
                    let calls = &CALLS[..=const { call("sock_shutdown") }];
                    let is_known = import.module == HOST
                        && import.name != "memory_grow"
                        && calls.contains(&import.name);
                    let (TypeRef::Func(ty), true) = (import.ty, is_known) else {
                        bail!(
                            "it imports {:?} from {:?}, which is no call of WASI preview 1",
                            import.name,
                            import.module
                        );
                    };
                    self.imports.push((import.name, ty));
                }
            }
            Payload::MemorySection(all) => {
                self.memories =
                    all.into_iter().map(|memory| Ok(memory?.initial)).collect::<Result<_>>()?
            }
            Payload::TableSection(tables) => {
                for table in tables {
                    let ty = table?.ty;
                    ensure!(ty.element_type.is_func_ref(), "it has a table of external references");
                    self.table_entries += ty.initial;
                }
            }
            Payload::ExportSection(exports) => {
                let mut exports = exports.into_iter().flatten();
                self.has_start = exports
                    .any(|export| export.name == "_start" && export.kind == ExternalKind::Func);
            }
            Payload::DataSection(segments) => {
                let mut rest = DataSection::new();
                for segment in segments {
                    let segment = segment?;
                    // Once it has been copied, an active segment is like a passive one that is empty.
                    let kept = match segment.kind {
                        DataKind::Passive => segment.data,
                        DataKind::Active { offset_expr, .. } => {
                            let Operator::I32Const { value } =
                                offset_expr.get_operators_reader().read()?
                            else {
                                bail!("a data segment's address is not a constant");
                            };
                            self.data.push((value.cast_unsigned() as usize, segment.data));
                            &[]
                        }
                    };
                    rest.passive(kept.iter().copied());
                }
                self.rest.section(&rest);
                return Ok(false);
            }
            _ => {}
        }
        Ok(true)
    }

    /// Writes the memory as assembly, and gives the address in it of its first data.
    fn write_memory(&self, scheme: Scheme, work: &Path) -> Result<usize> {
        let [pages] = self.memories[..] else { bail!("it must define one memory") };
        let size = usize::try_from(pages)? * PAGE_BYTES;
        ensure!(size <= scheme.max_data_bytes(), "its memory is larger than a slot's");
        let start = self.data.iter().map(|(at, _)| *at).min().unwrap_or(0);
        let end = self.data.iter().map(|(at, bytes)| at + bytes.len()).max().unwrap_or(0);
        ensure!(end <= size, "a data segment lies beyond its memory");
        let mut bytes = vec![0; end - start];
        self.data
            .iter()
            .for_each(|(at, data)| bytes[at - start..][..data.len()].copy_from_slice(data));
        carried::write(&work.join("memory"), bytes)?;
        let octal: String = work
            .join("memory")
            .as_os_str()
            .as_encoded_bytes()
            .iter()
            .map(|byte| format!("\\{byte:03o}"))
            .collect();
        let assembly = format!(
            ".section .linear, \"aw\"\n.incbin \"{octal}\"\n.section .linear.rest, \"aw\", @nobits\n.zero {}\n",
            size - end
        );
        carried::write(&work.join("memory.s"), assembly).map(|()| start)
    }

    /// The imports, and the macros that `runtime.c` needs.
    fn glue(&self) -> Result<String> {
        let number = |ty| {
            self.types.iter().position(|other| other == ty).map_or(0, |first| first + 1).to_string()
        };
        let numbers: Vec<_> = self.types.iter().map(number).collect();
        let mut text = format!(
            "#define BERTH_TYPES {}\n#define BERTH_TABLE_ENTRIES {}u\n#define BERTH_IMPORTS {}\n{HOST_TYPE};\nextern uint8_t __berth_end[];\n",
            numbers.join(", "),
            2 * self.table_entries + SPARE_ENTRIES,
            if self.imports.is_empty() { "" } else { ", NULL" },
        );
        let mut imports = self.imports.clone();
        imports.sort_unstable();
        imports.dedup_by_key(|(name, _)| *name);
        for (name, ty) in imports.into_iter().filter(|(name, _)| *name != "proc_exit") {
            let (mut parameters, mut arguments) = (String::new(), String::new());
            for (index, ty) in self.types[ty as usize].params().iter().enumerate() {
                write!(parameters, ", u{} a{index}", if *ty == ValType::I64 { 64 } else { 32 })?;
                write!(arguments, "a{index}, ")?;
            }
            writeln!(
                text,
                "u32 Z_{HOST}Z_{name}({HOST_TYPE} *host{parameters}) {{ return __berth_call_{name}((u64[]){{{arguments}0}}, __berth_end); }}"
            )?;
        }
        Ok(text)
    }
}
