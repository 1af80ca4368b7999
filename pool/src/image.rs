//! What a slot holds when it is handed out.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::param::page_size;

use crate::geometry::whole_pages;
use crate::sys::extent::Extent;
use crate::sys::sealed::Sealed;
use crate::{Claim, Error, Kernel};

/// An image with at most this many non-zero pages is copied into its slot. A mapping would cost a
/// descriptor per image and two of the process's 65,530 mappings per slot.
const MAX_COPIED_PAGES: usize = 16;

/// When descriptors or mappings are scarce, an image of up to this many is copied too.
const MAX_COPIED_PAGES_IN_NEED: usize = 512;

/// Whom a slot or stack is kept warm for. No two are ever equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner(u64);

impl Owner {
    /// An owner that has never existed before.
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// The initial length and contents of a memory.
pub struct Image {
    owner: Owner,
    len: usize,
    /// The offsets of the pages that are not all zeros, ascending.
    pages: Vec<usize>,
    store: Store,
    code: Option<(Sealed, [Claim; 2])>,
}

enum Store {
    /// Those pages, one after another.
    Copied(Vec<u8>),
    /// Everything from the first of those pages to the last.
    Mapped { file: Sealed, _claims: [Claim; 2] },
}

impl Image {
    /// Makes an image of `len` zeros overwritten by `segments`, each an offset and bytes, in order.
    pub fn new<'a>(
        kernel: &Kernel,
        len: usize,
        segments: impl IntoIterator<Item = (usize, &'a [u8])>,
    ) -> Result<Arc<Self>, Error> {
        Self::of_data(kernel, len, segments).map(Arc::new)
    }

    /// The same for a [window](crate::Layout::Windowed), in which `code` is executable. So is the rest of its
    /// last page, which has `filler`.
    pub fn with_code<'a>(
        kernel: &Kernel,
        len: usize,
        segments: impl IntoIterator<Item = (usize, &'a [u8])>,
        (code, filler): (&[u8], u8),
    ) -> Result<Arc<Self>, Error> {
        let (whole, claims) = (code.len().next_multiple_of(page_size()), kernel.image_file()?);
        let file = Sealed::new(whole, |file| {
            file.write_all_at(code, 0)?;
            file.write_all_at(&vec![filler; whole - code.len()], code.len() as u64)
        });
        let code = Some((file.map_err(Error::during("making an image"))?, claims));
        Ok(Arc::new(Self { code, ..Self::of_data(kernel, len, segments)? }))
    }

    fn of_data<'a>(
        kernel: &Kernel,
        len: usize,
        segments: impl IntoIterator<Item = (usize, &'a [u8])>,
    ) -> Result<Self, Error> {
        whole_pages(len)?;
        let contents = paginate(len, segments)?;
        let pages: Vec<usize> = contents.keys().copied().collect();
        let copied =
            if kernel.files_are_scarce() { MAX_COPIED_PAGES_IN_NEED } else { MAX_COPIED_PAGES };
        let store = match pages[..] {
            [first, .., last] if pages.len() > copied => {
                let claims = kernel.image_file()?;
                let file = Sealed::new(last + page_size() - first, |file| {
                    contents.iter().try_for_each(|(offset, page)| {
                        file.write_all_at(page, (offset - first) as u64)
                    })
                });
                Store::Mapped {
                    file: file.map_err(Error::during("making an image"))?,
                    _claims: claims,
                }
            }
            _ => Store::Copied(contents.into_values().flatten().collect()),
        };
        Ok(Self { owner: Owner::unique(), len, pages, store, code: None })
    }

