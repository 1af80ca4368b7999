//! The loader believes no field of a file.

use berth_native::abi::{CODE, DATA, MAX_DATA_BYTES, SLOT_BYTES};
use berth_native::{Rejection, Rule, Scheme, Verified};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::rig::{CODE_OFFSET, artifact};

const CODE_SEGMENT: usize = 64;
const DATA_SEGMENT: usize = 120;

fn verify(file: &[u8]) -> Result<Verified<'_>, Rejection> {
    crate::verify(Scheme::Lfi, file)
}

#[test]
fn each_wrong_field_is_named_with_its_offset() {
    let good = artifact(&[0x90; 64]);
    assert_eq!(verify(&good).unwrap().code().len(), 64);
    // Where the change is, its size and value, and the field that is blamed.
    for (at, size, value, field, offset) in [
        (0, 1, 0, "e_ident", 0),
        (4, 1, 1, "e_ident", 0),
        (5, 1, 2, "e_ident", 0),
        (7, 1, 0, "EI_OSABI", 7),
        (8, 1, 2, "EI_OSABI", 7),
        (16, 2, 3, "e_type", 16),
        (18, 2, 183, "e_machine", 18),
        (24, 8, CODE + 1, "e_entry", 24),
        (24, 8, CODE + 64, "e_entry", 24),
        (24, 8, CODE + SLOT_BYTES, "e_entry", 24),
        (32, 8, usize::MAX, "e_phoff", 32),
        (56, 2, 0xffff, "e_phnum", 56),
        (56, 2, 0, "e_entry", 24),
        (CODE_SEGMENT + 4, 4, 7, "p_flags", CODE_SEGMENT + 4),
        (CODE_SEGMENT + 8, 8, usize::MAX, "p_filesz", CODE_SEGMENT + 32),
        (CODE_SEGMENT + 16, 8, 0, "p_vaddr", CODE_SEGMENT + 16),
        (CODE_SEGMENT + 40, 8, 96, "p_memsz", CODE_SEGMENT + 40),
        (DATA_SEGMENT, 4, 3, "p_type", DATA_SEGMENT),
        (DATA_SEGMENT + 4, 4, 5, "p_vaddr", DATA_SEGMENT + 16),
        (DATA_SEGMENT + 16, 8, DATA - 1, "p_vaddr", DATA_SEGMENT + 16),
        (DATA_SEGMENT + 16, 8, usize::MAX, "p_vaddr", DATA_SEGMENT + 16),
        (DATA_SEGMENT + 40, 8, MAX_DATA_BYTES + 1, "p_vaddr", DATA_SEGMENT + 16),
        (DATA_SEGMENT + 40, 8, usize::MAX, "p_vaddr", DATA_SEGMENT + 16),
    ] {
        let mut file = good.clone();
        file[at..at + size].copy_from_slice(&value.to_le_bytes()[..size]);
        let rejection = verify(&file).err().unwrap_or_else(|| panic!("{value:#x} at {at} passes"));
        assert_eq!(
            (rejection.rule, &*rejection.what, rejection.offset as usize),
            (Rule::Format, field, offset)
        );
    }
}

#[test]
fn no_damage_causes_a_panic_or_a_segment_outside_the_slot() {
    let (good, mut random) = (artifact(&[0x90; 64]), StdRng::seed_from_u64(1));
    (0..good.len()).for_each(|length| assert!(verify(&good[..length]).is_err()));
    let mut passed = 0;
    for _ in 0..20_000 {
        let mut file = good.clone();
        for _ in 0..random.random_range(1..4) {
            file[random.random_range(..CODE_OFFSET + 8)] =
                [0, 0xff, random.random()][random.random_range(..3_usize)];
        }
        let Ok(verified) = verify(&file) else { continue };
        assert!(verified.data_bytes() <= MAX_DATA_BYTES);
        assert!(
            verified.data().iter().all(|(at, bytes)| at + bytes.len() <= verified.data_bytes())
        );
        passed += 1;
    }
    assert!((1000..19_000).contains(&passed), "{passed}");
}
