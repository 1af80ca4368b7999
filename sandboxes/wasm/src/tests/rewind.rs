//! A rewound instance equals a new one, and passes nothing on.

use std::collections::BTreeSet;

use berth_sandbox::{Backend as _, Obstacle, Renewal};
use proptest::collection::vec;
use proptest::prelude::*;

use super::generate::{asks, script};
use super::oracle::compare;
use super::rig::{Ask, Backend, rewinding_backends};
use super::runner;
use super::script::{Script, path};
use crate::steps::{SKIPPED, Step};

/// Low enough that requests often grow up to it.
const MEMORY_LIMIT: usize = 14 << 16;

fn compare_generated(backend: &Backend) -> Result<(), String> {
    let check = |(script, sequences): (Script, Vec<Vec<_>>)| {
        let function = backend.load(&script.build(), MEMORY_LIMIT);
        sequences.iter().try_for_each(|asks| compare(&function, asks)).map_err(TestCaseError::fail)
    };
    runner(32).run(&(script(), vec(asks(), 6)), check).map_err(|error| error.to_string())
}

#[test]
fn a_generated_guest_is_rewound_to_what_a_new_one_is() {
    for backend in rewinding_backends() {
        compare_generated(&backend).unwrap();
        assert!(backend.inner.stats().rewound > 500, "hardly any request was followed by a rewind");
    }
}

#[test]
fn leaving_out_any_one_step_of_a_rewind_is_noticed() {
    use Step::*;
    for backend in rewinding_backends() {
        for step in
            [Baseline, Scan, Contents, Length, Globals, OpenHandles, HandleOrder, HostState, Growth]
        {
            SKIPPED.set(Some(step));
            let failure =
                compare_generated(&backend).expect_err(&format!("{step:?} made no difference"));
            assert!(!failure.contains("panicked"), "{failure}");
        }
    }
}

#[test]
fn the_order_of_one_request_s_drops_does_not_show_in_the_next_one_s_handles() {
    // The first action opens the handles 3 to 8. Each of the others closes one, or all that is left.
    let open = "(drop (call $note (call $open)))".repeat(6);
    let closes = (3..9).map(|handle| format!("(call $close (i32.const {handle}))"));
    let parameters = "(call $close-request (i32.const 1)) (call $close-outparam (i32.const 2))";
    let script = Script {
        actions: [open].into_iter().chain(closes).chain([parameters.into()]).collect(),
        ..Script::default()
    };
    let messages = (Just(Vec::from_iter(1..8)).prop_shuffle(), 0..8usize);
    for backend in rewinding_backends() {
        let function = backend.load(&script.build(), MEMORY_LIMIT);
        let heard = || {
            let heard = std::cell::RefCell::new(BTreeSet::new());
            let send = |(order, count): (Vec<usize>, usize)| {
                let sent =
                    function.ask(&path([0].into_iter().chain(order.into_iter().take(count))));
                heard.borrow_mut().insert(function.ask(&path([0])).0.log);
                Ok(sent.1)
                    .map(|renewal| assert!(SKIPPED.get().is_some() || renewal == Renewal::Rewind))
            };
            runner(64).run(&messages, send).unwrap();
            heard.into_inner().len()
        };
        assert_eq!(heard(), 1);
        SKIPPED.set(Some(Step::HandleOrder));
        assert!(heard() > 1, "the guests could not have told each other anything");
        SKIPPED.set(None);
    }
}

#[test]
fn a_sandbox_is_rewound_for_its_own_version_only() {
    for backend in rewinding_backends() {
        let first = backend.load(&Script::default().build(), MEMORY_LIMIT);
        for (function, waiting) in [(&first, 1), (&first, 1), (&first.version(true), 2)] {
            assert_eq!(function.ask(&path([])).1, Renewal::Rewind);
            assert_eq!(backend.inner.stats().warm, waiting);
        }
    }
}

#[test]
fn waiting_instances_give_way_to_requests_and_go_with_their_program() {
    for backend in rewinding_backends() {
        let function = backend.load(&Script::default().build(), MEMORY_LIMIT);
        (0..20).for_each(|_| assert_eq!(function.version(true).ask(&path([])).1, Renewal::Rewind));
        backend.inner.sweep(std::time::Duration::MAX);
        assert_eq!((backend.inner.stats().warm, backend.inner.stats().busy), (8, 0));
        drop(function);
        backend.inner.sweep(std::time::Duration::MAX);
        assert_eq!((backend.inner.stats().warm, backend.inner.stats().free), (0, 8));
    }
}

#[test]
fn a_request_pays_for_the_pages_that_it_inherits_or_does_without_them() {
    const MIB: usize = 1 << 20;
    let dirty = "(drop (memory.grow (i32.const 128))) (memory.fill (i32.const 65536) (i32.const 1) (i32.const 8388608))";
    let Some(backend) = rewinding_backends().into_iter().next() else { return };
    let loaded = backend.load(&Script::of(&[dirty]).build(), 16 * MIB);
    for function in [loaded.version(true), loaded.version(false)] {
        // The second grows into what it has paid for.
        for _ in 0..2 {
            assert_eq!(function.ask(&Ask { budget: Some(8 * MIB), ..path([0]) }).0.log.len(), 16);
        }
        let light = function.start(&Ask { budget: Some(9 * MIB), ..path([]) });
        assert_eq!(light.budget_left(), MIB);
        light.finish(false);
        assert_eq!(function.ask(&Ask { budget: Some(0), ..path([]) }).0.log.len(), 16);
        assert_eq!(backend.inner.stats().warm_bytes / MIB, 0);
    }
}

#[test]
fn pages_that_requests_have_stopped_writing_are_given_up() {
    let dirty = "(drop (memory.grow (i32.const 64))) (memory.fill (i32.const 65536) (i32.const 1) (i32.const 4194304))";
    let Some(backend) = rewinding_backends().into_iter().next() else { return };
    let function = backend.load(&Script::of(&[dirty]).build(), 16 << 20);
    let replaced =
        |ask: Ask| Vec::from_iter((0..100).filter_map(|_| function.ask(&ask).1.obstacle()));
    assert_eq!(replaced(path([0])), []);
    assert_eq!(replaced(path([])), [Obstacle::StalePages]);
}
