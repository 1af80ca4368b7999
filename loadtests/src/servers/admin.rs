//! A client for the few admin routes that suites need.

use anyhow::{Context, Result, ensure};
use http::{Method, Request, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::metrics::Metrics;
use super::server::PATIENCE;

/// The admin API of one server, as its operator.
#[derive(Clone)]
pub struct Admin {
    agent: ureq::Agent,
    url: String,
    authorization: String,
}

/// An entry of `/v1/backends`.
#[derive(Deserialize)]
pub struct Backend {
    pub name: String,
    pub available: bool,
    pub reason: Option<String>,
}

/// A function's entry in `/v1/stats`.
#[derive(Deserialize)]
pub struct FunctionStats {
    tenant: String,
    pub requests: u64,
    pub p50_ms: f64,
    pub p90_ms: f64,
    pub p99_ms: f64,
    pub p999_ms: f64,
    pub max_ms: f64,
}

impl Admin {
    pub(super) fn new(url: String, token: &str) -> Self {
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(PATIENCE));
        Self { agent: config.build().into(), url, authorization: format!("Bearer {token}") }
    }

    pub fn create_tenant(&self, tenant: &str, weight: u32) -> Result<()> {
        let body = json!({"weight": weight}).to_string();
        let path = format!("/v1/tenants/{tenant}");
        self.send(Method::PUT, &path, "application/json", body.as_bytes())
    }

    pub fn deploy(&self, tenant: &str, function: &str, artifact: &[u8]) -> Result<()> {
        self.send(Method::PUT, &function_path(tenant, function), "application/wasm", artifact)
    }

    pub fn delete(&self, tenant: &str, function: &str) -> Result<()> {
        self.run(self.request(Method::DELETE, &function_path(tenant, function)).body(())?).map(drop)
    }

    /// Any call, and its answer.
    pub fn call(&self, method: Method, path: &str, body: impl AsRef<[u8]>) -> Result<String> {
        self.run(self.request(method, path).body(body.as_ref())?)
    }

    /// Deploys a form of these parts, and gives the answer.
    pub fn deploy_form(&self, path: &str, parts: &[(&str, &[u8])]) -> Result<String> {
        const BOUNDARY: &str = "bench-5c1e9b07d4a3";
        let mut body = Vec::new();
        for (name, bytes) in parts {
            let head =
                format!("--{BOUNDARY}\r\nContent-Disposition: form-data; name={name}\r\n\r\n");
            body.extend([head.as_bytes(), bytes, b"\r\n"].concat());
        }
        body.extend(format!("--{BOUNDARY}--\r\n").bytes());
        let kind = format!("multipart/form-data; boundary={BOUNDARY}");
        self.run(self.request(Method::PUT, path).header(header::CONTENT_TYPE, kind).body(body)?)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.get("/readyz").is_ok()
    }

    pub(super) fn set_limits(&self, tenant: &str, function: &str, limits: &Value) -> Result<()> {
        let body = json!({"limits": limits}).to_string();
        let path = function_path(tenant, function);
        let kind = "application/merge-patch+json";
        self.send(Method::PATCH, &path, kind, body.as_bytes())
    }

    pub(super) fn backends(&self) -> Result<Vec<Backend>> {
        self.get_json("/v1/backends")
    }

    /// The backend that runs a function.
    pub(super) fn backend_of(&self, tenant: &str, function: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Function {
            backend: String,
        }
        let function: Function = self.get_json(&function_path(tenant, function))?;
        Ok(function.backend)
    }

    pub fn metrics(&self) -> Result<Metrics> {
        self.get("/metrics").map(Metrics::new)
    }

    /// The recent figures of a tenant's only function.
    pub fn stats(&self, tenant: &str) -> Result<FunctionStats> {
        #[derive(Deserialize)]
        struct Stats {
            functions: Vec<FunctionStats>,
        }
        let stats: Stats = self.get_json("/v1/stats")?;
        let found = stats.functions.into_iter().find(|f| f.tenant == tenant);
        found.with_context(|| format!("/v1/stats lists no function of `{tenant}`"))
    }

    fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        serde_json::from_str(&self.get(path)?).with_context(|| format!("cannot understand {path}"))
    }

    pub fn get(&self, path: &str) -> Result<String> {
        self.run(self.request(Method::GET, path).body(())?)
    }

    fn send(&self, method: Method, path: &str, content_type: &str, body: &[u8]) -> Result<()> {
        let request = self.request(method, path);
        let request = request.header(header::CONTENT_TYPE, content_type);
        self.run(request.body(body)?).map(drop)
    }

    fn request(&self, method: Method, path: &str) -> http::request::Builder {
        Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header(header::AUTHORIZATION, &self.authorization)
    }

    fn run(&self, request: Request<impl ureq::AsSendBody>) -> Result<String> {
        let call = format!("{} {}", request.method(), request.uri().path());
        let response = self.agent.run(request);
        let mut response = response.with_context(|| format!("{call} failed"))?;
        let status = response.status();
        let body = response.body_mut().read_to_string()?;
        ensure!(status.is_success(), "{call} gave {status}: {body}");
        Ok(body)
    }
}

pub fn function_path(tenant: &str, function: &str) -> String {
    format!("/v1/tenants/{tenant}/functions/{function}")
}
