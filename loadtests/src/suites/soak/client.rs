//! Sends the soak's requests, and keeps all that tells one failure from another.

use std::fmt;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::Result;

/// Beyond every wall limit of the soak's.
const PATIENCE: Duration = Duration::from_secs(150);

pub struct Client {
    agent: ureq::Agent,
    address: SocketAddr,
}

#[derive(Default)]
pub struct Answer {
    pub status: u16,
    /// Its `berth-error`.
    pub error: Option<String>,
    pub body: Vec<u8>,
    pub is_whole: bool,
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        Self { agent: config.timeout_global(Some(PATIENCE)).build().into(), address }
    }

    /// A connection that breaks before the head gives the status 0, and the cause as its body.
    pub fn send(&self, target: &str, body: &[u8]) -> Result<Answer> {
        let response = match self.agent.post(format!("http://{}{target}", self.address)).send(body)
        {
            Err(ureq::Error::Io(cause)) => {
                return Ok(Answer { body: cause.to_string().into(), ..Answer::default() });
            }
            sent => sent?,
        };
        let error = response.headers().get("berth-error").and_then(|kind| kind.to_str().ok());
        let (status, error, mut body) =
            (response.status().as_u16(), error.map(Into::into), Vec::new());
        let is_whole = response.into_body().into_reader().read_to_end(&mut body).is_ok();
        Ok(Answer { status, error, body, is_whole })
    }

    /// Sends a head that promises `length` bytes, sends none of them, and hangs up `after` a time.
    pub fn hang_up(&self, target: &str, length: usize, after: Duration) -> Result<()> {
        let mut socket = TcpStream::connect(self.address)?;
        let head = format!(
            "POST {target} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
        );
        socket.write_all(head.as_bytes())?;
        std::thread::sleep(after);
        Ok(())
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = String::from_utf8_lossy(&self.body[..self.body.len().min(300)]);
        let end = if self.is_whole { "whole" } else { "cut off" };
        write!(formatter, "{} with {} bytes, {end}: {start:?}", self.status, self.body.len())
    }
}
