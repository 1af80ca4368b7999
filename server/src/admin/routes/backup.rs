//! `/v1/backup`.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::stream;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::{Binary, State};
use crate::admin::access::Operator;

/// No artifact is removed during a backup, so a client that stops reading is cut off.
const MAX_STALL: Duration = Duration::from_secs(60);
const CHUNK_BYTES: usize = 256 << 10;

/// Carries bytes from a blocking thread to the response.
struct Pipe(mpsc::Sender<io::Result<Vec<u8>>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = Handle::current().block_on(self.0.send_timeout(Ok(bytes.to_vec()), MAX_STALL));
        sent.map(|()| bytes.len()).map_err(|_| io::Error::other("the client stopped reading"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Streams a backup of every record and artifact
///
/// The secrets in it are sealed, and it does not hold their key.
#[utoipa::path(get, path = "/v1/backup", responses((status = 200, body = Binary, content_type = "application/x-tar")))]
pub(super) async fn backup(admin: State, Operator(actor): Operator) -> impl IntoResponse {
    let (sender, mut chunks) = mpsc::channel(2);
    tokio::spawn(async move {
        let output = BufWriter::with_capacity(CHUNK_BYTES, Pipe(sender.clone()));
        if let Err(error) = admin.registry.backup(&actor, output).await {
            tracing::error!(error = error.to_string(), "a backup failed");
            // This breaks the transfer, so that the part does not pass for the whole.
            let _ = sender.send(Err(io::Error::other(error))).await;
        }
    });
    let headers = [
        (CONTENT_TYPE, "application/x-tar"),
        (CONTENT_DISPOSITION, "attachment; filename=\"berth.tar\""),
    ];
    (headers, Body::from_stream(stream::poll_fn(move |context| chunks.poll_recv(context))))
}
