//! Paths stay beneath their root while what they go through keeps changing.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use berth_policy::Bounds;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::rig::calls::{at, between, create, mkdir, on, open, read};
use crate::rig::words::{CREATE, Errno, MEMORY_BYTES, READ, TMP, TRUNCATE, WRITE};
use crate::rig::{Guest, RENAMES, SECRET, World};

/// How often a path must have been seen to lead in, and how often out.
const SIGHTINGS: usize = 200;
const MOST_ROUNDS: usize = 1_000_000;

/// Stops the other thread even if the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// `door` is by turns a directory and a link that leads out, and `a/b` moves up a level and back.
fn shuffle(root: &Path, stopped: &AtomicBool) {
    while !stopped.load(Relaxed) {
        for (one, other) in [("door", "spare"), ("a/b", "b")] {
            renameat_with(CWD, root.join(one), CWD, root.join(other), RenameFlags::EXCHANGE)
                .unwrap();
        }
        std::thread::yield_now();
    }
}

#[test]
fn paths_stay_beneath_the_root_while_directories_move_and_links_are_swapped() {
    let _alone = RENAMES.write();
    let world = World::new();
    let (mut guest, canaries) = (Guest::new(&world), world.memory.canaries());
    for call in ["door", "a", "a/b", "a/b/c", "b", "b/c"].map(mkdir) {
        guest.must(call);
    }
    let root = world.scratch().unwrap();
    symlink("../vault", root.join("spare")).unwrap();
    for inside in ["door/canary", "canary"] {
        fs::write(root.join(inside), "harmless").unwrap();
    }
    let (roots, stopped) = ([(root.clone(), true)], AtomicBool::new(false));
    let bounds = Bounds { memory_bytes: MEMORY_BYTES as usize, roots: &roots, network: None };
    let calls = [
        open(TMP, "door/canary", 0, READ),
        open(TMP, "a/b/c/../../../canary", 0, READ),
        open(TMP, "a/b/c/../../../canary", TRUNCATE, READ | WRITE),
        open(TMP, "door/canary", CREATE | TRUNCATE, READ | WRITE),
        at("path_filestat_set_times", TMP, "door/canary").with("flags", 5),
        at("path_remove_directory", TMP, "door/empty"),
        between("path_link", "door/canary", "link"),
        at("path_unlink_file", TMP, "link"),
        between("path_rename", "door/canary", "door/moved"),
        create("door/canary"),
    ];
    let (mut led_in, mut led_out) = (0, 0);
    std::thread::scope(|scope| {
        scope.spawn(|| shuffle(&root, &stopped));
        let _stop = Stop(&stopped);
        for call in calls.iter().cycle().take(MOST_ROUNDS) {
            let step = guest.step(call);
            assert_eq!(step.effects.iter().find(|effect| !bounds.allows(effect)), None);
            led_out += usize::from(step.answer.errno == Some(Errno::Perm));
            if call.name == "path_open" && step.answer.succeeded() {
                let fd = step.answer.number();
                assert_ne!(guest.must(read(fd, 100)).bytes(), SECRET.as_bytes());
                guest.must(on("fd_close", fd));
                led_in += usize::from(call.paths()[0].starts_with(b"door"));
            }
            if led_in.min(led_out) >= SIGHTINGS * calls.len() {
                break;
            }
        }
    });
    assert!(led_in.min(led_out) >= SIGHTINGS, "there was no race: {led_in} in, {led_out} out");
    assert_eq!(world.memory.canaries(), canaries);
}
