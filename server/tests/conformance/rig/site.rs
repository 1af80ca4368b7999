//! A server whose public port is reached in one protocol, by the real clients curl and h2load.

use std::fs;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::launch::Process;
use super::{Authority, Launch, Output, PATIENCE, Response, Server, run};

pub const PROBE_HOST: &str = "probe.default.localhost";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http1Tls,
    Http2,
    Http2Tls,
}

pub struct Site {
    pub server: Server,
    pub protocol: Protocol,
    authority: Authority,
}

impl Protocol {
    pub fn scheme(self) -> &'static str {
        if self == Self::Http2 { "http" } else { "https" }
    }

    /// Only the public port gets TLS, so that the rig can still deploy.
    pub fn start(self, mut launch: Launch) -> Site {
        let authority = Authority::new();
        if self != Self::Http2 {
            authority.issue(launch.home(), "site", "site", &["*.default.localhost"]);
            launch = launch.set("tls.certificates", ["site.crt"]).set("tls.keys", ["site.key"]);
        }
        Site { server: launch.start(), protocol: self, authority }
    }
}

/// curl, with nothing from the user's settings.
pub fn curl() -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--silent", "--show-error", "--noproxy", "*", "--max-time"]);
    curl.arg(PATIENCE.as_secs().to_string()).stdin(Stdio::null());
    curl
}

impl Site {
    /// Of the probe.
    pub fn url(&self, target: &str) -> String {
        format!("{}://{PROBE_HOST}:{}{target}", self.protocol.scheme(), self.server.address.port())
    }

    pub fn curl(&self) -> Command {
        let mut curl = curl();
        curl.arg(match self.protocol {
            Protocol::Http1Tls => "--http1.1",
            Protocol::Http2 => "--http2-prior-knowledge",
            Protocol::Http2Tls => "--http2",
        });
        curl.arg("--connect-to").arg(format!("::{}", self.server.address));
        curl.arg("--cacert").arg(self.authority.file());
        curl
    }

    pub fn get(&self, target: &str) -> Response {
        self.send(target, &[])
    }

    pub fn post(&self, target: &str, body: &[u8]) -> Response {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, body).unwrap();
        self.send(target, &["--data-binary", &format!("@{}", file.path().display())])
    }

    /// Any trailers are among the headers.
    pub fn send(&self, target: &str, options: &[&str]) -> Response {
        let folder = TempDir::new().unwrap();
        let mut curl = self.curl();
        curl.current_dir(&folder).args(["--dump-header", "head", "--output", "body"]);
        let ended = run(curl.args(options).arg(self.url(target)));
        assert!(!ended.stderr.contains("timed out"), "the server neither answered nor closed");
        eprint!("{}", ended.stderr);
        let read = |name| fs::read(folder.path().join(name)).unwrap_or_default();
        let mut response = Response { body: read("body"), whole: ended.success, ..<_>::default() };
        let version = if self.protocol == Protocol::Http1Tls { "HTTP/1.1 " } else { "HTTP/2 " };
        for line in String::from_utf8(read("head")).unwrap().lines() {
            if line.starts_with("HTTP/") {
                response.status = line.strip_prefix(version).expect(line)[..3].parse().unwrap();
            } else if let Some((name, value)) = line.split_once(':') {
                response.headers.push((name.to_ascii_lowercase(), value.trim().to_owned()));
            }
        }
        response
    }

    /// Starts a request, and leaves it running.
    pub fn begin(&self, target: &str) -> Download {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut curl = self.curl();
        curl.arg("--no-buffer").arg(self.url(target)).stdout(file.reopen().unwrap());
        Download { process: Process(curl.spawn().unwrap()), file }
    }

    /// Has h2load call the probe's `targets` in turn.
    pub fn load(&self, options: &[&str], targets: &[&str]) -> Output {
        let mut h2load = Command::new("h2load");
        h2load.args((self.protocol == Protocol::Http1Tls).then_some("--h1"));
        h2load.arg(format!("--connect-to={}", self.server.address)).args(options);
        run(h2load.args(targets.iter().map(|target| self.url(target))))
    }
}

/// A running curl. Dropping it hangs up.
pub struct Download {
    process: Process,
    file: tempfile::NamedTempFile,
}

impl Download {
    #[track_caller]
    pub fn await_text(&self, text: &str) {
        super::eventually(&format!("{text:?} has arrived"), || {
            fs::read_to_string(&self.file).unwrap().starts_with(text)
        });
    }

    /// Waits for the end, and says whether the body was whole.
    pub fn finish(&mut self) -> bool {
        self.process.wait().success()
    }
}
