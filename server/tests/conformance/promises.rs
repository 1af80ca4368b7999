//! Each promise in the manual names checks that exist.

use std::fs;
use std::path::Path;

use crate::rig::{berth, read_shipped, run, shipped};

fn sources(folder: &Path, all: &mut String) {
    for entry in fs::read_dir(folder).unwrap().flatten() {
        let path = entry.path();
        if path.is_dir()
            && !["target", "node_modules"].iter().any(|built| entry.file_name() == *built)
        {
            sources(&path, all);
        } else if path.extension().is_some_and(|end| end == "rs") {
            all.push_str(&fs::read_to_string(path).unwrap());
        }
    }
}

#[test]
fn every_promise_names_a_test_or_a_benchmark_that_exists() {
    let (mut code, home) = (String::new(), tempfile::tempdir().unwrap());
    for folder in ["loadtests", "pool", "sandboxes", "scheduler", "server", "toolchain"] {
        sources(&shipped(folder), &mut code);
    }
    let help = run(berth(home.path()).args(["bench", "--help"])).stdout;
    let page = read_shipped("docs/promises.md");
    let rows =
        page.lines().filter(|line| line.starts_with("| ") && !line.starts_with("| Promise "));
    assert!(rows.clone().count() > 50);
    for row in rows {
        let checks = Vec::from_iter(row.rsplit('|').nth(1).unwrap().split('`').skip(1).step_by(2));
        assert!(!checks.is_empty(), "{row}");
        for check in checks {
            let exists = match check.strip_prefix("berth bench ") {
                Some(words) => help.contains(&format!("- {}:", words.split(' ').next().unwrap())),
                None => code.contains(&format!("fn {check}(")),
            };
            assert!(exists, "{check} is not there");
        }
    }
}
