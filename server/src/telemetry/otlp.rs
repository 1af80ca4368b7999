//! Exports spans over OTLP/HTTP, in batches from a thread of their own.

use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::{Request, Response};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn provider(url: &str) -> anyhow::Result<SdkTracerProvider> {
    let exporter = SpanExporter::builder()
        .with_http()
        .with_http_client(Blocking(crate::web::client(Some(TIMEOUT))))
        .with_endpoint(format!("{}/v1/traces", url.trim_end_matches('/')))
        .build()
        .with_context(|| {
            format!("log.otlp_url is {url:?}, but must be a URL such as http://localhost:4318")
        })?;
    let resource = Resource::builder().with_service_name("berth").build();
    Ok(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource).build())
}

#[derive(Debug)]
struct Blocking(ureq::Agent);

#[async_trait::async_trait]
impl HttpClient for Blocking {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, mut body) = self.0.run(request.map(Vec::from))?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?.into()))
    }
}
