//! Spin's variables, which are the guest's own variables and secrets.

use wasmtime::StoreContextMut;
use wasmtime::component::{Accessor, ComponentType, Linker, Lower};

use super::Host;

#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(dead_code, reason = "a variable is either there or not")]
enum Error {
    #[component(name = "invalid-name")]
    InvalidName(String),
    #[component(name = "undefined")]
    Undefined(String),
    #[component(name = "provider")]
    Provider(String),
    #[component(name = "other")]
    Other(String),
}

/// Spin's names are in lower case, and it finds `api_key` in its own `SPIN_VARIABLE_API_KEY`.
fn get(host: &mut Host, name: String) -> wasmtime::Result<(Result<String, Error>,)> {
    let capitals = name.to_ascii_uppercase();
    let spellings = [&name, &capitals, &format!("SPIN_VARIABLE_{capitals}")];
    let found = host.grant.services().and_then(|services| {
        spellings.into_iter().find_map(|name| services.environment().get(name).cloned())
    });
    Ok((found.ok_or(Error::Undefined(name)),))
}

pub(super) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut variables = linker.instance("fermyon:spin/variables@2.0.0")?;
    variables.func_wrap("get", |mut store: StoreContextMut<'_, Host>, (name,)| {
        get(store.data_mut(), name)
    })
}

pub(super) fn link_p3(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut variables = linker.instance("spin:variables/variables@3.0.0")?;
    variables.func_wrap_concurrent("get", |store: &Accessor<Host>, (name,)| {
        Box::pin(std::future::ready(store.with(|mut store| get(store.data_mut(), name))))
    })
}
