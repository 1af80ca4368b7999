//! What each descriptor permits, and how descriptors are numbered.

use crate::{Denied, Held, Intent, Table};

fn intent(flags: &str) -> Intent {
    let [read, write, create, exclusive, truncate, directory] =
        ['r', 'w', 'c', 'x', 't', 'd'].map(|flag| flags.contains(flag));
    Intent { read, write, create, exclusive, truncate, directory, follow: false }
}

fn open(from: &Held<u8>, flags: &str) -> Result<Held<u8>, Denied> {
    Ok(from.open(b"a", intent(flags))?.hold(from.inspect().subject() + 1, flags.contains('d')))
}

#[test]
fn a_file_has_just_the_rights_that_it_was_opened_with() {
    for (flags, rights) in
        [("", (true, false)), ("rc", (true, false)), ("w", (false, true)), ("rw", (true, true))]
    {
        let file = open(&Held::root(0, true), flags).unwrap();
        assert_eq!((file.read().is_ok(), file.write().is_ok()), rights, "{flags}");
        assert_eq!(file.touch().unwrap().subject(), &1);
    }
}

#[test]
fn nothing_changes_beneath_a_read_only_root_however_it_is_reached() {
    let root = Held::root(0, false);
    for directory in [open(&root, "d").unwrap(), root] {
        for flags in ["w", "c", "t"] {
            assert_eq!(open(&directory, flags).err(), Some(Denied::ReadOnly), "{flags}");
        }
        assert_eq!(directory.change(b"a").err(), Some(Denied::ReadOnly));
        assert_eq!(directory.touch().err(), Some(Denied::ReadOnly));
        assert_eq!(open(&directory, "r").unwrap().touch().err(), Some(Denied::ReadOnly));
        assert!(directory.list().is_ok() && directory.walk(b"a").is_ok());
    }
}

#[test]
fn a_file_is_not_a_directory_nor_a_directory_a_file() {
    let root = Held::root(0, true);
    let (file, directory) = (open(&root, "rw").unwrap(), open(&root, "rwd").unwrap());
    let errors =
        [file.list().err(), file.walk(b"a").err(), file.change(b"a").err(), open(&file, "").err()];
    assert_eq!(errors, [Some(Denied::NotDirectory); 4]);
    assert_eq!([directory.read().err(), directory.write().err()], [Some(Denied::Descriptor); 2]);
    assert_eq!(
        ["dc", "dx", "dt"].map(|flags| open(&root, flags).err()),
        [Some(Denied::Invalid); 3]
    );
}

#[test]
fn changing_and_opening_check_their_paths() {
    let root = Held::root(0, true);
    assert_eq!(root.change(b"a").unwrap().usage().0.as_str(), "a");
    assert_eq!(root.change(b"../a").err(), Some(Denied::Escapes));
    assert_eq!(root.open(b"../a", intent("r")).err(), Some(Denied::Escapes));
}

#[test]
fn a_table_gives_the_lowest_free_number_until_it_is_full() {
    let mut table = Table::new(['a', 'b', 'c'], 4);
    assert_eq!([table.remove(2), table.remove(0)], [Ok('c'), Ok('a')]);
    let numbers = ['d', 'e', 'f', 'g'].map(|entry| table.insert(entry));
    assert_eq!(numbers, [Ok(0), Ok(2), Ok(3), Err(Denied::TooMany)]);
    assert_eq!(table.get(2), Ok(&mut 'e'));
}

#[test]
fn a_closed_or_unknown_number_names_nothing() {
    let mut table = Table::new(['a'], 4);
    table.remove(0).unwrap();
    for number in [0, 1, u32::MAX] {
        assert_eq!(table.get(number), Err(Denied::Descriptor));
        assert_eq!(table.remove(number), Err(Denied::Descriptor));
    }
}
