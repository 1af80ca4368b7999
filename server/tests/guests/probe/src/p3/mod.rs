//! The probe as a `wasi:http` 0.3 component: its entry point, and the routes that only it has. Its
//! standard library still imports WASI 0.2, as every Rust guest's does.

pub mod disk;
pub mod exchange;
pub mod host;
mod outbound;
mod sockets;
mod tasks;

use futures::channel::oneshot;
use wasip3::exports::http::handler::Guest;
use wasip3::http::types::{self, ErrorCode, Response};

use crate::call::Call;
use exchange::Request;

struct Probe;

wasip3::http::service::export!(Probe);

impl Guest for Probe {
    async fn handle(request: types::Request) -> Result<Response, ErrorCode> {
        let target = request.get_path_with_query().unwrap_or_default();
        let (out, answer) = oneshot::channel();
        drop(wasip3::spawn_local(route(Call::new(Request::new(request), target, out))));
        answer.await.map_err(|_| ErrorCode::InternalError(None))
    }
}

async fn route(call: Call) {
    match call.path() {
        "/trailers" => exchange::echo_trailers(call).await,
        "/fetch" => outbound::fetch(call).await,
        "/proxy" => outbound::proxy(call).await,
        "/connect" => sockets::connect(call).await,
        "/resolve" => sockets::resolve(call).await,
        "/talk" => sockets::talk(call).await,
        "/listen" => sockets::listen(call).await,
        "/send-file" => tasks::send_file(call).await,
        "/skip" => tasks::skip(call).await,
        "/look-at-once" => tasks::look_at_once(call).await,
        "/number-streams" => tasks::number_streams(call).await,
        "/leave" => tasks::leave(call).await,
        "/pump" => tasks::pump(call).await,
        "/block" => tasks::block(call).await,
        "/yield" => tasks::yield_for_ever().await,
        "/hoard-streams" => tasks::hoard_streams(call).await,
        "/race-the-quota" => tasks::race_the_quota(call).await,
        _ => crate::route(call).await,
    }
}
