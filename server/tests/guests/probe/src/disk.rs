//! File operations through the standard library, as a tenant would make them.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::time::Duration;

use crate::files::{PIECE, number};

pub async fn run([operation, path, rest]: [&str; 3], held: &mut Vec<File>) -> io::Result<String> {
    Ok(match operation {
        "read" => String::from_utf8_lossy(&fs::read(path)?).trim_end_matches('\n').into(),
        "sum" => sum(path)?,
        "size" => fs::metadata(path)?.len().to_string(),
        "list" => list(path)?,
        "readlink" => fs::read_link(path)?.to_string_lossy().into(),
        "hold" => {
            let before = held.len();
            held.extend((0..number(rest)).map_while(|_| File::open(path).ok()));
            (held.len() - before).to_string()
        }
        _ => act(operation, path, rest).map(|()| String::new())?,
    })
}

/// The operations that have no value.
fn act(operation: &str, first: &str, second: &str) -> io::Result<()> {
    match operation {
        "write" => fs::write(first, second),
        "append" => {
            File::options().append(true).create(true).open(first)?.write_all(second.as_bytes())
        }
        "fill" => fill(first, number(second)),
        "resize" => File::options().write(true).open(first)?.set_len(number(second)),
        "mkdir" => fs::create_dir(first),
        "rmdir" => fs::remove_dir(first),
        "remove" => fs::remove_file(first),
        "rename" => fs::rename(first, second),
        "link" => fs::hard_link(first, second),
        #[expect(deprecated, reason = "its replacement for WASI is not stable")]
        "symlink" => fs::soft_link(first, second),
        "sleep" => {
            std::thread::sleep(Duration::from_millis(number(first)));
            Ok(())
        }
        _ => panic!("unknown operation {operation}"),
    }
}

/// Works in pieces, so that a file may be larger than the guest's memory.
fn sum(path: &str) -> io::Result<String> {
    let (mut file, mut piece) = (File::open(path)?, vec![0; PIECE]);
    let (mut length, mut sum) = (0u64, 0u64);
    while let read @ 1.. = file.read(&mut piece)? {
        length += read as u64;
        sum += piece[..read].iter().map(|&byte| u64::from(byte)).sum::<u64>();
    }
    Ok(format!("{length} {sum}"))
}

fn fill(path: &str, bytes: u64) -> io::Result<()> {
    let (mut file, piece) = (File::create(path)?, vec![1; PIECE]);
    let mut lengths = (0..bytes).step_by(PIECE).map(|done| (bytes - done).min(PIECE as u64));
    lengths.try_for_each(|length| file.write_all(&piece[..length as usize]))
}

fn list(path: &str) -> io::Result<String> {
    let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into()));
    let mut names = names.collect::<io::Result<Vec<String>>>()?;
    names.sort();
    Ok(names.join(","))
}
