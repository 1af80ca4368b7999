//! The public port: connections in, functions' responses out.

mod body;
mod chain;
mod exchange;
mod headers;
mod inner;
mod launch;
mod listening;
mod origin;
mod request;
mod route;
mod running;
pub mod schedules;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use berth_scheduler::Admission;
use http::HeaderValue;

pub use self::listening::Listening;
use crate::config::Config;
use crate::name::Name;
use crate::registry::Registry;
use crate::telemetry::Recorder;
use crate::workers::Worker;

/// All that serving a request needs.
pub struct Front {
    pub config: Arc<Config>,
    pub registry: Arc<Registry>,
    pub admission: Arc<Admission>,
    pub recorder: Arc<Recorder>,
    /// The function of the default tenant that gets what no route claims.
    pub fallback: Option<Name>,
    pub address: SocketAddr,
}

/// One client's connection.
struct Client {
    front: Arc<Front>,
    worker: Arc<Worker>,
    address: IpAddr,
    address_header: HeaderValue,
    trusted: bool,
    /// Whether it has spoken HTTP/1.0, in which only the end of the connection ends a body.
    old: AtomicBool,
}