    /// The most memory that an image of `segments` can come to hold. The holes in a mapped image are
    /// filled in as guests read them, and stay so.
    pub fn footprint(segments: &[(usize, &[u8])]) -> usize {
        let size = page_size();
        let runs = segments.iter().filter(|(_, bytes)| !bytes.is_empty());
        let runs = runs.map(|(offset, bytes)| offset / size..(offset + bytes.len()).div_ceil(size));
        let mut pages = BTreeSet::new();
        if runs.clone().flatten().all(|page| !pages.insert(page) || pages.len() <= MAX_COPIED_PAGES)
        {
            return pages.len() * size;
        }
        let (first, end) = (runs.clone().map(|run| run.start).min(), runs.map(|run| run.end).max());
        (end.unwrap_or(0) - first.unwrap_or(0)) * size
    }

    /// The memory's initial length in bytes.
    pub fn size(&self) -> usize {
        self.len
    }

    pub(crate) fn owner(&self) -> Owner {
        self.owner
    }

    /// Turns an extent that has no private pages into a copy of this image. After [`Error::Mappings`],
    /// it still has none.
    pub(crate) fn install(&self, extent: &mut Extent) -> Result<(), Error> {
        extent.set_code(self.code.as_ref().map(|(file, _)| (self.owner, file)))?;
        if extent.mapped_owner() == Some(self.owner) {
            return extent.resize(self.len);
        }
        extent.unmap()?;
        extent.occupy()?;
        let mapped = match &self.store {
            Store::Copied(_) => None,
            Store::Mapped { file, .. } => match extent.kernel().split_mapping() {
                Ok(mappings) => Some((file, mappings)),
                Err(_) if self.pages.len() <= MAX_COPIED_PAGES_IN_NEED => None,
                Err(error) => return Err(error),
            },
        };
        extent.resize(self.len)?;
        if let Some((file, mappings)) = mapped {
            return extent.map(self.owner, file, self.pages[0], mappings);
        }
        self.pages.iter().for_each(|&offset| self.restore(extent, offset..offset + page_size()));
        Ok(())
    }

    /// Gives the whole pages in `range` their initial contents.
    pub(crate) fn restore(&self, extent: &mut Extent, range: Range<usize>) {
        let size = page_size();
        let mut next = self.pages.partition_point(|&offset| offset < range.start);
        extent.with_bytes(range.clone(), |bytes| {
            for (offset, page) in range.step_by(size).zip(bytes.chunks_exact_mut(size)) {
                if self.pages.get(next) == Some(&offset) {
                    page.copy_from_slice(self.page(next));
                    next += 1;
                } else {
                    page.fill(0);
                }
            }
        });
    }

    /// Whether `page` is what the image has at `offset`.
    pub(crate) fn has_page(&self, offset: usize, page: &[u8]) -> bool {
        match self.pages.binary_search(&offset) {
            Ok(index) => page == self.page(index),
            Err(_) => page[0] == 0 && page[1..] == page[..page.len() - 1],
        }
    }

    /// The contents of `pages[index]`.
    fn page(&self, index: usize) -> &[u8] {
        let source = match &self.store {
            Store::Copied(bytes) => &bytes[index * page_size()..],
            Store::Mapped { file, .. } => &file.bytes()[self.pages[index] - self.pages[0]..],
        };
        &source[..page_size()]
    }
}

/// Applies `segments`, and returns the pages that end up with any non-zero byte.
fn paginate<'a>(
    len: usize,
    segments: impl IntoIterator<Item = (usize, &'a [u8])>,
) -> Result<BTreeMap<usize, Vec<u8>>, Error> {
    let size = page_size();
    let mut pages = BTreeMap::new();
    for (mut offset, mut bytes) in segments {
        let end = offset.saturating_add(bytes.len());
        if end > len {
            return Err(Error::TooLarge { wanted: end, capacity: len });
        }
        while !bytes.is_empty() {
            let within = offset % size;
            let (part, rest) = bytes.split_at(bytes.len().min(size - within));
            let page = pages.entry(offset - within).or_insert_with(|| vec![0; size]);
            page[within..within + part.len()].copy_from_slice(part);
            offset += part.len();
            bytes = rest;
        }
    }
    pages.retain(|_, page| page.iter().any(|&byte| byte != 0));
    Ok(pages)
}
