//! Python: componentize-py runs the adapter, which imports the project, and saves the interpreter as it
//! then is.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::ARTIFACT;
use crate::tool::{Tool, say};
use crate::{Project, cache, carried, sources};

const INSTALL: &str = "sudo apt-get install python3 python3-venv";
const ADAPTER: &str = "adapters/python";
const MODULES: [&str; 4] = ["app", "main", "wsgi", "application"];
/// Beside its code, only what is in folders with these names goes into the artifact. Any other file
/// might hold a secret.
const DATA: [&str; 2] = ["templates", "static"];
/// The adapter puts it around what it has to say.
const MARK: &str = "--berth--";

pub(crate) fn entry(folder: &Path) -> Option<&'static str> {
    let has = |path: String| folder.join(path).is_file();
    let file = MODULES.into_iter().find(|module| has(format!("{module}.py")));
    file.or_else(|| MODULES.into_iter().find(|module| has(format!("{module}/__init__.py"))))
}

pub(crate) fn build(project: &Project, main: Option<&str>) -> Result<PathBuf> {
    let main = main.or_else(|| entry(&project.folder));
    let main = main.context("there is no app.py; write `main = \"MODULE:NAME\"` in berth.toml")?;
    let tools = install_tools(project)?;
    let (packages, required) = install_requirements(project, &tools)?;

    let mut files = vec![(PathBuf::from("main"), main.as_bytes().to_vec())];
    for path in sources::files(&project.folder) {
        let inner = path.strip_prefix(&project.folder)?;
        let is_data = inner.iter().any(|part| DATA.iter().any(|name| part == *name));
        if is_data || inner.extension().is_some_and(|ending| ending == "py") {
            let contents =
                fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            files.push((Path::new("project").join(inner), contents));
        }
    }
    let own =
        ["adapters", "wasi"].into_iter().flat_map(carried::below).map(|(_, text)| text.as_bytes());
    let theirs =
        files.iter().flat_map(|(path, contents)| [path.as_os_str().as_encoded_bytes(), contents]);
    let inputs = cache::digest(own.chain(theirs).chain([required.as_bytes()]));
    let made = cache::keep(project.cached("component"), &inputs, |into| {
        carried::unpack(ADAPTER, &into.join("adapter"))?;
        carried::unpack_wit(&into.join("wit"), None)?;
        cache::folder(&into.join("staged/project"))?;
        files.iter().try_for_each(|(path, contents)| {
            carried::write(&into.join("staged").join(path), contents)
        })?;
        wrap(&tools, &packages, into)
    })?;
    Ok(made.join(ARTIFACT))
}

fn pip(tools: &Path, folder: &Path) -> Tool {
    let python = Tool::new(tools.join("bin/python"), INSTALL, folder);
    python.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check"])
}

/// Gives a virtual environment that has the pinned componentize-py.
fn install_tools(project: &Project) -> Result<PathBuf> {
    let python = || Tool::new("python3", INSTALL, &project.work);
    let identity =
        python().args(["-c", "import sys; print(sys.base_prefix, sys.version)"]).read()?;
    let pinned = carried::text(&format!("{ADAPTER}/requirements.txt"));
    let inputs = cache::digest([pinned, &identity]);
    cache::keep(project.tools.join(format!("python-{inputs}")), &inputs, |tools| {
        say("Installing componentize-py, which is done once");
        let made = python().args(["-m", "venv"]).arg(tools).attempt()?;
        ensure!(
            made.status.success(),
            "Python's venv module is missing. Install it with: {INSTALL}"
        );
        pip(tools, tools).args(pinned.lines()).run()
    })
}

/// Gives their folder, and a name for what was asked for. The adapter leaves their native code out.
fn install_requirements(project: &Project, tools: &Path) -> Result<(PathBuf, String)> {
    let arguments = if project.folder.join("requirements.txt").is_file() {
        vec!["--requirement=requirements.txt".to_owned()]
    } else {
        dependencies(&project.folder)?
    };
    // One such file may take in others.
    let is_list = |path: &PathBuf| {
        let inner = path.strip_prefix(&project.folder).unwrap_or(path).to_string_lossy();
        inner.ends_with(".txt")
            && (inner.starts_with("requirements") || inner.starts_with("constraints"))
    };
    let lists = sources::files(&project.folder).filter(is_list).flat_map(fs::read);
    let inputs =
        cache::digest(lists.chain(arguments.iter().map(|argument| argument.clone().into())));
    let packages = cache::keep(project.cached("packages"), &inputs, |packages| {
        if arguments.is_empty() {
            return Ok(());
        }
        say("Installing the project's requirements");
        let installed = pip(tools, &project.folder)
            .args(["--no-compile", "--target"])
            .arg(packages)
            .args(&arguments)
            .run();
        installed.map_err(|_| {
            anyhow::anyhow!("the requirements cannot be installed; pip's messages are above")
        })
    })?;
    Ok((packages, inputs))
}

fn dependencies(folder: &Path) -> Result<Vec<String>> {
    let Ok(text) = fs::read_to_string(folder.join("pyproject.toml")) else { return Ok(Vec::new()) };
    let table: toml::Table =
        text.trim_start_matches('\u{feff}').parse().context("cannot read pyproject.toml")?;
    let listed = table.get("project").and_then(|project| project.get("dependencies")).cloned();
    listed
        .map_or(Ok(Vec::new()), toml::Value::try_into)
        .context("cannot read the dependencies in pyproject.toml")
}

fn wrap(tools: &Path, packages: &Path, folder: &Path) -> Result<()> {
    say("Making a component of it");
    let tool =
        Tool::new(tools.join("bin/componentize-py"), INSTALL, folder).env("VIRTUAL_ENV", tools);
    let tool = tool.args([
        "--quiet",
        "-d",
        "wit",
        "-w",
        "python",
        "componentize",
        "berth_entry",
        "-o",
        ARTIFACT,
    ]);
    // The adapter knows these three by their order.
    let output = tool.args(["-p", "adapter", "-p", "staged", "-p"]).arg(packages).attempt()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        match said.split(MARK).nth(1) {
            Some(cause) => bail!("the project cannot be imported:\n{}", cause.trim_matches('\n')),
            None => bail!("componentize-py failed:\n{}", said.trim()),
        }
    }
    // The tool shows nothing of what a successful import printed.
    if let Ok(note) = fs::read_to_string(folder.join("staged/note")) {
        say(note.trim());
    }
    Ok(())
}
