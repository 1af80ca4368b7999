//! Which paths a guest can name, and how they split.

use crate::{Denied, Held, LinkTarget, MAX_PATH_BYTES, Path};

fn path(text: impl AsRef<[u8]>) -> Result<Path, Denied> {
    Held::root((), false).walk(text.as_ref()).map(|permit| permit.usage().0.clone())
}

#[test]
fn a_path_may_climb_only_as_far_as_it_has_descended() {
    for text in [".", "a/..", "a/b/../../c", "...", "..a", "a//b/"] {
        assert_eq!(path(text).unwrap().as_str(), text);
    }
    for text in ["/", "/a", "..", "./..", "../a", "a/../..", "a//../../a"] {
        assert_eq!(path(text), Err(Denied::Escapes), "{text}");
    }
}

#[test]
fn that_holds_for_paths_longer_than_those_proved() {
    let down_and_up = |down, up| path("a/".repeat(down) + &"../".repeat(up));
    assert!(down_and_up(200, 200).is_ok() && down_and_up(257, 2).is_ok());
    assert_eq!(down_and_up(200, 201), Err(Denied::Escapes));
}

#[test]
fn a_malformed_path_is_refused_with_its_reason() {
    assert_eq!(path(""), Err(Denied::Empty));
    assert_eq!(path("a\0b"), Err(Denied::Invalid));
    assert_eq!(path(b"\xff"), Err(Denied::Encoding));
    assert!(path("a".repeat(MAX_PATH_BYTES)).is_ok());
    assert_eq!(path("a".repeat(MAX_PATH_BYTES + 1)), Err(Denied::TooLong));
}

#[test]
fn a_path_splits_into_its_parent_and_one_name_that_never_climbs() {
    for (text, expected) in [
        ("a", (None, "a", false)),
        ("./", (None, ".", true)),
        ("a/b/c", (Some("a/b"), "c", false)),
        ("a//b//", (Some("a/"), "b", true)),
        ("a/..", (Some("a/.."), ".", false)),
        ("a/../", (Some("a/.."), ".", true)),
    ] {
        let path = path(text).unwrap();
        let (parent, leaf) = path.split();
        let parent = parent.as_ref().map(Path::as_str);
        assert_eq!((parent, leaf.as_str(), leaf.is_directory()), expected, "{text}");
    }
}

#[test]
fn a_link_may_climb_but_not_be_absolute() {
    assert_eq!(LinkTarget::check(b"../a").unwrap().as_str(), "../a");
    assert_eq!(LinkTarget::check(b"/a").err(), Some(Denied::Escapes));
}
