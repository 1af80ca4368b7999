//! Random guests that change every kind of state, and random requests to them.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::rig::Ask;
use super::script::{SCRATCH_BYTES, Script, WAIT, path};

const ACTIONS: usize = 26;
/// How many handles a guest can keep by name.
const HANDLES: usize = 4;

/// A global's type, its initial value, a new value, and what makes an `i64` of it.
const GLOBALS: [[&str; 4]; 6] = [
    ["i32", "i32.const 3", "global.get $digest i32.wrap_i64", "i64.extend_i32_u"],
    ["i64", "i64.const -9", "global.get $digest", ""],
    [
        "f32",
        "f32.const nan:0x1234",
        "global.get $digest f32.convert_i64_s",
        "i32.reinterpret_f32 i64.extend_i32_u",
    ],
    ["f64", "f64.const -0", "global.get $digest f64.reinterpret_i64", "i64.reinterpret_f64"],
    ["v128", "v128.const i64x2 1 2", "global.get $digest i64x2.splat", "i64x2.extract_lane 1"],
    ["funcref", "ref.null func", "ref.func $mix", "ref.is_null i64.extend_i32_u"],
];

/// An address in `memory` that leaves `room` above it and spares the host's part, whatever its size.
fn address(memory: &str, seed: u32, room: u32) -> String {
    let span = format!(
        "(i32.sub (i32.shl (memory.size {memory}) (i32.const 16)) (i32.const {}))",
        SCRATCH_BYTES + room
    );
    format!("(i32.add (i32.const {SCRATCH_BYTES}) (i32.rem_u (i32.const {seed}) {span}))")
}

/// An action that calls no host, which a start function may do too.
fn change(
    globals: Vec<usize>,
    memories: &'static [&'static str],
) -> impl Strategy<Value = String> + Clone {
    let place = (select(memories), any::<u32>());
    prop_oneof![
        3 => place.clone().prop_map(|(memory, seed)| {
            format!("(i64.store {memory} {} (i64.or (global.get $digest) (i64.const 1)))", address(memory, seed, 8))
        }),
        1 => (place, 1..30_000u32, any::<u8>()).prop_map(|((memory, seed), len, byte)| {
            format!("(memory.fill {memory} {} (i32.const {byte}) (i32.const {len}))", address(memory, seed, len))
        }),
        2 => (select(memories), 1..4).prop_map(|(memory, pages)| format!("(drop (call $note (memory.grow {memory} (i32.const {pages}))))")),
        2 => (0..globals.len()).prop_map(move |index| format!("{} global.set $g{index}", GLOBALS[globals[index]][2])),
        1 => select(&["$one", "$other"][..]).prop_map(|counter| format!("(drop (call $note (call {counter})))")),
    ]
}

fn call_to_host() -> impl Strategy<Value = String> {
    let toggle = |index| {
        format!(
            "(if (global.get $h{index})
               (then (call $close (global.get $h{index})) (global.set $h{index} (i32.const 0)))
               (else (global.set $h{index} (call $note (call $open)))))"
        )
    };
    let fixed = [
        "(drop (call $note (call $stdout)))",
        "(call $variables (i32.const 32))",
        "(call $close-outparam (global.get $outparam))",
        "(call $close-request (global.get $request))",
        WAIT,
        WAIT,
        "unreachable",
    ];
    prop_oneof![(0..HANDLES).prop_map(toggle), select(fixed.to_vec()).prop_map(String::from)]
}

pub fn script() -> impl Strategy<Value = Script> {
    let memories = select(vec![&["$memory"][..], &["$memory"], &["$memory", "$second"]]);
    (vec(0..GLOBALS.len(), 1..8), memories).prop_flat_map(|(globals, memories)| {
        let change = change(globals.clone(), memories);
        let data = vec((select(memories), SCRATCH_BYTES..60_000, "[a-z]{1,3000}"), 0..3);
        let actions = vec(prop_oneof![3 => change.clone(), 2 => call_to_host()], ACTIONS);
        (0..3u32, data, vec(change, 0..4), actions).prop_map(
            move |(pages, data, start, actions)| {
                let mut script = Script { pages, actions, ..Script::default() };
                script.fields += "(elem declare func $mix)";
                for (index, [kind, initial, _, as_number]) in
                    globals.iter().map(|&kind| GLOBALS[kind]).enumerate()
                {
                    script.fields += &format!("(global $g{index} (mut {kind}) ({initial}))");
                    script.look += &format!(" global.get $g{index} {as_number} call $mix ");
                }
                (0..HANDLES).for_each(|index| {
                    script.fields += &format!("(global $h{index} (mut i32) (i32.const 0))")
                });
                if memories.len() > 1 {
                    script.fields += "(memory $second 1)";
                    script.look += "(drop (call $note (memory.size $second)))";
                }
                for (memory, at, text) in data {
                    // Data for a module's own memory goes into an image. Any other is copied at the start.
                    if memory == "$memory" && at % 2 == 0 {
                        script.data += &format!(r#"(data (i32.const {at}) "{text}")"#);
                    } else {
                        script.fields +=
                            &format!(r#"(data (memory {memory}) (i32.const {at}) "{text}")"#);
                    }
                }
                script.fields += &format!("(func $start {}) (start $start)", start.join(" "));
                script
            },
        )
    })
}

pub fn asks() -> impl Strategy<Value = Vec<Ask>> {
    let ask = (vec(0..ACTIONS, 0..10), prop::bool::weighted(0.25), any::<u8>());
    vec(
        ask.prop_map(|(actions, stalls, variable)| Ask { stalls, variable, ..path(actions) }),
        2..12,
    )
}
