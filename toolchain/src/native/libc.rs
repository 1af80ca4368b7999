//! Builds musl through the rewriter, with the files in `native/musl` in place of those that talk to Linux.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use berth_native::Scheme;
use berth_native::abi::{CALLS, PAGE_BYTES, TABLE};
use walkdir::WalkDir;

use super::compile::{Compiler, Unit, tool};
use super::package::Package;
use super::{Target, rewrite};
use crate::tool::say;
use crate::{cache, carried};

const MUSL: Package = Package {
    variable: "BERTH_MUSL",
    in_debian: "pool/main/m/musl/musl_1.2.3.orig.tar.gz",
    upstream: "https://musl.libc.org/releases/musl-1.2.3.tar.gz",
    sha256: "7d5b0b6062521e4627e099e4c9dc8248d32a30285e959b7eecaa780cf8cfd4a4",
};

/// Below `src`, the starts of the paths that are replaced, or that a sandbox has no use for.
const LEFT_OUT: &str = "
    fenv/fenv.c fenv/x86_64 ldso/x86_64 process/x86_64 setjmp signal/x86_64 string/x86_64 thread/x86_64
    thread/__set_thread_area malloc/calloc malloc/free malloc/libc_calloc malloc/lite_malloc malloc/realloc.c
    string/memchr string/memcmp string/memcpy string/memmove string/memset string/strlen.c";

const FLAGS: &[&str] = &[
    "-std=c99",
    "-ffreestanding",
    "-nostdinc",
    "-D_XOPEN_SOURCE=700",
    "-fexcess-precision=standard",
    "-frounding-math",
    "-fno-strict-aliasing",
    // GCC would turn the loops of `memset` into calls of it.
    "-fno-tree-loop-distribute-patterns",
    "-w",
];

/// The folder that has `libc.a` and `include`.
pub(super) fn provide(compiler: &Compiler, cache: &Path) -> Result<PathBuf> {
    let target = compiler.target;
    let ((header, stubs), name) = (calls(target.scheme)?, format!("{target:?}"));
    let mut recipe = vec![
        &compiler.identity,
        &name,
        include_str!("target.rs"),
        include_str!("libc.rs"),
        &header,
        &stubs,
    ];
    recipe.extend(carried::below("native").into_iter().flat_map(|(path, text)| [path, text]));
    recipe.extend(rewrite::SOURCES);
    let inputs = cache::digest(recipe);
    // Each version of Berth has its own, so that two can build side by side.
    cache::keep(cache.join(format!("musl-{}-{inputs}", target.scheme.name())), &inputs, |folder| {
        let (archive, work) = (MUSL.fetch(cache)?, tempfile::tempdir()?);
        let tree = work.path();
        say("Building the C library, which is done once");
        tool("tar")
            .args(["--strip-components=1", "-xzf"])
            .arg(archive)
            .arg("-C")
            .arg(tree)
            .run()?;
        carried::unpack("native/musl", tree)?;
        carried::write(&tree.join("src/berth/calls.s"), &stubs)?;
        install_headers(target, tree, &folder.join("include"))?;
        carried::write(&folder.join("include/berth_calls.h"), &header)?;

        let folders = [
            "arch/berth",
            &format!("arch/{}", target.processor()),
            "arch/generic",
            "src/include",
            "src/internal",
        ]
        .map(|inner| tree.join(inner));
        let headers = folders
            .into_iter()
            .chain([folder.join("include")])
            .flat_map(|path| ["-I".into(), path.into()]);
        let flags: Vec<OsString> = FLAGS.iter().map(Into::into).chain(headers).collect();
        let objects = compiler.compile_all(&units(target, &tree.join("src"))?, &flags, tree)?;
        tool("ar").arg("rcsD").arg(folder.join("libc.a")).args(objects).run()
    })
}

/// The declarations of the runtime's calls, and their code.
fn calls(scheme: Scheme) -> Result<(String, String)> {
    let mut header = format!(
        "#include <stdint.h>\n#define BERTH_DATA {}ul\n#define BERTH_PAGE {PAGE_BYTES}u\n",
        scheme.data()
    );
    let mut stubs = String::new();
    for (number, name) in CALLS.iter().enumerate() {
        let (name, entry) = (format!("__berth_call_{name}"), TABLE + 8 * number);
        writeln!(header, "unsigned {name}(const uint64_t *arguments, void *origin);")?;
        let code = match scheme {
            Scheme::Seg32 => format!(
                "movl ${number}, %eax; movl 4(%esp), %ecx; movl 8(%esp), %edx; jmp BERTH_GATE"
            ),
            _ => format!("call *{entry}; ret"),
        };
        writeln!(stubs, ".section .text.{name}, \"ax\"\n.globl {name}\n{name}: {code}")?;
    }
    Ok((header, stubs))
}

/// As musl's makefile has it: a file for the processor takes the place of the general one.
fn units(target: Target, sources: &Path) -> Result<Vec<Unit>> {
    let mut chosen: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for entry in WalkDir::new(sources).min_depth(2) {
        let path = entry?.into_path();
        let inner = path.strip_prefix(sources)?.to_string_lossy().into_owned();
        let Some((stem, "c" | "s")) = inner.rsplit_once('.') else { continue };
        if LEFT_OUT.split_whitespace().any(|start| inner.starts_with(start)) {
            continue;
        }
        let (key, rank) = match stem.split('/').collect::<Vec<_>>()[..] {
            [_, _] => (stem.to_owned(), None),
            [group, variant, name] => {
                match target.variants().iter().position(|&own| own == variant) {
                    Some(rank) => (format!("{group}/{name}"), Some(rank)),
                    None => continue,
                }
            }
            _ => continue,
        };
        chosen.entry(key).or_default().insert(rank, path);
    }
    Ok(chosen.values().filter_map(|all| all.values().last()).map(Unit::new).collect())
}

fn install_headers(target: Target, tree: &Path, into: &Path) -> Result<()> {
    let (bits, own) = (into.join("bits"), format!("arch/{}/bits", target.processor()));
    // That of i386 has no room for the modes of SSE, which does its arithmetic here.
    fs::copy(tree.join("arch/x86_64/bits/fenv.h"), tree.join("arch/i386/bits/fenv.h"))?;
    for (from, to) in [("include", into), ("arch/generic/bits", &bits), (&own, &bits)] {
        for entry in WalkDir::new(tree.join(from)) {
            let path = entry?.into_path();
            if path.extension().is_some_and(|end| end == "h") {
                carried::write(&to.join(path.strip_prefix(tree.join(from))?), fs::read(&path)?)?;
            }
        }
    }
    let types = ["tools/mkalltypes.sed", &format!("{own}/alltypes.h.in"), "include/alltypes.h.in"];
    let types = tool("sed").arg("-f").args(types.map(|inner| tree.join(inner))).read()?;
    carried::write(&bits.join("alltypes.h"), types + "\n")?;
    // The calls are those of x86-64 for every processor.
    let numbers = fs::read_to_string(tree.join("arch/x86_64/bits/syscall.h.in"))?;
    carried::write(&bits.join("syscall.h"), numbers.replace("__NR_", "SYS_") + &numbers)?;
    let version = fs::read_to_string(tree.join("VERSION"))?;
    carried::write(
        &tree.join("src/internal/version.h"),
        format!("#define VERSION {:?}\n", version.trim()),
    )?;
    carried::unpack("native/include", into)
}
