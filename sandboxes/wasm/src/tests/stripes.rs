//! On `striped`, a guest that aims at a neighbour traps, whatever has happened to it before.

use std::sync::atomic::Ordering::Relaxed;

use berth_pool::{Feature, GUARD_BYTES, REACH_BYTES};
use berth_sandbox::{Backend as _, ErrorKind, slice};

use super::rig::{Ask, Backend, Function, Running, has};
use super::script::{Script, WAIT, path};
use crate::engine::Isolation;

const MEMORY_LIMIT: usize = 128 << 20;
/// An address that every guest here has, in its image if it has one.
const TARGET: usize = 70_000;

/// What a guest goes through before it aims.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Prelude {
    Nothing,
    Preemption,
    HostCall,
    /// It waits on one thread, and goes on on another.
    Move,
}

/// A guest whose first 16 actions spell an address in base 16. The next waits, and the last two load and
/// store there. A large image is mapped into its slot.
fn guest(backend: &Backend, image_bytes: usize) -> Function {
    // An address beyond 4 GiB needs a constant offset, and this one is the largest that goes unchecked.
    let far = GUARD_BYTES - 8;
    let touch = |access: &str, value: &str, after: &str| {
        let at = |offset| {
            let address =
                format!("(i32.wrap_i64 (i64.sub (global.get $aim) (i64.const {offset})))");
            format!("({access} offset={offset} {address} {value}) {after}")
        };
        format!(
            "(if (i64.ge_u (global.get $aim) (i64.const {far})) (then {}) (else {}))",
            at(far),
            at(0)
        )
    };
    let digit = |digit| {
        format!(
            "(global.set $aim (i64.or (i64.shl (global.get $aim) (i64.const 4)) (i64.const {digit})))"
        )
    };
    let last =
        [WAIT.into(), touch("i64.load", "", "call $mix"), touch("i32.store", "(i32.const 7)", "")];
    let script = Script {
        pages: 3,
        data: format!(r#"(data (i32.const 65536) "{}")"#, "x".repeat(image_bytes)),
        fields: "(global $aim (mut i64) (i64.const 0))".into(),
        actions: (0..16).map(digit).chain(last).collect(),
        ..Script::default()
    };
    backend.load(&script.build(), MEMORY_LIMIT).version(false)
}

const WAITS: usize = 16;
const TOUCHES: [usize; 2] = [17, 18];

fn waiting(function: &Function) -> (Running, usize) {
    let (mut running, address) = function.start_and_locate(&Ask { stalls: true, ..path([WAITS]) });
    assert!(!running.turn());
    (running, address)
}

/// Says whether the guest in the slot at `own` could touch `address`.
fn reaches(
    backend: &Backend,
    function: &Function,
    own: usize,
    (neighbour, address): (&mut Running, usize),
    prelude: Prelude,
    touch: usize,
) -> bool {
    let digits = (0..9).rev().map(|place| (address - own) >> (4 * place) & 15);
    let waits = prelude != Prelude::Nothing;
    let ask = Ask { stalls: true, ..path(digits.chain(waits.then_some(WAITS)).chain([touch])) };
    let (mut running, start) = function.start_and_locate(&ask);
    assert_eq!(start, own);
    assert!(!waits || !running.turn());
    running.stalled.store(false, Relaxed);
    if prelude == Prelude::Preemption {
        slice::expire();
        backend.inner.interrupt(None);
        assert!(!running.turn(), "it was not preempted");
        slice::begin();
    }
    // Meanwhile a neighbour has the thread, and its own key.
    assert!(!neighbour.turn());
    let outcome = if prelude == Prelude::Move {
        std::thread::spawn(|| running.finish(false)).join().unwrap().0.outcome
    } else {
        running.finish(false).0.outcome
    };
    assert!(matches!(outcome, Some(Err(ErrorKind::Trap | ErrorKind::NoResponse))), "{outcome:?}");
    outcome != Some(Err(ErrorKind::Trap))
}

/// Fills a row of slots with live guests. From each of the first `attackers` places in turn, a guest then
/// aims at every neighbour in reach. Returns how many attempts there were, and how many got through.
fn attack(isolation: Isolation, attackers: usize) -> (usize, usize) {
    let backend = Backend::new(isolation, 32);
    let owners = [guest(&backend, 8192), guest(&backend, 100_000), guest(&backend, 150_000)];
    let (mut attempts, mut successes) = (0, 0);
    // In each round every slot changes its owner, and with it its image.
    for round in 0..owners.len() {
        let (victim, attacker) = (&owners[round], &owners[(round + 1) % owners.len()]);
        let mut row: Vec<_> = (0..32).map(|_| waiting(victim)).collect();
        row.sort_by_key(|(_, address)| *address);
        for place in 0..attackers {
            let own = row.remove(place).1;
            let in_reach =
                |address: &usize| (own..own + REACH_BYTES + GUARD_BYTES - 16).contains(address);
            for prelude in [Prelude::Nothing, Prelude::Preemption, Prelude::HostCall, Prelude::Move]
            {
                for touch in TOUCHES {
                    assert!(
                        reaches(
                            &backend,
                            attacker,
                            own,
                            (&mut row[0].0, own + TARGET),
                            prelude,
                            touch
                        ),
                        "it cannot touch its own memory"
                    );
                    let targets =
                        row.iter_mut().map(|(neighbour, start)| (neighbour, *start + TARGET));
                    for target in targets.filter(|(_, address)| in_reach(address)) {
                        attempts += 1;
                        successes +=
                            usize::from(reaches(&backend, attacker, own, target, prelude, touch));
                    }
                }
            }
            row.insert(place, waiting(victim));
        }
    }
    (attempts, successes)
}

#[test]
fn a_guest_traps_on_every_neighbour_that_it_can_reach() {
    if has(Feature::ProtectionKeys, "aiming at neighbours on striped") {
        let (attempts, successes) = attack(Isolation::Keys, 16);
        assert!(attempts >= 3 * 16 * 8, "only {attempts} attempts");
        assert_eq!(successes, 0);
    }
}

#[test]
fn the_same_aim_gets_through_where_nothing_stops_it() {
    let (attempts, successes) = attack(Isolation::Nothing, 1);
    assert!(attempts > 0 && successes == attempts);
}
