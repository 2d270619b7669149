//! Marks of the kernels that are running, in a file that outlasts their process however it ends.
//!
//! Each process appends pages to the file and maps them. A word is zero, or the identity of the
//! omission that the command reports if the word is never cleared.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::MmapOptions;
use offlane_channel::{PAGE, check_file_size, fork_count};

/// A kernel that has begun. Dropping this says that it has been checked to its end.
#[derive(Debug)]
#[must_use]
pub struct Running {
    /// `None` if there was no room for a mark.
    word: Option<&'static AtomicU64>,
    /// A forked child shares the word, and must leave it alone.
    forks: u32,
}

/// The words of one process.
#[derive(Debug, Default)]
pub(super) struct Marks {
    words: Vec<&'static AtomicU64>,
}

impl Marks {
    /// Stores `identity`, which is not zero, in a free word of the file at `path`.
    pub(super) fn set(&mut self, path: &Path, identity: u64) -> io::Result<Running> {
        let free = self.words.iter().position(|word| word.load(Relaxed) == 0);
        let index = free.unwrap_or(self.words.len());
        if free.is_none() {
            self.words.extend(append_page(path)?);
        }
        self.words[index].store(identity, Relaxed);
        Ok(Running { word: Some(self.words[index]), forks: fork_count() })
    }
}

impl Running {
    pub(super) const UNMARKED: Self = Self { word: None, forks: 0 };

    pub(super) fn replace(&self, identity: u64) {
        if let Some(word) = self.word.filter(|_| self.forks == fork_count()) {
            word.store(identity, Relaxed);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.replace(0);
    }
}

/// Writing the zeros, in one append, both claims the page and makes sure that the disk has it.
fn append_page(path: &Path) -> io::Result<&'static [AtomicU64]> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    check_file_size(file.metadata()?.len() + PAGE as u64)?;
    let (written, end) = (file.write(&[0; PAGE])?, file.stream_position()?);
    if written < PAGE || !end.is_multiple_of(PAGE as u64) {
        return Err(io::ErrorKind::StorageFull.into());
    }
    let page = MmapOptions::new().offset(end - PAGE as u64).len(PAGE).map_raw(&file)?;
    let start = std::mem::ManuallyDrop::new(page).as_ptr();
    // SAFETY: the page is aligned, is never unmapped, and is used only as atomics.
    Ok(unsafe { std::slice::from_raw_parts(start.cast(), PAGE / 8) })
}

/// The identities that have not been cleared.
pub(super) fn left_in(path: &Path) -> io::Result<Vec<u64>> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        bytes => bytes?,
    };
    let words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
    Ok(words.filter(|&word| word != 0).collect())
}
