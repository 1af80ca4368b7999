//! The operator's token.

use std::io::ErrorKind::NotFound;
use std::sync::Arc;

use anyhow::{Context, ensure};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{Admin, Problem};
use crate::folder::Folder;

/// Only the hash is kept, so that comparing takes the same time whatever the lengths.
pub struct Token([u8; 32]);

impl Token {
    /// `BERTH_ADMIN_TOKEN`, or else the one in the data folder, which is made if it is missing.
    pub fn of_operator(folder: &Folder) -> anyhow::Result<Self> {
        let path = folder.token();
        let given = std::env::var("BERTH_ADMIN_TOKEN").ok().filter(|token| !token.is_empty());
        let text = match given.map_or_else(|| std::fs::read_to_string(&path), Ok) {
            Err(error) if error.kind() == NotFound => {
                let token = format!("{}\n", hex::encode(rand::random::<[u8; 32]>()));
                folder
                    .write(&path, &[token.as_bytes()])
                    .with_context(|| format!("cannot write {}", path.display()))?;
                token
            }
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let token = text.trim();
        ensure!(
            !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "the operator's token, from BERTH_ADMIN_TOKEN or {}, must be printable ASCII with no spaces",
            path.display()
        );
        Ok(Self(Sha256::digest(token).into()))
    }

    fn is(&self, token: &str) -> bool {
        Sha256::digest(token).ct_eq(&self.0).into()
    }
}

pub(super) async fn require(
    State(admin): State<Arc<Admin>>,
    request: Request,
    next: Next,
) -> Response {
    let credentials =
        request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    if credentials.is_some_and(|(scheme, token)| {
        scheme.eq_ignore_ascii_case("bearer") && admin.token.is(token.trim())
    }) {
        return next.run(request).await;
    }
    let detail = "the token is missing or wrong; send `Authorization: Bearer TOKEN`, with the token from \
                  BERTH_ADMIN_TOKEN or from admin.token in the server's data folder";
    ([(WWW_AUTHENTICATE, "Bearer")], Problem::new(StatusCode::UNAUTHORIZED, detail)).into_response()
}
