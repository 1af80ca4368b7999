//! Finds a function's secrets in what its guests print.
//!
//! A tenant chooses both the secrets and the text, and this runs on a worker. So it looks for short
//! pieces, at a small fixed cost for each byte, where a general matcher has quadratic cases.

use std::borrow::Cow;

const PIECE: usize = size_of::<u128>();
/// Hiding anything shorter would make a log unreadable, and show the secret by its gaps.
const SHORTEST: usize = 4;
const STARS: &str = "***";

/// Each piece as a number, in order, with a bit for the length of every piece that it begins with.
#[derive(Default)]
pub struct Mask(Vec<(u128, u32)>);

/// Pads with NULs, which no secret holds, so that numbers sort as their bytes do.
fn number(bytes: &[u8]) -> u128 {
    let mut padded = [0; PIECE];
    padded[..bytes.len().min(PIECE)].copy_from_slice(&bytes[..bytes.len().min(PIECE)]);
    u128::from_be_bytes(padded)
}

/// A bit for each length up to that of what the two begin with alike.
fn shared_lengths(one: u128, other: u128) -> u32 {
    (2 << ((one ^ other).leading_zeros() / 8)) - 1
}

impl Mask {
    /// The log takes output a line at a time, so each line of a secret is looked for by itself.
    pub fn new<'a>(secrets: impl Iterator<Item = &'a str>) -> Self {
        let mut pieces = Vec::new();
        for line in secrets.flat_map(str::lines).map(|line| line.trim().as_bytes()) {
            pieces.extend(line.chunks_exact(PIECE).chain(line.rchunks(PIECE).next()));
        }
        pieces.retain(|piece| piece.len() >= SHORTEST);
        pieces.sort_unstable();
        let mut last = (0, 0);
        let entry = |piece: &[u8]| {
            last =
                (number(piece), last.1 & shared_lengths(last.0, number(piece)) | 1 << piece.len());
            last
        };
        Self(pieces.into_iter().map(entry).collect())
    }

    /// The length of the longest piece that `text` begins with, or zero.
    fn longest(&self, text: &[u8]) -> usize {
        let text = number(text);
        // Whatever the text begins with, the last piece that is not above it begins with too.
        let nearest = self.0[..self.0.partition_point(|(piece, _)| *piece <= text)].last();
        let lengths = nearest.map_or(0, |(piece, lengths)| lengths & shared_lengths(*piece, text));
        lengths.checked_ilog2().unwrap_or(0) as usize
    }

    /// Puts stars for the secrets in `text`. If it was `cut` short, its end goes too, since that may
    /// be the beginning of one.
    pub fn hide<'a>(&self, text: &'a str, cut: bool) -> Cow<'a, str> {
        if self.0.is_empty() {
            return text.into();
        }
        let end = text.len().saturating_sub(if cut { PIECE } else { 0 });
        let (mut shown, mut hidden_until, mut hiding) = (String::with_capacity(end), 0, false);
        for (start, letter) in text.char_indices().take_while(|(start, _)| *start < end) {
            for at in start..start + letter.len_utf8() {
                match self.longest(&text.as_bytes()[at..]) {
                    0 => {}
                    len => hidden_until = hidden_until.max(at + len),
                }
            }
            match (std::mem::replace(&mut hiding, start < hidden_until), hiding) {
                (_, false) => shown.push(letter),
                (false, true) => shown.push_str(STARS),
                (true, true) => {}
            }
        }
        shown.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_when_they_overlap_span_lines_or_are_cut() {
        let long = "postgres://user:0123456789abcdé@db.example.com/shop";
        let mask = Mask::new(
            ["hunt", "hunt!", "hunter2", "ter2000", "first line\r\n  sécond\n", "on", long]
                .into_iter(),
        );
        for (text, cut, shown) in [
            ("postgres is on", false, "postgres is on"),
            ("x hunter2 y hunts", false, "x *** y ***s"),
            ("hunter2000!", false, "***!"),
            (&format!("<{long}>"), false, "<***>"),
            ("KEY=first line", false, "KEY=***"),
            ("  sécond", false, "  ***"),
            (&format!("it was cut: {}", &long[..15]), true, "it was cut:"),
            (&format!("it was cut: {}", &long[..40]), true, "it was cut: ***"),
        ] {
            assert_eq!(mask.hide(text, cut), shown);
        }
    }
}
