//! `wasi:config`, which has the guest's variables and secrets under their own names.

use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Linker, Lower};

use super::Host;

const VERSIONS: [&str; 3] = ["0.2.0-draft", "0.2.0-draft-2024-09-27", "0.2.0-rc.1"];

#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(dead_code, reason = "the variables are in memory, so nothing can fail")]
enum Error {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

pub(super) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    for version in VERSIONS {
        let mut store = linker.instance(&format!("wasi:config/store@{version}"))?;
        store.func_wrap("get", |mut store: StoreContextMut<'_, Host>, (key,): (String,)| {
            let services = store.data_mut().grant.services();
            Ok((Ok::<_, Error>(
                services.and_then(|services| services.environment().get(&key).cloned()),
            ),))
        })?;
        store.func_wrap("get-all", |mut store: StoreContextMut<'_, Host>, ()| {
            let all =
                store.data_mut().grant.services().map(|services| services.environment().clone());
            Ok((Ok::<Vec<_>, Error>(all.into_iter().flatten().collect()),))
        })?;
    }
    Ok(())
}
