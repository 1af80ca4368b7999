//! Sends requests through `wasi:http` 0.3.

use std::mem;
use std::pin::pin;

use futures::future::{Either, join_all, select};
use wasip3::http::client;
use wasip3::http::types::{ErrorCode, Fields, Method, Request, RequestOptions, Response, Scheme};
use wasip3::wit_bindgen::StreamReader;
use wasip3::{wit_future, wit_stream};

use super::exchange::read_all;
use crate::call::Call;
use crate::outbound::{Plan, Received};

const PIECE: u64 = 16 * 1024;

impl Plan {
    /// Sends `count` requests at once, and returns their lines in the order of sending.
    pub async fn send(&self, count: usize) -> String {
        let outcomes = join_all((0..count).map(|_| self.exchange())).await.into_iter();
        outcomes.map(|outcome| outcome.unwrap_or_else(|code| format!("error {code:?}\n"))).collect()
    }

    /// The peer may answer while the body is still being sent. The end of the response ends that too.
    async fn exchange(&self) -> Result<String, ErrorCode> {
        let (mut writer, contents) = wit_stream::new();
        let request =
            request(self.verb(), self.split(), self.bytes.map(|_| contents), self.options())?;
        let upload = async move {
            let mut left = self.bytes.unwrap_or(0);
            while left > 0
                && writer.write_all(vec![b'x'; left.min(PIECE) as usize]).await.is_empty()
            {
                left -= left.min(PIECE);
            }
        };
        match select(pin!(self.download(request)), pin!(upload)).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(((), download)) => download.await,
        }
    }

    async fn download(&self, request: Request) -> Result<String, ErrorCode> {
        let (response, mut received) = (client::send(request).await?, Received::default());
        let status = response.get_status_code();
        if self.abandon {
            mem::forget(response);
        } else {
            let (stream, ending) = Response::consume_body(response, wit_future::new(|| Ok(())).1);
            read_all(stream, async |bytes| received.add(bytes)).await;
            ending.await?;
        }
        Ok(received.line(status))
    }

    fn options(&self) -> Option<RequestOptions> {
        self.first_byte_ms.or(self.between_bytes_ms)?;
        let nanoseconds = |ms: Option<u64>| ms.map(|ms| ms.saturating_mul(1_000_000));
        let options = RequestOptions::new();
        options.set_first_byte_timeout(nanoseconds(self.first_byte_ms)).expect("supported");
        options.set_between_bytes_timeout(nanoseconds(self.between_bytes_ms)).expect("supported");
        Some(options)
    }
}

fn request(
    method: &str,
    (scheme, authority, path): (&str, &str, Option<&str>),
    contents: Option<StreamReader<u8>>,
    options: Option<RequestOptions>,
) -> Result<Request, ErrorCode> {
    let (request, _) =
        Request::new(Fields::new(), contents, wit_future::new(|| Ok(None)).1, options);
    request
        .set_method(&Method::Other(method.into()))
        .map_err(|()| ErrorCode::HttpRequestMethodInvalid)?;
    request
        .set_scheme(Some(&Scheme::Other(scheme.into())))
        .and_then(|()| request.set_authority(Some(authority)))
        .and_then(|()| request.set_path_with_query(path))
        .map_err(|()| ErrorCode::HttpRequestUriInvalid)?;
    Ok(request)
}

/// Says whether an HTTP request reaches `port` on loopback.
pub async fn fetch(call: Call) {
    let authority = format!("127.0.0.1:{}", call.arg::<u16>("port"));
    let request = request("GET", ("http", &authority, None), None, None).expect("a valid request");
    call.reply(match client::send(request).await {
        Ok(_) => "reached\n",
        Err(ErrorCode::HttpRequestDenied) => "denied\n",
        Err(_) => "failed\n",
    })
    .await;
}

/// Passes its body on to `path` at `authority`, and returns that response as its own. It reads neither.
pub async fn proxy(call: Call) {
    let (authority, path): (String, String) = (call.arg("authority"), call.arg("path"));
    let own = call.request.0.take().expect("taken once");
    let (contents, _) = Request::consume_body(own, wit_future::new(|| Ok(())).1);
    let request = request("POST", ("http", &authority, Some(&path)), Some(contents), None);
    let _ =
        call.out.send(client::send(request.expect("a valid request")).await.expect("a response"));
}
