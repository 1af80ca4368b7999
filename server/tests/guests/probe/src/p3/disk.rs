//! File operations through `wasi:filesystem` 0.3, with the error numbers of preview 1.

use std::io;
use std::time::Duration;

use wasip3::filesystem::preopens::get_directories;
use wasip3::filesystem::types::{Descriptor, DescriptorFlags, ErrorCode, OpenFlags, PathFlags};
use wasip3::wit_stream;

use super::exchange::read_all;
use super::host::sleep;
use crate::files::{PIECE, number};

const FOLLOW: PathFlags = PathFlags::SYMLINK_FOLLOW;

pub async fn run(words: [&str; 3], held: &mut Vec<Descriptor>) -> io::Result<String> {
    answer(words, held).await.map_err(|code| {
        io::Error::from_raw_os_error(match code {
            ErrorCode::Quota => 19,
            ErrorCode::NoEntry => 44,
            ErrorCode::NotEmpty => 55,
            ErrorCode::NotPermitted => 63,
            ErrorCode::ReadOnly => 69,
            other => panic!("no test expects {other:?}"),
        })
    })
}

/// The preopened folder that has `path`, and the rest of the path.
fn place(path: &str) -> Result<(Descriptor, String), ErrorCode> {
    let mut folders = get_directories().into_iter();
    let found = folders
        .find_map(|(folder, name)| Some((folder, format!(".{}", path.strip_prefix(&name)?))));
    found.ok_or(ErrorCode::NoEntry)
}

pub async fn open(
    path: &str,
    how: OpenFlags,
    access: DescriptorFlags,
) -> Result<Descriptor, ErrorCode> {
    let (folder, rest) = place(path)?;
    folder.open_at(FOLLOW, rest, how, access).await
}

pub async fn open_to_read(path: &str) -> Result<Descriptor, ErrorCode> {
    open(path, OpenFlags::empty(), DescriptorFlags::READ).await
}

async fn read(path: &str, each: impl AsyncFnMut(&[u8])) -> Result<(), ErrorCode> {
    let (stream, ending) = open_to_read(path).await?.read_via_stream(0);
    read_all(stream, each).await;
    ending.await
}

/// Writes the pieces at `offset`, or with none at the end.
pub async fn write(
    file: &Descriptor,
    offset: Option<u64>,
    pieces: impl IntoIterator<Item = Vec<u8>>,
) -> Result<(), ErrorCode> {
    let (mut writer, data) = wit_stream::new();
    let ending = match offset {
        Some(offset) => file.write_via_stream(data, offset),
        None => file.append_via_stream(data),
    };
    for piece in pieces {
        writer.write_all(piece).await;
    }
    drop(writer);
    ending.await
}

async fn answer(
    [operation, path, rest]: [&str; 3],
    held: &mut Vec<Descriptor>,
) -> Result<String, ErrorCode> {
    Ok(match operation {
        "read" => {
            let mut all = Vec::new();
            read(path, async |bytes| all.extend_from_slice(bytes)).await?;
            String::from_utf8_lossy(&all).trim_end_matches('\n').into()
        }
        "sum" => {
            let (mut length, mut sum) = (0, 0);
            let add = async |bytes: &[u8]| {
                length += bytes.len();
                sum += bytes.iter().map(|&byte| u64::from(byte)).sum::<u64>();
            };
            read(path, add).await?;
            format!("{length} {sum}")
        }
        "size" => {
            let (folder, rest) = place(path)?;
            folder.stat_at(FOLLOW, rest).await?.size.to_string()
        }
        "list" => {
            let (entries, ending) = open_to_read(path).await?.read_directory();
            let mut names: Vec<_> =
                entries.collect().await.into_iter().map(|entry| entry.name).collect();
            names.sort();
            ending.await.map(|()| names.join(","))?
        }
        "readlink" => {
            let (folder, rest) = place(path)?;
            folder.readlink_at(rest).await?
        }
        "hold" => {
            let before = held.len();
            while held.len() - before < number(rest) as usize
                && let Ok(file) = open_to_read(path).await
            {
                held.push(file);
            }
            (held.len() - before).to_string()
        }
        "sleep" => {
            sleep(Duration::from_millis(number(path))).await;
            String::new()
        }
        _ => act(operation, path, rest).await.map(|()| String::new())?,
    })
}

/// The operations that change something.
async fn act(operation: &str, first: &str, second: &str) -> Result<(), ErrorCode> {
    let opened = async |how| open(first, how, DescriptorFlags::WRITE).await;
    let anew = OpenFlags::CREATE | OpenFlags::TRUNCATE;
    match (operation, place(first), place(second)) {
        ("write", ..) => write(&opened(anew).await?, Some(0), [second.into()]).await,
        ("append", ..) => write(&opened(OpenFlags::CREATE).await?, None, [second.into()]).await,
        ("fill", ..) => {
            let bytes = number(second) as usize;
            let pieces = (0..bytes).step_by(PIECE).map(|done| vec![1; PIECE.min(bytes - done)]);
            write(&opened(anew).await?, Some(0), pieces).await
        }
        ("resize", ..) => opened(OpenFlags::empty()).await?.set_size(number(second)).await,
        ("mkdir", Ok((folder, path)), _) => folder.create_directory_at(path).await,
        ("rmdir", Ok((folder, path)), _) => folder.remove_directory_at(path).await,
        ("remove", Ok((folder, path)), _) => folder.unlink_file_at(path).await,
        ("rename", Ok((folder, path)), Ok((to, name))) => folder.rename_at(path, &to, name).await,
        ("link", Ok((folder, path)), Ok((to, name))) => {
            folder.link_at(PathFlags::empty(), path, &to, name).await
        }
        ("symlink", _, Ok((folder, path))) => folder.symlink_at(first.into(), path).await,
        _ => panic!("unknown operation {operation}"),
    }
}
