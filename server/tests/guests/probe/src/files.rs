//! Runs a script of file operations.

use std::io;

use crate::abi::disk;
use crate::abi::exchange::read_body;
use crate::call::Call;

pub const PIECE: usize = 64 * 1024;

/// Does the operation on each line of the request's body, and answers a line for each: `ok`,
/// `ok VALUE` or `error ERRNO`. A line that it does not understand traps.
pub async fn run_script(call: Call) {
    let mut script = Vec::new();
    read_body(&call.request, async |bytes| script.extend_from_slice(bytes)).await;
    let script = String::from_utf8(script).expect("a script in UTF-8");
    let mut held = Vec::new();
    let mut answers = String::new();
    for line in script.lines().filter(|line| !line.is_empty()) {
        // The last argument runs to the end of the line, so a text may have spaces in it.
        let mut words = line.splitn(3, ' ');
        let words = [(); 3].map(|()| words.next().unwrap_or_default());
        answers += &answer(disk::run(words, &mut held).await);
    }
    call.reply(&answers).await;
}

fn answer(result: io::Result<String>) -> String {
    match result {
        Ok(value) if value.is_empty() => "ok\n".into(),
        Ok(value) => format!("ok {}\n", value.replace('\n', "\\n")),
        Err(error) => match error.raw_os_error() {
            Some(number) => format!("error {number}\n"),
            None => format!("error {:?}\n", error.kind()),
        },
    }
}

pub fn number(word: &str) -> u64 {
    word.parse().unwrap_or_else(|_| panic!("bad number {word}"))
}
