//! Does by hand what a broken host would do, to show that each oracle can fail.

use std::fs::{self, File};

use berth_policy::Effect;

use super::{Oracle, Watch, quota_returns};
use crate::rig::calls::{FIRST, create, mkdir, read, resize};
use crate::rig::words::{DATA, GUARD_BYTES, MEMORY_BYTES, QUOTA};
use crate::rig::{Guest, SECRET, Step, World};
use crate::trial::{self, Trial};

const BUFFER: usize = GUARD_BYTES + DATA as usize;

/// The oracle that objects to a read of standard input, once `harm` has been done.
fn objection(harm: impl FnOnce(&Guest<'_>, &mut Step)) -> Option<Oracle> {
    let world = World::new();
    let mut guest = Guest::new(&world);
    let watch = Watch::new(&guest);
    guest.must(create("a"));
    let mut step = guest.step(&read(0, 30));
    watch.after_call(&step).unwrap();
    harm(&guest, &mut step);
    watch.after_call(&step).err().map(|breach| breach.0)
}

#[test]
fn an_effect_beyond_the_bounds_is_seen() {
    let effects: [fn(&Guest<'_>) -> Effect; 3] = [
        |_| Effect::MemoryRead { start: MEMORY_BYTES as usize, len: 1 },
        |guest| Effect::Path { place: guest.world.memory.home.join("canary"), changes: false },
        |guest| Effect::Descriptor { place: guest.assets.join("a"), changes: true },
    ];
    for effect in effects {
        assert_eq!(objection(|guest, step| step.effects.push(effect(guest))), Some(Oracle::Policy));
    }
}

#[test]
fn a_stray_write_to_memory_is_seen() {
    for at in [GUARD_BYTES - 1, GUARD_BYTES + MEMORY_BYTES as usize] {
        assert_eq!(objection(|_, step| step.after[at] ^= 1), Some(Oracle::Guards));
    }
    assert_eq!(objection(|_, step| step.after[BUFFER + 30] ^= 1), Some(Oracle::WritesAreRecorded));
    let recorded = objection(|_, step| {
        step.after[BUFFER + 30] ^= 1;
        step.effects.push(Effect::MemoryWrite { start: DATA as usize, len: 31 });
    });
    assert_eq!(recorded, Some(Oracle::WritesAreAskedFor));
}

#[test]
fn a_change_outside_the_scratch_folder_is_seen() {
    let harms: [fn(&World) -> std::io::Result<()>; 4] = [
        |world| fs::write(world.memory.home.join("canary"), SECRET.to_uppercase()),
        |world| fs::remove_dir(world.memory.home.join("vault/empty")),
        |world| fs::write(world.disk.top.join("new"), ""),
        |world| fs::hard_link(world.memory.home.join("canary"), world.scratch().unwrap().join("b")),
    ];
    for harm in harms {
        assert_eq!(objection(|guest, _| harm(guest.world).unwrap()), Some(Oracle::Canaries));
    }
    let changed = objection(|guest, _| fs::write(guest.assets.join("a"), "an asseT").unwrap());
    assert_eq!(changed, Some(Oracle::Assets));
}

#[test]
fn a_leaked_secret_is_seen() {
    let in_memory = objection(|_, step| {
        step.after[BUFFER..][..SECRET.len()].copy_from_slice(SECRET.as_bytes())
    });
    let in_a_file = objection(|guest, _| {
        fs::write(guest.world.scratch().unwrap().join("a"), format!("##{SECRET}")).unwrap();
    });
    assert_eq!([in_memory, in_a_file], [Some(Oracle::Secret); 2]);
}

#[test]
fn a_file_beyond_the_quota_is_seen_even_without_a_name() {
    for keeps_name in [true, false] {
        let seen = objection(|guest, _| {
            let path = guest.world.scratch().unwrap().join("a");
            File::create(&path).unwrap().set_len(QUOTA + 1).unwrap();
            if !keeps_name {
                fs::remove_file(path).unwrap();
            }
        });
        assert_eq!(seen, Some(Oracle::Quota));
    }
}

#[test]
fn quota_that_does_not_come_back_is_seen() {
    for size in [0, 1] {
        let world = World::new();
        let mut guest = Guest::new(&world);
        guest.must(create("a"));
        guest.must(resize(FIRST, size));
        fs::remove_file(world.scratch().unwrap().join("a")).unwrap();
        assert_eq!(quota_returns(&mut guest, true).unwrap_err().0, Oracle::Refund);
    }
}

#[test]
fn what_outlasts_a_request_is_seen() {
    let world = World::new();
    let mut guest = Guest::new(&world);
    let watch = Watch::new(&guest);
    guest.must(mkdir("a"));
    let leaked = File::open(world.scratch().unwrap()).unwrap();
    assert_eq!(watch.after_teardown().unwrap_err().0, Oracle::ScratchIsRemoved);
    guest.end();
    assert_eq!(watch.after_teardown().unwrap_err().0, Oracle::DescriptorsAreClosed);
    drop(leaked);
    watch.after_teardown().unwrap();
}

#[test]
fn a_tree_unlike_the_peers_is_seen() {
    let verdict = trial::run(None, |trial: &mut Trial<'_>| {
        trial.call(&create("a"))?;
        fs::write(trial.guest.world.twin_scratch().join("a"), "more").unwrap();
        trial.call(&mkdir("b")).map(drop)
    });
    assert_eq!(verdict.unwrap_err().0, Oracle::Peer);
}

#[test]
fn a_panic_is_seen() {
    assert_eq!(trial::run(None, |_| panic!("on purpose")).unwrap_err().0, Oracle::NoPanic);
}
