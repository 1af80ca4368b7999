//! One keep-alive HTTP/1.1 connection that judges the answers it gets.

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

use super::Target;
use super::tally::Outcome;

/// Connects when it is first used, and again after the server has closed it.
#[derive(Default)]
pub struct Connection(Option<SendRequest<Empty<Bytes>>>);

impl Connection {
    /// Takes over a socket that is already connected.
    pub async fn adopt(socket: std::net::TcpStream) -> Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self(Some(handshake(TcpStream::from_std(socket)?).await?)))
    }

    /// Sends one request and reads its whole answer, giving up at `deadline`.
    pub async fn call(&mut self, target: &Target, deadline: Instant) -> Outcome {
        match timeout_at(deadline, self.exchange(target)).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(error)) => Outcome::Failed(format!("{error:#}")),
            Err(_) => Outcome::Unanswered,
        }
    }

    /// The sender is put back only after a whole answer, so a broken one is never used again.
    async fn exchange(&mut self, target: &Target) -> Result<Outcome> {
        let mut sender = self.take_ready(target).await?;
        let request = Request::get(&target.path)
            .header(header::HOST, target.address.to_string())
            .body(Empty::new())?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        self.0 = Some(sender);
        Ok(judge(head.status, &body, target.answer))
    }

    async fn take_ready(&mut self, target: &Target) -> Result<SendRequest<Empty<Bytes>>> {
        if let Some(mut sender) = self.0.take()
            && sender.ready().await.is_ok()
        {
            return Ok(sender);
        }
        let socket = TcpStream::connect(target.address).await;
        handshake(socket.context("cannot connect")?).await
    }
}

async fn handshake(socket: TcpStream) -> Result<SendRequest<Empty<Bytes>>> {
    socket.set_nodelay(true)?;
    let (sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

fn judge(status: StatusCode, body: &[u8], answer: &str) -> Outcome {
    match status {
        StatusCode::OK if body == answer.as_bytes() => Outcome::Ok,
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Outcome::Refused,
        _ => {
            let start = String::from_utf8_lossy(&body[..body.len().min(200)]);
            Outcome::Failed(format!("{status} with the body {start:?}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_right_status_and_body_count_as_success() {
        let outcome = |status, body| judge(StatusCode::from_u16(status).unwrap(), body, "hi");
        assert_eq!(outcome(200, b"hi"), Outcome::Ok);
        assert_eq!(outcome(429, b"hi"), Outcome::Refused);
        assert_eq!(outcome(503, b""), Outcome::Refused);
        assert!(matches!(outcome(200, b"ho"), Outcome::Failed(_)));
        assert!(matches!(outcome(500, b"hi"), Outcome::Failed(_)));
    }
}
