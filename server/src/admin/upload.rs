//! Reads the bodies of admin requests, within their limits and whatever their content type claims.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use http_body::Body as _;
use multer::{Constraints, Multipart, SizeLimit};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Problem;
use crate::config::Config;
use crate::input;
use crate::registry::{AssetChange, Registry, Staged};

/// A stalled upload must not keep its tenant's other deploys from their turn.
const MAX_SILENCE: Duration = Duration::from_secs(60);

/// The most of a form that may go by outside its parts. The parser searches all of it at every chunk.
const MAX_FRAMING_BYTES: usize = 512 << 10;
const MAX_FRAMING_CHUNKS: usize = 10_000;

/// What is being read, and the most bytes that it may have.
#[derive(Clone, Copy)]
pub(super) struct Limit(pub &'static str, pub usize);

const JSON: Limit = Limit("the JSON", 1 << 20);

impl Limit {
    fn check(self, bytes: u64) -> Result<(), Problem> {
        if bytes <= self.1 as u64 { Ok(()) } else { Err(self.exceeded()) }
    }

    fn exceeded(self) -> Problem {
        let Self(what, limit) = self;
        let size = match limit.trailing_zeros() {
            20.. => format!("{} MiB", limit >> 20),
            10.. => format!("{} KiB", limit >> 10),
            _ => format!("{limit} bytes"),
        };
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("{what} is larger than the limit of {size}"),
        )
    }

    /// Refuses a declared length that is too large, before any of the body is sent.
    fn open(self, body: Body) -> Result<impl Stream<Item = Result<Bytes, Problem>>, Problem> {
        self.check(body.size_hint().lower())?;
        Ok(body
            .into_data_stream()
            .map_err(|error| Problem::bad(format!("the upload was cut off: {error}"))))
    }
}

pub(super) async fn bytes(body: Body, limit: Limit) -> Result<Vec<u8>, Problem> {
    promptly(collect(limit.open(body)?, limit)).await?
}

pub(super) async fn json(body: Body) -> Result<Value, Problem> {
    input::json(&bytes(body, JSON).await?).map_err(Problem::bad)
}

/// For a body of which every key is optional, so that it may as well be missing.
pub(super) async fn options<T: DeserializeOwned + Serialize + Default>(
    body: Body,
) -> Result<T, Problem> {
    match bytes(body, JSON).await? {
        bytes if bytes.is_empty() => Ok(T::default()),
        bytes => input::json(&bytes).and_then(input::typed).map_err(Problem::bad),
    }
}

/// What a deploy brings.
#[derive(Default)]
pub(super) struct Delivery {
    pub artifact: Option<Staged>,
    pub assets: AssetChange,
    /// A merge patch.
    pub settings: Option<Value>,
}

/// Reads a deploy: an artifact as the whole body, or the parts of a form.
pub(super) async fn delivery(
    request: Request,
    registry: &Registry,
    config: &Config,
) -> Result<Delivery, Problem> {
    let Config { limits, http2, .. } = config;
    let artifact = Limit("the artifact", limits.artifact_mib << 20);
    let kind = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let delivery = match kind.and_then(|kind| multer::parse_boundary(kind).ok()) {
        Some(boundary) => {
            let assets = Limit("the archive of assets", limits.assets_mib << 20);
            // The parser takes in all that has arrived before it passes any on.
            let framing = MAX_FRAMING_BYTES + ((http2.stream_window_kib as usize) << 10);
            form(request.into_body(), boundary, registry, [artifact, assets], framing).await?
        }
        None => Delivery {
            artifact: stage(artifact.open(request.into_body())?, registry, artifact).await?,
            ..Delivery::default()
        },
    };
    let empty = "the artifact is empty; send the .wasm file as the body, as `curl -T FILE` does";
    if delivery.artifact.is_some() { Ok(delivery) } else { Err(Problem::bad(empty)) }
}

async fn form(
    body: Body,
    boundary: String,
    registry: &Registry,
    [artifact, assets]: [Limit; 2],
    most_framing: usize,
) -> Result<Delivery, Problem> {
    let limit =
        Limit("the form, with its artifact and its assets,", artifact.1 + assets.1 + JSON.1);
    limit.check(body.size_hint().lower())?;
    let broken = |error| match error {
        multer::Error::StreamSizeExceeded { .. } => limit.exceeded(),
        multer::Error::StreamReadFailed(cause) => {
            Problem::bad(format!("the multipart body cannot be read: {cause}"))
        }
        error => Problem::bad(format!("the multipart body is not valid: {error}")),
    };
    let whole = Constraints::new().size_limit(SizeLimit::new().whole_stream(limit.1 as u64));
    let (unparsed, chunks_unparsed) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let counted = body.into_data_stream().map(|chunk| match chunk {
        Ok(chunk)
            if unparsed.fetch_add(chunk.len(), Relaxed) > most_framing
                || chunks_unparsed.fetch_add(1, Relaxed) > MAX_FRAMING_CHUNKS =>
        {
            Err(axum::Error::new("its boundary is missing"))
        }
        chunk => chunk,
    });
    let mut form = Multipart::with_constraints(counted, boundary, whole);
    let (mut delivery, mut expected) =
        (Delivery::default(), vec!["artifact", "assets", "settings"]);
    while let Some(field) = promptly(form.next_field()).await?.map_err(broken)? {
        let (name, chunks) = (field.name().unwrap_or_default().to_owned(), field.map_err(broken));
        let chunks = chunks.inspect_ok(|chunk| {
            unparsed.fetch_sub(chunk.len(), Relaxed);
            chunks_unparsed.store(0, Relaxed);
        });
        match expected.iter().position(|part| *part == name).map(|place| expected.remove(place)) {
            Some("artifact") => delivery.artifact = stage(chunks, registry, artifact).await?,
            Some("assets") => {
                delivery.assets = stage(chunks, registry, assets)
                    .await?
                    .map_or(AssetChange::Remove, AssetChange::Replace);
            }
            Some(_) => {
                delivery.settings =
                    Some(input::json(&collect(chunks, JSON).await?).map_err(Problem::bad)?)
            }
            None => {
                return Err(Problem::bad(format!(
                    "the form has an extra part {name:?}; send one `artifact`, and at most one each of `settings` and `assets`"
                )));
            }
        }
    }
    if expected.contains(&"artifact") {
        return Err(Problem::bad("the form has no part named `artifact`"));
    }
    Ok(delivery)
}

/// Gives nothing for an upload that is empty.
async fn stage(
    chunks: impl Stream<Item = Result<Bytes, Problem>>,
    registry: &Registry,
    limit: Limit,
) -> Result<Option<Staged>, Problem> {
    let (mut chunks, mut upload) = (pin!(chunks), registry.upload()?);
    while let Some(chunk) = promptly(chunks.next()).await?.transpose()? {
        limit.check((upload.size + chunk.len()) as u64)?;
        upload.write(&chunk).await?;
    }
    Ok(if upload.size == 0 { None } else { Some(upload.finish().await?) })
}

async fn collect(
    chunks: impl Stream<Item = Result<Bytes, Problem>>,
    limit: Limit,
) -> Result<Vec<u8>, Problem> {
    let (mut chunks, mut bytes) = (pin!(chunks), Vec::new());
    while let Some(chunk) = promptly(chunks.next()).await?.transpose()? {
        limit.check((bytes.len() + chunk.len()) as u64)?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

async fn promptly<T>(next: impl Future<Output = T>) -> Result<T, Problem> {
    let stalled = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the upload stalled; try again");
    tokio::time::timeout(MAX_SILENCE, next).await.map_err(stalled)
}
