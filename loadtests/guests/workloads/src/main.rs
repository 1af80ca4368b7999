//! Runs the workload natively, and writes its input and the right answer to the two files named.
//! Given only one file, it prints the answer to that input. As a CGI script, it answers the request.

use std::io::{Read, Write};
use std::{env, fs, io};

use workloads::{CHOSEN, Result};

fn main() -> Result<()> {
    match &env::args_os().skip(1).collect::<Vec<_>>()[..] {
        _ if cfg!(target_os = "wasi") => {
            let mut input = Vec::new();
            io::stdin().read_to_end(&mut input)?;
            let head = format!("Content-Type: {}\n\n", CHOSEN.content_type);
            io::stdout().write_all(&[head.into_bytes(), (CHOSEN.run)(&input)?].concat())?;
        }
        [input] => io::stdout().write_all(&(CHOSEN.run)(&fs::read(input)?)?)?,
        [input_path, answer_path] => {
            let input = (CHOSEN.input)();
            fs::write(answer_path, (CHOSEN.run)(&input)?)?;
            fs::write(input_path, input)?;
        }
        _ => return Err("usage: workloads INPUT [ANSWER]".into()),
    }
    Ok(())
}
