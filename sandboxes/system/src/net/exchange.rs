//! One outbound HTTP request, from its check to giving its connection back.

use std::sync::Arc;
use std::time::Duration;

use berth_policy::network::{Destination, Origin, Scheme};
use berth_pool::heap::unmeasured;
use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::link::Link;
use super::{Download, Trouble};
use crate::Session;
use crate::account::Account;

/// The body of an outbound request.
pub type Upload = UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>;

/// A guest's own time-outs, which count where they are shorter than the operator's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timeouts {
    /// For the lookup, the connection and its handshake.
    pub connect: Option<Duration>,
    /// From then until the head of the response.
    pub first_byte: Option<Duration>,
    /// For each piece of its body.
    pub between_bytes: Option<Duration>,
}

fn shorter(own: Option<Duration>, operators: Duration) -> Duration {
    own.map_or(operators, |own| own.min(operators))
}

impl Session {
    /// Counts one outbound request or connection.
    pub fn count_request(&self) -> Result<(), Trouble> {
        self.account.count(&mut self.history.lock().requests, "outbound requests")
    }

    /// Asks to send one request to the `HOST[:PORT]` of a URL.
    pub fn destination(&self, scheme: Scheme, authority: &str) -> Result<Destination, Trouble> {
        let account = &self.account;
        self.count_request()?;
        let origin = Origin::parse(scheme, authority).map_err(|why| {
            let shown = &authority[..authority.floor_char_boundary(300)];
            account.note(format!("a request to {shown:?} was denied: {why}"));
            Trouble::Denied
        })?;
        account
            .network()
            .destination(origin)
            .map_err(|denial| account.deny("an outbound request", &denial))
    }

    /// Sends `request`, whose URI has the authority that `destination` was made from. Dropping the
    /// result, or the response's body before its end, closes the connection.
    pub fn send(
        &self,
        destination: Destination,
        mut request: Request<Upload>,
        timeouts: Timeouts,
    ) -> impl Future<Output = Result<Response<Download>, Trouble>> + use<> {
        let uri = std::mem::take(request.uri_mut());
        *request.uri_mut() = uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from);
        if let Some(host) =
            uri.authority().and_then(|host| HeaderValue::try_from(host.as_str()).ok())
        {
            request.headers_mut().insert(HOST, host);
        }
        let (account, (mut reply, answer)) = (self.account.clone(), oneshot::channel());
        self.spawn(async move {
            let asked = tokio::select! {
                biased;
                () = reply.closed() => return,
                asked = ask(&account, &destination, request, timeouts) => asked,
            };
            let settings = &account.system.settings;
            let (response, mut link) = match asked {
                Ok(answered) => answered,
                Err(trouble) => return drop(reply.send(Err(trouble))),
            };
            let patience = shorter(timeouts.between_bytes, settings.read_timeout);
            drop(reply.send(Ok(response.map(|body| Download::new(body, patience)))));
            if link.wire.until(link.sender.ready()).await.is_ok() {
                unmeasured(|| account.rights.share.pool.put(link, settings.idle_timeout));
            }
        });
        async {
            answer
                .await
                .unwrap_or(Err(Trouble::Connection(std::io::ErrorKind::ConnectionAborted.into())))
        }
    }
}

async fn ask(
    account: &Arc<Account>,
    destination: &Destination,
    mut request: Request<Upload>,
    timeouts: Timeouts,
) -> Result<(Response<Incoming>, Link), Trouble> {
    let settings = &account.system.settings;
    let deadline = Instant::now() + shorter(timeouts.connect, settings.connect_timeout);
    loop {
        let idle = unmeasured(|| account.rights.share.pool.take(account, destination));
        let reused = idle.is_some();
        let mut link = match idle {
            Some(link) => link,
            None => Link::open(account, destination, deadline).await?,
        };
        let answer = link.wire.until(link.sender.try_send_request(request));
        let answer = timeout(shorter(timeouts.first_byte, settings.read_timeout), answer).await;
        match answer.map_err(|_| Trouble::ResponseTimeout)? {
            Ok(response) => return Ok((response, link)),
            // The request comes back only if none of it was sent.
            Err(mut failed) => match failed.take_message() {
                Some(unsent) if reused => request = unsent,
                _ => return Err(failed.into_error().into()),
            },
        }
    }
}
