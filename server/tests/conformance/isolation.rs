//! No request sees anything of another, however its slot was cleaned.

use serde_json::json;

use crate::matrix::Target;
use crate::rig::guests::{self, Marker};
use crate::rig::{Function, MIB, Server, eventually, skip};

const SECRET: Marker = Marker(b"k7#Qz!secret-9Xw");
const OTHER: Marker = Marker(b"m2@Vy?public-4Jd");

/// How many 4 KiB pages to fill for an image that the server copies, and for one that it maps.
const SMALL_IMAGE: usize = 2;
const LARGE_IMAGE: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Cleaning {
    Rewind,
    /// The same, on a kernel that cannot tell when a scan is needless.
    RewindScanning,
    Copy,
    Teardown,
    /// Whatever the server chooses on a kernel with none of the newer calls.
    OldKernel,
}

/// Runs `case` on one worker with `slots` slots, and checks that they were cleaned as asked.
fn run(target: Target, cleaning: Cleaning, slots: u32, case: fn(&Server)) {
    let launch = target.launch().set("workers", 1).set("pool.slots", slots);
    let launch = match cleaning {
        Cleaning::Rewind => launch.set("pool.cleaning", "copy"),
        Cleaning::RewindScanning => {
            launch.set("pool.cleaning", "copy").set("pool.without", ["fault-counts"])
        }
        Cleaning::Copy => launch.set("pool.cleaning", "copy").set("pool.rewind", false),
        Cleaning::Teardown => launch.set("pool.cleaning", "teardown"),
        Cleaning::OldKernel => {
            launch.set("pool.without", ["pagemap-scan", "process-madvise", "guard-markers"])
        }
    };
    let server = match launch.try_start() {
        Ok(server) => server,
        Err(log) if log.contains("PAGEMAP_SCAN") => {
            return skip(
                "rewind, and cleaning by copy",
                "this kernel lacks PAGEMAP_SCAN (Linux 6.7)",
            );
        }
        Err(log) => panic!("the server did not start:\n{log}"),
    };
    case(&server);

    let resets = |method| {
        let labels = [("backend", target.backend), ("method", method)];
        server.metric("berth_slot_resets_total", &labels)
    };
    let methods = ["rewind", "copy", "teardown"];
    let chosen = match cleaning {
        Cleaning::Rewind | Cleaning::RewindScanning => 0,
        // It has no pool, and unmaps every memory.
        Cleaning::Copy if target.backend == "seg32" => 2,
        Cleaning::Copy => 1,
        Cleaning::Teardown | Cleaning::OldKernel => 2,
    };
    eventually("a slot is cleaned as asked", || resets(methods[chosen]) > 0.0);
    assert!(methods[..chosen].iter().all(|method| resets(method) == 0.0));
    assert_eq!(server.metric("berth_slots", &[("state", "retired")]), 0.0);
}

/// Puts each case, with the given number of slots, through the matrix once for each cleaning.
macro_rules! under_every_cleaning {
    ($($case:ident: $slots:literal),+ $(,)?) => {
        $(mod $case {
            use super::{Cleaning, Target, run};

            fn rewind(target: Target) {
                run(target, Cleaning::Rewind, $slots, super::$case);
            }
            fn rewind_scanning(target: Target) {
                run(target, Cleaning::RewindScanning, $slots, super::$case);
            }
            fn copy(target: Target) {
                run(target, Cleaning::Copy, $slots, super::$case);
            }
            fn teardown(target: Target) {
                run(target, Cleaning::Teardown, $slots, super::$case);
            }
            fn old_kernel(target: Target) {
                run(target, Cleaning::OldKernel, $slots, super::$case);
            }
            matrix!(wasm: rewind, rewind_scanning);
            matrix!(copy, teardown, old_kernel);
        })+
    };
}

// With one slot, every request is the next occupant of the last one's.
under_every_cleaning! {
    a_counter_always_reads_one: 4,
    nothing_written_reaches_the_next_request: 1,
    nothing_is_left_by_a_request_that_ends_badly: 1,
    no_image_reaches_the_next_function: 1,
    nothing_survives_in_a_batch_of_slots: 8,
    one_byte_out_of_bounds_traps_beside_live_neighbours: 16,
}

