//! An arena's readers-writer lock, which is what acquire and release are in Rust.
//!
//! Each process counts its readers under its own number, so a dead one's can be struck out. A reader
//! counts itself and then looks for a writer; a writer takes the lock and then looks for readers.
//! A waiting writer holds nothing. So its death poisons nothing, and a reader can always call a
//! kernel that reads too.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use offlane_channel::Futex;

use super::Exposure;
use crate::lock::{Abandoned, Lock, wait};
use crate::roster::{Member, SEATS};
use crate::{Arena, Error, Heap, Result};

#[repr(C, align(64))]
pub(super) struct Access {
    pub(super) writer: Lock,
    /// By seat: the member in the upper half, and its readers in the lower.
    readers: [AtomicU64; SEATS],
}

impl Access {
    fn own_readers(&self, heap: Heap) -> &AtomicU64 {
        &self.readers[heap.0.local.seat.load(Relaxed) as usize]
    }

    fn all_readers(&self, heap: Heap) -> &[AtomicU64] {
        &self.readers[..heap.0.header.roster.extent()]
    }

    fn read(&self, heap: Heap, me: Member) -> Result<(), Abandoned> {
        let me = u64::from(me.get());
        loop {
            // Any other number is that of a dead process that had this seat.
            let count = |word| Some(if word >> 32 == me { word } else { me << 32 } + 1);
            let _ = self.own_readers(heap).fetch_update(SeqCst, SeqCst, count);
            if self.writer.holder().is_none() {
                return Ok(());
            }
            self.end_read(heap);
            let writer = &self.writer;
            wait(&writer.bell, || writer.holder().is_none(), || writer.is_abandoned(heap))?;
        }
    }

    fn end_read(&self, heap: Heap) {
        self.own_readers(heap).fetch_sub(1, SeqCst);
        self.writer.bell.ring(&Futex);
    }

    fn write(&self, heap: Heap, me: Member) -> Result<(), Abandoned> {
        let unread = || self.all_readers(heap).iter().all(|word| word.load(SeqCst) as u32 == 0);
        let hopeless = || {
            self.strike_out_the_dead(heap);
            self.writer.is_abandoned(heap)
        };
        loop {
            wait(&self.writer.bell, || unread() && self.writer.try_lock(me), hopeless)?;
            if unread() {
                return Ok(());
            }
            self.writer.unlock();
        }
    }

    fn strike_out_the_dead(&self, heap: Heap) {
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
    /// This thread's holds, each with whether it is exclusive.
    static HELD: RefCell<Vec<(Arena, bool)>> = const { RefCell::new(Vec::new()) };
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
        if exclusive { access.write(heap, me) } else { access.read(heap, me) }
            .map_err(|_| self.poison())?;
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
            access if self.exclusive => access.writer.unlock(),
            access => access.end_read(self.heap),
        }
    }
}
