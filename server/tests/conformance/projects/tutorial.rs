//! The tutorial's commands, as written, print what it says.

use std::fs;

use super::developer::{Developer, checkout};
use crate::rig::{Launch, run};

#[test]
fn the_tutorial_works() {
    let tutorial = fs::read_to_string(checkout("docs/tutorial.md")).unwrap();
    let blocks = |kind| {
        tutorial
            .split("```")
            .skip(1)
            .step_by(2)
            .filter_map(|block| block.strip_prefix(kind))
            .collect::<String>()
    };
    let server = Launch::new().start();
    let developer = Developer::of(&server);
    developer.copy("examples/links", "examples/links");
    let output = run(developer.command("bash").args(["-e", "-c", &blocks("sh\n")]));
    assert!(output.success, "{}{}", output.stdout, output.stderr);

    let (expected, mut printed) = (blocks("text\n"), output.stdout.lines());
    assert!(expected.lines().count() > 5);
    for line in expected.lines() {
        assert!(
            printed.any(|printed| printed.contains(line)),
            "{line} is not in its place in:\n{}",
            output.stdout
        );
    }
    let links = server.function("default", "links");
    links.get("/old").expect(404);
    links.get("/%2e%2e/%2e%2e/admin.token").expect(404);
    assert_eq!(
        links.get("/form.js").expect(200).all("content-type"),
        ["text/javascript; charset=utf-8"]
    );
    server.function("default", "titles").get("/").expect_error(404, "no-route");
}
