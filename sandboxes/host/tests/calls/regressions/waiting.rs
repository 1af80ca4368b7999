//! A call gives its thread back when it must wait, and when its slice is over.

use std::fs::File;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;

use berth_sandbox::slice;
use rustix::fs::{Advice, fadvise};

use crate::rig::calls::{FIRST, create, on, open, poll, read, write};
use crate::rig::words::{ASSETS, DATA, Errno, HOUR, NONBLOCK, ON_CLOCK, ON_READ, QUOTA, READ};
use crate::rig::{Call, Guest, Results, World, large_asset};

async fn is_pending(mut call: Pin<&mut impl Future>) -> bool {
    poll_fn(|context| Poll::Ready(call.as_mut().poll(context).is_pending())).await
}

#[test]
fn a_read_of_standard_input_is_pending_until_the_client_sends() {
    let world = World::new();
    let mut guest = Guest::new(&world);
    let (client, call) = (guest.restart(), read(0, 100));
    world.runtime.block_on(async {
        let mut reading = pin!(guest.begin(&call));
        assert!(is_pending(reading.as_mut()).await);
        client.send("some".into()).unwrap();
        assert_eq!(reading.await.answer.bytes(), b"some");
    });
    guest.must(on("fd_fdstat_set_flags", 0).with("flags", NONBLOCK));
    assert_eq!(guest.errno(call.clone()), Errno::Again);
    drop(client);
    assert_eq!(guest.must(call).number(), 0);
}

#[test]
fn a_sleep_is_pending() {
    let world = World::new();
    let mut guest = Guest::new(&world);
    for (clock, timeout, absolute) in
        [(0, HOUR, 0), (1, u64::MAX, 0), (0, u64::MAX, 1), (1, HOUR, 1)]
    {
        let call = poll(&[(ON_CLOCK, clock, timeout, absolute)]);
        assert!(world.runtime.block_on(async { is_pending(pin!(guest.begin(&call))).await }));
    }
}

#[test]
fn a_wait_ends_with_whichever_of_a_clock_and_the_client_comes_first() {
    let world = World::new();
    let mut guest = Guest::new(&world);
    let client = guest.restart();
    let wait = |timeout| poll(&[(ON_CLOCK, 1, timeout, 0), (ON_READ, 0, 0, 0)]);
    let seen = |results| match results {
        Results::Events(events) => {
            events.iter().map(|one| (one.kind, one.bytes, one.flags)).collect()
        }
        _ => Vec::new(),
    };
    assert_eq!(seen(guest.must(wait(1_000_000)).results), [(ON_CLOCK, 0, 0)]);
    world.runtime.block_on(async {
        let call = wait(HOUR);
        let mut waiting = pin!(guest.begin(&call));
        assert!(is_pending(waiting.as_mut()).await);
        client.send("some".into()).unwrap();
        assert_eq!(seen(waiting.await.answer.results), [(ON_READ, 4, 0)]);
    });
    guest.must(read(0, 4));
    drop(client);
    assert_eq!(seen(guest.must(wait(HOUR)).results), [(ON_READ, 0, 1)]);
}

#[test]
fn a_long_call_yields_once_its_slice_has_expired() {
    let world = World::new();
    let mut guest = Guest::new(&world);
    guest.must(create("a"));
    let whole = |name| on(name, FIRST).buffers(&[(DATA, QUOTA)]);
    let random = Call::new("random_get").with("len", QUOTA);
    for call in [whole("fd_pwrite"), whole("fd_pread"), write(2, QUOTA), random] {
        slice::begin();
        let unhurried = guest.step(&call);
        slice::expire();
        let hurried = guest.step(&call);
        assert!(unhurried.pauses == 0 && hurried.pauses > 0, "{call:?}");
        assert!(hurried.answer.succeeded() && hurried.answer == unhurried.answer, "{call:?}");
    }
    slice::begin();
}

#[test]
fn assets_that_are_not_in_the_page_cache_are_read_right() {
    let world = World::new();
    let (mut guest, expected) = (Guest::new(&world), large_asset());
    let file = File::open(guest.assets.join("b/a")).unwrap();
    // The kernel drops only pages that are clean.
    file.sync_all().unwrap();
    guest.must(open(ASSETS, "b/a", 0, READ));
    // All of it, then all but its start, then a part that begins within a page.
    for (dropped_from, offset) in [(0, 0), (8192, 0), (0, 70_001)] {
        fadvise(&file, dropped_from, None, Advice::DontNeed).unwrap();
        let call = on("fd_pread", FIRST).buffers(&[(DATA, QUOTA)]).with("offset", offset);
        assert!(guest.must(call).bytes() == &expected[offset as usize..], "from {offset}");
    }
}
