//! Reads the bodies of admin requests, within their limits and whatever their content type claims.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use bytes::Bytes;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use http_body::Body as _;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};

use super::Problem;
use crate::input;
use crate::registry::Change;

const MAX_JSON_MIB: usize = 1;

/// A stalled upload must not keep others from their turn.
const MAX_SILENCE: Duration = Duration::from_secs(60);

pub(super) async fn json(body: Body) -> Result<Value, Problem> {
    input::json(&read(body, MAX_JSON_MIB << 20, || too_large("the JSON", MAX_JSON_MIB)).await?)
        .map_err(Problem::bad)
}

/// Reads an artifact: the whole body, or a form's `artifact` and `settings`.
pub(super) async fn change(request: Request, limit_mib: usize) -> Result<Change, Problem> {
    let oversized = || too_large("the artifact", limit_mib);
    let boundary = request
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| multer::parse_boundary(value.to_str().ok()?).ok());
    let (artifact, settings) = match boundary {
        None => (read(request.into_body(), limit_mib << 20, oversized).await?, json!({})),
        Some(boundary) => {
            form(
                read(request.into_body(), (limit_mib + MAX_JSON_MIB) << 20, oversized).await?,
                boundary,
            )
            .await?
        }
    };
    match artifact.len() {
        0 => Err(Problem::bad(
            "the artifact is empty; send the .wasm file as the body, as `curl -T FILE` does",
        )),
        len if len > limit_mib << 20 => Err(oversized()),
        _ => Ok(Change { artifact: Some(artifact), settings }),
    }
}

async fn form(body: Bytes, boundary: String) -> Result<(Bytes, Value), Problem> {
    let broken = |error| Problem::bad(format!("the multipart body is not valid: {error}"));
    let mut form = multer::Multipart::new(Full::new(body).into_data_stream(), boundary);
    let (mut artifact, mut settings) = (None, None);
    while let Some(field) = form.next_field().await.map_err(broken)? {
        let part = match field.name() {
            Some("artifact") if artifact.is_none() => &mut artifact,
            Some("settings") if settings.is_none() => &mut settings,
            name => {
                let name = name.unwrap_or_default();
                return Err(Problem::bad(format!(
                    "the form has an extra part {name:?}; send one `artifact` and at most one `settings`"
                )));
            }
        };
        *part = Some(field.bytes().await.map_err(broken)?);
    }
    let artifact = artifact.ok_or_else(|| Problem::bad("the form has no part named `artifact`"))?;
    Ok((artifact, json(settings.map_or(Body::from("{}"), Body::from)).await?))
}

async fn read(
    mut body: Body,
    limit: usize,
    oversized: impl Fn() -> Problem,
) -> Result<Bytes, Problem> {
    let declared =
        usize::try_from(body.size_hint().lower()).ok().filter(|&declared| declared <= limit);
    let mut bytes = Vec::with_capacity(declared.ok_or_else(&oversized)?);
    let stalled = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the upload stalled; try again");
    while let Some(frame) =
        tokio::time::timeout(MAX_SILENCE, body.frame()).await.map_err(stalled)?
    {
        let frame =
            frame.map_err(|error| Problem::bad(format!("the upload was cut off: {error}")))?;
        let chunk = frame.into_data().unwrap_or_default();
        if bytes.len() + chunk.len() > limit {
            return Err(oversized());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes.into())
}

fn too_large(what: &str, limit_mib: usize) -> Problem {
    Problem::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("{what} is larger than the limit of {limit_mib} MiB"),
    )
}
