//! Key-value entries in a backup: a path and then a value, each after its length in four bytes, little-endian.

use anyhow::Result;

use super::backup::Entries;

/// Hands `emit` each part of about `part_bytes`, numbered from 1.
pub(super) fn write(
    kv: Entries<'_>,
    part_bytes: usize,
    mut emit: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    let (mut part, mut parts) = (Vec::new(), 1);
    kv(&mut |path, value| {
        for field in [path.as_bytes(), value] {
            part.extend(u32::try_from(field.len())?.to_le_bytes());
            part.extend_from_slice(field);
        }
        if part.len() >= part_bytes {
            emit(parts, &std::mem::take(&mut part))?;
            parts += 1;
        }
        Ok(())
    })?;
    if part.is_empty() { Ok(()) } else { emit(parts, &part) }
}

/// `None` if the part is damaged.
pub(super) fn read(mut part: &[u8]) -> Option<Vec<(&str, &[u8])>> {
    fn field<'a>(part: &mut &'a [u8]) -> Option<&'a [u8]> {
        let len = u32::from_le_bytes(part.split_off(..4)?.try_into().ok()?);
        part.split_off(..len as usize)
    }
    let mut entries = Vec::new();
    while !part.is_empty() {
        entries.push((str::from_utf8(field(&mut part)?).ok()?, field(&mut part)?));
    }
    Some(entries)
}
