//! What cannot be restored gets a new instance, which is made ahead where that is sound.

use berth_sandbox::{Obstacle, Program, Refusal, Renewal};

use super::rig::rewinding_backends;
use super::script::{Script, path};
use crate::PACKED;

const MEMORY_LIMIT: usize = 64 << 20;

/// Guests that try to leave something for the next request, each with what keeps it from being rewound.
fn cases() -> Vec<(Obstacle, Script)> {
    let with = |fields: &str, action: &str, look: &str| Script {
        fields: fields.into(),
        look: look.into(),
        ..Script::of(&[action])
    };
    let table = |action| {
        let fields =
            "(table $t 2 funcref) (elem $e func $mix) (elem (table $t) (i32.const 1) func $mix)";
        let look = "(drop (call $note (table.size $t))) (drop (call $note (ref.is_null (table.get $t (i32.const 0)))))";
        (Obstacle::Tables, with(fields, action, look))
    };
    let own_resource = Script {
        outer: "(type $own (resource (rep i32))) (core func $new (canon resource.new $own))".into(),
        exports: r#"(export "new" (func $new))"#.into(),
        imports: r#"(import "host" "new" (func $new (param i32) (result i32)))"#.into(),
        ..Script::of(&["(drop (call $note (call $new (i32.const 42))))"])
    };
    let nested = Script {
        outer: r#"(component $inner (core module $m (func (export "f"))) (core instance (instantiate $m)))
                  (instance (instantiate $inner))"#.into(),
        ..Script::of(&[""])
    };
    let adapted = Script {
        outer: r#"(func $lifted (result u32) (canon lift (core func $one "count"))) (core func $again (canon lower (func $lifted)))"#.into(),
        exports: r#"(export "again" (func $again))"#.into(),
        imports: r#"(import "host" "again" (func (result i32)))"#.into(),
        ..Script::of(&[""])
    };
    let write_20_mib = "(drop (memory.grow (i32.const 320))) (memory.fill (i32.const 65536) (i32.const 1) (i32.const 20971520))";
    vec![
        table("(table.set $t (i32.const 0) (ref.func $mix))"),
        table("(drop (table.grow $t (ref.null func) (i32.const 1)))"),
        table("(table.fill $t (i32.const 0) (ref.func $mix) (i32.const 1))"),
        table("(table.copy $t $t (i32.const 0) (i32.const 1) (i32.const 1))"),
        table("(table.init $t $e (i32.const 0) (i32.const 0) (i32.const 1))"),
        (
            Obstacle::Segments,
            with(
                r#"(data $d "x")"#,
                "(memory.init $d (i32.const 2000) (i32.const 0) (i32.const 1)) (data.drop $d)",
                "",
            ),
        ),
        (Obstacle::Segments, with("(elem $e func $mix)", "(elem.drop $e)", "")),
        (Obstacle::OwnResources, own_resource),
        (
            Obstacle::TooLarge,
            Script {
                outer: "(core instance (instantiate $counter))".repeat(251),
                ..Script::of(&[""])
            },
        ),
        (Obstacle::Composed, nested),
        (Obstacle::Composed, adapted),
        (
            Obstacle::HostCallAtStart,
            with("(func $start (call $variables (i32.const 32))) (start $start)", "", ""),
        ),
        (Obstacle::Memory, with("", write_20_mib, "")),
        (
            Obstacle::Memory,
            with(
                "(func $start (drop (memory.grow (i32.const 80))) (memory.fill (i32.const 65536) (i32.const 1) (i32.const 5242880))) (start $start)",
                "",
                "",
            ),
        ),
    ]
}

#[test]
fn a_guest_that_cannot_be_restored_is_replaced_and_recovers_nothing() {
    let Some(backend) = rewinding_backends().into_iter().next() else { return };
    for (obstacle, script) in cases() {
        let function = backend.load(&script.build(), MEMORY_LIMIT);
        for (variable, idle) in [(1, false), (2, true), (3, true), (4, false)] {
            let ask = super::rig::Ask { variable, ..path([0]) };
            let (answer, renewal) = function.start(&ask).finish(idle);
            assert_eq!(renewal, Renewal::NewInstance(obstacle), "{script:?}");
            assert_eq!(answer.log.len(), 16, "{script:?}");
            assert_eq!(answer.log, function.version(false).ask(&ask).0.log, "{script:?}");
        }
        assert_eq!(function.program.obstacle(), (obstacle != Obstacle::Memory).then_some(obstacle));
    }
}

#[test]
fn an_instance_is_made_ahead_only_when_idle_and_only_if_it_needs_no_request() {
    let Some(backend) = rewinding_backends().into_iter().next() else { return };
    for (obstacle, script) in
        cases().into_iter().filter(|(obstacle, _)| *obstacle != Obstacle::Memory)
    {
        let function = backend.load(&script.build(), MEMORY_LIMIT);
        for idle in [false, true] {
            function.start(&path([0])).finish(idle);
            assert_eq!(
                function.order().take_ready().is_some(),
                idle && obstacle != Obstacle::HostCallAtStart
            );
        }
    }
}

#[test]
fn no_guest_can_import_what_the_glue_does() {
    for name in ["berth-rewind", "BERTH-REWIND", "berth-rewind-save"] {
        let script =
            Script { outer: format!(r#"(import "{name}" (instance))"#), ..Script::default() };
        let refusal = PACKED.prepare_here(&script.build()).err();
        assert!(matches!(refusal, Some(Refusal::Artifact(why)) if why.contains("Berth's own")));
    }
}
