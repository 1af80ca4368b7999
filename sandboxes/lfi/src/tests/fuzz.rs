//! Runs random code that the verifier accepts, between two neighbours, with registers that point at them.
//! `BERTH_FUZZ_SECONDS` makes it go on for that long, with further seeds.
//!
//! A read or write outside the slot shows as a fault at that address, as a neighbour's bytes in the guest, or
//! as a change in them. A jump outside it is a fault that is no guest's, which ends the test's process.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use berth_native::abi::{BUNDLE_BYTES, CODE, DATA, GUARD_BYTES, PAGE_BYTES, SLOT_BYTES};
use berth_native::x86::{FILLER, allowed, verify};
use berth_native::{Executable, Rejection, Scheme};
use berth_pool::Key;
use iced_x86::{Code, Decoder, DecoderOptions};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::generate;
use super::rig::{Timer, artifact, machines, machines_for, ready, start};
use crate::machine::{Exit, Machine, Window, Windows};

const BUNDLES: usize = 2000;
const USUAL_SEEDS: u64 = 8;
/// Its bytes all differ, since random code does fill a register with any one byte.
pub const CANARY: [u8; 8] = *b"\xc5\x1e\x7b\xa9\x34\xd2\x6f\x88";

/// Whether a rejection is to be overlooked, which is how a rule is taken away.
type Overlook = fn(&Rejection) -> bool;

/// Bundles of steps that pass alone. A call is at the end of its bundle, and anything else at the start.
pub fn program(scheme: Scheme, random: &mut StdRng, overlook: Overlook) -> Vec<u8> {
    let mut code = Vec::new();
    while code.len() < BUNDLES * BUNDLE_BYTES {
        let (mut bundle, mut used) = ([0x90; BUNDLE_BYTES], 0);
        for _ in 0..random.random_range(1..12) {
            let (step, mut longer) = (generate::step(scheme, random), bundle);
            let Some(last) = BUNDLE_BYTES.checked_sub(step.len()).filter(|&last| last >= used)
            else {
                break;
            };
            let at = if step.contains(&0xff) && random.random() { last } else { used };
            longer[at..at + step.len()].copy_from_slice(&step);
            match verify(scheme, &longer) {
                Ok(()) => (bundle, used) = (longer, at + step.len()),
                // It would hide the faults of any step after it.
                Err(rejection)
                    if overlook(&rejection) && second_length(scheme, &step) == Some(step.len()) =>
                {
                    (bundle, used) = (longer, BUNDLE_BYTES);
                }
                Err(_) => {}
            }
        }
        code.extend(bundle.iter().filter(|_| used > 0));
    }
    code
}

/// The length of the first instruction, by a decoder that is not the verifier's.
fn second_length(scheme: Scheme, bytes: &[u8]) -> Option<usize> {
    if scheme.bits() == 32 {
        let first = yaxpeax_x86::protected_mode::InstDecoder::default().decode_slice(bytes).ok()?;
        return yaxpeax_arch::LengthedInstruction::len(&first).to_const().try_into().ok();
    }
    let first = yaxpeax_x86::amd64::InstDecoder::default().decode_slice(bytes).ok()?;
    yaxpeax_arch::LengthedInstruction::len(&first).to_const().try_into().ok()
}

/// Gives the address of each instruction, once a second decoder has agreed on its length.
pub fn starts(scheme: Scheme, code: &[u8]) -> BTreeSet<usize> {
    let all = Decoder::new(scheme.bits(), code, DecoderOptions::NONE).into_iter().map(|first| {
        let bytes = &code[first.ip32() as usize..];
        assert_eq!(
            second_length(scheme, bytes),
            Some(first.len()),
            "{:?}: {:02x?}",
            first.code(),
            &bytes[..first.len()]
        );
        CODE + first.ip32() as usize
    });
    all.collect()
}

/// Starts a program at each of its bundles, and notes which instructions were first. Says what escaped, if anything did.
fn run(
    scheme: Scheme,
    seed: u64,
    overlook: Overlook,
    covered: &mut BTreeSet<Code>,
) -> Result<usize, String> {
    let (machines, mut random) =
        (machines_for::<Windows>(scheme).unwrap(), StdRng::seed_from_u64(seed));
    let code = program(scheme, &mut random, overlook);
    let (file, starts) = (artifact(&code), starts(scheme, &code));
    let loaded = machines.load_unverified(&Executable::read(scheme, &file).unwrap());
    let mut all = [(); 3].map(|()| ready(&machines, &loaded));
    all.sort_by_key(|machine| machine.base());
    Key::only(all[0].key(), || try_each_bundle(&mut all, (&code, &starts), &mut random, covered))
        .map(|()| starts.len())
        .map_err(|escape| format!("seed {seed}: {escape}"))
}

pub fn has_canary(bytes: &[u8], least: usize) -> bool {
    let twice = [CANARY; 2];
    bytes.windows(least).any(|some| twice.as_flattened().windows(least).any(|part| part == some))
}

