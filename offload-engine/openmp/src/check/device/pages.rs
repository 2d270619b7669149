//! Protecting the pages that kernels use, and reaching them through a second view that is always open.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;

use crate::check::protocol::{PAGE, length, overlap};

/// Each closed run of pages costs two of the process's limited mappings.
const MAX_RUNS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protection {
    Closed,
    ReadOnly,
    Open,
}

fn pointer(address: u64) -> *mut c_void {
    with_exposed_provenance_mut(address as usize)
}

/// `pages` must be of the heap, or of an image's variables.
pub(super) fn protect(pages: &Range<u64>, protection: Protection) -> io::Result<()> {
    let flags = match protection {
        Protection::Closed => libc::PROT_NONE,
        Protection::ReadOnly => libc::PROT_READ,
        Protection::Open => libc::PROT_READ | libc::PROT_WRITE,
    };
    // SAFETY: no Rust object lives there, and the handler deals with the faults that follow.
    match unsafe { libc::mprotect(pointer(pages.start), length(pages) as usize, flags) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The second view of some pages. It is never unmapped, since a thread may be stepping through it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Alias {
    distance: u64,
}

impl Alias {
    /// Maps `pages`, which are one shared mapping, a second time.
    pub(super) fn new(pages: &Range<u64>) -> io::Result<Self> {
        let size = length(pages);
        // SAFETY: with an old size of zero, this makes a new mapping and leaves the old one alone.
        let start =
            unsafe { libc::mremap(pointer(pages.start), 0, size as usize, libc::MREMAP_MAYMOVE) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let start = start.expose_provenance() as u64;
        protect(&(start..start + size), Protection::Open)?;
        Ok(Self { distance: start.wrapping_sub(pages.start) })
    }

    pub(super) fn of(self, address: u64) -> u64 {
        address.wrapping_add(self.distance)
    }

    /// The bytes must be within the pages that this was made for, here and in [`write`](Self::write).
    pub(super) fn read(self, address: u64, bytes: &mut [u8]) {
        // SAFETY: the view is mapped for good, and any bytes are valid.
        unsafe { pointer(self.of(address)).copy_to(bytes.as_mut_ptr().cast(), bytes.len()) }
    }

    pub(super) fn write(self, address: u64, bytes: &[u8]) {
        // SAFETY: the view is mapped for good, and no Rust object lives in it.
        unsafe { pointer(self.of(address)).copy_from(bytes.as_ptr().cast(), bytes.len()) }
    }
}

/// The protection of one block's pages, as the system has it.
#[derive(Debug)]
pub(super) struct Protected {
    pub(super) pages: Range<u64>,
    /// The runs of closed pages. They are sorted, and no two touch.
    closed: Vec<Range<u64>>,
    rest: Protection,
}

impl Protected {
    pub(super) fn new(pages: Range<u64>, all: Protection) -> Self {
        Self { pages, closed: Vec::new(), rest: all }
    }

    pub(super) fn at(&self, address: u64) -> Protection {
        self.run(address).map_or(self.rest, |_| Protection::Closed)
    }

    /// Closes the pages in `closed`, and gives the others `rest`. No page that stays closed is open
    /// in between. If they are too scattered, those that lie between them are closed too.
    pub(super) fn set(&mut self, mut closed: Vec<u64>, rest: Protection) -> io::Result<()> {
        closed.sort_unstable();
        let runs = closed.chunk_by(|one, next| next - one <= PAGE);
        let mut runs: Vec<_> = runs.map(|run| run[0]..run[run.len() - 1] + PAGE).collect();
        if runs.len() > MAX_RUNS {
            runs[0].end = runs[runs.len() - 1].end;
            runs.truncate(1);
        }
        let new = Self { pages: self.pages.clone(), closed: runs, rest };
        let differs = |(pages, protection): &(Range<u64>, Protection)| {
            self.segments().any(|(old, was)| was != *protection && !overlap(&old, pages).is_empty())
        };
        let changes: Vec<_> = new.segments().filter(differs).collect();
        *self = new;
        changes.iter().try_for_each(|(pages, protection)| protect(pages, *protection))
    }

    /// Gives `page` the protection of the rest, if that leaves few enough runs.
    pub(super) fn release(&mut self, page: u64) {
        if let Some(index) = self.run(page).filter(|_| self.closed.len() < MAX_RUNS)
            && protect(&(page..page + PAGE), self.rest).is_ok()
        {
            let Range { start, end } = self.closed[index];
            let parts = [start..page, page + PAGE..end].into_iter().filter(|it| !it.is_empty());
            self.closed.splice(index..=index, parts);
        }
    }

    /// Gives all pages one protection, whatever was set or failed to be set before. This needs no further mapping.
    pub(super) fn reset(&mut self, all: Protection) -> io::Result<()> {
        *self = Self::new(self.pages.clone(), all);
        protect(&self.pages, all)
    }

    fn run(&self, address: u64) -> Option<usize> {
        let index = self.closed.partition_point(|run| run.end <= address);
        self.closed.get(index)?.contains(&address).then_some(index)
    }

    fn segments(&self) -> impl Iterator<Item = (Range<u64>, Protection)> {
        let starts = std::iter::once(self.pages.start).chain(self.closed.iter().map(|it| it.end));
        let ends = self.closed.iter().map(|it| it.start).chain([self.pages.end]);
        let rest = starts.zip(ends).map(|(start, end)| (start..end, self.rest));
        let closed = self.closed.iter().map(|run| (run.clone(), Protection::Closed));
        closed.chain(rest).filter(|(pages, _)| !pages.is_empty())
    }
}
