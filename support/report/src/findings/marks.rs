//! Marking the kernels that are running, in a file that survives their process however it ends.
//!
//! Each process appends pages to the file and maps them. Each word is zero, or identifies the
//! omission that the command should report if the word is never cleared.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offlane_channel::fork_count;

use crate::records::{append_rows, read_rows};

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
            self.words.extend(append_rows::<1>(path, 1)?.leak().iter().map(|row| &row[0]));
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

/// The identities that have not been cleared.
pub(super) fn left_in(path: &Path) -> io::Result<Vec<u64>> {
    Ok(read_rows::<1>(path)?.concat())
}
