//! Starts the real binary: on loopback, in a temporary folder, and never to outlive its test.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use serde_json::Value;
use tempfile::TempDir;

use super::{Nats, PATIENCE, Server, eventually, within};
use crate::matrix::Target;

pub const BERTH: &str = env!("CARGO_BIN_EXE_berth");

/// The cache file of the built-in hello, by backend. Later servers are handed a copy, as they are of the probe's.
static HELLOS: Mutex<BTreeMap<String, (OsString, Vec<u8>)>> = Mutex::new(BTreeMap::new());

/// The binary, with `home` for all its state and nothing from the environment of the tests.
pub fn berth(home: &Path) -> Command {
    berth_at(Path::new(BERTH), home)
}

/// The same for a copy of it, or a program that runs it.
pub fn berth_at(program: &Path, home: &Path) -> Command {
    let mut command = tethered(program);
    command.env_clear().env("HOME", home).env("XDG_STATE_HOME", home.join("state"));
    command.current_dir(home);
    command
}

/// A program that ends with the test, at the latest.
pub fn tethered(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null());
    let die_with_this_thread = || Ok(set_parent_process_death_signal(Some(Signal::KILL))?);
    #[allow(unsafe_code)]
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe {
        command.pre_exec(die_with_this_thread)
    };
    command
}

/// How to start a server. It owns the server's folder, so it can start it again.
pub struct Launch {
    home: TempDir,
    program: fn(&Path) -> Command,
    settings: BTreeMap<&'static str, String>,
    file: Option<Vec<u8>>,
    arguments: Vec<OsString>,
    variables: BTreeMap<&'static str, String>,
    pub(super) target: Option<Target>,
    nats: Option<Arc<Nats>>,
}

impl Launch {
    pub fn new() -> Self {
        let launch = Self {
            home: TempDir::with_prefix("berth-conformance-").unwrap(),
            program: berth,
            settings: BTreeMap::new(),
            file: None,
            arguments: Vec::new(),
            variables: BTreeMap::new(),
            target: None,
            nats: None,
        };
        // A busy test machine is not an overloaded server.
        launch.set("workers", 2).set("scheduler.queue_ms", 50_000)
    }

    pub fn target(mut self, target: Target) -> Self {
        self.target = Some(target);
        self.set("backend", target.backend)
    }

    /// The servers then run for as long as this can be started.
    pub(super) fn keeping(mut self, nats: Arc<Nats>) -> Self {
        self.nats = Some(nats);
        self
    }

    /// Starts it with `program` in place of [`berth`].
    pub fn by(mut self, program: fn(&Path) -> Command) -> Self {
        self.program = program;
        self
    }

    /// Sets a key of the configuration file, such as `pool.slots`.
    pub fn set(mut self, key: &'static str, value: impl Into<Value>) -> Self {
        // Numbers, strings and lists read the same in JSON and in TOML.
        self.settings.insert(key, value.into().to_string());
        self
    }

    /// Replaces the whole configuration file.
    pub fn file(mut self, text: impl Into<Vec<u8>>) -> Self {
        self.file = Some(text.into());
        self
    }

