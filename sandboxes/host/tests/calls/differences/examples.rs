//! Shows that each listed difference occurs, and that the documentation has it.

use super::DIFFERENCES;
use crate::oracles::Oracle;
use crate::rig::Call;
use crate::rig::calls::{
    FIRST, at, create, list, mkdir, on, open, poll, read, resize, symlink, write,
};
use crate::rig::words::{
    APPEND, ASSETS, CREATE, DATA, DIRECTORY, MEMORY_BYTES, NONBLOCK, ON_READ, QUOTA, READ, SYNCS,
    TMP, WRITE,
};
use crate::trial::replay;

const PAGE: &str = include_str!("../../../../../docs/preview1.md");

/// Each is a sequence, in which `FIRST` is a file of ten bytes that is open for reading and writing.
fn examples(name: &str) -> Vec<Vec<Call>> {
    let (status, flags) = (
        |fd| on("fd_fdstat_get", fd),
        |fd, flags| on("fd_fdstat_set_flags", fd).with("flags", flags),
    );
    let (rewind, second) = (on("fd_seek", FIRST), FIRST + 1);
    let touch = |fd| on("fd_filestat_set_times", fd).with("accessed", 7).with("flags", 1);
    let alone = |calls: &[Call]| calls.iter().map(|call| vec![call.clone()]).collect();
    match name {
        "Bad address" => alone(&[write(FIRST, 1).with("result", MEMORY_BYTES)]),
        "Alignment" => alone(&[on("fd_tell", FIRST).with("result", 1)]),
        "Unknown flags" => alone(&[flags(FIRST, 32), open(TMP, "a", 0, 1 << 31)]),
        "Two faults" => alone(&[at("path_unlink_file", TMP, "missing/\0")]),
        "Wrong kind of descriptor" => alone(&[
            at("path_unlink_file", FIRST, "a"),
            on("fd_pwrite", 0),
            on("fd_prestat_dir_name", 0),
        ]),
        "Descriptor numbers" => vec![vec![on("fd_close", 0), on("fd_close", FIRST), create("b")]],
        "Changes to assets" => alone(&[at("path_unlink_file", ASSETS, "a")]),
        "Quota" => alone(&[resize(FIRST, QUOTA + 1), write(FIRST, QUOTA)]),
        "Allocation" => alone(&[on("fd_allocate", FIRST).with("len", 20)]),
        "Several buffers" => {
            let many = |count| on("fd_write", FIRST).buffers(&vec![(DATA, 1); count]);
            vec![
                vec![many(2)],
                vec![many(1025)],
                vec![resize(FIRST, QUOTA), on("fd_pread", FIRST).buffers(&[(DATA, QUOTA)])],
            ]
        }
        "Empty transfers" => {
            vec![
                vec![read(0, 0)],
                vec![rewind, flags(FIRST, APPEND), write(FIRST, 0), on("fd_tell", FIRST)],
            ]
        }
        "Positioned append" => {
            vec![vec![flags(FIRST, APPEND), on("fd_pwrite", FIRST).buffers(&[(DATA, 1)])]]
        }
        "Access mode" => [write(second, 1), status(second)]
            .map(|call| vec![open(TMP, "b", CREATE, READ), call])
            .into(),
        "Huge offsets" => alone(&[
            rewind.with("offset", (1 << 63) - 1).with("whence", 2),
            on("fd_advise", FIRST).with("len", 1 << 63),
        ]),
        "Sync" => alone(&[on("fd_sync", TMP), create("b").with("flags", SYNCS)]),
        "Flags of streams and directories" => alone(&[flags(0, NONBLOCK), flags(TMP, NONBLOCK)]),
        "Rights of directories" => alone(&[status(TMP)]),
        "Long paths" => alone(&[mkdir(&format!("{}b", "./".repeat(512)))]),
        "Climbing paths" => {
            vec![vec![
                mkdir("b"),
                mkdir("b/c"),
                symlink("b/c", "d"),
                open(TMP, "d/../../a", 0, READ),
            ]]
        }
        "Trailing slashes" => {
            vec![
                vec![symlink("b", "a/")],
                vec![at("path_filestat_get", TMP, "a/")],
                vec![mkdir("b"), at("path_remove_directory", TMP, "b/")],
                vec![symlink("a/", "b"), open(TMP, "b", CREATE, WRITE)],
            ]
        }
        "A link for a directory" => alone(&[open(ASSETS, "c", DIRECTORY, READ).with("lookup", 0)]),
        "Directory cookies" => alone(&[list(TMP, 4096, 0), list(TMP, 4096, 1 << 63)]),
        "A removed directory" => {
            vec![vec![
                mkdir("b"),
                open(TMP, "b", 0, READ),
                at("path_remove_directory", TMP, "b"),
                list(second, 4096, 0),
            ]]
        }
        "Inode numbers" => alone(&[on("fd_filestat_get", FIRST)]),
        "Access times" => vec![
            vec![at("path_filestat_get", ASSETS, "a")],
            vec![touch(FIRST), rewind, read(FIRST, 1), on("fd_filestat_get", FIRST)],
        ],
        "Setting times" => alone(&[touch(TMP), at("path_filestat_set_times", TMP, "missing")]),
        "Polling" => alone(&[
            poll(&[(ON_READ, 99, 0, 0)]),
            poll(&[(ON_READ, 0, 0, 0)]),
            poll(&[(ON_READ, FIRST, 0, 0)]),
        ]),
        "CPU clocks" => alone(&[Call::new("clock_time_get").with("clock", 2)]),
        _ => panic!("{name} has no example"),
    }
}

