//! One connection to NATS, and calls over it that outlast an election.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::connection::State;
use async_nats::{Client, Event, HeaderMap, Request, RequestErrorKind};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::Options;

/// JetStream takes up to 9 seconds to replace a leader that has died.
const PATIENCE: Duration = Duration::from_secs(12);
/// Moving to another server takes far less than this.
const RECONNECTION: Duration = Duration::from_secs(1);
const READ_TIMEOUT: Duration = Duration::from_secs(2);
/// Longer, since a write that times out is in doubt.
const WRITE_TIMEOUT: Duration = Duration::from_secs(6);
const PAUSE: Duration = Duration::from_millis(100);
/// The client gives a server up after two pings with no answer.
const PING_PERIOD: Duration = Duration::from_secs(5);

/// A server closes a connection for which it holds 64 MiB. That is more than so many values and a listing.
const MAX_UNDER_WAY: usize = 24;

/// JetStream's numbers for having no leader, and for a stream whose servers are all down.
const PASSING: [u32; 2] = [10008, 10118];
const NO_STREAM: u32 = 10059;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Trouble {
    /// Nothing has been written.
    #[error("{0}")]
    Unreachable(String),
    #[error("NATS did not answer a write")]
    InDoubt,
    #[error("NATS does not have the cluster's bucket")]
    NoBucket,
    #[error("NATS refused: {description}")]
    Refused { code: u32, description: String },
    /// The fault is this node's.
    #[error("this node cannot take in the cluster's changes: {0}")]
    Own(String),
    /// What NATS holds cannot be used.
    #[error("{0}")]
    Unusable(String),
}

impl Trouble {
    pub fn damaged(what: &str) -> Self {
        Self::Unusable(format!("{what} in NATS is damaged"))
    }

    pub(super) fn is(&self, number: u32) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == number)
    }
}

#[derive(Clone)]
pub struct Link {
    pub client: Client,
    /// When the connection was last lost, and the last reason for which one was refused.
    outage: Arc<Mutex<(Instant, Option<String>)>>,
    under_way: Arc<Semaphore>,
}

#[derive(Deserialize)]
struct ApiError {
    #[serde(default)]
    err_code: u32,
    #[serde(default)]
    description: String,
}

impl Link {
    /// The connection lives on the present runtime. Unless it `must_succeed`, it is made in the background.
    pub async fn open(options: Options, must_succeed: bool) -> anyhow::Result<Self> {
        let outage = Arc::new(Mutex::new((Instant::now(), None)));
        let noted = outage.clone();
        let note = move |event| {
            match event {
                Event::Disconnected => *noted.lock() = (Instant::now(), None),
                Event::ClientError(error) => noted.lock().1 = Some(error.to_string()),
                Event::ServerError(error) => noted.lock().1 = Some(error.to_string()),
                _ => {}
            }
            std::future::ready(())
        };
        let delay = |attempts: usize| {
            PAUSE * u32::try_from(attempts.saturating_sub(3).min(10)).unwrap_or_default()
        };
        let client = options
            .client
            .event_callback(note)
            .reconnect_delay_callback(delay)
            .ping_interval(PING_PERIOD);
        let client = if must_succeed { client } else { client.retry_on_initial_connect() };
        let connected = client.connect(options.servers).await;
        let client =
            connected.map_err(|error| anyhow::anyhow!("cannot connect to NATS: {error}"))?;
        Ok(Self { client, outage, under_way: Semaphore::new(MAX_UNDER_WAY).into() })
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// A call of JetStream's API, which must be safe to repeat.
    pub(super) async fn call(&self, api: &str, body: &Value) -> Result<Value, Trouble> {
        self.send(&format!("$JS.API.{api}"), None, body.to_string().into(), true).await
    }

    /// Waits for a stream to have stored the message.
    pub(super) async fn publish(
        &self,
        subject: &str,
        headers: HeaderMap,
        payload: Bytes,
    ) -> Result<Value, Trouble> {
        self.send(subject, Some(headers).filter(|headers| !headers.is_empty()), payload, false)
            .await
    }

    /// Sends an empty message `count` times, and says whether the last is answered.
    pub(super) async fn probe(&self, subject: &str, headers: &HeaderMap, count: u32) -> bool {
        let probe = async {
            for _ in 1..count {
                self.client
                    .publish_with_headers(subject.to_owned(), headers.clone(), Bytes::new())
                    .await
                    .ok()?;
            }
            self.client
                .request_with_headers(subject.to_owned(), headers.clone(), Bytes::new())
                .await
                .ok()
        };
        matches!(timeout(READ_TIMEOUT, probe).await, Ok(Some(_)))
    }

    async fn send(
        &self,
        subject: &str,
        headers: Option<HeaderMap>,
        payload: Bytes,
        is_repeatable: bool,
    ) -> Result<Value, Trouble> {
        let (began, most) =
            (Instant::now(), if is_repeatable { READ_TIMEOUT } else { WRITE_TIMEOUT });
        loop {
            self.await_connection().await?;
            let mut request = Request::new().payload(payload.clone()).timeout(None);
            if let Some(headers) = &headers {
                request = request.headers(headers.clone());
            }
            let place = self.under_way.acquire().await;
            let answered =
                timeout(most, self.client.send_request(subject.to_owned(), request)).await;
            drop(place);
            let why = match answered {
                Ok(Ok(answer)) => match read(&answer.payload) {
                    // While a stream has no leader, any of its servers tells of it, however far behind.
                    Ok(info)
                        if info["cluster"].is_object() && info["cluster"]["leader"].is_null() =>
                    {
                        "JetStream has no leader".to_owned()
                    }
                    Err(trouble) if PASSING.iter().any(|&code| trouble.is(code)) => {
                        trouble.to_string()
                    }
                    outcome => return outcome,
                },
                Ok(Err(error)) if error.kind() == RequestErrorKind::NoResponders => {
                    "JetStream is turned off, or has no leader".to_owned()
                }
                Ok(Err(error)) if error.kind() == RequestErrorKind::MaxPayloadExceeded => {
                    return Err(Trouble::Unusable(
                        "NATS needs a max_payload of at least 1 MiB".into(),
                    ));
                }
                _ if !is_repeatable => return Err(Trouble::InDoubt),
                Ok(Err(error)) => error.to_string(),
                Err(_) => "JetStream does not answer".to_owned(),
            };
            if began.elapsed() >= PATIENCE {
                return Err(Trouble::Unreachable(why));
            }
            sleep(PAUSE).await;
        }
    }

    /// The client would keep a message until it is connected, however late that is.
    async fn await_connection(&self) -> Result<(), Trouble> {
        let began = Instant::now();
        while !self.is_connected() {
            let (since, reason) = self.outage.lock().clone();
            // The loss may not have been noted yet.
            if since.elapsed() >= RECONNECTION && began.elapsed() >= PAUSE / 10 {
                let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
                return Err(Trouble::Unreachable(format!(
                    "there is no connection to NATS{reason}"
                )));
            }
            sleep(PAUSE / 10).await;
        }
        Ok(())
    }
}

fn read(answer: &[u8]) -> Result<Value, Trouble> {
    let answer: Value =
        serde_json::from_slice(answer).map_err(|_| Trouble::damaged("an answer"))?;
    match answer.get("error").map(ApiError::deserialize) {
        None => Ok(answer),
        Some(Ok(ApiError { err_code: NO_STREAM, .. })) => Err(Trouble::NoBucket),
        Some(Ok(ApiError { err_code: code, description })) => {
            Err(Trouble::Refused { code, description })
        }
        Some(Err(_)) => Err(Trouble::damaged("an answer")),
    }
}
