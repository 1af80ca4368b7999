//! A directory can be read a little at a time, by the cookies in its entries.

use crate::rig::calls::{at, list, mkdir};
use crate::rig::words::{ASSETS, TMP};
use crate::rig::{Guest, Results, World};

/// The names in order of the alphabet. `each` is called as one is seen.
fn names(guest: &mut Guest<'_>, fd: u64, len: u64, each: fn(&mut Guest<'_>, &str)) -> Vec<String> {
    let (mut names, mut cookie) = (Vec::new(), 0);
    loop {
        let Results::Listing(used, entries) = guest.must(list(fd, len, cookie)).results else {
            panic!()
        };
        for entry in entries {
            each(guest, &entry.name);
            cookie = entry.next;
            names.push(entry.name);
        }
        if used < len {
            names.sort();
            return names;
        }
    }
}

#[test]
fn a_listing_in_pieces_has_every_name_once_even_as_they_are_removed() {
    let world = World::new();
    let mut guest = Guest::new(&world);
    assert_eq!(names(&mut guest, ASSETS, 30, |_, _| ()), [".", "..", "a", "b", "c", "d"]);
    let mut all = vec![".".to_owned(), "..".to_owned()];
    all.extend((0..500).map(|number| format!("{number:03}")));
    all[2..].iter().for_each(|name| drop(guest.must(mkdir(name))));
    for len in [27, 100, 4096, 1 << 16] {
        assert_eq!(names(&mut guest, TMP, len, |_, _| ()), all);
    }
    let remove = |guest: &mut Guest<'_>, name: &str| {
        if !name.starts_with('.') {
            guest.must(at("path_remove_directory", TMP, name));
        }
    };
    assert_eq!(names(&mut guest, TMP, 100, remove), all);
    assert_eq!(names(&mut guest, TMP, 100, |_, _| ()), all[..2]);
}
