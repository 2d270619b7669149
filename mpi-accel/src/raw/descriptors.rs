//! Keeping the table of descriptors correct while the program closes, duplicates and opens them.
//!
//! Invariants:
//! - A number that the C library returns is a new descriptor, whatever the table says about that
//!   number.
//! - Once a descriptor is known to have been closed or replaced behind our back, no stream uses it.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use super::table::{MAX_FDS, SETS, STDIO, STREAMS, UNSHARED};
use super::{inherit, is_owner, lock, stream};
use crate::stream::{OnTcp, Stream};
use crate::sys::Fd;

thread_local! {
    /// Set by a child of `vfork` when it closes a descriptor that is in the table. Such a child
    /// shares this variable and the table with its parent's thread, but has its own descriptors.
    static TABLE_IS_STALE: Cell<bool> = const { Cell::new(false) };
}

/// How many threads have `TABLE_IS_STALE` set, which saves most calls from reading that
/// thread-local variable.
static STALE_THREADS: AtomicU32 = AtomicU32::new(0);

/// Whether the table is right, for the caller, in saying that `fd` is `stream`.
#[inline]
pub(super) fn is_current(fd: Fd, stream: &Stream) -> bool {
    STALE_THREADS.load(Relaxed) == 0 || is_current_for_this_thread(fd, stream)
}

#[cold]
fn is_current_for_this_thread(fd: Fd, stream: &Stream) -> bool {
    if TABLE_IS_STALE.get() && is_owner() {
        TABLE_IS_STALE.set(false);
        STALE_THREADS.fetch_sub(1, Relaxed);
    }
    !TABLE_IS_STALE.get() || stream.is_at(fd)
}

fn note_stale() {
    STALE_THREADS.fetch_add((!TABLE_IS_STALE.replace(true)).into(), Relaxed);
}

/// Whether anything is known of `fd`. It takes no lock, and touches no thread-local variable.
#[inline]
pub fn is_known(fd: RawFd) -> bool {
    STREAMS.has(fd) || SETS.has(fd) || UNSHARED.has(fd) || STDIO.has(fd)
}

/// Whether `fd` is a stream, as far as the table knows. It takes no lock either.
#[inline]
pub fn is_stream(fd: RawFd) -> bool {
    STREAMS.has(fd)
}

fn is_replaced(fd: RawFd) -> bool {
    STREAMS.has(fd) && lock::read().stream(Fd(fd)).is_some_and(|stream| !stream.is_at(Fd(fd)))
}

/// Takes `fd` out of the table. If `is_gone`, the number no longer stands for what it did.
fn forget(fd: RawFd, is_gone: impl FnOnce() -> bool) {
    if !is_known(fd) {
        return;
    }
    if !is_owner() {
        return STREAMS.has(fd).then(note_stale).unwrap_or(());
    }
    UNSHARED.set(fd, false);
    STDIO.set(fd, false);
    if STREAMS.has(fd) && is_gone() {
        lock::read().detach(Fd(fd));
    }
    if STREAMS.has(fd) || SETS.has(fd) {
        lock::remove(Fd(fd));
    }
}

/// Records a new descriptor. Its number may have been closed earlier in a way that we did not see.
pub fn opened(fd: RawFd) {
    forget(fd, || true);
}

/// Checks a number that may just have been closed, replaced or reused.
pub fn recheck(fd: RawFd) {
    if is_replaced(fd) {
        opened(fd);
    }
}

/// Records whether a `FILE` uses `fd`, since stdio makes system calls without going through us.
pub fn note_stdio(fd: RawFd, has_file: bool) {
    STDIO.set(fd, has_file);
}

/// One more than the highest descriptor that [`note_socket`] has taken.
static SOCKETS_END: AtomicUsize = AtomicUsize::new(0);

/// Records a socket that has just been [`opened`]. It takes no lock.
pub fn note_socket(fd: RawFd) {
    if let Ok(number) = usize::try_from(fd) {
        SOCKETS_END.fetch_max(number + 1, Relaxed);
        UNSHARED.set(fd, true);
    }
}

/// Whether the process has ever made a socket. It takes no lock.
pub fn has_sockets() -> bool {
    SOCKETS_END.load(Relaxed) > 0
}

/// Records that a descriptor has been duplicated. It can no longer become a stream, since its copy
/// would not know.
pub fn note_shared(fd: RawFd) {
    UNSHARED.set(fd, false);
}

/// Likewise for all descriptors, when another process is about to inherit them.
pub(super) fn note_all_shared() {
    UNSHARED.clear(SOCKETS_END.load(Relaxed));
}

/// To be called just before `fd` is closed.
pub fn closing(fd: RawFd) {
    forget(fd, || is_replaced(fd));
}

/// To be called just before all of `fds` are closed.
pub fn closing_all(fds: RangeInclusive<u32>) {
    if !is_owner() {
        return note_stale();
    }
    let known = lock::read().descriptors();
    known.into_iter().filter(|fd| fds.contains(&(fd.0 as u32))).for_each(|fd| closing(fd.0));
}

/// To be called just before `fd` becomes a duplicate of another. A `FILE` keeps its number.
pub fn replacing(fd: RawFd) {
    let has_file = STDIO.has(fd);
    closing(fd);
    STDIO.set(fd, has_file);
}

/// Records that `copy` is now a duplicate of `original`. Returns whether `copy` is the standard
/// input and has bytes that only a read through this library can get.
pub fn duplicated(original: RawFd, copy: RawFd) -> bool {
    recheck(original);
    let (stream, has_file, is_owner) = (stream(original), STDIO.has(copy), is_owner());
    opened(copy);
    STDIO.set(copy, has_file);
    let mut is_in_table = false;
    if is_owner && !STREAMS.has(original) && !SETS.has(original) {
        note_shared(original);
    } else if let Some(mut table) =
        (is_owner && (copy as usize) < MAX_FDS).then(lock::write).flatten()
    {
        table.duplicate(Fd(original), Fd(copy));
        is_in_table = true;
    }
    let Some(stream) = stream.filter(|_| !is_in_table || copy <= 2 || has_file) else {
        return false;
    };
    match stream.return_to_tcp(Fd(copy)) {
        on_tcp if on_tcp >= OnTcp::needed_as(copy) => false,
        _ if is_in_table && copy <= 2 => copy == 0,
        _ => {
            replacing(copy);
            inherit::explain(original);
            inherit::disable(Fd(copy));
            false
        }
    }
}
