//! The limits on names, descriptors and bytes, and teardown at their extremes.

use berth_system::files::{MAX_OPEN_FILES, MAX_SCRATCH_NAMES};

use crate::oracles::Watch;
use crate::rig::calls::{FIRST, at, between, create, mkdir, on, open, resize, symlink};
use crate::rig::words::{ASSETS, CREATE, DIRECTORY, EXCLUSIVE, Errno, READ, TMP, WRITE};
use crate::rig::{Guest, RENAMES, World, tree};

#[test]
fn a_very_deep_tree_is_removed_at_teardown() {
    let _alone = RENAMES.write();
    let world = World::new();
    let mut guest = Guest::new(&world);
    let (watch, name) = (Watch::new(&guest), "x".repeat(40));
    guest.must(open(TMP, ".", DIRECTORY, READ));
    for _ in 1..MAX_SCRATCH_NAMES {
        guest.must(at("path_create_directory", FIRST, &name));
        let inner = guest.must(open(FIRST, &name, DIRECTORY, READ)).number();
        guest.must(on("fd_renumber", inner).with("to", FIRST));
    }
    guest.must(symlink("../vault", "out"));
    guest.end();
    watch.after_teardown().unwrap();
}

#[test]
fn a_folder_that_is_full_of_names_refuses_only_new_ones() {
    let world = World::new();
    let mut guest = Guest::new(&world);
    guest.must(create("file"));
    for name in 1..MAX_SCRATCH_NAMES {
        guest.must(mkdir(&name.to_string()));
    }
    let making = |name| {
        let exclusive = open(TMP, name, CREATE | EXCLUSIVE, WRITE);
        [mkdir(name), symlink("file", name), between("path_link", "file", name), exclusive]
    };
    assert_eq!(making("new").map(|call| guest.errno(call)), [Errno::Dquot; 4]);
    assert_eq!(making("1").map(|call| guest.errno(call)), [Errno::Exist; 4]);
    assert_eq!(guest.errno(create("new")), Errno::Dquot);
    guest.must(create("file"));
    guest.must(at("path_unlink_file", TMP, "file"));
    guest.must(create("new"));
}

#[test]
fn a_removed_directory_counts_as_a_name_until_nothing_is_open() {
    let world = World::new();
    let mut guest = Guest::new(&world);
    guest.must(create("file"));
    for _ in 1..MAX_SCRATCH_NAMES {
        guest.must(mkdir("a"));
        guest.must(at("path_remove_directory", TMP, "a"));
    }
    assert_eq!(guest.errno(mkdir("a")), Errno::Dquot);
    guest.must(on("fd_close", FIRST));
    guest.must(mkdir("a"));
}

#[test]
fn open_files_are_limited_and_the_scratch_folder_counts_as_one() {
    let world = World::new();
    let mut guest = Guest::new(&world);
    let asset = open(ASSETS, "a", 0, READ);
    for _ in 0..MAX_OPEN_FILES {
        guest.must(asset.clone());
    }
    assert_eq!(
        [asset.clone(), mkdir("a")].map(|call| guest.errno(call)),
        [Errno::Mfile, Errno::Nospc]
    );
    guest.must(on("fd_close", FIRST));
    guest.must(mkdir("a"));
    assert_eq!(guest.errno(asset.clone()), Errno::Mfile);
    guest.must(on("fd_close", FIRST + 1));
    assert_eq!(guest.must(asset).number(), FIRST);
}

/// These are large enough to be freed on another thread.
#[test]
fn a_large_file_gives_its_quota_back_however_it_goes() {
    const ALL: u64 = 4 << 20;
    let world = World::new();
    let mut guest = Guest::with_quota(&world, ALL);
    let watch = Watch::new(&guest);
    let other = guest.must(create("other")).number();
    let (unlink, close) = (at("path_unlink_file", TMP, "a"), on("fd_close", other + 1));
    let ways = [
        vec![unlink.clone(), close.clone()],
        vec![close.clone(), unlink],
        vec![symlink("x", "b"), close, between("path_rename", "b", "a")],
        vec![resize(other + 1, 0)],
    ];
    for way in ways {
        let fd = guest.must(create("a")).number();
        guest.must(resize(fd, ALL));
        for call in way {
            assert_eq!(guest.errno(resize(other, 1)), Errno::Dquot);
            guest.must(call);
        }
        guest.must(resize(other, ALL));
        world.settle();
        assert_eq!(tree::usage(&world.scratch().unwrap()), ALL);
        guest.must(resize(other, 0));
    }
    guest.must(resize(other, ALL));
    guest.end();
    watch.after_teardown().unwrap();
}
