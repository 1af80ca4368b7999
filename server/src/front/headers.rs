//! Checks a request's head, and keeps the platform's headers out of clients' and guests' hands.

use http::header::{COOKIE, HOST};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, Version};

use super::Client;

pub(super) static REQUEST_ID: HeaderName = HeaderName::from_static("berth-request-id");
pub(super) static ERROR: HeaderName = HeaderName::from_static("berth-error");
static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The colon, space and line end of each header.
const LINE_OVERHEAD: usize = 4;
/// As many as hyper parses in HTTP/1.
const MAX_HEADERS: usize = 100;

/// Returns the request's host, or the status and reason with which to refuse it. Afterwards the
/// authority is in the `Host` header, and the URI is only a path and query.
pub(super) fn check(head: &mut Parts, client: &Client) -> Result<Authority, (StatusCode, String)> {
    let limits = &client.front.config.limits;
    let bad = |reason: &str| (StatusCode::BAD_REQUEST, reason.to_owned());
    if head.uri.path_and_query().map_or(0, |target| target.as_str().len()) > limits.url_kib << 10 {
        return Err((
            StatusCode::URI_TOO_LONG,
            format!("the URL is longer than {} KiB", limits.url_kib),
        ));
    }
    let is_http2 = head.version == Version::HTTP_2;
    if is_http2 {
        conform(head)?;
    }
    let size: usize = head
        .headers
        .iter()
        .map(|(name, value)| name.as_str().len() + value.len() + LINE_OVERHEAD)
        .sum();
    if size > limits.headers_kib << 10 {
        let reason = format!("the headers are larger than {} KiB", limits.headers_kib);
        return Err((StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, reason));
    }
    if head.method == Method::CONNECT {
        return Err(bad("this is not a proxy"));
    }

    let mut hosts = head.headers.get_all(HOST).iter();
    let (named, own) = match (hosts.next(), hosts.next(), head.uri.authority()) {
        (_, Some(_), _) => return Err(bad("there is more than one Host header")),
        (Some(host), _, Some(authority))
            if is_http2 && !host.as_bytes().eq_ignore_ascii_case(authority.as_str().as_bytes()) =>
        {
            return Err(bad("the Host header differs from :authority"));
        }
        (None, _, Some(authority)) if is_http2 => (Ok(authority.clone()), false),
        (None, ..) if head.version != Version::HTTP_10 => {
            return Err(bad("the Host header is missing"));
        }
        (.., Some(absolute)) => (Ok(absolute.clone()), false),
        (Some(host), ..) => (Authority::try_from(host.as_bytes()), true),
        (None, ..) => (Authority::try_from(client.front.address.to_string()), false),
    };
    let plain =
        |authority: &Authority| authority.as_str().is_ascii() && !authority.as_str().contains('@');
    let authority = named.ok().filter(plain).ok_or_else(|| bad("the host is not valid"))?;
    if !own {
        head.headers.insert(
            HOST,
            HeaderValue::try_from(authority.as_str()).map_err(|_| bad("the host is not valid"))?,
        );
        head.uri = head.uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from);
    }
    Ok(authority)
}

/// Holds an HTTP/2 head to the rules of HTTP/1.1, and joins the cookies that it may have sent one by one.
fn conform(head: &mut Parts) -> Result<(), (StatusCode, String)> {
    let cookies: Vec<_> = head.headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if head.headers.len() - cookies.len().saturating_sub(1) > MAX_HEADERS {
        let reason = format!("there are more than {MAX_HEADERS} headers");
        return Err((StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, reason));
    }
    if cookies.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&cookies.join(&b"; "[..]))
    {
        head.headers.insert(COOKIE, joined);
    }
    let path = head.uri.path();
    if path.starts_with('/') || path == "*" || head.method == Method::CONNECT {
        return Ok(());
    }
    Err((StatusCode::BAD_REQUEST, ":path does not begin with a slash".to_owned()))
}

/// Replaces what a client may not claim about itself.
pub(super) fn vouch(headers: &mut HeaderMap, client: &Client, id: HeaderValue) {
    let mut chain = Vec::new();
    if client.trusted {
        // A proxy passes on what it does not know, and functions grant access on these.
        remove(headers, |name| name == "berth-caller" || name.starts_with("berth-schedule"));
        chain.extend(headers.get_all(&FORWARDED_FOR).iter().map(HeaderValue::as_bytes));
    } else {
        disown(headers);
    }
    let appended = (!chain.is_empty()).then(|| {
        chain.push(client.address_header.as_bytes());
        HeaderValue::from_bytes(&chain.join(&b", "[..])).ok()
    });
    headers.insert(
        &FORWARDED_FOR,
        appended.flatten().unwrap_or_else(|| client.address_header.clone()),
    );
    headers.insert(&REQUEST_ID, id);
}

/// Removes what only the platform or a proxy may say, from a request's headers or trailers.
pub(super) fn disown(headers: &mut HeaderMap) {
    remove(headers, |name| {
        name == "forwarded"
            || ["berth-", "spin-", "x-forwarded-"].iter().any(|start| name.starts_with(start))
    });
}

/// Removes what a guest may not say in its headers or trailers.
pub(super) fn censor(headers: &mut HeaderMap) {
    remove(headers, |name| name.starts_with("berth-"));
}

fn remove(headers: &mut HeaderMap, unwanted: impl Fn(&str) -> bool) {
    let names: Vec<HeaderName> =
        headers.keys().filter(|name| unwanted(name.as_str())).cloned().collect();
    for name in names {
        headers.remove(name);
    }
}
