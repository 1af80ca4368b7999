//! Sends an artifact with its settings and assets.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;
use ureq::SendBody;

use super::client::Client;
use super::form::Form;

pub(super) struct Upload<'a> {
    pub artifact: &'a Path,
    /// A merge patch.
    pub settings: Value,
    /// An archive, or the absence of one, to replace the function's assets with.
    pub assets: Option<Option<File>>,
    pub headers: Vec<(&'static str, String)>,
}

impl Upload<'_> {
    pub fn send(self, client: &Client, path: &str) -> Result<Value> {
        let Self { artifact, settings, assets, mut headers } = self;
        let artifact =
            File::open(artifact).with_context(|| format!("cannot read {}", artifact.display()))?;
        let form = Form::new().text("settings", settings.to_string()).file("artifact", artifact);
        let form = match assets {
            Some(Some(archive)) => form.file("assets", archive),
            Some(None) => form.text("assets", String::new()),
            None => form,
        };
        headers.push(("content-type", form.content_type()));
        // A refusal then comes before the upload.
        headers.push(("expect", "100-continue".into()));
        let (body, size) = form.finish();
        headers.extend(size.map(|size| ("content-length", size.to_string())));

        let progress = ProgressBar::new(size.unwrap_or(0)).with_style(
            ProgressStyle::with_template("Uploading {bar:30} {bytes} of {total_bytes}")?,
        );
        let mut body = Uploading(body, &progress);
        let answer = client.call(Method::PUT, path, &headers, SendBody::from_reader(&mut body));
        progress.finish_and_clear();
        answer
    }
}

/// Progress is drawn only on a terminal.
pub(super) fn show_compiling(progress: &ProgressBar) {
    progress.set_style(
        ProgressStyle::with_template("{spinner} Compiling, {elapsed}")
            .unwrap_or(ProgressStyle::default_spinner()),
    );
    progress.reset_elapsed();
    progress.enable_steady_tick(Duration::from_millis(100));
}

/// A body that moves the progress bar, and changes it when all has been read.
struct Uploading<'a, R>(R, &'a ProgressBar);

impl<R: Read> Read for Uploading<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (len, progress) = (self.0.read(buffer)?, self.1);
        progress.inc(len as u64);
        if len == 0 || progress.length() == Some(progress.position()) {
            show_compiling(progress);
        }
        Ok(len)
    }
}
