//! A tenant's machine: an installed binary and a folder, both outside the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::rig::{Server, guests, run, tethered};

pub struct Developer {
    home: TempDir,
    /// The admin API and its token.
    server: Option<(String, String)>,
}

pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Where all tests keep what takes long to install or to compile.
fn shared(name: &str) -> PathBuf {
    guests::path("probe").with_file_name(name)
}

impl Developer {
    pub fn alone() -> Self {
        let developer =
            Self { home: TempDir::with_prefix("berth développeur ").unwrap(), server: None };
        // In a process of its own, so that no other thread's child inherits the file while it is written.
        assert!(
            run(Command::new("install")
                .args(["-D", env!("CARGO_BIN_EXE_berth")])
                .arg(developer.path("bin/berth")))
            .success
        );
        let (own, tools) = (developer.path("cache/berth"), shared("toolchains"));
        [&own, &tools].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        std::os::unix::fs::symlink(tools, own.join("toolchains")).unwrap();
        developer
    }

    pub fn of(server: &Server) -> Self {
        Self {
            server: Some((server.admin_address.to_string(), server.token.clone())),
            ..Self::alone()
        }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.home.path().join(path)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    /// Copies a folder of the checkout.
    pub fn copy(&self, from: &str, to: &str) {
        fs::create_dir_all(self.path(to)).unwrap();
        assert!(run(Command::new("cp").arg("-rT").arg(checkout(from)).arg(self.path(to))).success);
    }

    /// It keeps the tests' own environment, in which the compilers are.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = tethered(program.as_ref());
        let rest = std::env::var_os("PATH").unwrap();
        let path = [self.path("bin")].into_iter().chain(std::env::split_paths(&rest));
        command.current_dir(self.home.path()).env("PATH", std::env::join_paths(path).unwrap());
        command
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("XDG_STATE_HOME", self.path("state"))
            .env("XDG_DATA_HOME", self.path("data"));
        command
            .env("CARGO_TARGET_DIR", shared("projects-target"))
            .env("GOCACHE", shared("go/build"));
        command
            .env("PIP_CACHE_DIR", shared("pip"))
            .env_remove("RUSTFLAGS")
            .env_remove("BERTH_URL")
            .env_remove("BERTH_TOKEN");
        if let Some((url, token)) = &self.server {
            command.env("BERTH_URL", url).env("BERTH_TOKEN", token);
        }
        command
    }

    pub fn berth(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(self.path("bin/berth"));
        command.args(arguments);
        command
    }

    /// Gives its standard output.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        let output = run(&mut self.berth(arguments));
        assert!(output.success, "berth {arguments:?}:\n{}", output.stderr);
        output.stdout
    }

    /// Gives its standard error.
    #[track_caller]
    pub fn fails(&self, arguments: &[&str]) -> String {
        let output = run(&mut self.berth(arguments));
        assert!(!output.success, "berth {arguments:?}: {output:?}");
        output.stderr
    }
}
