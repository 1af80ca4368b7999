//! A request's head, as a script's arguments and variables.

use std::borrow::Cow;

use berth_sandbox::{Environment, ErrorKind, Failure, Origin};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HOST};
use http::request::Parts;
use http::{HeaderValue, Version};
use percent_encoding::percent_decode_str;

use crate::preview1::Strings;

/// Headers that get no `HTTP_` variable. Libraries would take `HTTP_PROXY` for their own setting.
const WITHHELD: [&str; 5] =
    ["proxy", "content-length", "content-type", "transfer-encoding", "connection"];
/// Enough for most requests.
const USUAL_BYTES: usize = 1024;

/// The path, and then each part of the query. A query with a part that looks like an option gives none.
pub(super) fn arguments(head: &Parts) -> Strings {
    let mut arguments = Strings::default();
    arguments.push(&[head.uri.path().as_bytes()]);
    let parts = head.uri.query().into_iter().flat_map(|query| query.split('&'));
    if !parts.clone().any(|part| part.starts_with('-')) {
        parts.filter(|part| !part.is_empty()).for_each(|part| arguments.push(&[part.as_bytes()]));
    }
    arguments
}

/// CGI's own variables hide the function's, and those hide the headers'.
pub(super) fn of(head: &Parts, own: &Environment) -> Result<Strings, Failure> {
    let header = |name: &str| head.headers.get(name).map(HeaderValue::as_bytes);
    let path: Cow<'_, [u8]> = percent_decode_str(head.uri.path()).into();
    if path.contains(&0) {
        return Err(
            ErrorKind::BadRequest.because("the path has %00, which a CGI variable cannot hold")
        );
    }
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str()).as_bytes();
    let authority = header(HOST.as_str()).unwrap_or_default();
    let origin = head.extensions.get::<Origin>();
    let secure = origin.is_some_and(|origin| origin.secure);
    let (scheme, usual_port): (&[u8], &[u8]) =
        if secure { (b"https", b"443") } else { (b"http", b"80") };
    let (name, port) = match authority.iter().rposition(|&byte| byte == b':') {
        Some(colon) if !authority.ends_with(b"]") => (&authority[..colon], &authority[colon + 1..]),
        _ => (authority, usual_port),
    };
    // The front end has put the peer's address last.
    let peer =
        header("x-forwarded-for").and_then(|chain| chain.rsplit(|&byte| byte == b',').next());
    let known = origin.map(|origin| origin.address.to_string());
    let client = known.as_ref().map_or(peer.unwrap_or_default().trim_ascii(), String::as_bytes);
    let protocol: &[u8] = match head.version {
        Version::HTTP_10 => b"HTTP/1.0",
        Version::HTTP_2 => b"HTTP/2.0",
        _ => b"HTTP/1.1",
    };
    let (length, kind) = (header(CONTENT_LENGTH.as_str()), header(CONTENT_TYPE.as_str()));
    let url = [scheme, b"://", authority, target].concat();
    let meta: [(&str, Option<&[u8]>); _] = [
        ("CONTENT_LENGTH", length),
        ("CONTENT_TYPE", kind),
        ("GATEWAY_INTERFACE", Some(b"CGI/1.1")),
        ("HTTPS", secure.then_some(b"on")),
        ("PATH_INFO", Some(&path)),
        ("PATH_TRANSLATED", Some(&path)),
        ("QUERY_STRING", Some(head.uri.query().unwrap_or_default().as_bytes())),
        ("REMOTE_ADDR", Some(client)),
        ("REMOTE_HOST", Some(client)),
        ("REQUEST_METHOD", Some(head.method.as_str().as_bytes())),
        ("REQUEST_URI", Some(target)),
        ("SCRIPT_NAME", Some(b"")),
        ("SERVER_NAME", Some(name)),
        ("SERVER_PORT", Some(port)),
        ("SERVER_PROTOCOL", Some(protocol)),
        ("SERVER_SOFTWARE", Some(b"Berth")),
        ("X_FULL_URL", Some(&url)),
        ("X_MATCHED_ROUTE", Some(b"/...")),
        ("X_RAW_PATH_INFO", Some(head.uri.path().as_bytes())),
    ];

    let mut variables = Strings::with_capacity(USUAL_BYTES);
    for (name, value) in meta {
        value.inspect(|value| variables.push(&[name.as_bytes(), b"=", value]));
    }
    for (name, value) in own.iter().filter(|(name, _)| meta.iter().all(|(taken, _)| taken != name))
    {
        variables.push(&[name.as_bytes(), b"=", value.as_bytes()]);
    }
    add_headers(&mut variables, head, own);
    Ok(variables)
}

fn add_headers(variables: &mut Strings, head: &Parts, own: &Environment) {
    let (mut variable, mut joined) = (String::new(), Vec::new());
    for name in head.headers.keys().filter(|name| !WITHHELD.contains(&name.as_str())) {
        // `X_Forwarded_For` would get the variable of a header that the front end vouches for.
        if !name.as_str().bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            continue;
        }
        variable.replace_range(.., "HTTP_");
        variable.extend(
            name.as_str()
                .chars()
                .map(|one| if one == '-' { '_' } else { one.to_ascii_uppercase() }),
        );
        joined.clear();
        for (place, value) in head.headers.get_all(name).iter().enumerate() {
            let joint: &[u8] = if name == COOKIE { b"; " } else { b", " };
            joined.extend_from_slice(if place == 0 { b"" } else { joint });
            joined.extend_from_slice(value.as_bytes());
        }
        if !own.contains_key(&variable) {
            variables.push(&[variable.as_bytes(), b"=", &joined]);
        }
    }
}