matrix!(every_neighbour_in_reach_is_safe_from_a_guest_that_the_timer_has_interrupted);

fn every_neighbour_in_reach_is_safe_from_a_guest_that_the_timer_has_interrupted(target: Target) {
    // From one striped slot to the next, with 15 keys.
    const STRIDE: u32 = 4404 << 16;
    let server = target.launch().set("workers", 1).start();
    let probe = server.probe_with(json!({"clock": "precise"}));
    let planting = format!("/hold?{}&grow=1", SECRET.mask());
    let mut neighbours: Vec<_> = (0..16).map(|_| probe.hold(&planting)).collect();
    // The attacker takes the lowest slot, which this one leaves.
    assert_eq!(neighbours.remove(0).release().ok(), "intact\n");
    for (place, route) in (1..15).zip(["load", "store"].into_iter().cycle()) {
        server.await_busy_slots(15);
        let offset = (place * STRIDE - (39 << 16)).cast_signed();
        let aim = format!("/{route}?pages=40&offset={offset}&width=1&after_ms=5");
        probe.get(&aim).expect_error(500, "trap");
    }
    assert!(server.metric("berth_preemptions_total", &[("backend", target.backend)]) > 0.0);
    neighbours.into_iter().for_each(|neighbour| assert_eq!(neighbour.release().ok(), "intact\n"));
}

fn deploy_with_image(server: &Server, tenant: &str, marker: Marker, pages: usize) -> Function {
    server.create_tenant(tenant, json!({}));
    let artifact = guests::with_image(server.probe_artifact(), marker, pages);
    server.deploy(tenant, "probe", &artifact, json!({}))
}

/// How often `marker` occurs in a new sandbox that has grown by `pages`, which must be all zeros.
#[track_caller]
fn search(function: &Function, marker: Marker, pages: usize) -> usize {
    let answer = function.get(&format!("/search?{}&grow={pages}", marker.mask())).ok();
    let (found, stale) = answer.trim().split_once(' ').unwrap();
    assert_eq!(stale, "0", "new pages were not zero");
    found.parse().unwrap()
}

/// Plants the secret, and checks that a search in the same sandbox does find it.
#[track_caller]
fn plant(function: &Function, pages: usize) {
    let answer = function.get(&format!("/plant?{}&grow={pages}", SECRET.mask())).ok();
    let planted_bytes = answer.trim().parse::<usize>().unwrap() * 16;
    assert!(planted_bytes > MIB + pages * 65_536, "the search found only {planted_bytes} bytes");
}

fn a_counter_always_reads_one(server: &Server) {
    let probe = server.probe();
    let request = probe.request("GET", "/count");
    let mut connection = request.begin();
    assert_eq!(connection.response().ok(), "1\n");
    for _ in 0..100 {
        assert_eq!(connection.send(&request).ok(), "1\n");
    }
}

fn nothing_written_reaches_the_next_request(server: &Server) {
    let small = deploy_with_image(server, "small", OTHER, SMALL_IMAGE);
    let large = deploy_with_image(server, "large", OTHER, LARGE_IMAGE);
    for (function, image) in [(&small, SMALL_IMAGE), (&large, LARGE_IMAGE)] {
        for pages in [0, 24, 1] {
            plant(function, pages);
            assert_eq!(search(function, SECRET, 32), 0);
        }
        // Planting overwrites the image, which must come back whole.
        plant(function, 0);
        assert_eq!(search(function, OTHER, 0), image * 256);

        // What the host writes into a guest's memory must go as well.
        let body = SECRET.0.repeat(8192);
        assert!(function.post("/echo", &body).expect(200).body == body);
        assert_eq!(search(function, SECRET, 8), 0);
    }
    for (writer, reader) in [(&small, &large), (&large, &small)] {
        plant(writer, 8);
        assert_eq!(search(reader, SECRET, 32), 0);
    }
}

