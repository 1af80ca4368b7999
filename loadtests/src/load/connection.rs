//! One keep-alive HTTP/1.1 connection that judges the answers it gets.

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

use super::Target;
use super::tally::Outcome;

/// Connects when it is first used, and again after the server has closed it.
#[derive(Default)]
pub struct Connection(Option<SendRequest<Full<Bytes>>>);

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
        let call = &target.call;
        let mut request = Request::builder()
            .method(&call.method)
            .uri(&call.path)
            .body(Full::new(call.body.clone()))?;
        request.headers_mut().clone_from(&call.headers);
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        self.0 = Some(sender);
        Ok(judge(head.status, &body, call.answer.as_deref()))
    }

    async fn take_ready(&mut self, target: &Target) -> Result<SendRequest<Full<Bytes>>> {
        if let Some(mut sender) = self.0.take()
            && sender.ready().await.is_ok()
        {
            return Ok(sender);
        }
        let socket = TcpStream::connect(target.address).await;
        handshake(socket.context("cannot connect")?).await
    }
}

async fn handshake(socket: TcpStream) -> Result<SendRequest<Full<Bytes>>> {
    socket.set_nodelay(true)?;
    let (sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

fn judge(status: StatusCode, body: &[u8], answer: Option<&[u8]>) -> Outcome {
    let described = || {
        format!(
            "{status} with the body {:?}",
            String::from_utf8_lossy(&body[..body.len().min(200)])
        )
    };
    match status {
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Outcome::Refused,
        _ if !status.is_success() => Outcome::Failed(described()),
        _ if answer.is_some_and(|answer| answer != body) => {
            Outcome::Wrong(format!("a wrong answer, {}", described()))
        }
        _ => Outcome::Ok,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_right_status_and_body_count_as_success() {
        let outcome =
            |status, body| judge(StatusCode::from_u16(status).unwrap(), body, Some(b"hi"));
        assert_eq!(outcome(200, b"hi"), Outcome::Ok);
        assert_eq!(outcome(429, b"hi"), Outcome::Refused);
        assert_eq!(outcome(503, b""), Outcome::Refused);
        assert!(matches!(outcome(200, b"ho"), Outcome::Wrong(_)));
        assert!(matches!(outcome(500, b"hi"), Outcome::Failed(_)));
    }
}