fn after_a_file(calls: Vec<Call>) -> Vec<Call> {
    [vec![create("a"), write(FIRST, 10)], calls].concat()
}

#[test]
fn each_listed_difference_occurs_and_would_fail_if_it_were_not_listed() {
    for difference in DIFFERENCES {
        for calls in examples(difference.name).into_iter().map(after_a_file) {
            let (name, reason) = (difference.name, difference.reason);
            replay(None, &calls).unwrap_or_else(|breach| panic!("{name}: {calls:?}: {breach:?}"));
            let unlisted = replay(Some(name), &calls).err().map(|breach| breach.0);
            assert_eq!(unlisted, Some(Oracle::Peer), "{name} ({reason}): {calls:?}");
        }
    }
}

/// Otherwise the entry for two faults would hide a difference that takes only one.
#[test]
fn the_hosts_agree_on_each_plain_fault_when_it_comes_alone() {
    let paths =
        ["".as_bytes(), b"b\0", b"b\xff"].map(|path| at("path_create_directory", TMP, path));
    let others = [
        on("fd_close", 99),
        at("path_create_directory", 0, "b"),
        open(FIRST, "b", 0, READ),
        open(TMP, "b", CREATE | DIRECTORY, READ),
        on("fd_filestat_set_times", FIRST).with("flags", 3),
        at("path_link", TMP, "a").with("lookup", 1).with("to_fd", TMP).text("to_path", "b"),
    ];
    crate::trial::run(Some("Two faults"), |trial| {
        let absolute = mkdir(trial.guest.world.memory.home.join("vault/new").to_str().unwrap());
        let calls = after_a_file([&paths[..], &others, &[absolute]].concat());
        calls.iter().try_for_each(|call| trial.call(call).map(drop))
    })
    .unwrap();
}

#[test]
fn the_page_names_each_difference_and_no_other() {
    let section = PAGE.split("\n## ").find(|section| section.starts_with("Differences")).unwrap();
    let rows = section.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    let listed: Vec<_> = DIFFERENCES.iter().map(|difference| difference.name).collect();
    assert_eq!(rows.skip(1).collect::<Vec<_>>(), listed);
}