    pub fn arg(mut self, argument: impl Into<OsString>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    pub fn env(mut self, name: &'static str, value: &str) -> Self {
        self.variables.insert(name, value.into());
        self
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn data(&self) -> PathBuf {
        self.home().join("data")
    }

    /// How the names of its server's scratch folders begin.
    pub fn scratch_prefix(&self) -> String {
        let data = self.data().metadata().unwrap();
        format!("berth-scratch-{:x}-{:x}-", data.dev(), data.ino())
    }

    #[track_caller]
    pub fn start(self) -> Server {
        self.try_start().unwrap_or_else(|log| panic!("the server did not start:\n{log}"))
    }

    /// Expects the server to refuse to start, and returns what it said.
    #[track_caller]
    pub fn refusal(self) -> String {
        self.try_start().err().expect("the server started")
    }

    pub fn try_start(self) -> Result<Server, String> {
        let hello = self.kind_of_hello();
        let known = hello.as_ref().and_then(|kind| HELLOS.lock().unwrap().get(kind).cloned());
        if let Some((name, bytes)) = &known {
            let cache = self.data().join("cache");
            DirBuilder::new().recursive(true).mode(0o700).create(&cache).unwrap();
            fs::write(cache.join(name), bytes).unwrap();
        }
        let mut process = Process(self.command().spawn().unwrap());
        let (mut ready, mut exit) = (None, None);
        eventually("the server is ready or has exited", || {
            exit = process.0.try_wait().unwrap();
            // A server that was killed leaves its file behind.
            ready = (fs::read(self.data().join("server.json")).ok())
                .map(|bytes| serde_json::from_slice::<Value>(&bytes).unwrap())
                .filter(|ready| ready["pid"] == process.0.id());
            exit.is_some() || ready.is_some()
        });
        let Some(ready) = ready else {
            let log = fs::read_to_string(self.home().join("stderr")).unwrap();
            let failed = exit.unwrap().code().is_some_and(|code| code != 0);
            assert!(failed && !log.contains("panicked"), "the server ended with {exit:?}:\n{log}");
            return Err(log);
        };
        let cached = || fs::read_dir(self.data().join("cache")).unwrap().flatten().next();
        if let Some((kind, file)) = hello.filter(|_| known.is_none()).zip(cached()) {
            HELLOS.lock().unwrap().insert(kind, (file.file_name(), fs::read(file.path()).unwrap()));
        }
        let token = (self.variables.get("BERTH_ADMIN_TOKEN").cloned())
            .unwrap_or_else(|| fs::read_to_string(self.data().join("admin.token")).unwrap());
        Ok(Server {
            address: address(&ready["url"]),
            admin_address: address(&ready["admin_url"]),
            token: token.trim().to_owned(),
            process,
            launch: self,
        })
    }

    /// What the hello's code depends on, for the first start of a server from the matrix.
    fn kind_of_hello(&self) -> Option<String> {
        let is_usual = self.arguments.is_empty() && self.file.is_none() && !self.data().exists();
        let backend = self.target.filter(|_| is_usual)?.backend;
        let bears = |key: &&&str| key.starts_with("compile.") || **key == "pool.without";
        self.settings.keys().find(bears).is_none().then(|| backend.to_owned())
    }

    fn command(&self) -> Command {
        let lines = self.settings.iter().map(|(key, value)| format!("{key} = {value}\n"));
        let text = self.file.clone().unwrap_or_else(|| lines.collect::<String>().into());
        fs::write(self.home().join("berth.toml"), text).unwrap();

        let mut command = (self.program)(self.home());
        command.args(["serve", "--config", "berth.toml"]);
        for (given, flag) in [("--addr", "--listen"), ("--admin", "--admin")] {
            if !self.arguments.iter().any(|argument| argument == given) {
                command.args([flag, "127.0.0.1:0"]);
            }
        }
        command.arg("--data").arg(self.data()).args(&self.arguments).envs(&self.variables);
        command.stdout(File::create(self.home().join("stdout")).unwrap());
        command.stderr(File::create(self.home().join("stderr")).unwrap());
        command
    }
}

impl Drop for Launch {
    /// Removes the scratch folders that killing its server left, and shows a failing test what that logged last.
    fn drop(&mut self) {
        if self.data().exists() {
            let prefix = self.scratch_prefix();
            let all = fs::read_dir("/dev/shm").into_iter().flatten().flatten();
            let own = all.filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix));
            own.for_each(|entry| drop(fs::remove_dir_all(entry.path())));
        }
        if std::thread::panicking() {
            let log = fs::read_to_string(self.home().join("stderr")).unwrap_or_default();
            eprintln!("The end of the server's log:");
            for line in log.lines().skip(log.lines().count().saturating_sub(15)) {
                eprintln!("  {line:.400}");
            }
        }
    }
}

fn address(url: &Value) -> SocketAddr {
    url.as_str().unwrap().split_once("://").unwrap().1.parse().unwrap()
}

/// A child process, killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        // A deploy takes its time on a busy machine, since the compiler runs at a low priority.
        within(PATIENCE * 12, "the process has exited", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// How a command ended.
#[derive(Debug)]
pub struct Output {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command that should end by itself.
pub fn run(command: &mut Command) -> Output {
    let files = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
    command.stdout(files[0].reopen().unwrap()).stderr(files[1].reopen().unwrap());
    let success = Process(command.spawn().unwrap()).wait().success();
    let [stdout, stderr] = files.map(|file| fs::read_to_string(file).unwrap());
    assert!(!stderr.contains("panicked"), "{stderr}");
    Output { success, stdout, stderr }
}
