//! `berth dev`, on C, which builds in a moment.

use std::fs::File;

use rustix::process::Signal;

use super::developer::Developer;
use crate::rig::{Process, eventually, run};

/// A script that logs `word`, and answers with it and its variable `KEY`.
fn saying(word: &str) -> String {
    format!(
        "#include <stdio.h>\n#include <stdlib.h>\nint main(void) {{\n  fputs(\"logged {word}\\n\", stderr);\n  \
         printf(\"Content-Type: text/plain\\n\\n{word} %s\", getenv(\"KEY\") ?: \"none\");\n}}\n"
    )
}

#[test]
fn it_rebuilds_on_change_and_keeps_the_last_good_build() {
    let developer = Developer::alone();
    developer.write("my app/main.c", "int main(void) {\n  oops\n}\n");
    developer.write("other/main.c", &saying("other"));
    let (mut command, said) = (
        developer.berth(&["dev", "my app", "other", "--listen", "127.0.0.1:0"]),
        File::create(developer.path("said")).unwrap(),
    );
    let mut dev = Process(command.stdout(said.try_clone().unwrap()).stderr(said).spawn().unwrap());
    let hear = |text: &str| eventually(text, || developer.read("said").contains(text));
    hear("main.c:2:");
    hear("my-app was not built; waiting for a change");
    hear("other is ready at http://other.internal");

    developer.write("my app/main.c", &saying("one"));
    hear("my-app is ready at ");
    let said = developer.read("said");
    let url = said.split("my-app is ready at ").nth(1).unwrap().split(' ').next().unwrap();
    let answer = || run(developer.command("curl").args(["-s", &format!("{url}any/path")])).stdout;
    assert_eq!(answer(), "one none");
    hear("my-app stderr: logged one");

    developer.write("my app/main.c", "\n\n\n)\n");
    hear("main.c:4:");
    hear("its last good build is still serving");
    assert_eq!(answer(), "one none");

    developer.write("my app/main.c", &saying("two"));
    eventually("the change is served", || answer() == "two none");
    developer.write("my app/.env", "\u{feff}# a comment\r\nKEY=\"a secret\"\r\nEMPTY=\r\n");
    eventually("the secret is set", || answer() == "two a secret");
    developer.write("my app/.env", "KEY=not quoted\n");
    hear("each line must be NAME=value");
    developer.write("my app/.env", "");
    developer.write("my app/berth.toml", "routes = [\"a.example\"]\n[env]\nKEY = \"plain\"\n");
    eventually("the secret is gone, and the setting there", || answer() == "two plain");
    assert!(!developer.read("said").contains("not quoted"));

    // A deploy must not mistake it for the server.
    assert!(developer.fails(&["list"]).contains("there is no token"));
    dev.signal(Signal::INT);
    assert!(dev.wait().success());
}
