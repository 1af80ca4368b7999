//! The loader believes no field of a file.

use berth_native::abi::{BUNDLE_BYTES, CODE, DATA, MAX_CODE_BYTES, MAX_DATA_BYTES, SLOT_BYTES};
use berth_native::{Executable, Rejection, Rule, Scheme, Verified};

use super::rig::artifact;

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
fn a_file_that_is_cut_short_is_refused() {
    let good = artifact(&[0x90; 64]);
    (0..good.len()).for_each(|length| assert!(verify(&good[..length]).is_err()));
}

/// With a table of symbols, whose one function is all of the code.
fn with_symbols(mut file: Vec<u8>) -> Vec<u8> {
    let (start, names) = (file.len(), u64::from_le_bytes(*b"\0main\0\0\0").try_into().unwrap());
    let words: [&[usize]; 4] = [
        &[0, 0, 0, 1 | 2 << 32, CODE, 64, names],
        &[0; 8],
        &[2 << 32, 0, 0, start, 48, 2, 8, 24],
        &[3 << 32, 0, 0, start + 48, 8, 0, 1, 0],
    ];
    file.extend(words.concat().into_iter().flat_map(usize::to_le_bytes));
    file[40..48].copy_from_slice(&(start + 56).to_le_bytes());
    file[58..64].copy_from_slice(&[64, 0, 3, 0, 2, 0]);
    file
}

#[test]
fn fuzz_elf() {
    let examples = [with_symbols(artifact(&[0x90; 64])), super::seg32::artifact(&[0x90; 64])];
    let symbol = verify(&examples[0]).unwrap().symbol(CODE.try_into().unwrap());
    assert_eq!(symbol.as_deref(), Some("main"));
    berth_fuzz::run(&examples, |file| {
        let passes = Scheme::ALL.map(|scheme| {
            let Ok(read) = Executable::read(scheme, file) else { return false };
            let (code, entry) = (read.code().len(), read.entry() as usize);
            assert!(code <= MAX_CODE_BYTES && read.data_bytes() <= scheme.max_data_bytes());
            assert!((CODE..CODE + code).contains(&entry) && entry.is_multiple_of(BUNDLE_BYTES));
            assert!(read.data().iter().all(|(at, bytes)| at + bytes.len() <= read.data_bytes()));
            assert!(read.functions() <= file.len());
            let symbol = read.symbol(read.entry()).unwrap_or_default();
            assert!(!symbol.contains(char::is_control));
            read.verify().map_err(|rejection| rejection.to_string()).is_ok()
        });
        passes.contains(&true)
    });
}
