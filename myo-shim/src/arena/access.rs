//! An arena's readers-writer lock, which in Rust takes the place of MYO's acquire and release.
//!
//! Each process counts its readers separately, so the readers of a dead process can be cleared. A
//! reader counts itself and then checks for a writer. A writer takes the lock and then checks for
//! readers.
//!
//! A writer holds nothing while it waits. So its death poisons nothing, and a reader can always
//! call a kernel that reads too. New readers pause briefly for a waiting writer, so that it does
//! not starve.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use offlane_channel::{Futex, Waiter};

use super::Exposure;
use super::waiting::{Wait, Waiting};
use crate::lock::{Abandoned, Lock, wait};
use crate::members::{MAX_MEMBERS, Member};
use crate::{Arena, Error, Heap, Result};

/// The longest that a new reader pauses for a writer, which may be waiting for the reader's caller.
const PAUSE: Duration = Duration::from_millis(50);

#[repr(C, align(64))]
pub(super) struct Access {
    pub(super) writer: Lock,
    waiting: Waiting,
    /// The address of the epoch of the one value that the writer can reach, or zero.
    pub(super) written: AtomicUsize,
    /// By member index: the member's number in the upper half, and its count of readers in the
    /// lower half.
    readers: [AtomicU64; MAX_MEMBERS],
}

impl Access {
    fn own_readers(&self, heap: Heap) -> &AtomicU64 {
        &self.readers[heap.0.local.member_index.load(Relaxed) as usize]
    }

    fn all_readers(&self, heap: Heap) -> &[AtomicU64] {
        &self.readers[..heap.0.header.members.extent()]
    }

    fn read(&self, heap: Heap, me: Member, own: &Wait<'_>) -> Result<(), Abandoned> {
        let me = u64::from(me.get());
        loop {
            // Any other number belongs to a dead process that had this index before.
            let count = |word| Some(if word >> 32 == me { word } else { me << 32 } + 1);
            let _ = self.own_readers(heap).fetch_update(SeqCst, SeqCst, count);
            if self.writer.holder().is_none() {
                return Ok(());
            }
            self.end_read(heap);
            let writer = &self.writer;
            wait(
                &writer.doorbell,
                || writer.holder().is_none(),
                || own.after_sleep() || writer.is_abandoned(heap),
            )?;
        }
    }

    #[cold]
    fn let_writer_in(&self, mark: u32) {
        let is_in = || self.writer.holder().is_some() || self.waiting.writer().is_none();
        if Waiter::default()
            .wait(&self.writer.doorbell, &Futex, Some(PAUSE), || is_in().then_some(()))
            .is_none()
        {
            // The writer may be dead. If it is alive, it sets its mark again.
            self.waiting.clear(mark);
        }
    }

    fn end_read(&self, heap: Heap) {
        self.own_readers(heap).fetch_sub(1, SeqCst);
        self.writer.doorbell.ring(&Futex);
    }

    fn write(&self, heap: Heap, me: Member, own: &Wait<'_>) -> Result<(), Abandoned> {
        let unread = || self.all_readers(heap).iter().all(|word| word.load(SeqCst) as u32 == 0);
        let can_never_end = || {
            self.clear_dead_readers(heap);
            own.after_sleep() || self.writer.is_abandoned(heap)
        };
        loop {
            wait(&self.writer.doorbell, || unread() && self.writer.try_lock(me), can_never_end)?;
            if unread() {
                return Ok(());
            }
            self.writer.unlock();
        }
    }

    fn clear_dead_readers(&self, heap: Heap) {
        for readers in self.all_readers(heap) {
            // A dead member's word is final, so the exchange fails only if it has been replaced.
            let word = readers.load(SeqCst);
            if word as u32 != 0 && heap.is_gone((word >> 32) as u32) {
                let _ = readers.compare_exchange(word, 0, SeqCst, SeqCst);
            }
        }
    }
}

thread_local! {
    /// The arenas that this thread has acquired, each with whether it did so for writing.
    static HELD: RefCell<Vec<(Arena, bool)>> = const { RefCell::new(Vec::new()) };
}

/// Runs in a host thread that waits for a call. If the device's `thread` is waiting for an arena
/// that this thread holds, that is a deadlock, and the device's wait is made to fail.
pub(crate) fn look_for_deadlock(thread: u32, is_waiting: &dyn Fn() -> bool) {
    let _ = HELD.try_with(|held| {
        held.borrow().iter().for_each(|(arena, _)| arena.0.access.waiting.fail(thread, is_waiting));
    });
}

/// An arena, acquired by this thread until this is dropped.
pub(crate) struct Hold {
    heap: Heap,
    pub(crate) arena: Arena,
    exclusive: bool,
    _exposed: Exposure,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Arena {
    /// Fails if a hold of this kind would have to wait for one that this thread has.
    #[inline]
    pub(crate) fn check_deadlock(self, exclusive: bool) -> Result<()> {
        let conflicts = |&(arena, held): &(Self, bool)| arena == self && (held || exclusive);
        match HELD.try_with(|held| held.borrow().iter().any(conflicts)) {
            Ok(true) => Err(Error::Deadlock(self.id())),
            _ => Ok(()),
        }
    }

    pub(crate) fn hold(self, exclusive: bool) -> Result<Hold> {
        let (heap, access) = (Heap::get()?, &self.0.access);
        self.check_deadlock(exclusive)?;
        self.check_ownership(heap)?;
        let me = heap.me()?;
        // If this thread has a guard already, the writer is waiting for it, so it must not pause
        // for the writer.
        if let Some(mark) = access.waiting.writer().filter(|_| !exclusive)
            && self.check_deadlock(true).is_ok()
        {
            access.let_writer_in(mark);
        }
        let own = access.waiting.begin(exclusive);
        if exclusive { access.write(heap, me, &own) } else { access.read(heap, me, &own) }
            .map_err(|_| {
                if own.is_deadlocked.get() { Error::Deadlock(self.id()) } else { self.poison() }
            })?;
        let _ = HELD.try_with(|held| held.borrow_mut().push((self, exclusive)));
        Ok(Hold {
            heap,
            arena: self,
            exclusive,
            _exposed: self.expose(),
            _stays_on_its_thread: PhantomData,
        })
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let _ = HELD.try_with(|held| {
            let mut held = held.borrow_mut();
            held.iter().rposition(|&(arena, _)| arena == self.arena).map(|it| held.swap_remove(it))
        });
        match &self.arena.0.access {
            _ if self.heap.is_forked() => {}
            access if self.exclusive => {
                access.written.store(0, Relaxed);
                access.writer.unlock();
            }
            access => access.end_read(self.heap),
        }
    }
}
