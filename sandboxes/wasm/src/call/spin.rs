//! The headers with which Spin describes a request, and which the routers of its SDKs read.

use std::net::IpAddr;

use berth_sandbox::{Origin, RoutePrefix};
use bytes::Bytes;
use http::header::HOST;
use http::{HeaderName, HeaderValue};

use super::Request;
use super::handler::is_secure;

static NAMES: [HeaderName; 7] = [
    HeaderName::from_static("spin-full-url"),
    HeaderName::from_static("spin-path-info"),
    HeaderName::from_static("spin-matched-route"),
    HeaderName::from_static("spin-raw-component-route"),
    HeaderName::from_static("spin-component-route"),
    HeaderName::from_static("spin-base-path"),
    HeaderName::from_static("spin-client-addr"),
];
static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// Adds those that a trusted proxy has not sent. To Spin, every route is one with a wildcard.
pub(super) fn describe(request: &mut Request) {
    let header = |name| request.headers().get(name).map(HeaderValue::as_bytes);
    let (uri, extensions) = (request.uri(), request.extensions());
    let scheme: &[u8] = if is_secure(request) { b"https://" } else { b"http://" };
    let (host, target) = (
        header(&HOST).unwrap_or_default(),
        uri.path_and_query().map_or("/", |target| target.as_str()),
    );
    let prefix = extensions.get().map_or(0, |&RoutePrefix(len)| len);
    let (prefix, rest) = uri.path().split_at_checked(prefix).unwrap_or_default();

    let known = extensions.get().map(|origin: &Origin| IpAddr::to_string(&origin.address));
    let peer = header(&FORWARDED_FOR).and_then(|chain| chain.rsplit(|&byte| byte == b',').next());
    let client = known.as_ref().map(String::as_bytes).or(peer).unwrap_or(b"0.0.0.0").trim_ascii();
    let [open, close]: [&[u8]; 2] =
        if client.contains(&b':') { [b"[", b"]:0"] } else { [b"", b":0"] };

    // One buffer has every value.
    let (prefix, rest) = (prefix.as_bytes(), rest.as_bytes());
    let parts = [scheme, host, target.as_bytes(), rest, prefix, b"/...", open, client, close];
    let mut text = Bytes::from(parts.concat());
    let url = text.split_to(scheme.len() + host.len() + target.len());
    let (path, route) = (text.split_to(rest.len()), text.split_to(prefix.len() + "/...".len()));
    let values =
        [url, path, route.clone(), route.clone(), route.slice(..prefix.len()), "/".into(), text];

    let headers = request.headers_mut();
    let _ = headers.try_reserve(NAMES.len());
    for (name, value) in NAMES.iter().zip(values) {
        if let (Ok(entry), Ok(value)) =
            (headers.try_entry(name), HeaderValue::from_maybe_shared(value))
        {
            let _ = entry.or_try_insert(value);
        }
    }
}
