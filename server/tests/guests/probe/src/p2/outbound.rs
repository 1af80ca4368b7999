//! Carries out a plan of requests through `wasi:http` 0.2.

use wasip2::http::types::{ErrorCode, Fields, Method, OutgoingRequest, RequestOptions, Scheme};
use wasip2::io::poll::poll;

use super::flight::Flight;
use crate::outbound::Plan;

impl Plan {
    /// Sends `count` requests at once, and returns their lines in the order of sending.
    pub async fn send(&self, count: usize) -> String {
        let start = || Flight::start(self.request()?, self.options(), self.bytes, self.abandon);
        let mut flights: Vec<_> =
            (0..count).map(|_| start().unwrap_or_else(|code| Flight::failed(&code))).collect();
        loop {
            let pending: Vec<_> = flights.iter().flat_map(Flight::subscribe).collect();
            if pending.is_empty() {
                return flights.iter().filter_map(Flight::outcome).collect();
            }
            poll(&pending.iter().collect::<Vec<_>>());
            // A pollable must be dropped before what it watches.
            drop(pending);
            flights = flights.into_iter().map(Flight::advance).collect();
        }
    }

    fn request(&self) -> Result<OutgoingRequest, ErrorCode> {
        let (scheme, authority, path) = self.split();
        let scheme = match scheme {
            "http" => Scheme::Http,
            "https" => Scheme::Https,
            other => Scheme::Other(other.into()),
        };
        let request = OutgoingRequest::new(Fields::new());
        request.set_method(&self.method()).map_err(|()| ErrorCode::HttpRequestMethodInvalid)?;
        request
            .set_scheme(Some(&scheme))
            .and_then(|()| request.set_authority(Some(authority)))
            .and_then(|()| request.set_path_with_query(path))
            .map_err(|()| ErrorCode::HttpRequestUriInvalid)?;
        Ok(request)
    }

    fn method(&self) -> Method {
        match self.verb() {
            "GET" => Method::Get,
            "HEAD" => Method::Head,
            "POST" => Method::Post,
            "PUT" => Method::Put,
            "DELETE" => Method::Delete,
            "CONNECT" => Method::Connect,
            "OPTIONS" => Method::Options,
            "TRACE" => Method::Trace,
            "PATCH" => Method::Patch,
            other => Method::Other(other.into()),
        }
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
