//! Reads the header lines that a script's output begins with, as they come.

use berth_sandbox::{ErrorKind, Failure};
use http::header::{CONTENT_TYPE, LOCATION};
use http::response::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

const MAX_BYTES: usize = 64 << 10;
/// What a line counts as beyond its length, for its place in the map.
const LINE_BYTES: usize = 64;
/// How much of a bad line is quoted in the log.
const QUOTED_BYTES: usize = 100;

/// They are about one connection, which is the server's and not the script's.
const DROPPED: [&str; 6] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "transfer-encoding",
    "upgrade",
    "http2-settings",
];

#[derive(Default)]
pub(super) struct Head {
    status: Option<StatusCode>,
    headers: HeaderMap,
    /// The start of a line whose end has not come.
    partial: Vec<u8>,
    pub bytes: usize,
}

pub(super) fn malformed(what: impl std::fmt::Display) -> Failure {
    ErrorKind::BadResponse.because(format!("the CGI output {what}"))
}

impl Head {
    /// Takes lines from the front of `bytes`, and gives the head once its empty line has come.
    pub fn read(&mut self, bytes: &mut &[u8]) -> Result<Option<Parts>, Failure> {
        while !bytes.is_empty() {
            let end = bytes.iter().position(|&byte| byte == b'\n');
            let piece;
            (piece, *bytes) = bytes.split_at(end.map_or(bytes.len(), |end| end + 1));
            self.bytes += piece.len() + end.map_or(0, |_| LINE_BYTES);
            if self.bytes > MAX_BYTES {
                return Err(malformed(format!(
                    "has no empty line in its first {} KiB",
                    MAX_BYTES >> 10
                )));
            }
            if end.is_none() || !self.partial.is_empty() {
                self.partial.extend_from_slice(piece);
            }
            if end.is_some() {
                let joined = std::mem::take(&mut self.partial);
                match if joined.is_empty() { piece } else { &joined } {
                    b"\n" | b"\r\n" => return self.finish().map(Some),
                    line => self.add(line).ok_or_else(|| {
                        let start = String::from_utf8_lossy(&line[..line.len().min(QUOTED_BYTES)]);
                        malformed(format!(
                            "has {start:?} where a valid header or an empty line should be"
                        ))
                    })?,
                }
            }
        }
        Ok(None)
    }

    fn add(&mut self, line: &[u8]) -> Option<()> {
        let (name, value) = line.split_at(line.iter().position(|&byte| byte == b':')?);
        let value = value[1..].trim_ascii();
        if name.eq_ignore_ascii_case(b"status") {
            let code = value.split(u8::is_ascii_whitespace).next()?;
            return self.status.replace(StatusCode::from_bytes(code).ok()?).is_none().then_some(());
        }
        let (name, value) =
            (HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(value).ok()?);
        if !DROPPED.contains(&name.as_str()) {
            self.headers.try_append(name, value).ok()?;
        }
        Some(())
    }

    fn finish(&mut self) -> Result<Parts, Failure> {
        let (mut head, ()) = Response::new(()).into_parts();
        head.status = match self.status {
            Some(status) => status,
            None if self.headers.contains_key(LOCATION) => StatusCode::FOUND,
            None if self.headers.contains_key(CONTENT_TYPE) => StatusCode::OK,
            None => return Err(malformed("has none of Content-Type, Location and Status")),
        };
        head.headers = std::mem::take(&mut self.headers);
        Ok(head)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The head and the length of what follows it, or `Err` if it is refused.
    fn read(output: &[u8], step: usize) -> Result<Option<(StatusCode, HeaderMap, usize)>, ()> {
        let (mut head, mut left) = (Head::default(), output.len());
        for mut piece in output.chunks(step) {
            left -= piece.len();
            if let Some(parts) = head.read(&mut piece).map_err(drop)? {
                return Ok(Some((parts.status, parts.headers, left + piece.len())));
            }
        }
        Ok(None)
    }

    #[test]
    fn fuzz_cgi() {
        let examples = [
            "Content-Type: text/plain\n\nhello\n\n",
            "Status: 404 Not Found\r\nSet-Cookie: a=1\r\nset-cookie:b=2 \r\n\r\n",
            "Location: /there\nConnection: close\nTransfer-Encoding: chunked\nContent-Length: 2\n\nno",
        ];
        berth_fuzz::run(&examples, |output| {
            let whole = read(output, usize::MAX);
            for step in [1, 7] {
                assert_eq!(read(output, step), whole, "in pieces of {step}");
            }
            let Ok(Some((_, headers, body))) = whole else { return false };
            let head = &output[..output.len() - body];
            assert!(head.ends_with(b"\n\n") || head.ends_with(b"\n\r\n"));
            for (name, value) in &headers {
                assert!(name != "status" && !DROPPED.contains(&name.as_str()));
                assert!(!value.as_bytes().iter().any(|byte| b"\r\n\0".contains(byte)));
            }
            true
        });
    }
}
