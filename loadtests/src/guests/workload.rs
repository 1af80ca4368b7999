//! What the comparing suites measure: the built-in workloads, or the user's own function.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use http::Method;

use crate::bench::Bench;
use crate::load::Call;
use crate::results::Table;

/// A function whose speed is worth comparing.
#[derive(Debug)]
pub struct Workload {
    pub name: &'static str,
    /// Its name in `scripts/guests`.
    guest: &'static str,
    about: &'static str,
    connections: usize,
    /// `None` if the build gives its input, and the answer of a native run.
    answer: Option<&'static str>,
}

/// A function that is ready to deploy, and what to ask of it.
pub struct Subject {
    pub name: String,
    /// `None` if it is served already.
    pub artifact: Option<PathBuf>,
    /// The guest that does the same as a CGI script, if it is another.
    pub script: Option<String>,
    pub call: Call,
    pub connections: usize,
}

impl Workload {
    /// The cheapest, in which the server's own costs show most.
    pub const HELLO: Self = Self::checked("hello", "a fixed line of text", 32);
    pub const HELLO_P3: Self = Self::greeting("hello-p3", "hello-rust-p3", "Hello from Rust!\n");
    pub const PYTHON: Self = Self::greeting("python", "hello-python", "Hello from Python!\n");
    pub const JAVASCRIPT: Self =
        Self::greeting("javascript", "hello-javascript", "Hello from JavaScript!\n");

    /// Core modules, which `wasmtime serve` cannot run.
    pub const SCRIPTS: &[Self] = &[
        Self::greeting("c", "hello-c", "Hello from C!\n"),
        Self::greeting("rust-cgi", "hello-rust-cgi", "Hello from Rust!\n"),
        Self::greeting("go", "hello-go", "Hello from Go!\n"),
    ];

    /// Those that need only Rust to build. A slow one gets fewer connections, so that most of its
    /// requests begin and end within a run.
    pub const USUAL: &[Self] = &[
        Self::HELLO,
        Self::checked("html", "renders 200 products with MiniJinja", 32),
        Self::checked("xml", "turns 500 books from XML into JSON with quick-xml", 8),
        Self::checked("jpeg", "re-encodes 640 × 480 pixels from quality 90 to 50", 4),
        Self::checked("sha256", "hashes its input", 8),
        Self::checked("classify", "runs ResNet-18 (timm/resnet18.a1_in1k) on 224 × 224 pixels", 1),
    ];

    const fn checked(name: &'static str, about: &'static str, connections: usize) -> Self {
        Self { name, guest: name, about, connections, answer: None }
    }

    const fn greeting(name: &'static str, guest: &'static str, answer: &'static str) -> Self {
        Self { name, guest, about: "the hello in examples/", connections: 32, answer: Some(answer) }
    }

    /// The workloads with these names, or `usual` when there are no names.
    pub fn select(names: &[String], usual: &'static [Self]) -> Result<Vec<&'static Self>> {
        let all = || {
            Self::USUAL
                .iter()
                .chain([&Self::PYTHON, &Self::JAVASCRIPT, &Self::HELLO_P3])
                .chain(Self::SCRIPTS)
        };
        let find = |name: &String| {
            all().find(|workload| workload.name == name).with_context(|| {
                let known: Vec<_> = all().map(|workload| workload.name).collect();
                format!("no workload `{name}`; choose from {}", known.join(", "))
            })
        };
        match names {
            [] => Ok(usual.iter().collect()),
            [only] if only == "all" => Ok(all().collect()),
            names => names.iter().map(find).collect(),
        }
    }

    /// For a suite that cannot do without it.
    pub fn required(&self, bench: &Bench) -> Result<Subject> {
        self.build(bench)?.with_context(|| format!("{} needs a download that failed", self.name))
    }

    fn build(&self, bench: &Bench) -> Result<Option<Subject>> {
        let Some(artifact) = bench.guests.build(self.guest)? else { return Ok(None) };
        let mut call = Call::get("/", self.answer.unwrap_or_default());
        if self.answer.is_none() {
            call.answer = Some(read(&artifact.with_extension("answer"))?);
            call.body = read(&artifact.with_extension("input"))?;
            call.method = if call.body.is_empty() { Method::GET } else { Method::POST };
        }
        let connections = bench.args.connections.map_or(self.connections, usize::from);
        let script = self.answer.is_none().then(|| format!("{}-cgi", self.guest));
        Ok(Some(Subject {
            name: self.name.into(),
            artifact: Some(artifact),
            script,
            call,
            connections,
        }))
    }
}

fn read(path: &Path) -> Result<bytes::Bytes> {
    Ok(fs::read(path).with_context(|| format!("cannot read {}", path.display()))?.into())
}

impl Subject {
    /// The user's own, or else the workloads that they chose. `table` is told what each is, and why
    /// any is left out.
    pub fn chosen(
        bench: &Bench,
        usual: &'static [Workload],
        table: &mut Table,
    ) -> Result<Vec<Self>> {
        if bench.args.own.is_given() {
            if bench.args.own.expect.is_none() {
                table.note("Any 2xx counts as a right answer. Use --expect to check the body.");
            }
            let own = &bench.args.own;
            own.function
                .iter()
                .for_each(|file| table.note(format!("The function is {}.", file.display())));
            own.url.iter().for_each(|url| table.note(format!("The server is {url}")));
            return Ok(vec![Self::own(bench)?]);
        }
        let mut subjects = Vec::new();
        for workload in Workload::select(&bench.args.workloads, usual)? {
            let Workload { name, about, .. } = workload;
            match workload.build(bench)? {
                Some(subject) => {
                    let (sent, answered) = (
                        subject.call.body.len(),
                        subject.call.answer.as_ref().map_or(0, |answer| answer.len()),
                    );
                    table.note(format!("{name}: {about}; {sent} bytes in, {answered} out."));
                    subjects.push(subject);
                }
                None => table.note(format!(
                    "{name} was skipped: its network's weights cannot be downloaded."
                )),
            }
        }
        Ok(subjects)
    }

    fn own(bench: &Bench) -> Result<Self> {
        let own = &bench.args.own;
        let body = own.body.as_deref().map(read).transpose()?;
        let call = Call {
            method: own.method.clone().unwrap_or(if body.is_some() {
                Method::POST
            } else {
                Method::GET
            }),
            path: own.path.as_ref().map_or("/".into(), ToString::to_string),
            headers: own.header.iter().cloned().collect(),
            body: body.unwrap_or_default(),
            answer: own.expect.as_deref().map(read).transpose()?,
        };
        own.function.as_deref().map(read).transpose()?;
        let connections = bench.args.connections.map_or(8, usize::from);
        // One name for all, so that runs on two builds of a function can be compared.
        Ok(Self {
            name: "own".into(),
            artifact: own.function.clone(),
            script: None,
            call,
            connections,
        })
    }

    pub fn artifact(&self) -> Result<&Path> {
        self.artifact
            .as_deref()
            .context("this suite starts its own servers, so it takes --function and not --url")
    }

    pub fn bytes(&self) -> Result<bytes::Bytes> {
        read(self.artifact()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_workload_is_refused_with_the_choices() {
        let error = Workload::select(&["cobol".into()], &[]).unwrap_err();
        assert!(error.to_string().contains("classify, python, javascript"));
    }
}
