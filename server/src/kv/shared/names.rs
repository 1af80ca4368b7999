//! A store and a key as one key of NATS, which allows few characters and matches only whole words.
//!
//! All is in hexadecimal. Each of a key's first bytes is a word, so that NATS can select by a prefix.

/// With the other words, that makes the 16 that NATS handles quickest.
const WORDS: usize = 12;

fn start(store: &str, bytes: &[u8]) -> String {
    let words = bytes.iter().take(WORDS).map(|byte| format!("{byte:02x}."));
    format!("{}.{}", hex::encode(store), String::from_iter(words))
}

pub(super) fn name(store: &str, key: &str) -> String {
    let rest = key.as_bytes().get(WORDS..).unwrap_or_default();
    format!("{}_{}", start(store, key.as_bytes()), hex::encode(rest))
}

/// Matches every key that begins with `prefix`, and if that is long, some others.
pub(super) fn filter(store: &str, prefix: &str) -> String {
    start(store, prefix.as_bytes()) + ">"
}

/// The store and the key.
pub(super) fn parse(name: &str) -> Option<(String, String)> {
    let text =
        |digits: &str| String::from_utf8(hex::decode(digits.replace(['.', '_'], "")).ok()?).ok();
    let (store, key) = name.split_once('.')?;
    text(store).zip(text(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_key_comes_back_and_matches_each_of_its_prefixes() {
        for key in
            ["a", "*", ">", "a b.c", "twelve bytes", "thirteen byte", "clé/ünïcode/😀/longer"]
        {
            let name = name("my.store", key);
            assert!(name.bytes().all(|byte| byte.is_ascii_hexdigit() || b"._".contains(&byte)));
            assert_eq!(parse(&name), Some(("my.store".into(), key.into())));
            for prefix in (0..=key.len()).filter_map(|end| key.get(..end)) {
                assert!(name.starts_with(filter("my.store", prefix).trim_end_matches('>')));
            }
        }
    }
}
