//! A `wasi:http` 0.3 function that greets, counts and echoes.

use std::sync::atomic::{AtomicU32, Ordering};

use wasip3::exports::http::handler::Guest;
use wasip3::http::types::{ErrorCode, Fields, Method, Request, Response};
use wasip3::{wit_future, wit_stream};

/// Every request gets a fresh sandbox, so this never passes 1.
static REQUESTS: AtomicU32 = AtomicU32::new(0);

struct Hello;

wasip3::http::service::export!(Hello);

impl Guest for Hello {
    async fn handle(request: Request) -> Result<Response, ErrorCode> {
        let target = request.get_path_with_query().unwrap_or_default();
        let path = target.split('?').next().unwrap_or_default();
        Ok(match (request.get_method(), path) {
            (Method::Get, "/") => text(200, "Hello from Rust!\n".into()),
            (Method::Get, "/count") => {
                text(200, format!("{}\n", REQUESTS.fetch_add(1, Ordering::Relaxed) + 1))
            }
            (Method::Post, "/echo") => {
                let (body, trailers) = Request::consume_body(request, wit_future::new(|| Ok(())).1);
                Response::new(Fields::new(), Some(body), trailers).0
            }
            _ => text(404, "Not found\n".into()),
        })
    }
}

/// The body is written after the handler has returned the response.
fn text(status: u16, content: String) -> Response {
    let headers = Fields::from_list(&[("content-type".into(), b"text/plain".into())]);
    let ((mut writer, body), (_, trailers)) = (wit_stream::new(), wit_future::new(|| Ok(None)));
    let (response, _) = Response::new(headers.expect("the header is valid"), Some(body), trailers);
    response.set_status_code(status).expect("a valid status");
    wasip3::spawn_local(async move { drop(writer.write_all(content.into_bytes()).await) });
    response
}
