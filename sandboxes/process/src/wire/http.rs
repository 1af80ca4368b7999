//! The heads of requests and responses. Each part is parsed again on arrival.

use std::io;

use berth_sandbox::{Origin, RequestBody, RoutePrefix};
use http::uri::{Parts, Uri};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Version};
use serde::{Deserialize, Serialize};

use super::{Blob, invalid};

const VERSIONS: [Version; 3] = [Version::HTTP_11, Version::HTTP_10, Version::HTTP_2];

/// More than a client or a guest can send, and few enough that a map has room for the server's own too.
const MAX_HEADERS: usize = 20_000;

/// Each name and then its value, each followed by a line end, which neither can contain.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Headers(Blob);

impl Headers {
    pub fn of(map: &HeaderMap) -> Self {
        let mut text = Vec::with_capacity(64 * map.len());
        for (name, value) in map {
            for part in [name.as_str().as_bytes(), b"\n", value.as_bytes(), b"\n"] {
                text.extend_from_slice(part);
            }
        }
        Self(Blob(text.into()))
    }

    pub fn parse(&self) -> io::Result<HeaderMap> {
        let (mut map, mut lines) = (HeaderMap::new(), self.0.0.split(|&byte| byte == b'\n'));
        while let (Some(name), Some(value)) = (lines.next(), lines.next()) {
            if map.len() == MAX_HEADERS {
                return Err(invalid("there are too many headers"));
            }
            let name = HeaderName::from_bytes(name).map_err(invalid)?;
            let value = HeaderValue::from_maybe_shared(self.0.0.slice_ref(value));
            map.try_append(name, value.map_err(invalid)?).map_err(invalid)?;
        }
        Ok(map)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RequestHead {
    method: String,
    /// The scheme, the authority and the rest, which together may be too long to parse.
    uri: [Option<String>; 3],
    version: Option<usize>,
    headers: Headers,
    /// Whether a body follows.
    pub has_body: bool,
    /// These two are the server's word, which a process cannot give for a call.
    pub extensions: (Option<Origin>, Option<RoutePrefix>),
}

impl RequestHead {
    pub fn of(head: &http::request::Parts, has_body: bool) -> Self {
        Self {
            method: head.method.to_string(),
            uri: [
                head.uri.scheme().map(ToString::to_string),
                head.uri.authority().map(ToString::to_string),
                head.uri.path_and_query().map(|rest| rest.as_str().to_owned()),
            ],
            version: VERSIONS.iter().position(|&version| version == head.version),
            headers: Headers::of(&head.headers),
            has_body,
            extensions: (head.extensions.get().copied(), head.extensions.get().copied()),
        }
    }

    /// Without the extensions.
    pub fn parse(&self, body: RequestBody) -> io::Result<Request<RequestBody>> {
        let mut request = Request::new(body);
        *request.method_mut() = Method::from_bytes(self.method.as_bytes()).map_err(invalid)?;
        let ([scheme, authority, rest], mut uri) =
            (self.uri.each_ref().map(Option::as_deref), Parts::default());
        uri.scheme = scheme.map(str::parse).transpose().map_err(invalid)?;
        uri.authority = authority.map(str::parse).transpose().map_err(invalid)?;
        uri.path_and_query = rest.map(str::parse).transpose().map_err(invalid)?;
        *request.uri_mut() = Uri::from_parts(uri).map_err(invalid)?;
        *request.version_mut() =
            self.version.and_then(|at| VERSIONS.get(at).copied()).unwrap_or_default();
        *request.headers_mut() = self.headers.parse()?;
        Ok(request)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ResponseHead {
    status: u16,
    headers: Headers,
}

impl ResponseHead {
    pub fn of(head: &http::response::Parts) -> Self {
        Self { status: head.status.as_u16(), headers: Headers::of(&head.headers) }
    }

    pub fn parse(&self) -> io::Result<http::response::Parts> {
        let (mut head, ()) = http::Response::new(()).into_parts();
        head.status = StatusCode::from_u16(self.status).map_err(invalid)?;
        head.headers = self.headers.parse()?;
        Ok(head)
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use super::*;

    #[test]
    fn unusual_heads_arrive_as_they_were() {
        let long = Uri::builder()
            .scheme("http")
            .authority("f.internal")
            .path_and_query("/".repeat(65_534));
        let usual = ["*", "example.com:443", "/a?b", "https://example.com"].map(Uri::from_static);
        for uri in usual.into_iter().chain(long.build()) {
            let request = Request::builder().uri(&uri).header("empty", "");
            let (head, ()) = request
                .header("twice", &b"\xff"[..])
                .header("twice", "\t2")
                .body(())
                .unwrap()
                .into_parts();
            let arrived = RequestHead::of(&head, false).parse(RequestBody::default()).unwrap();
            assert_eq!((arrived.uri(), arrived.headers()), (&uri, &head.headers));
        }
    }

    #[test]
    fn a_flood_of_headers_is_refused() {
        let of =
            |count| Headers(Blob(b"a\n\n".repeat(count).into())).parse().map(|map| map.len()).ok();
        assert_eq!([of(MAX_HEADERS), of(MAX_HEADERS + 1)], [Some(MAX_HEADERS), None]);
    }
}
