//! Runs other programs, and says how to get one that is missing.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use anyhow::{Result, anyhow, ensure};

/// A program, and the command that installs it.
pub(crate) struct Tool {
    pub command: Command,
    install: &'static str,
}

/// Tells of progress, apart from the result on standard output.
pub(crate) fn say(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

impl Tool {
    pub fn new(program: impl AsRef<OsStr>, install: &'static str, folder: &Path) -> Self {
        let mut command = Command::new(program);
        // A build runs the code of a project's dependencies, which has no business with the token.
        command
            .current_dir(folder)
            .stdin(Stdio::null())
            .env_remove("BERTH_TOKEN")
            .env_remove("BERTH_ADMIN_TOKEN");
        Self { command, install }
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    fn name(&self) -> String {
        Path::new(self.command.get_program()).file_name().unwrap_or_default().display().to_string()
    }

    /// Runs it to its end, however that is, and keeps what it prints where nothing else takes that.
    pub fn attempt(&mut self) -> Result<Output> {
        self.command.output().map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                anyhow!("{} is missing. Install it with: {}", self.name(), self.install)
            }
            _ => anyhow!("cannot run {}: {error}", self.name()),
        })
    }

    /// Gives its standard output. Its own messages go to the user as they come.
    pub fn read(mut self) -> Result<String> {
        self.command.stderr(Stdio::inherit());
        let Output { status, stdout, .. } = self.attempt()?;
        ensure!(status.success(), "{} failed; its messages are above", self.name());
        Ok(String::from_utf8_lossy(&stdout).trim().to_owned())
    }

    pub fn run(mut self) -> Result<()> {
        self.command.stdout(io::stderr());
        self.read().map(drop)
    }
}
