//! Splits assembly into labels, directives and instructions.

#[derive(Clone, Copy)]
pub(super) enum Statement<'a> {
    Label(&'a str),
    /// Its name, and the rest.
    Directive(&'a str, &'a str),
    Instruction(&'a str),
}

pub(super) fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || "_.$".contains(letter) || !letter.is_ascii()
}

fn is_prefix(text: &str) -> bool {
    ["rep", "repz", "repe"].contains(&text.trim_matches([' ', '\t', '\n', ';']))
}

/// The pieces between line ends and semicolons, without comments.
fn pieces(text: &str) -> Vec<&str> {
    let (bytes, mut all, mut start, mut at) = (text.as_bytes(), Vec::new(), 0, 0);
    let past = |from: usize, end: &str| {
        text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
    };
    while at < bytes.len() {
        let next = match bytes[at..] {
            [b'"', ..] => {
                at += 1;
                while bytes.get(at).is_some_and(|&byte| byte != b'"') {
                    at += 1 + usize::from(bytes[at] == b'\\');
                }
                at += 1;
                continue;
            }
            // A prefix may be a statement of its own.
            [b'\n' | b';', ..] if is_prefix(&text[start..at]) => None,
            [b'\n' | b';', ..] => Some(at + 1),
            [b'#', ..] => Some(past(at, "\n")),
            [b'/', b'*', ..] => Some(past(at, "*/")),
            _ => None,
        };
        if let Some(next) = next {
            all.push(&text[start..at]);
            start = next;
        }
        at = next.unwrap_or(at + 1);
    }
    all.push(&text[start..]);
    all
}

pub(super) fn split(text: &str) -> Vec<Statement<'_>> {
    let mut all = Vec::new();
    for piece in pieces(text) {
        let mut rest = piece.trim();
        loop {
            let (word, after) =
                rest.split_at(rest.find(|letter| !is_in_name(letter)).unwrap_or(rest.len()));
            match after.trim_start().as_bytes() {
                _ if rest.is_empty() => {}
                [b':', ..] => {
                    all.push(Statement::Label(word));
                    rest = after.trim_start()[1..].trim_start();
                    continue;
                }
                [b'=', ..] => all.push(Statement::Directive(word, after.trim())),
                _ if word.starts_with('.') => all.push(Statement::Directive(word, after.trim())),
                _ => all.push(Statement::Instruction(rest)),
            }
            break;
        }
    }
    all
}
