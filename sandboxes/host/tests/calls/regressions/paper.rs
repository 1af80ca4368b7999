//! The bugs that the WaVe paper reports in other runtimes, and the one in WaVe's own teardown.

use std::fs;

use crate::oracles::Watch;
use crate::rig::calls::{FIRST, at, create, mkdir, on, open, read, resize, symlink, write};
use crate::rig::words::{ASSETS, CREATE, DATA, DIRECTORY, Errno, READ, TMP, WRITE};
use crate::rig::{Call, Guest, World, tree};

#[test]
fn a_range_that_overflows_is_refused() {
    let world = World::new();
    let mut guest = Guest::new(&world);
    guest.must(create("a"));
    // In 32 bits, each of these ends inside the memory.
    let wrapping = [(0xffff_fff0, 0x20), (0x20, 0xffff_fff0), (1 << 31, 1 << 31)];
    let calls = wrapping.into_iter().flat_map(|(start, len)| {
        [
            Call::new("random_get").with("buffer", start).with("len", len),
            on("fd_read", 0).buffers(&[(DATA, 1), (start, len)]),
            on("fd_write", FIRST).buffers(&[(DATA, 1), (start, len)]),
            on("path_create_directory", TMP).with("path", start).with("len", len),
        ]
    });
    for call in calls.chain([write(FIRST, 1).with("result", 0xffff_fffe)]) {
        let step = guest.step(&call);
        assert_eq!(step.answer.errno, Some(Errno::Fault), "{call:?}");
        assert!(step.before == step.after, "{call:?} changed the memory");
    }
    assert_eq!(guest.must(on("fd_filestat_get", FIRST)).number(), 0);
}

#[test]
fn the_path_of_a_directory_to_remove_is_checked() {
    let world = World::new();
    let mut guest = Guest::new(&world);
    let victim = world.memory.home.join("vault/empty");
    for call in [
        mkdir("a"),
        symlink("../vault", "out"),
        symlink("../vault/empty", "last"),
        symlink(".", "here"),
    ] {
        guest.must(call);
    }
    let paths = [
        victim.to_str().unwrap(),
        "../vault/empty",
        "a/../../vault/empty",
        "out/empty",
        "here/../vault/empty",
    ];
    for path in paths {
        assert_eq!(guest.errno(at("path_remove_directory", TMP, path)), Errno::Perm, "{path}");
    }
    for path in ["last", "last/"] {
        assert_eq!(guest.errno(at("path_remove_directory", TMP, path)), Errno::Notdir, "{path}");
    }
    assert!(victim.is_dir());
    guest.must(at("path_remove_directory", TMP, "here/a"));
}

#[test]
fn allocation_never_truncates() {
    let world = World::new();
    let mut guest = Guest::new(&world);
    guest.must(create("a"));
    guest.must(write(FIRST, 100));
    let path = world.scratch().unwrap().join("a");
    let mut expected = fs::read(&path).unwrap();
    for (offset, len, size) in [(0, 0, 100), (10, 10, 100), (90, 20, 110), (0, 1, 110)] {
        guest.must(on("fd_allocate", FIRST).with("offset", offset).with("len", len));
        expected.resize(size, 0);
        assert_eq!(fs::read(&path).unwrap(), expected);
    }
}

#[test]
fn a_read_only_descriptor_cannot_be_written() {
    let world = World::new();
    let mut guest = Guest::new(&world);
    guest.must(open(TMP, "a", CREATE, WRITE));
    guest.must(write(FIRST, 10));
    assert_eq!(guest.errno(read(FIRST, 10)), Errno::Badf);
    let before = tree::of(&world.scratch().unwrap());
    // With `CREATE`, the host's own descriptor is open for writing.
    for (folder, how) in [(TMP, 0), (TMP, CREATE), (ASSETS, 0)] {
        let fd = guest.must(open(folder, "a", how, READ)).number();
        let (pwrite, allocate) = (on("fd_pwrite", fd).buffers(&[(DATA, 1)]), on("fd_allocate", fd));
        for call in [write(fd, 1), pwrite, resize(fd, 0), allocate.with("len", 20)] {
            assert_eq!(guest.errno(call), Errno::Badf);
        }
    }
    assert_eq!(tree::of(&world.scratch().unwrap()), before);
}

#[test]
fn closing_one_descriptor_of_a_file_leaves_the_other() {
    let world = World::new();
    let mut guest = Guest::new(&world);
    let [one, other] = [(); 2].map(|()| guest.must(open(ASSETS, "a", 0, READ)).number());
    guest.must(on("fd_close", one));
    assert_eq!(guest.must(read(other, 100)).bytes(), b"an asset");
}

#[test]
fn no_descriptor_is_leaked_at_teardown() {
    let world = World::new();
    let mut guest = Guest::new(&world);
    let watch = Watch::new(&guest);
    let opens = [create("a"), open(TMP, ".", DIRECTORY, READ), open(ASSETS, "b", DIRECTORY, READ)];
    for call in opens.into_iter().chain([at("path_unlink_file", TMP, "a"), on("fd_close", TMP)]) {
        guest.must(call);
    }
    // Each folder's own descriptor, and what was opened in it.
    assert_eq!(
        [&world.memory, &world.disk].map(|yard| tree::open_beneath(&yard.top).len()),
        [3, 2]
    );
    guest.end();
    watch.after_teardown().unwrap();
}
