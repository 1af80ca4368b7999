//! Packs a folder of assets for a deploy.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{Builder, EntryType, Header};

/// The archive at `path`, or a new one of the folder there.
pub(super) fn archive(path: &Path) -> Result<File> {
    if !path.is_dir() {
        return File::open(path)
            .with_context(|| format!("cannot read the assets {}", path.display()));
    }
    let mut builder = Builder::new(GzEncoder::new(tempfile::tempfile()?, Compression::fast()));
    add_contents(&mut builder, path, Path::new(""))?;
    let mut file = builder.into_inner()?.finish()?;
    file.rewind()?;
    Ok(file)
}

/// In order and without owners, so that a folder that has not changed gives the same digest. Links stay
/// links, for the server to judge: following one could upload a file that was never meant to leave.
fn add_contents(builder: &mut Builder<impl Write>, root: &Path, folder: &Path) -> Result<()> {
    let unreadable = |path: &Path| format!("cannot read {}", root.join(path).display());
    let entries = fs::read_dir(root.join(folder)).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.with_context(|| unreadable(folder))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let name = folder.join(entry.file_name());
        if add(builder, &entry, &name).with_context(|| unreadable(&name))? == EntryType::Directory {
            add_contents(builder, root, &name)?;
        }
    }
    Ok(())
}

fn add(builder: &mut Builder<impl Write>, entry: &fs::DirEntry, name: &Path) -> Result<EntryType> {
    let (found, mut header) = (entry.metadata()?, Header::new_gnu());
    header.set_mode(0o755);
    header.set_size(0);
    if found.is_dir() {
        header.set_entry_type(EntryType::Directory);
        builder.append_data(&mut header, name, std::io::empty())?;
    } else if found.is_symlink() {
        header.set_entry_type(EntryType::Symlink);
        builder.append_link(&mut header, name, fs::read_link(entry.path())?)?;
    } else if found.is_file() {
        header.set_size(found.len());
        header.set_mtime(found.mtime().try_into().unwrap_or(0));
        builder.append_data(
            &mut header,
            name,
            std::io::Read::take(File::open(entry.path())?, found.len()),
        )?;
    } else {
        bail!("it is not a file, a folder or a link");
    }
    Ok(header.entry_type())
}
