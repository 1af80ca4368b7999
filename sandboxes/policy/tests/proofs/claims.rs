//! What is proved, each with the broken predicates on which the same proof must fail.

use std::collections::BTreeSet;

use crate::compile::{SOURCE, mutant};
use crate::proof::{Cause, Verdict, prove};
use crate::signature::*;

/// Makes two tests of each claim. A mutant is the text to replace, and its replacement.
macro_rules! claims {
    ($($name:ident: $predicate:ident, $statement:literal, [$($from:literal => $to:literal,)+];)*) => {
        pub const PROVED: &[&Predicate] = &[$(&$predicate),*];

        $(mod $name {
            use super::*;

            #[test]
            fn is_proved() {
                assert_eq!(prove(SOURCE, &$predicate, $statement), Verdict::Proved);
            }

            #[test]
            fn is_refuted_for_each_mutant() {
                $(assert_refuted(&$predicate, $statement, $from, $to);)+
            }
        })*
    };
}

/// A trap would fail any proof, and so would show nothing about this statement.
fn assert_refuted(predicate: &Predicate, statement: &str, from: &str, to: &str) {
    match prove(&mutant(from, to), predicate, statement) {
        Verdict::Refuted(Cause::WrongAnswer, values) => println!("`{from}` as `{to}`: {values}"),
        other => panic!("`{from}` as `{to}` should give a wrong answer, but: {other:?}"),
    }
}

claims! {
    range_fits_equals_its_specification: RANGE_FITS,
    "(= answer (range-fits start len size))", [
        "u64::from(start) + u64::from(len)" => "u64::from(start.wrapping_add(len))",
        "<= size" => "< size",
    ];

    array_fits_equals_its_specification: ARRAY_FITS,
    "(= answer (array-fits start count stride size))", [
        "count.checked_mul(stride)" => "Some(count.wrapping_mul(stride))",
        "|len| range_fits(start, len, size)" => "|len| range_fits(0, len, size)",
    ];

    iovec_fits_equals_its_specification: IOVEC_FITS,
    "(= answer (iovec-fits start len before size))", [
        "before.checked_add(len)" => "Some(before.wrapping_add(len))",
        "u64::from(start) + u64::from(len)" => "u64::from(start.wrapping_add(len))",
    ];

    stays_beneath_equals_its_specification: STAYS_BENEATH,
    "(= answer (stays-beneath path))", [
        "(0 | 1, true) => {}" => "(0, true) => {}",
        "(2, true) => depth -= 1" => "(2, true) => {}",
        "path.first() != Some(&b'/') && " => "",
        " && !(len == 2 && dots && depth == 0)" => "",
    ];

    covers_equals_its_specification: COVERS,
    "(= answer (covers network prefix address))", [
        "u128::MAX.checked_shr(prefix).unwrap_or(0)" => "u128::MAX.wrapping_shr(prefix)",
        "prefix >= 96" => "prefix > 96",
    ];

    is_unicast_equals_its_specification: IS_UNICAST,
    "(= answer (is-unicast address))", [
        "!(address == 0" => "!(false",
        "[224, 0, 0, 0], 4" => "[224, 0, 0, 0], 5",
    ];

    is_public_equals_its_specification: IS_PUBLIC,
    "(= answer (is-public address))", [
        "[172, 16, 0, 0], 12" => "[172, 16, 0, 0], 16",
        "|| in_v6(address, [0x2002, 0], 16)" => "",
    ];

    reaches_admin_equals_its_specification: REACHES_ADMIN,
    "(= answer (reaches-admin address port admin admin_port))", [
        "admin == MAPPED || " => "",
        "unwrapped(address) == unwrapped(admin)" => "address == admin",
    ];

    may_connect_equals_its_specification: MAY_CONNECT,
    "(= answer (may-connect address port admin admin_port (= consented #b1)))", [
        "    is_unicast(address)\n" => "    true\n",
        "consented || is_public(address)" => "consented && is_public(address)",
    ];

    no_internal_address_is_allowed_without_consent: MAY_CONNECT,
    "(=> (and (= consented #b0) (is-internal address)) (not answer))", [
        "|| in_v4(address, [169, 254, 0, 0], 16)" => "",
        "MAPPED | address & 0xffff_ffff" => "MAPPED | address & 0x00ff_ffff | 1 << 24",
        "in_v6(address, [0x2000, 0], 3)" => "true",
    ];

    the_admin_address_is_never_allowed: MAY_CONNECT,
    "(=> (and (= port admin_port)
              (or (same-host address admin)
                  (= admin (_ bv0 128)) (= admin (mapped #x00000000))
                  (= address (_ bv0 128)) (= address (mapped #x00000000))))
         (not answer))", [
        "!reaches_admin(address, port, admin, admin_port)"
            => "(consented || !reaches_admin(address, port, admin, admin_port))",
        "admin == 0 || " => "",
        "!(address == 0" => "!(false",
    ];

    no_ipv6_range_covers_an_ipv4_address: COVERS,
    "(=> (and (is-v4 address) (not (is-v4-range network prefix))) (not answer))", [
        " && is_v4(address) == (is_v4(network) && prefix >= 96)" => "",
        " && prefix >= 96" => "",
    ];
}

/// The functions that other modules can call, whatever stands between `pub` and `fn`.
fn public_functions(source: &str) -> BTreeSet<&str> {
    let public = source.lines().filter(|line| line.trim_start().starts_with("pub"));
    public.filter_map(|line| line.split_once(" fn ")?.1.split(['(', '<']).next()).collect()
}

#[test]
fn every_public_predicate_has_a_proof() {
    assert_eq!(public_functions(SOURCE), PROVED.iter().map(|predicate| predicate.name).collect());
}

#[test]
fn a_new_predicate_is_noticed_however_it_is_declared() {
    let source = "pub fn a() {}\npub(crate) const fn b<T>() {}\nfn private() {}\n";
    assert_eq!(public_functions(source), BTreeSet::from(["a", "b"]));
}
