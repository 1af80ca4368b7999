//! A response as it arrived, and what tests expect of one.

use std::fmt;

use serde_json::Value;

#[derive(Default)]
pub struct Response {
    /// 0 if the connection ended before a head came.
    pub status: u16,
    /// One entry for each line, with the name in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// Whether the body ended where its framing said it would.
    pub whole: bool,
}

impl Response {
    pub fn all(&self, name: &str) -> Vec<&str> {
        let named = self.headers.iter().filter(|(key, _)| key == name);
        named.map(|(_, value)| value.as_str()).collect()
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        let values = self.all(name);
        assert!(values.len() <= 1, "{name} is repeated in {self:?}");
        values.first().copied()
    }

    #[track_caller]
    pub fn id(&self) -> &str {
        self.header("berth-request-id").unwrap_or_else(|| panic!("no request id in {self:?}"))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// The values that the guest saw for `name`, in an answer from the probe's `/dump`.
    pub fn seen(&self, name: &str) -> Vec<String> {
        let prefix = format!("{name}: ");
        self.text().lines().filter_map(|line| line.strip_prefix(&prefix)).map(Into::into).collect()
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert!(self.status == status && self.whole, "expected {status}, got {self:?}");
        self
    }

    /// The text of a whole 200.
    #[track_caller]
    pub fn ok(self) -> String {
        self.expect(200).text()
    }

    /// Expects one of the platform's own answers.
    #[track_caller]
    pub fn expect_error(self, status: u16, kind: &str) -> Self {
        assert_eq!(self.header("berth-error"), Some(kind), "in {self:?}");
        assert!(!self.id().is_empty());
        if matches!(status, 429 | 503) {
            let seconds = self.header("retry-after").and_then(|value| value.parse::<u32>().ok());
            assert!(seconds.is_some(), "no Retry-After in {self:?}");
        }
        self.expect(status)
    }

    /// Expects an error of the admin API whose detail mentions `cause`, in any case.
    #[track_caller]
    pub fn expect_problem(self, status: u16, cause: &str) -> Self {
        let problem = self.expect(status);
        assert_eq!(problem.header("content-type"), Some("application/problem+json"));
        let detail = problem.json()["detail"].as_str().unwrap().to_lowercase();
        assert!(detail.contains(&cause.to_lowercase()), "{cause:?} is not named in {detail:?}");
        problem
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = String::from_utf8_lossy(&self.body[..self.body.len().min(600)]);
        let end = if self.whole { "whole" } else { "cut off" };
        let (status, length) = (self.status, self.body.len());
        write!(f, "{status} {:?} with {length} bytes, {end}: {start:?}", self.headers)
    }
}
