//! The table of this process's descriptors that are streams or epoll sets.
//!
//! Invariants:
//! - Checking whether a descriptor is in the table takes no lock. So calls on all other descriptors
//!   are as safe in signal handlers as they are without us.
//! - Locks are taken in this order: table, outer set, inner set, stream. A set is locked only under
//!   the table's lock, which a fork also takes, so a child finds every set unlocked.

use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::epoll::Set;
use super::inherit::Shells;
use crate::stream::Stream;
use crate::sys::Fd;

/// The kernel's default ceiling. Sockets with higher numbers stay on TCP.
pub(super) const MAX_FDS: usize = 1 << 20;

/// One bit for each descriptor.
pub(super) struct FdBitmap([AtomicU64; MAX_FDS / 64]);

impl FdBitmap {
    const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; MAX_FDS / 64])
    }

    #[inline]
    pub(super) fn has(&self, fd: RawFd) -> bool {
        self.0.get(fd as usize / 64).is_some_and(|word| word.load(Relaxed) >> (fd & 63) & 1 != 0)
    }

    /// Clears the marks of the descriptors below `end`.
    pub(super) fn clear(&self, end: usize) {
        self.0.iter().take(end.div_ceil(64)).for_each(|word| word.store(0, Relaxed));
    }

    pub(super) fn set(&self, fd: RawFd, marked: bool) {
        if let Some(word) = self.0.get(fd as usize / 64).filter(|_| self.has(fd) != marked) {
            // Two threads may be duplicating one descriptor.
            let bit = 1 << (fd & 63);
            _ = if marked { word.fetch_or(bit, Relaxed) } else { word.fetch_and(!bit, Relaxed) };
        }
    }
}

pub(super) static STREAMS: FdBitmap = FdBitmap::new();
pub(super) static SETS: FdBitmap = FdBitmap::new();

/// Sockets that no other descriptor or process has, and which alone may become streams.
pub(super) static UNSHARED: FdBitmap = FdBitmap::new();

/// Descriptors that a `FILE` has, which must not become streams either.
pub(super) static STDIO: FdBitmap = FdBitmap::new();

pub(super) struct Table {
    streams: Vec<Option<Entry>>,
    sets: Vec<(Fd, Arc<Set>)>,
    pub(super) shells: Shells,
}

#[derive(Clone)]
struct Entry {
    stream: Arc<Stream>,
    /// Whether it has ever had a second descriptor, which spares most closes a search.
    has_duplicates: bool,
}

impl Table {
    pub(super) const fn new() -> Self {
        Self { streams: Vec::new(), sets: Vec::new(), shells: Shells::new() }
    }

    #[inline]
    pub(super) fn stream(&self, Fd(fd): Fd) -> Option<&Arc<Stream>> {
        Some(&self.streams.get(fd as usize)?.as_ref()?.stream)
    }

    #[inline]
    pub(super) fn set(&self, fd: Fd) -> Option<&Arc<Set>> {
        self.sets.iter().find(|(known, _)| *known == fd).map(|(_, set)| set)
    }

    pub(super) fn streams(&self) -> impl Iterator<Item = (Fd, &Arc<Stream>)> {
        (0..).zip(&self.streams).filter_map(|(fd, entry)| Some((Fd(fd), &entry.as_ref()?.stream)))
    }

    pub(super) fn descriptors(&self) -> Vec<Fd> {
        self.streams().map(|(fd, _)| fd).chain(self.sets.iter().map(|&(fd, _)| fd)).collect()
    }

    fn place(&mut self, Fd(fd): Fd, entry: Entry) {
        self.streams.resize(self.streams.len().max(fd as usize + 1), None);
        self.streams[fd as usize] = Some(entry);
        STREAMS.set(fd, true);
    }

    pub(super) fn add_stream(&mut self, fd: Fd, stream: Stream) {
        let stream = Arc::new(stream);
        for (set_fd, set) in &self.sets {
            set.adopt(*set_fd, fd, &stream);
        }
        self.place(fd, Entry { stream, has_duplicates: false });
    }

    pub(super) fn add_set(&mut self, fd: Fd, set: Arc<Set>) {
        self.sets.push((fd, set));
        SETS.set(fd.0, true);
    }

    /// Makes `copy` stand for whatever `original` does.
    pub(super) fn duplicate(&mut self, original: Fd, copy: Fd) {
        if let Some(Some(entry)) = self.streams.get_mut(original.0 as usize) {
            entry.has_duplicates = true;
            let entry = entry.clone();
            self.place(copy, entry);
        } else if let Some(set) = self.set(original).cloned() {
            self.add_set(copy, set);
        }
    }

    /// Takes out a descriptor that is about to be closed.
    pub(super) fn remove(&mut self, fd: Fd) {
        if let Some(index) = self.sets.iter().position(|(known, _)| *known == fd) {
            let (_, removed) = self.sets.swap_remove(index);
            SETS.set(fd.0, false);
            let is_last = !self.sets.iter().any(|(_, set)| Arc::ptr_eq(set, &removed));
            self.sets
                .iter()
                .for_each(|(_, set)| set.note_closed(fd, is_last, |it| it.is_set(&removed)));
        }
        let Some(Entry { stream, has_duplicates }) = self.take(fd) else { return };
        let is_twin = |(_, other): &(Fd, &Arc<Stream>)| Arc::ptr_eq(other, &stream);
        let twin = has_duplicates.then(|| self.streams().find(is_twin)).flatten();
        for (_, set) in &self.sets {
            set.note_closed(fd, twin.is_none(), |it| it.is_stream(&stream));
        }
        match twin {
            Some((twin, _)) => stream.rename(twin),
            None => stream.close(),
        }
    }

    /// Keeps the stream at `fd` from touching that descriptor again.
    pub(super) fn detach(&self, fd: Fd) {
        if let Some(stream) = self.stream(fd).filter(|stream| stream.socket() == fd) {
            stream.rename(Fd(-1));
        }
    }

    /// Stops using a descriptor that is about to be closed, and leaves its entry for a
    /// [sweep](Self::sweep) to remove.
    pub(super) fn disown(&self, fd: Fd) {
        self.detach(fd);
        STREAMS.set(fd.0, false);
        SETS.set(fd.0, false);
    }

    pub(super) fn sweep(&mut self) {
        let is_disowned = |fd: &Fd| !STREAMS.has(fd.0) && !SETS.has(fd.0);
        self.descriptors().into_iter().filter(is_disowned).for_each(|fd| self.remove(fd));
    }

    /// Counts a child that is about to be forked.
    pub(super) fn share(&self) {
        self.streams().filter(|(fd, it)| it.socket() == *fd).for_each(|(_, it)| it.share());
    }

    /// Leaves a stream that stays on TCP to the kernel, under all its descriptors.
    pub(super) fn hand_back(&mut self, fd: Fd) {
        let Some(stream) = self.stream(fd).filter(|it| it.stays_on_tcp()).cloned() else { return };
        let is_same = |(fd, other)| Arc::ptr_eq(other, &stream).then_some(fd);
        for fd in self.streams().filter_map(is_same).collect::<Vec<_>>() {
            self.take(fd);
        }
        for (set_fd, set) in &self.sets {
            set.hand_back(*set_fd, &stream);
        }
    }

    fn take(&mut self, Fd(fd): Fd) -> Option<Entry> {
        STREAMS.set(fd, false);
        self.streams.get_mut(fd as usize)?.take()
    }
}
