//! Sends the HTTP requests that a test describes. There is no default destination.

use crate::call::Call;

/// How many bytes of a response's body are reported.
const EXCERPT: usize = 200;

/// Requests `url` `times` times, in turn or with `parallel=true` all at once, and reports each
/// outcome on a line. With `announce=true`, it says `held` first. See [`Plan`] for the rest.
pub async fn request(call: Call) {
    let plan = Plan::new(&call);
    let times = call.optional("times").unwrap_or(1);
    let parallel = call.optional("parallel") == Some(true);
    let send = async || {
        let (rounds, at_once) = if parallel { (1, times) } else { (times, 1) };
        let mut lines = String::new();
        for _ in 0..rounds {
            lines += &plan.send(at_once).await;
        }
        lines
    };
    if call.optional("announce") == Some(true) {
        let body = call.begin(200, &[]).await;
        body.write(b"held\n").await;
        body.write(send().await.as_bytes()).await;
        body.finish().await;
    } else {
        call.reply(&send().await).await;
    }
}

/// The query arguments that shape each request.
pub struct Plan {
    url: String,
    /// By default GET, or POST if there is a body.
    method: Option<String>,
    /// The length of the body, which is not declared in advance.
    pub bytes: Option<u64>,
    pub first_byte_ms: Option<u64>,
    pub between_bytes_ms: Option<u64>,
    /// Stops at the head of the response, and leaves its handles for the host to clear up.
    pub abandon: bool,
}

impl Plan {
    fn new(call: &Call) -> Self {
        Self {
            url: call.arg("url"),
            method: call.optional("method"),
            bytes: call.optional("bytes"),
            first_byte_ms: call.optional("first_byte_ms"),
            between_bytes_ms: call.optional("between_bytes_ms"),
            abandon: call.optional("abandon") == Some(true),
        }
    }

    /// The scheme, authority and path. It normalises nothing, so that the host sees the URL as the
    /// test spelt it.
    pub fn split(&self) -> (&str, &str, Option<&str>) {
        let (scheme, rest) = self.url.split_once("://").expect("a URL with a scheme");
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        (scheme, authority, (!path.is_empty()).then_some(path))
    }

    pub fn verb(&self) -> &str {
        self.method.as_deref().unwrap_or(if self.bytes.is_some() { "POST" } else { "GET" })
    }
}

/// What has come of a response's body.
#[derive(Default)]
pub struct Received {
    length: usize,
    excerpt: Vec<u8>,
}

impl Received {
    pub fn add(&mut self, bytes: &[u8]) {
        self.length += bytes.len();
        self.excerpt.extend(bytes.iter().take(EXCERPT - self.excerpt.len()));
    }

    pub fn line(&self, status: u16) -> String {
        let excerpt = String::from_utf8_lossy(&self.excerpt).trim().replace(['\r', '\n'], " ");
        format!("{}\n", format!("{status} {} {excerpt}", self.length).trim_end())
    }
}
