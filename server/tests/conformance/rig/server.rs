//! A running server: its admin API, its metrics and its log.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Mutex;

use rustix::process::Signal;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::launch::Process;
use super::{Function, Launch, PATIENCE, Request, Response, eventually, guests};

/// The cache files that each artifact's first deploy made on each backend. Later servers are
/// handed copies, so that hundreds of tests do not each compile the probe.
static COMPILED: Mutex<BTreeMap<(Vec<u8>, String), Files>> = Mutex::new(BTreeMap::new());

type Files = Vec<(PathBuf, Vec<u8>)>;

pub struct Server {
    pub address: SocketAddr,
    pub admin_address: SocketAddr,
    pub token: String,
    // The process must end before its folder goes.
    pub(super) process: Process,
    pub launch: Launch,
}

impl Server {
    /// A request to the admin port, without a token.
    pub fn anonymous(&self, method: &str, path: &str) -> Request {
        Request::new(self.admin_address, method, path).header("Host", self.admin_address)
    }

    pub fn operator(&self, method: &str, path: &str) -> Request {
        self.bearing(&self.token, method, path)
    }

    pub fn admin(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Response {
        self.operator(method, path).send_body(body)
    }

    /// A request to the front end.
    pub fn request(&self, method: &str, host: &str, target: &str) -> Request {
        Request::new(self.address, method, target).header("Host", host)
    }

    #[track_caller]
    pub fn create_tenant(&self, name: &str, settings: Value) {
        self.admin("PUT", &format!("/v1/tenants/{name}"), settings.to_string()).expect(201);
    }

    pub fn function(&self, tenant: &str, name: &str) -> Function {
        Function { address: self.address, host: format!("{name}.{tenant}.localhost") }
    }

    /// Deploys the probe as `default/probe`.
    #[track_caller]
    pub fn probe(&self) -> Function {
        self.probe_with(json!({}))
    }

    #[track_caller]
    pub fn probe_with(&self, settings: Value) -> Function {
        self.deploy("default", "probe", &self.probe_artifact(), settings)
    }

    #[track_caller]
    pub fn probe_with_assets(&self, archive: &[u8], settings: Value) -> Function {
        self.deploy_parts("default", "probe", &self.probe_artifact(), settings, Some(archive))
    }

    /// Tries to deploy the probe with these assets.
    pub fn put_assets(&self, archive: &[u8]) -> Response {
        let (content_type, body) =
            multipart(&[("artifact", &self.probe_artifact()), ("assets", archive)]);
        self.operator("PUT", "/v1/tenants/default/functions/probe")
            .header("Content-Type", content_type)
            .send_body(body)
    }

    /// Creates the tenant `name`, and deploys the probe as `name/probe`.
    #[track_caller]
    pub fn tenant_with_probe(&self, name: &str, settings: Value) -> Function {
        self.create_tenant(name, settings);
        self.deploy(name, "probe", &self.probe_artifact(), json!({}))
    }

    pub fn probe_artifact(&self) -> Vec<u8> {
        guests::read(self.launch.target.map_or("probe", |target| target.probe))
    }

    /// Deploys with time limits that no slow machine reaches, unless `settings` has its own.
    #[track_caller]
    pub fn deploy(&self, tenant: &str, name: &str, artifact: &[u8], settings: Value) -> Function {
        self.deploy_parts(tenant, name, artifact, settings, None)
    }

    #[track_caller]
    pub fn deploy_parts(
        &self,
        tenant: &str,
        name: &str,
        artifact: &[u8],
        settings: Value,
        assets: Option<&[u8]>,
    ) -> Function {
        let mut merged = json!({"limits": {"cpu_ms": 60_000, "wall_ms": 300_000}});
        json_patch::merge(&mut merged, &settings);
        let default = self.launch.target.map_or("packed", |target| target.backend);
        let backend = settings["backend"].as_str().unwrap_or(default);
        let key = (Sha256::digest(artifact).to_vec(), backend.to_owned());

        let cache = self.launch.data().join("cache");
        let known = COMPILED.lock().unwrap().get(&key).cloned();
        for (path, bytes) in known.iter().flatten().filter(|(path, _)| !cache.join(path).exists()) {
            fs::create_dir_all(cache.join(path).parent().unwrap()).unwrap();
            fs::write(cache.join(path), bytes).unwrap();
        }
        let before = self.cache_files();

        let settings = merged.to_string();
        let mut parts = vec![("artifact", artifact), ("settings", settings.as_bytes())];
        parts.extend(assets.map(|archive| ("assets", archive)));
        let (content_type, body) = multipart(&parts);
        let request = self.operator("PUT", &format!("/v1/tenants/{tenant}/functions/{name}"));
        let request = request.header("Content-Type", content_type);
        let mut connection = request.header("Content-Length", body.len()).begin();
        // Compiling a language's whole runtime takes minutes on a slow machine.
        connection.socket().set_read_timeout(Some(PATIENCE * 15)).unwrap();
        connection.write(body);
        let deployed = connection.response().expect(201).json();
        assert_eq!(deployed["backend"], backend);

        if known.is_none() && artifact.len() < super::MIB {
            let new = self.cache_files().into_iter().filter(|path| !before.contains(path));
            let files = new.map(|path| {
                (path.strip_prefix(&cache).unwrap().to_owned(), fs::read(&path).unwrap())
            });
            let files = files.collect();
            COMPILED.lock().unwrap().insert(key, files);
        }
        self.function(tenant, name)
    }

    pub fn target(&self) -> crate::matrix::Target {
        self.launch.target.expect("a server from the matrix")
    }

    pub fn cache_files(&self) -> Vec<PathBuf> {
        let (mut files, mut folders) = (Vec::new(), vec![self.launch.data().join("cache")]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap() {
                let path = entry.unwrap().path();
                if path.is_dir() { folders.push(path) } else { files.push(path) }
            }
        }
        files
    }

    /// The sum of the series of the metric `name` that have all of `labels`.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let text = self.admin("GET", "/metrics", "").ok();
        let series = text.lines().filter_map(|line| line.strip_prefix(name));
        series
            .filter(|rest| rest.starts_with(['{', ' ']))
            .filter(|rest| labels.iter().all(|(k, v)| rest.contains(&format!("{k}=\"{v}\""))))
            .map(|rest| rest.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    #[track_caller]
    pub fn await_metric(&self, name: &str, labels: &[(&str, &str)], value: u32) {
        let what = format!("{name} {labels:?} is {value}");
        eventually(&what, || self.metric(name, labels) == f64::from(value));
    }

    #[track_caller]
    pub fn await_busy_slots(&self, count: u32) {
        self.await_metric("berth_slots", &[("state", "busy")], count);
    }

    pub fn log(&self) -> String {
        let bytes = fs::read(self.launch.home().join("stderr")).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The first line of the log that contains all of `parts`.
    pub fn logged(&self, parts: &[&str]) -> Option<String> {
        let log = self.log();
        let mut lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.find(|line| parts.iter().all(|part| line.contains(part))).map(Into::into)
    }

    #[track_caller]
    pub fn await_log(&self, parts: &[&str]) -> String {
        eventually(&format!("a line is logged with {parts:?}"), || self.logged(parts).is_some());
        self.logged(parts).unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Its tenants' live processes, each with the tenant's name.
    pub fn processes(&self) -> Vec<(u32, String)> {
        self.children(berth_process::COMMAND)
    }

    /// Those that run this hidden command, each with its second argument.
    pub fn children(&self, command: &str) -> Vec<(u32, String)> {
        let of_ours = |entry: fs::DirEntry| {
            let status = fs::read_to_string(entry.path().join("status")).ok()?;
            status.contains(&format!("\nPPid:\t{}\n", self.pid())).then_some(())?;
            let words = fs::read_to_string(entry.path().join("cmdline")).ok()?;
            let words = Vec::from_iter(words.split('\0'));
            let argument = words.get(3).filter(|_| words[1] == command)?;
            Some((entry.file_name().to_str()?.parse().ok()?, (*argument).to_owned()))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(of_ours).collect()
    }

    /// Its own process, and its tenants'.
    pub fn pids(&self) -> Vec<u32> {
        self.processes().into_iter().map(|(pid, _)| pid).chain([self.pid()]).collect()
    }

    /// The folder of each bundle of assets that is unpacked.
    pub fn unpacked(&self) -> Vec<PathBuf> {
        let lockers = fs::read_dir(self.launch.data().join("unpacked")).unwrap().flatten();
        let all = lockers.filter_map(|locker| fs::read_dir(locker.path()).ok()).flatten().flatten();
        all.map(|entry| entry.path()).collect()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.process.wait()
    }

    /// Ends the server with `signal`, and gives back the means to start it again.
    pub fn stop(mut self, signal: Signal) -> Launch {
        self.signal(signal);
        let status = self.wait();
        assert!(signal == Signal::KILL || status.success(), "the server ended with {status}");
        self.launch
    }
}

/// The content type and the body of a form.
pub fn multipart(parts: &[(&str, &[u8])]) -> (String, Vec<u8>) {
    const BOUNDARY: &str = "conformance-7f3a9c51";
    let mut body = Vec::new();
    for (name, bytes) in parts {
        let head = format!("--{BOUNDARY}\r\nContent-Disposition: form-data; name=\"{name}\"");
        body.extend_from_slice(&[head.as_bytes(), b"\r\n\r\n", bytes, b"\r\n"].concat());
    }
    body.extend_from_slice(format!("--{BOUNDARY}--\r\n").as_bytes());
    (format!("multipart/form-data; boundary={BOUNDARY}"), body)
}
