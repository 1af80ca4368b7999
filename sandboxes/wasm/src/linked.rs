//! Compiled code with its imports supplied: a `wasi:http` component, or a core module for CGI.

use berth_sandbox::Refusal;
use wasmtime::component::types::ComponentItem;
use wasmtime::error::Context;
use wasmtime::{Engine, ExternType, Module, Store, TypedFunc, component};
use wasmtime_wasi_http::p2::bindings::{Proxy, ProxyIndices};
use wasmtime_wasi_http::p3::bindings::{Service, ServiceIndices};

use crate::engine::Model;
use crate::host::{self, Host};

const START: &str = "_start";
const MEMORY: &str = "memory";

pub(crate) enum Code {
    Component(component::Component),
    Module(Module),
}

pub(crate) struct Linkers {
    components: component::Linker<Host>,
    modules: wasmtime::Linker<Host>,
}

pub(crate) enum Linked {
    Component { linked: component::InstancePre<Host>, handler: Indices, reads_headers: bool },
    Module(wasmtime::InstancePre<Host>),
}

/// Where a component has its handler.
pub(crate) enum Indices {
    P2(ProxyIndices),
    P3(ServiceIndices),
}

pub(crate) enum Handler {
    P2(Proxy),
    P3(Service),
}

/// What an instance offers its host.
pub(crate) enum Exports {
    Component { all: component::Instance, handler: Handler, reads_headers: bool },
    Module { all: wasmtime::Instance, start: TypedFunc<(), ()> },
}

impl Linkers {
    pub fn new(engine: &Engine, model: Model) -> wasmtime::Result<Self> {
        Ok(Self {
            components: host::linker(engine, model)?,
            modules: host::preview1::linker(engine)?,
        })
    }

    pub fn link(&self, code: &Code) -> Result<Linked, Refusal> {
        let linked = match code {
            Code::Component(component) => self.component(component),
            Code::Module(module) => self.module(module),
        };
        linked.map_err(|error| Refusal::Artifact(format!("{error:#}")))
    }

    fn component(&self, component: &component::Component) -> wasmtime::Result<Linked> {
        let linked = self.components.instantiate_pre(component);
        let linked = linked.context("the component has an import that Berth does not provide")?;
        let handler = if component.get_export_index(None, "wasi:http/handler@0.3.0").is_some() {
            ServiceIndices::new(&linked).map(Indices::P3)
        } else {
            ProxyIndices::new(&linked).map(Indices::P2)
        };
        let wanted =
            "the component must export wasi:http/incoming-handler 0.2 or wasi:http/handler 0.3";
        Ok(Linked::Component {
            linked,
            handler: handler.context(wanted)?,
            reads_headers: reads_headers(component),
        })
    }

    fn module(&self, module: &Module) -> wasmtime::Result<Linked> {
        let linked = self.modules.instantiate_pre(module);
        let linked = linked.context("the module has an import that is not in WASI preview 1")?;
        let starts = matches!(module.get_export(START),
            Some(ExternType::Func(start)) if start.params().len() + start.results().len() == 0);
        wasmtime::ensure!(
            starts && matches!(module.get_export(MEMORY), Some(ExternType::Memory(_))),
            "a core module runs as a CGI script, and must export `{START}` and `{MEMORY}`; build a WASI \
             preview 1 program with a main function, or a wasi:http component"
        );
        Ok(Linked::Module(linked))
    }
}

/// Whether it imports a way to a request's headers.
fn reads_headers(component: &component::Component) -> bool {
    let (engine, whole) = (component.engine(), component.component_type());
    whole.imports(engine).any(|(_, import)| match import.ty {
        ComponentItem::ComponentInstance(instance) => {
            let getters = ["[method]incoming-request.headers", "[method]request.get-headers"];
            getters.iter().any(|name| instance.get_export(engine, name).is_some())
        }
        _ => false,
    })
}

impl Linked {
    pub async fn instantiate(&self, store: &mut Store<Host>) -> wasmtime::Result<Exports> {
        match self {
            &Self::Component { ref linked, ref handler, reads_headers } => {
                let all = linked.instantiate_async(&mut *store).await?;
                let handler = match handler {
                    Indices::P2(indices) => Handler::P2(indices.load(store, &all)?),
                    Indices::P3(indices) => Handler::P3(indices.load(store, &all)?),
                };
                Ok(Exports::Component { all, handler, reads_headers })
            }
            Self::Module(linked) => {
                let all = linked.instantiate_async(&mut *store).await?;
                store.data_mut().memory = all.get_memory(&mut *store, MEMORY);
                Ok(Exports::Module { all, start: all.get_typed_func(store, START)? })
            }
        }
    }
}
