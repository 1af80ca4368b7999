//! The text of the two modules that every rewindable component gains.

use std::fmt::Write;

/// Comes first, so that every wrapper can import it. Until the glue is there, it drops notes: a
/// component that gets a handle while it is instantiated is not rewound anyway.
pub(super) const HUB: &str = r#"(module
  (table (export "table") 1 1 funcref)
  (func $ignore (param i32 i32))
  (elem (i32.const 0) $ignore)
  (func (export "note") (param i32 i32)
    (call_indirect (param i32 i32) (local.get 0) (local.get 1) (i32.const 0))))"#;

/// Comes last. It imports `save` and `restore` for each of `instances`, and `drop` for each of `kinds`.
/// It also has a resource of its own, with `new` and `drop`, whose handles fill the gaps in the table.
///
/// A handle table hands out the number that was freed last, so the order in which one request drops
/// its handles would otherwise be there for the next to read.
pub(super) fn glue(instances: usize, kinds: &[usize]) -> Result<String, std::fmt::Error> {
    let [mut imports, mut saves, mut restores, mut drops] = [const { String::new() }; 4];
    for instance in 0..instances {
        for (name, calls) in [("save", &mut saves), ("restore", &mut restores)] {
            write!(imports, r#"(import "" "{name}{instance}" (func ${name}{instance}))"#)?;
            write!(calls, "(call ${name}{instance})")?;
        }
    }
    for kind in kinds {
        write!(imports, r#"(import "" "drop{kind}" (func $drop{kind} (param i32)))"#)?;
        write!(
            drops,
            "(if (i32.eq (local.get $kind) (i32.const {kind})) (then (call $drop{kind} (local.get $handle)) (br $more)))"
        )?;
    }
    Ok(format!(
        r#"(module
  (import "" "table" (table 1 1 funcref))
  (import "" "note" (func $note (param i32 i32)))
  (import "" "next" (func $next (result i64)))
  (import "" "new" (func $new (param i32) (result i32)))
  (import "" "drop" (func $drop (param i32)))
  {imports}
  (elem (i32.const 0) $note)

  (func (export "save") {saves})

  (func (export "close") (param $handles i32) (local $handle i32) (local $kind i32) (local $next i64)
    ;; Once every free number is taken, all are live, and the last note of each gives its kind.
    (loop $fill
      (call $note (local.tee $handle (call $new (i32.const 0))) (i32.const -1))
      (br_if $fill (i32.le_u (local.get $handle) (local.get $handles))))
    (loop $more
      (if (i64.eqz (local.tee $next (call $next))) (then return))
      (local.set $handle (i32.wrap_i64 (local.get $next)))
      (local.set $kind (i32.wrap_i64 (i64.shr_u (local.get $next) (i64.const 32))))
      {drops}
      (call $drop (local.get $handle))
      (br $more)))

  (func (export "restore") (param $handles i32) (local $count i32)
    ;; These can all be dropped only if they are exactly the first numbers, so none of those was live.
    (loop $fill
      (if (i32.lt_u (local.get $count) (local.get $handles)) (then
        (drop (call $new (i32.const 0)))
        (local.set $count (i32.add (local.get $count) (i32.const 1)))
        (br $fill))))
    (loop $empty
      (if (local.get $count) (then
        (call $drop (local.get $count))
        (local.set $count (i32.sub (local.get $count) (i32.const 1)))
        (br $empty))))
    {restores}))"#
    ))
}
