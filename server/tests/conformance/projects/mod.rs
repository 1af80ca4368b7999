//! From source to URL: `berth new`, `deploy` and `dev`, with each language's real tools.

mod dev;
mod developer;
mod fixtures;
mod javascript;
mod python;
mod tutorial;

use self::developer::Developer;
use crate::rig::Launch;

/// With a space, an accent and a quote, which no tool may trip over.
const FOLDER: &str = "Zoë's café";
const NAME: &str = "zoe-s-cafe";

/// `source` is the file to put a syntax error in.
fn starts_and_deploys(lang: &str, language: &str, source: &str) {
    let server = Launch::new().start();
    let developer = Developer::of(&server);
    developer.run(&["new", FOLDER, "--lang", lang]);
    let printed = developer.run(&["deploy", FOLDER]);
    assert_eq!(
        printed.lines().last(),
        Some(&*format!("http://{}/default/{NAME}/", server.address))
    );
    let function = server.function("default", NAME);
    assert_eq!(function.get("/").ok(), format!("Hello from {language}!\n"));
    function.get("/missing").expect(404);
    if matches!(lang, "js" | "ts" | "python") {
        function.get("/visits").expect(200);
        assert_eq!(function.get("/visits").expect(200).json()["visits"], 2);
    }

    let path = format!("{FOLDER}/{source}");
    let text = developer.read(&path) + ")\n";
    developer.write(&path, &text);
    let (line, said) = (text.lines().count(), developer.fails(&["deploy", FOLDER]));
    assert!(
        said.contains(&format!("{source}:{line}:"))
            || said.contains(&format!("\"{source}\", line {line}")),
        "{said}"
    );
    assert_eq!(server.list(&format!("/v1/tenants/default/functions/{NAME}/versions")).len(), 1);
}

#[test]
fn rust() {
    starts_and_deploys("rust", "Rust", "src/main.rs");
}

#[test]
fn js() {
    starts_and_deploys("js", "JavaScript", "src/index.js");
}

#[test]
fn ts() {
    starts_and_deploys("ts", "TypeScript", "src/index.ts");
}

#[test]
fn python() {
    starts_and_deploys("python", "Python", "app.py");
}

#[test]
fn go() {
    starts_and_deploys("go", "Go", "main.go");
}

#[test]
fn c() {
    starts_and_deploys("c", "C", "main.c");
}

#[test]
fn the_examples_in_rust_deploy_from_their_folders() {
    let server = Launch::new().start();
    let developer = Developer::of(&server);
    for name in ["rust-cgi", "rust-p3"] {
        developer.copy(&format!("examples/{name}"), name);
        developer.run(&["deploy", name]);
        assert_eq!(server.function("default", name).get("/").ok(), "Hello from Rust!\n");
    }
}

#[test]
fn a_missing_compiler_gets_the_command_that_installs_it() {
    let server = Launch::new().start();
    let developer = Developer::of(&server);
    for (lang, command) in [
        ("rust", "https://sh.rustup.rs | sh"),
        ("js", "sudo apt-get install nodejs npm"),
        ("python", "sudo apt-get install python3 python3-venv"),
        ("go", "sudo apt-get install golang-go"),
        ("c", "sudo apt-get install clang lld wasi-libc"),
    ] {
        developer.run(&["new", lang, "--lang", lang]);
        let output = crate::rig::run(developer.berth(&["deploy", lang]).env("PATH", ""));
        assert!(!output.success && output.stderr.contains(command), "{output:?}");
    }
}

#[test]
fn what_is_no_project_or_might_be_two_is_explained_and_nothing_is_replaced() {
    let server = Launch::new().start();
    let developer = Developer::of(&server);
    developer.write("shop/app.py", "mine");
    assert!(
        developer.fails(&["new", "shop", "--lang", "python"]).contains("app.py is there already")
    );
    assert_eq!(developer.read("shop/app.py"), "mine");
    assert!(!developer.path("shop/requirements.txt").exists());
    assert!(developer.fails(&["new", "???"]).contains("--name"));

    developer.write("shop/go.mod", "");
    assert!(developer.fails(&["deploy", "shop"]).contains("in go or in python"));
    developer.write("shop/berth.toml", "lang = \"cobol\"");
    assert!(developer.fails(&["deploy", "shop"]).contains("cobol"));
    developer.write("empty/notes.txt", "");
    assert!(developer.fails(&["deploy", "empty"]).contains("berth new"));
}
