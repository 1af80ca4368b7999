//! What a tenant leaves everywhere, and no other may see. The probe's `marks.rs` reads the same form.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const MOST: u32 = 99_999;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker(u32);

impl Marker {
    pub fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Self(NEXT.fetch_add(1, Relaxed) % MOST)
    }

    /// One in `bytes` that is not among `own`.
    pub fn foreign(bytes: &[u8], own: &[Self]) -> Option<Self> {
        let read = |rest: &[u8]| {
            let text = str::from_utf8(rest.strip_prefix(b"mark")?.get(..11)?).ok()?;
            let marker = Self(text.get(..5)?.parse().ok()?);
            marker.to_string().ends_with(text).then_some(marker)
        };
        bytes
            .split(|&byte| byte == b'@')
            .skip(1)
            .filter_map(read)
            .find(|found| !own.contains(found))
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "@mark{:05}-{:05}", self.0, MOST - self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_anothers_whole_marker_is_foreign() {
        let (own, other) = (Marker(17), Marker(18));
        let find = |text: String| Marker::foreign(text.as_bytes(), &[own]);
        assert_eq!(find(format!("a{own}@{other}b")), Some(other));
        assert_eq!(find(format!("{own} @mark00018-99982 @mark00018")), None);
    }
}
