//! The lock of the descriptor table. A signal handler can take it wherever it has interrupted its
//! thread. That matters only for a handler that has no [wrapper](crate::interrupt::handlers).
//!
//! Invariants:
//! - A writer blocks signals, so no handler runs during a change.
//! - A writer never queues at the lock, so a thread that is reading can always read again. Instead
//!   the writer sets a flag that makes new readers wait.
//! - A handler that has interrupted a reader cannot write. If it closes a descriptor, the next
//!   thread to take the lock removes the entry.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, compiler_fence};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, TryLockError};
use std::time::Duration;

use super::table::Table;
use crate::interrupt::Signals;
use crate::sys::{self, Fd};

static TABLE: RwLock<Table> = RwLock::new(Table::new());

/// The number of writers, and [`UNSWEPT`]. Readers go straight in while it is zero.
static ATTENTION: AtomicU32 = AtomicU32::new(0);
/// A handler has closed something that is still in the table.
const UNSWEPT: u32 = 1 << 31;

thread_local! {
    static IS_READING: Cell<bool> = const { Cell::new(false) };
    static HELD_FOR_FORK: Cell<Option<ManuallyDrop<Writing>>> = const { Cell::new(None) };
}

/// The locked table, and a value that is dropped only after the lock has been released.
pub(super) struct Locked<Guard, Cover> {
    guard: Guard,
    _cover: Cover,
}

type Reading = Locked<RwLockReadGuard<'static, Table>, Reader>;
type Writing = Locked<RwLockWriteGuard<'static, Table>, Writer>;

impl<Guard: Deref<Target = Table>, Cover> Deref for Locked<Guard, Cover> {
    type Target = Table;

    #[inline]
    fn deref(&self) -> &Table {
        &self.guard
    }
}

impl DerefMut for Writing {
    fn deref_mut(&mut self) -> &mut Table {
        &mut self.guard
    }
}

pub(super) struct Reader {
    is_nested: bool,
}

impl Drop for Reader {
    #[inline]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        IS_READING.set(self.is_nested);
    }
}

pub(super) struct Writer {
    own_mask: Signals,
}

impl Drop for Writer {
    fn drop(&mut self) {
        ATTENTION.fetch_sub(1, Relaxed);
        self.own_mask.block();
    }
}

#[inline]
pub(super) fn read() -> Reading {
    if ATTENTION.load(Relaxed) != 0 && can_write() {
        wait_for_writers();
    }
    let reader = Reader { is_nested: IS_READING.replace(true) };
    compiler_fence(SeqCst);
    Locked { guard: TABLE.read().unwrap_or_else(PoisonError::into_inner), _cover: reader }
}

#[cold]
fn wait_for_writers() {
    if ATTENTION.load(Relaxed) & UNSWEPT != 0 {
        drop(write());
    }
    retry(|| (ATTENTION.load(Relaxed) & !UNSWEPT == 0).then_some(()));
}

/// False only in a signal handler that has interrupted a reader.
pub(super) fn can_write() -> bool {
    !IS_READING.get()
}

/// `None` unless this thread [can write](can_write).
pub(super) fn write() -> Option<Writing> {
    let writer = can_write().then(|| Writer { own_mask: Signals::ALL.block() })?;
    ATTENTION.fetch_add(1, Relaxed);
    let mut guard = retry(|| match TABLE.try_write() {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(error)) => Some(error.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    });
    if ATTENTION.fetch_and(!UNSWEPT, Acquire) & UNSWEPT != 0 {
        guard.sweep();
    }
    Some(Locked { guard, _cover: writer })
}

fn retry<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    const SPINS: u32 = 200;
    let mut spins = 0..SPINS;
    loop {
        match (attempt(), spins.next()) {
            (Some(result), _) => return result,
            (None, Some(_)) => std::hint::spin_loop(),
            (None, None) => sys::short_sleep(Duration::from_micros(20)),
        }
    }
}

/// Takes out a descriptor that is about to be closed.
pub(super) fn remove(fd: Fd) {
    if let Some(mut table) = write() {
        return table.remove(fd);
    }
    let table = read();
    table.disown(fd);
    ATTENTION.fetch_or(UNSWEPT, Release);
}

/// Holds the lock over a fork, so that the child finds everything unlocked.
pub(super) fn before_fork() {
    match write() {
        Some(table) => {
            table.share();
            HELD_FOR_FORK.set(Some(ManuallyDrop::new(table)));
        }
        None => read().share(),
    }
}

pub(super) fn after_fork(is_child: bool) {
    let held = HELD_FOR_FORK.take().map(ManuallyDrop::into_inner);
    if is_child {
        // The writers that were waiting are threads of the parent.
        ATTENTION.store(ATTENTION.load(Relaxed) & UNSWEPT | u32::from(held.is_some()), Relaxed);
    }
}