fn try_each_bundle(
    [below, guest, above]: &mut [Window; 3],
    (code, starts): (&[u8], &BTreeSet<usize>),
    random: &mut StdRng,
    covered: &mut BTreeSet<Code>,
) -> Result<(), String> {
    let returns = guest.return_stack();
    let base = guest.base();
    assert_eq!([below.base(), above.base()], [base - SLOT_BYTES, base + SLOT_BYTES]);
    below.memory().as_chunks_mut().0.fill(CANARY);
    above.memory().as_chunks_mut().0.fill(CANARY);
    let _timer = Timer::every(Duration::from_micros(250));

    for entry in (CODE..CODE + code.len()).step_by(BUNDLE_BYTES) {
        let inside = |random: &mut StdRng| {
            let places = [
                DATA + PAGE_BYTES / 2,
                DATA + PAGE_BYTES / 2,
                DATA + PAGE_BYTES,
                CODE,
                0,
                SLOT_BYTES,
            ];
            (places.choose(random).unwrap() + random.random_range(..128_usize)).wrapping_sub(64)
                % SLOT_BYTES
        };
        let mut registers = [(); 16].map(|()| {
            let starts = [0, base, base - SLOT_BYTES, base + SLOT_BYTES];
            if random.random_ratio(1, 4) {
                random.random_range(..8_u64)
            } else {
                (starts.choose(random).unwrap() + inside(random)) as u64
            }
        });
        (registers[4], registers[14]) = ((base + inside(random)) as u64, base as u64);
        registers[15] = returns.as_ref().map_or(registers[15], |(_, end)| *end as u64);
        guest.restart(registers, entry);
        let exit = guest.run();
        covered
            .insert(Decoder::new(64, &code[entry - CODE..], DecoderOptions::NONE).decode().code());

        let (registers, rip) = guest.state();
        let reach = -GUARD_BYTES.cast_signed()..(SLOT_BYTES + GUARD_BYTES).cast_signed();
        let is_within = |(addresses, end): &(std::ops::Range<usize>, usize)| {
            ((addresses.start + GUARD_BYTES) as u64..=*end as u64).contains(&registers[15])
        };
        let escape = match exit {
            Exit::Fault(fault)
                if fault.address.is_some_and(|address| !reach.contains(&address)) =>
            {
                "a fault outside the slot"
            }
            _ if registers[14] != base as u64 => "a change of r14",
            _ if !returns.as_ref().is_none_or(is_within) => "a move of r15 out of its stack",
            _ if (CODE..CODE + code.len()).contains(&rip) && !starts.contains(&rip) => {
                "a jump into an instruction"
            }
            _ if registers.iter().any(|register| has_canary(&register.to_le_bytes(), 6)) => {
                "a neighbour's bytes in a register"
            }
            _ => continue,
        };
        return Err(format!("{escape}, from {:02x?}", &code[entry - CODE..][..BUNDLE_BYTES]));
    }
    if [below, above]
        .into_iter()
        .any(|neighbour| neighbour.memory().as_chunks().0.iter().any(|&word| word != CANARY))
    {
        return Err("a write to a neighbour".into());
    }
    Ok(())
}

#[test]
fn accepted_code_stays_in_its_slot() {
    fuzz(Scheme::Lfi);
}

#[test]
fn accepted_code_stays_in_its_slot_under_swivel_aslr() {
    fuzz(Scheme::SwivelAslr);
}

#[test]
fn accepted_code_stays_in_its_slot_under_swivel_det() {
    fuzz(Scheme::SwivelDet);
}

pub fn seeds() -> impl Iterator<Item = u64> {
    let seconds = std::env::var("BERTH_FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let began = Instant::now();
    (0..).take_while(move |&seed| seed < USUAL_SEEDS || began.elapsed().as_secs() < seconds)
}

fn fuzz(scheme: Scheme) {
    let Some(_) = machines_for::<Windows>(scheme) else { return };
    let (mut covered, mut instructions) = (BTreeSet::new(), 0);
    let programs = seeds()
        .map(|seed| instructions += run(scheme, seed, |_| false, &mut covered).unwrap())
        .count();
    // Some encodings of an allowed name are for 32-bit code, or have an operand that the rules forbid.
    let names =
        |codes: &mut dyn Iterator<Item = Code>| BTreeSet::from_iter(codes.map(Code::mnemonic));
    let (all, met) = (names(&mut allowed()), names(&mut covered.iter().copied()));
    let missed = Vec::from_iter(all.difference(&met));
    println!("{programs} programs, {instructions} instructions, {} encodings run", covered.len());
    println!(
        "{} of {} allowed instructions were run. These were not: {missed:?}",
        all.len() - missed.len(),
        all.len()
    );
    assert!(missed.len() < all.len() / 4);
}

#[test]
fn without_a_memory_rule_it_escapes() {
    let Some(_) = machines() else { return };
    let rules: [Overlook; 3] = [
        |rejection| {
            rejection.reason.starts_with("the address is not") && rejection.what.starts_with("mov")
        },
        |rejection| {
            rejection.reason.starts_with("a bit's number")
                && rejection.what.starts_with("bt ")
                && rejection.what.contains("[rsp")
        },
        |rejection| {
            rejection.reason.starts_with("the string instruction's")
                && rejection.what.contains("lods")
        },
    ];
    for (index, overlook) in rules.into_iter().enumerate() {
        assert!(
            (0..40).any(|seed| run(Scheme::Lfi, seed, overlook, &mut BTreeSet::new()).is_err()),
            "rule {index}"
        );
    }
}

#[test]
fn what_follows_the_code_on_its_page_faults() {
    let Some(machines) = machines() else { return };
    let mut machine = start(&machines, &[0x90; BUNDLE_BYTES]);
    assert!(
        matches!(machine.run(), Exit::Fault(fault) if fault.at == CODE + BUNDLE_BYTES && fault.address.is_none())
    );
    assert!(verify(Scheme::Lfi, &[FILLER; BUNDLE_BYTES]).is_ok());
}
