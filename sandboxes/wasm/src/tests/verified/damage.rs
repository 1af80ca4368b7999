//! No damage to a file makes the verifier panic.

use berth_verify::Rule;
use object::{Object, ObjectSection};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::listing::Listing;
use crate::engine::{Isolation, Model};
use crate::tests::runner;

const COMPONENT: &str = r#"
    (component
      (core module $first (memory (export "memory") 1) (table (export "table") 1 funcref)
        (global (export "global") (mut i64) (i64.const 0)) (func (export "f") (param i32)))
      (core module $second
        (import "" "memory" (memory 1)) (import "" "table" (table 1 funcref))
        (import "" "global" (global (mut i64))) (import "" "f" (func $f (param i32)))
        (data $data "data") (elem $elements func $f)
        (func (export "g") (param i32)
          (global.set 0 (i64.load (local.get 0)))
          (memory.init $data (local.get 0) (i32.const 0) (local.get 0))
          (table.init $elements (local.get 0) (i32.const 0) (local.get 0))
          (call $f (memory.grow (local.get 0)))))
      (core instance $first (instantiate $first))
      (core instance (instantiate $second (with "" (instance $first)))))"#;

fn files() -> [Vec<u8>; 2] {
    let engine = super::engine(Isolation::Checks.config(Model::Plain), 4);
    let component = engine.precompile_component(&wat::parse_str(COMPONENT).unwrap()).unwrap();
    [Listing::of(Isolation::Checks).file, component]
}

#[test]
fn a_file_that_is_cut_short_is_rejected() {
    for file in files() {
        berth_verify::verify(&file, 0).unwrap();
        for length in (0..file.len()).step_by(61) {
            assert_eq!(berth_verify::verify(&file[..length], 0).unwrap_err().rule, Rule::Format);
        }
    }
}

#[test]
fn changed_bytes_get_a_verdict() {
    let cases = std::env::var("BERTH_DAMAGED_FILES").map_or(3000, |cases| cases.parse().unwrap());
    for file in files() {
        let elf = object::File::parse(&*file).unwrap();
        let sections = [".text", ".wasmtime.info", ".wasmtime.traps"].map(|name| {
            let (start, size) = elf.section_by_name(name).unwrap().file_range().unwrap();
            let [start, size] = [start, size].map(|number| usize::try_from(number).unwrap());
            // Most of the text is padding.
            (start, file[start..][..size].iter().rposition(|&byte| byte != 0).unwrap() + 1)
        });
        let parts = [&sections[..], &[(0, file.len())]].concat();
        let rejected = std::cell::Cell::new(0);
        let check = |((start, size), changes): ((usize, usize), Vec<(Index, u8)>)| {
            let mut damaged = file.clone();
            changes.into_iter().for_each(|(at, byte)| damaged[start + at.index(size)] = byte);
            rejected.update(|count| count + u32::from(berth_verify::verify(&damaged, 0).is_err()));
            Ok(())
        };
        runner(cases).run(&(select(parts), vec(any::<(Index, u8)>(), 1..4)), check).unwrap();
        assert!(rejected.get() > cases / 4, "the damage misses what is read");
    }
}
