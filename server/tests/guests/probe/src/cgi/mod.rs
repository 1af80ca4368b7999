//! The probe as a CGI program: its entry point, and the route that only it has.

#[path = "../disk.rs"]
pub mod disk;
pub mod exchange;
pub mod host;

use std::time::Duration;

use crate::call::Call;
use exchange::{Outlet, Request, read_body};

/// A library can export this as well as a binary can, so one crate type serves both builds.
#[unsafe(no_mangle)]
extern "C" fn _start() {
    let call = Call::new(Request, host::variable("REQUEST_URI"), Outlet);
    crate::at_once(async {
        match call.path() {
            "/raw" => raw(&call).await,
            _ => crate::route(call).await,
        }
    });
}

/// Copies the request's body to standard output with no head of its own, and exits with `code`.
/// Given a `step`, it writes that many bytes at a time, a millisecond apart.
async fn raw(call: &Call) -> ! {
    if let Some(step) = call.optional("step") {
        let mut bytes = Vec::new();
        read_body(&call.request, async |piece| bytes.extend_from_slice(piece)).await;
        for (index, piece) in bytes.chunks(step).enumerate() {
            if index > 0 {
                host::sleep(Duration::from_millis(1)).await;
            }
            Outlet.write(piece);
        }
    } else {
        read_body(&call.request, async |piece| Outlet.write(piece)).await;
    }
    std::process::exit(call.optional("code").unwrap_or(0))
}
