//! Calls the admin API.

use std::io::Read;

use anyhow::{Context, Result};
use http::{Method, Request, StatusCode};
use serde_json::Value;
use ureq::{Agent, AsSendBody};

/// The server's own refusal.
#[derive(Debug, thiserror::Error)]
#[error("{detail} ({status})")]
pub(super) struct Refused {
    pub status: StatusCode,
    detail: String,
}

pub(super) struct Client {
    url: String,
    authorization: String,
    agent: Agent,
}

impl Client {
    pub fn new(url: String, token: &str, agent: Agent) -> Self {
        Self { url, authorization: format!("Bearer {token}"), agent }
    }

    /// Returns the body of a success, to be read as it arrives.
    pub fn open(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, String)],
        body: impl AsSendBody,
    ) -> Result<impl Read + 'static> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let request = request.header("authorization", &self.authorization).body(body);
        let request =
            request.with_context(|| format!("the URL {:?} or the token is not valid", self.url))?;
        let response = self.agent.run(request);
        let response = response.map_err(|error| {
            let advice = match error.to_string() {
                text if text.contains("invalid peer certificate") => {
                    "use a name that its certificate is for, and give a private authority with --ca-file"
                }
                text if text.contains("corrupt message") => "does it serve plain http://?",
                _ => "is the server running?",
            };
            anyhow::Error::new(error)
                .context(format!("cannot reach the admin API at {}; {advice}", self.url))
        })?;
        let (status, body) = (response.status(), response.into_body().into_reader());
        if status.is_success() {
            return Ok(body);
        }
        let problem: Value = serde_json::from_reader(body.take(1 << 20)).unwrap_or_default();
        let detail = problem["detail"].as_str().map(str::to_owned);
        let detail = detail.unwrap_or_else(|| {
            format!("{} gave no reason; is it the admin port, and does it need https://?", self.url)
        });
        Err(Refused { status, detail }.into())
    }

    /// Returns the JSON of a success, or null if it has no body.
    pub fn call(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, String)],
        body: impl AsSendBody,
    ) -> Result<Value> {
        let mut answer = Vec::new();
        self.open(method, path, headers, body)?
            .read_to_end(&mut answer)
            .context("the answer was cut off")?;
        let parsed =
            if answer.is_empty() { Ok(Value::Null) } else { serde_json::from_slice(&answer) };
        parsed
            .with_context(|| format!("{} did not answer in JSON; is it the admin port?", self.url))
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, &[], ())
    }

    /// As [`Client::get`], with `None` for what does not exist.
    pub fn find(&self, path: &str) -> Result<Option<Value>> {
        match self.get(path) {
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|Refused { status, .. }| *status == StatusCode::NOT_FOUND) =>
            {
                Ok(None)
            }
            found => found.map(Some),
        }
    }

    pub fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        self.call(method, path, &[], body.to_string())
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        self.call(Method::DELETE, path, &[], ()).map(drop)
    }

    /// Every page of a list. `query` is empty, or is options that each begin with `&`.
    pub fn list(&self, path: &str, query: &str) -> Result<Vec<Value>> {
        let (mut items, mut after) = (Vec::new(), String::new());
        loop {
            let mut page = self.get(&format!("{path}?limit=1000{query}{after}"))?;
            items.append(page["items"].as_array_mut().context("the answer is not a list")?);
            let Some(next) = page["next"].as_str() else { return Ok(items) };
            after = format!("&after={}", segment(next));
        }
    }
}

/// Text as one segment of a path, or one value in a query.
pub(super) fn segment(text: &str) -> String {
    let spell = |byte: u8| match byte {
        b'_' | b'-' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(spell).collect()
}
