//! Code that neither the examples nor `wasm-smith` lead to is accepted too.

use super::{EXTENSIONS, LAYOUTS, verdict};

fn assert_accepted(text: &str) {
    let wasm = wat::parse_str(text).unwrap();
    for generation in [0, EXTENSIONS.len()] {
        for layout in LAYOUTS {
            let verdict = verdict(layout, generation, &wasm).expect("a deploy would refuse it");
            verdict
                .unwrap_or_else(|rejection| panic!("{rejection}, for {layout:?} in {text:.300}"));
        }
    }
}

#[test]
fn arguments_and_results_on_the_stack_in_every_kind_of_call() {
    let types = "i32 f32 funcref i64 v128 f64 ".repeat(5);
    let all: String = (0..30).map(|index| format!("(local.get {index})")).collect();
    let locals: String = types.split_whitespace().map(|ty| format!("(local {ty})")).collect();
    let calls =
        ["call $echo", "call $host", "call_indirect (type $wide) (i32.const 0)"].map(|call| {
            let (call, index) = call.split_at(call.find("(i32").unwrap_or(call.len()));
            format!(
                "(func (result {types}) {locals} ({call} ({call} {all} {index}) {index}))
             (func (result {types}) {locals} (return_{call} {all} {index}))
             (func (param {types} {types}) (result {types}) (return_{call} {all} {index}))"
            )
        });
    assert_accepted(&format!(
        r#"(module
             (type $wide (func (param {types}) (result {types})))
             (import "" "" (func $host (type $wide)))
             (table 1 funcref)
             (func $echo (type $wide) {all})
             {})"#,
        calls.concat()
    ));
}

#[test]
fn frames_that_need_probes() {
    for count in [300, 2500] {
        let loads: String =
            (0..count).map(|index| format!("(v128.load (i32.const {index}))")).collect();
        let sums = "(i32x4.add)".repeat(count - 1);
        assert_accepted(&format!(
            "(module (memory 1) (func $f) (func (result v128) {loads} (call $f) {sums}))"
        ));
    }
}

#[test]
fn operations_on_whole_tables() {
    let operands = ["(local.get 0)", "(i32.const 0)", "(i32.const 1)", "(table.size 0)"];
    let mut functions = String::new();
    for at in operands {
        for count in operands.map(|count| count.replace("get 0", "get 1")) {
            for operation in [
                format!("(table.fill 0 {at} (ref.func 0) {count})"),
                format!("(table.copy 0 1 {at} (local.get 2) {count})"),
                format!("(table.copy 1 1 (local.get 2) {at} {count})"),
                format!("(table.init 0 $kept {at} (local.get 2) {count}) (elem.drop $kept)"),
                format!("(table.init 1 $gone (local.get 2) {at} {count})"),
                format!("(drop (table.grow 0 (table.get 1 {at}) {count}))"),
            ] {
                functions += &format!("(func (param i32 i32 i32) {operation})");
            }
        }
    }
    assert_accepted(&format!(
        "(module (table 2 funcref) (table 3 3 funcref) (elem $kept func 0 0) (elem $gone declare func 0) {functions})"
    ));
}

/// The compiler turns such a bounds check into a test of whatever the index was computed from.
#[test]
fn indices_where_only_zero_is_in_bounds() {
    let unary = ["eqz", "clz", "ctz", "popcnt", "extend8_s", "extend16_s"]
        .map(|op| format!("(i32.{op} (local.get 0))"));
    let binary = "add sub mul and or xor shl shr_u shr_s rotl rotr eq ne lt_s lt_u gt_s ge_u";
    let binary = binary.split(' ').flat_map(|op| {
        ["(local.get 1)", "(i32.const 3)"].map(|other| format!("(i32.{op} (local.get 0) {other})"))
    });
    let others = [
        "(select (i32.const 5) (i32.const 0) (local.get 0))",
        "(select (i32.const -1) (i32.const 0) (local.get 0))",
        "(f32.ne (local.get 2) (f32.const 1))",
        "(f32.eq (local.get 2) (f32.const 1))",
        "(f32.lt (local.get 2) (f32.const 1))",
        "(i32.ctz (i32.ge_s (local.get 0) (i32.const 0)))",
        "(i32.clz (i32.extend8_s (local.get 0)))",
        "(i32.extend16_s (i32.load8_s (local.get 0)))",
        "(i32.popcnt (i32.load8_s (local.get 0)))",
        "(i32.shl (i32.lt_u (local.get 0) (local.get 1)) (i32.const 26))",
        "(i16x8.all_true (i32x4.splat (local.get 0)))",
    ];
    for index in unary.into_iter().chain(binary).chain(others.map(String::from)) {
        assert_accepted(&format!(
            "(module (; {index} ;) (memory 1 1) (memory 1) (table 1 1 funcref)
               (func (param i32 i32 f32) (call_indirect {index}))
               (func (param i32 i32 f32) (result i32) (i32.load offset=65532 {index}))
               (func (param i32 i32 f32) (result i32) (i32.load8_u 1 offset=0xffffffff {index})))"
        ));
    }
}