fn nothing_is_left_by_a_request_that_ends_badly(server: &Server) {
    let probe = server.probe();
    let mask = SECRET.mask();

    probe.get(&format!("/plant?{mask}&grow=8&trap=true")).expect_error(500, "trap");
    assert_eq!(search(&probe, SECRET, 16), 0);

    drop(probe.hold(&format!("/hold?{mask}&grow=8")));
    assert_eq!(search(&probe, SECRET, 16), 0);

    // More than the 16 MiB that a slot may keep.
    let held = probe.hold(&format!("/hold?{mask}&grow=272"));
    assert_eq!(held.release().ok(), "intact\n");
    assert_eq!(search(&probe, SECRET, 288), 0);
}

fn no_image_reaches_the_next_function(server: &Server) {
    let deploy = |name: &str, marker| {
        let small = deploy_with_image(server, &format!("small-{name}"), marker, SMALL_IMAGE);
        let large = deploy_with_image(server, &format!("large-{name}"), marker, LARGE_IMAGE);
        let pages: usize = small.get("/image-pages").ok().trim().parse().unwrap();
        assert!(pages <= 16, "with {pages} pages, the small image is no longer one that is copied");
        [(small, SMALL_IMAGE), (large, LARGE_IMAGE)]
    };
    let (holders, readers) = (deploy("holder", SECRET), deploy("reader", OTHER));
    for (holder, image) in &holders {
        for (reader, _) in &readers {
            assert_eq!(search(holder, SECRET, 0), image * 256);
            // Twice: cleaning must not bring back an image that was mapped here before.
            assert_eq!(search(reader, SECRET, 4), 0);
            assert_eq!(search(reader, SECRET, 4), 0);
        }
    }
}

fn nothing_survives_in_a_batch_of_slots(server: &Server) {
    let writer = deploy_with_image(server, "writer", SECRET, LARGE_IMAGE);
    let reader = deploy_with_image(server, "reader", OTHER, SMALL_IMAGE);
    let planting = format!("/hold?{}&grow=4", SECRET.mask());
    for _ in 0..2 {
        // Six of the eight slots, which is as many as one tenant gets.
        let writers: Vec<_> = (0..6).map(|_| writer.hold(&planting)).collect();
        for held in writers {
            assert_eq!(held.release().ok(), "intact\n");
        }
        // Each hold pushes the next search into another slot.
        let mut readers = Vec::new();
        for _ in 0..6 {
            assert_eq!(search(&reader, SECRET, 8), 0);
            readers.push(reader.hold("/hold"));
        }
    }
}

fn one_byte_out_of_bounds_traps_beside_live_neighbours(server: &Server) {
    // Memories that end inside their slot, and ones that have grown as far as they may.
    let reserved = i64::from(server.target().reserved_pages());
    for (limit_mib, pages) in [(128, 40), (128, 2048 - reserved), (16, 256 - reserved)] {
        let probe = server.probe_with(json!({"limits": {"memory_mib": limit_mib}}));
        let planting = format!("/hold?{}&grow=1", SECRET.mask());
        let mut neighbours: Vec<_> = (0..7).map(|_| probe.hold(&planting)).collect();
        // Leaves a gap in the middle of the row.
        assert_eq!(neighbours.remove(3).release().ok(), "intact\n");

        for route in ["load", "store"] {
            let touch = |offset: i64, width| {
                probe.get(&format!("/{route}?pages={pages}&offset={offset}&width={width}"))
            };
            assert_eq!(touch(-1, 1).ok(), "touched\n");
            assert_eq!(touch(-8, 8).ok(), "touched\n");
            touch(-7, 8).expect_error(500, "trap");
            for offset in [0, 1 << 16, 16 << 20, 128 << 20, 129 << 20, (1 << 31) - 1] {
                touch(offset, 1).expect_error(500, "trap");
            }
            // The last addresses, which would lie just before the memory if they were signed. In a
            // native slot they wrap round to the guest's own variables, and only the neighbours matter.
            for (offset, width) in [(-1, 1), (-4, 8)] {
                let touched = touch(offset - pages * 65_536, width);
                if !server.target().is_native() {
                    touched.expect_error(500, "trap");
                }
            }
        }
        for neighbour in neighbours {
            assert_eq!(neighbour.release().ok(), "intact\n");
        }
    }
}
