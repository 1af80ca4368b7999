//! What commands print. Text from a guest, an artifact or a server never drives the terminal.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use comfy_table::{Table, presets};
use serde_json::Value;

/// Whoever reads the output has had enough, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub(super) struct Closed;

/// Controls, and the marks that reorder text or begin a line.
fn is_active(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, spelling: fn(char) -> String) -> String {
    let spell = |letter| {
        if is_active(letter) && !matches!(letter, '\n' | '\t') {
            spelling(letter)
        } else {
            letter.into()
        }
    };
    text.chars().map(spell).collect::<Vec<String>>().concat()
}

pub(super) fn printable(text: &str) -> String {
    escape(text, |letter| letter.escape_default().collect())
}

pub(super) fn print(text: &str) -> Result<()> {
    writeln!(io::stdout(), "{}", printable(text)).map_err(unwritten)
}

/// What a failure to write to standard output means.
pub(super) fn unwritten(error: io::Error) -> anyhow::Error {
    if error.kind() == io::ErrorKind::BrokenPipe { Closed.into() } else { error.into() }
}

pub(super) fn print_json(value: &Value) -> Result<()> {
    print(&escape(&value.to_string(), |letter| format!("\\u{:04x}", u32::from(letter))))
}

/// Says something beside the output, which a script does not capture.
pub(super) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// A value as it reads in a sentence or a cell.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "-".to_owned(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// A time without its milliseconds.
pub(super) fn time(value: &Value) -> String {
    let text = text(value);
    text.split_once('.').map_or(text.clone(), |(seconds, _)| format!("{seconds}Z"))
}

pub(super) fn size(bytes: &Value) -> String {
    indicatif::HumanBytes(bytes.as_u64().unwrap_or(0)).to_string()
}

/// Whether a command prints for people or for programs.
#[derive(Clone, Copy, clap::Args)]
pub(super) struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    pub fn report(self, value: &Value, sentence: &str) -> Result<()> {
        if self.json { print_json(value) } else { print(sentence) }
    }

    pub fn table<const N: usize>(
        self,
        items: Vec<Value>,
        head: [&str; N],
        row: impl Fn(&Value) -> [String; N],
    ) -> Result<()> {
        if self.json {
            return print_json(&items.into());
        }
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(head);
        table.add_rows(
            items
                .iter()
                .map(|item| row(item).map(|cell| printable(&cell).replace(['\n', '\t'], " "))),
        );
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        print(&table.trim_fmt())
    }
}

/// Asks before something is destroyed, if there is a person to ask.
pub(super) fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes || !io::stdin().is_terminal() {
        return Ok(());
    }
    write!(io::stderr(), "{question} This cannot be undone. [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(matches!(answer.trim(), "y" | "Y" | "yes"), "nothing was deleted");
    Ok(())
}
