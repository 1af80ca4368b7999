//! The probe as a `wasi:http` 0.2 component: its entry point, and the routes that only it has.

#[path = "../disk.rs"]
pub mod disk;
pub mod exchange;
mod flight;
pub mod host;
mod outbound;
mod reach;
mod sockets;
mod trailers;

use wasip2::exports::http::incoming_handler::Guest;

use crate::call::Call;
use exchange::{Outlet, Request};

struct Probe;

wasip2::http::proxy::export!(Probe);

impl Guest for Probe {
    fn handle(request: Request, out: Outlet) {
        let target = request.path_with_query().unwrap_or_default();
        let call = Call::new(request, target, out);
        crate::at_once(async {
            match call.path() {
                "/trailers" => trailers::echo(call).await,
                "/fetch" => reach::fetch(call).await,
                "/connect" => reach::connect(call).await,
                "/resolve" => reach::resolve(call).await,
                "/talk" => sockets::talk(call).await,
                "/listen" => sockets::listen(call).await,
                _ => crate::route(call).await,
            }
        });
    }
}
