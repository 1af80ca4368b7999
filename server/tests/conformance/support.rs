//! The manual's table of what works on which backend says yes exactly where this suite has a case.

use std::process::Command;

use crate::matrix::Target;
use crate::rig::{guests, read_shipped, run};

const NOTES: &str = "native::the_example_stores_notes_and_fetches_them";

/// The start of each row, and the cases that show it.
const ROWS: &[(&str, &[&str])] = &[
    ("Rust, as a WASI 0.2", &["languages::rust"]),
    ("Rust, as a WASI 0.3", &["languages::rust_p3"]),
    ("JavaScript", &["languages::javascript"]),
    ("Python", &["languages::python"]),
    ("Spin", &["spin::routers_stores_and_variables_work"]),
    ("Rust, as a CGI", &["languages::rust_cgi"]),
    ("Go", &["languages::go"]),
    ("C, as a CGI", &["languages::c"]),
    ("C, built", &["native::ordinary_c_gives_what_it_gives_natively"]),
    ("Variables", &["secrets::a_secret_is_its_guests_variable_from_the_next_request_on"]),
    ("Assets", &["files::assets_can_be_read_and_not_changed"]),
    ("Scratch", &["files::scratch_works_and_is_new_for_every_request"]),
    ("Key-value", &["storage::both_drafts_work_on_the_same_stores", NOTES]),
    ("Outbound HTTP", &["outbound::a_request_has_exactly_one_host_and_streams_both_ways", NOTES]),
    ("Calls", &["chaining::a_call_streams_both_ways_and_never_looks_whole_when_it_is_not", NOTES]),
    ("TCP", &["outbound::a_socket_carries_a_long_conversation"]),
    ("Rewind", &["isolation::a_counter_always_reads_one::rewind"]),
];

matrix!([native]: a_component_is_refused);

fn a_component_is_refused(target: Target) {
    let refusal =
        target.start().admin("PUT", "/v1/tenants/default/functions/f", guests::read("probe"));
    refusal.expect_problem(422, "is WebAssembly");
}

#[test]
fn the_table_says_yes_where_a_case_runs() {
    let tests = run(Command::new(std::env::current_exe().unwrap()).arg("--list")).stdout;
    let page = read_shipped("docs/isolation.md");
    let lines = page
        .lines()
        .skip_while(|line| !line.starts_with("| Works on"))
        .take_while(|line| line.starts_with('|'));
    let table =
        Vec::from_iter(lines.map(|line| Vec::from_iter(line.split('|').skip(1).map(str::trim))));
    assert_eq!(table.len(), 2 + ROWS.len());
    for (row, (start, cases)) in table[2..].iter().zip(ROWS) {
        assert!(row[0].starts_with(start), "{row:?}");
        for (backends, cell) in table[0].iter().zip(row).skip(1) {
            for backend in backends.split('`').skip(1).step_by(2) {
                let has = |case| {
                    tests.lines().any(|test| {
                        test.starts_with(&format!("{case}::{}_", backend.replace('-', "_")))
                    })
                };
                assert_eq!(
                    *cell,
                    if cases.iter().any(has) { "Yes" } else { "No" },
                    "{start} on {backend}"
                );
            }
        }
    }
}
