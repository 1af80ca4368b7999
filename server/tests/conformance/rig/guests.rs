//! The artifacts that tests deploy: those from `scripts/guests`, and small ones written here.

use std::env::var_os;
use std::path::PathBuf;
use std::sync::OnceLock;

use berth_native::Scheme;

use super::{KIB, find};

const PAGE: usize = 4 * KIB;

/// The size of the probe's `IMAGE` static, and the byte that fills it.
const IMAGE: (usize, u8) = (64 * PAGE, 0xa5);

fn variable(name: &str) -> Option<PathBuf> {
    var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The user's own, in which tools outlast a run of the tests.
pub fn cache() -> PathBuf {
    variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap().join(".cache"))
}

/// Where `scripts/guests` has put `NAME.wasm`.
pub fn path(name: &str) -> PathBuf {
    let folder = variable("BERTH_GUESTS").unwrap_or_else(|| cache().join("berth/guests"));
    let path = folder.join(format!("{name}.wasm"));
    path.canonicalize()
        .unwrap_or_else(|_| panic!("{} is missing: run scripts/guests", path.display()))
}

/// `NAME-lfi` is `NAME-cgi`, made native for `lfi`, and likewise for the other native backends.
pub fn read(name: &str) -> Vec<u8> {
    static PROBES: [OnceLock<Vec<u8>>; Scheme::ALL.len()] = [const { OnceLock::new() }; _];
    let stem =
        |scheme: Scheme| Some((name.strip_suffix(scheme.name())?.strip_suffix('-')?, scheme));
    match Scheme::ALL.into_iter().find_map(stem) {
        Some(("probe", scheme)) => PROBES[scheme as usize]
            .get_or_init(|| native(scheme, &[path("probe-cgi")], &[]))
            .clone(),
        Some((name, scheme)) => translated(scheme, &read(&format!("{name}-cgi"))),
        None => std::fs::read(path(name)).unwrap(),
    }
}

/// What `berth build` makes of them.
pub fn native(scheme: Scheme, inputs: &[PathBuf], flags: &[&str]) -> Vec<u8> {
    let (flags, cache) =
        (Vec::from_iter(flags.iter().map(Into::into)), cache().join("berth/toolchains"));
    berth_toolchain::Native { target: scheme.into(), inputs, flags: &flags, cache: &cache }
        .build()
        .unwrap()
}

/// What `berth build` makes of a module, with little optimisation so that a large one does not take long.
pub fn translated(scheme: Scheme, module: &[u8]) -> Vec<u8> {
    let file = tempfile::Builder::new().suffix(".wasm").tempfile().unwrap();
    std::fs::write(&file, module).unwrap();
    let is_go = find(module, b"go:buildid").is_some();
    native(scheme, &[file.path().to_owned()], &[if is_go { "-O0" } else { "-O1" }])
}

/// Sixteen bytes to look for in a guest's memory.
#[derive(Clone, Copy)]
pub struct Marker(pub &'static [u8; 16]);

impl Marker {
    /// The query argument that names the marker to the probe without containing it.
    pub fn mask(self) -> String {
        format!("mask={}", !u128::from_le_bytes(*self.0))
    }
}

/// The probe, with its `IMAGE` static changed to `pages` pages of `marker` and then zeros.
pub fn with_image(mut probe: Vec<u8>, marker: Marker, pages: usize) -> Vec<u8> {
    let (length, filler) = IMAGE;
    let start = find(&probe, &[filler; 64]).expect("the probe's IMAGE static");
    let image = &mut probe[start..start + length];
    assert!(image.iter().all(|&byte| byte == filler), "the probe is stale: run scripts/guests");
    image.fill(0);
    image[..pages * PAGE].copy_from_slice(&marker.0.repeat(pages * PAGE / 16));
    probe
}

/// A core module that is a library, and so no function.
pub fn core_module() -> Vec<u8> {
    wat::parse_str(r#"(module (memory (export "memory") 1) (func (export "add")))"#).unwrap()
}

/// A component whose HTTP handler returns at once. `imports` go into the component, and `fields`
/// into its core module.
pub fn silent_component(imports: &str, fields: &str) -> Vec<u8> {
    let text = format!(
        r#"(component
            (import "wasi:http/types@0.2.0" (instance $types
                (export "incoming-request" (type (sub resource)))
                (export "response-outparam" (type (sub resource)))))
            (alias export $types "incoming-request" (type $request))
            (alias export $types "response-outparam" (type $out))
            {imports}
            (core module $module {fields} (func (export "handle") (param i32 i32)))
            (core instance $core (instantiate $module))
            (func $handle (param "request" (own $request)) (param "response-out" (own $out))
                (canon lift (core func $core "handle")))
            (instance $handler (export "handle" (func $handle)))
            (export "wasi:http/incoming-handler@0.2.0" (instance $handler)))"#
    );
    wat::parse_str(text).unwrap()
}

/// `component` with a custom section of `bytes` at its end, which changes its digest and nothing else.
pub fn with_section(mut component: Vec<u8>, bytes: &[u8]) -> Vec<u8> {
    // The section's id, its size as five bytes of LEB128, and an empty name.
    let size = [0, 7, 14, 21].map(|shift| ((bytes.len() + 1) >> shift).to_le_bytes()[0] | 0x80);
    component.extend([&[0], &size[..], &[0, 0], bytes].concat());
    component
}

/// A silent component that no other `seed` gives, and that is `padding` bytes longer than it need be.
pub fn distinct(seed: u32, padding: usize) -> Vec<u8> {
    with_section(silent_component("", ""), &[&seed.to_le_bytes()[..], &vec![0; padding]].concat())
}
