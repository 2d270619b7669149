//! Arenas: the unit of allocation, of acquire and release, of ownership and of poisoning.
//!
//! An arena is an entry in the heap's header. Its id combines its index with a count of that
//! entry's uses, so the id of a destroyed arena never names a later one.

mod access;
mod protection;
mod recovery;
mod waiting;

use std::fmt;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

use access::Access;
pub(crate) use access::Hold;
pub(crate) use access::look_for_deadlock;
pub(crate) use protection::Exposure;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::allocator::FreeLists;
use crate::lock::Lock;
use crate::memory::{ARENAS, Map, PROTECTED_ARENAS};
use crate::{Error, Heap, Result};

/// Who may acquire an arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ownership {
    /// Only the process that owns it: at first, the one that makes it.
    Mine,
    /// Every process.
    Ours,
}

#[repr(C, align(64))]
pub(crate) struct ArenaState {
    taken: AtomicBool,
    /// Set by the first process to find one of its locks held by a dead process.
    poisoned: AtomicBool,
    /// Whether debug mode leaves it alone.
    exempt: AtomicBool,
    /// Whether it has been [recovered](recovery), which only the default arena ever is.
    has_recovered: AtomicBool,
    epoch: AtomicU32,
    id: AtomicU32,
    /// Its id while threads may cache its blocks, and otherwise zero.
    cache_key: AtomicU32,
    owner: Lock,
    pub(crate) free_lists: FreeLists,
    access: Access,
}

/// A part of the heap with one readers-writer lock over all the [`Shared`](crate::Shared) values in it.
///
/// This is a name for it, to copy freely, store in shared data or pass to a kernel. The arena lasts
/// until it is [destroyed](Self::destroy), and gives memory back to the heap as its values are dropped.
#[derive(Clone, Copy)]
pub struct Arena(pub(crate) &'static ArenaState);

impl Heap {
    /// The arena that exists from the start, owned by nobody.
    #[inline]
    pub fn default_arena(self) -> Arena {
        self.arena_at(0)
    }

    /// A new arena. There can be 4,096, or 64 in debug mode.
    pub fn arena(self, ownership: Ownership) -> Result<Arena> {
        let (me, protected) = (self.me()?, self.0.plan.protected);
        let slots = &self.0.header.arenas[..if protected { PROTECTED_ARENAS } else { ARENAS }];
        let index =
            slots.iter().position(|it| !it.taken.load(Relaxed) && !it.taken.swap(true, Acquire));
        let index = index.ok_or_else(|| Error::limit("arenas", slots.len()))?;
        let state = &slots[index];
        let uses = state.id.load(Relaxed) / ARENAS as u32 + 1;
        let id = uses.checked_mul(ARENAS as u32).unwrap_or(ARENAS as u32) + index as u32;
        if ownership == Ownership::Mine {
            state.owner.try_lock(me);
        }
        state.id.store(id, Relaxed);
        state.cache_key.store(if protected { 0 } else { id }, Release);
        Ok(Arena(state))
    }

    #[inline]
    pub(crate) fn arena_at(self, index: usize) -> Arena {
        Arena(&self.0.header.arenas[index % ARENAS])
    }

    #[inline]
    pub(crate) fn find_arena(self, id: u32) -> Result<Arena> {
        let arena = self.arena_at(id.wrapping_sub(1) as usize);
        if arena.0.taken.load(Relaxed) && arena.id() == id {
            return Ok(arena);
        }
        Err(Error::Invalid(format!("there is no arena {id}; was it destroyed?")))
    }
}

impl Arena {
    /// The number that errors and reports call it by. The default arena is 1.
    #[inline]
    pub fn id(self) -> u32 {
        self.0.id.load(Relaxed).wrapping_sub(ARENAS as u32 - 1)
    }

    /// Makes it [`Ownership::Mine`] for this process, waiting while another process owns it.
    ///
    /// Other processes finish with the guards that they hold, and get no new ones.
    pub fn acquire_ownership(self) -> Result<()> {
        let heap = Heap::get()?;
        let (me, owner) = (heap.me()?, &self.0.owner);
        self.check_poison(heap)?;
        let ours = || owner.holder() == Some(me) || owner.try_lock(me);
        crate::lock::wait(&owner.doorbell, ours, || owner.is_abandoned(heap))
            .map_err(|_| self.poison())
    }

    /// Makes it [`Ownership::Ours`] again.
    pub fn release_ownership(self) -> Result<()> {
        let heap = Heap::get()?;
        self.check_ownership(heap)?;
        if self.0.owner.holder() == Some(heap.me()?) {
            self.0.owner.unlock();
        }
        Ok(())
    }

    /// Whether a device died while it held this arena's write guard, its ownership or its
    /// allocator's lock.
    ///
    /// The values in it may be half changed, so nobody can acquire it again. The default arena is
    /// an exception: it recovers when a device next starts or restarts, and only the values that
    /// may be half changed stay poisoned.
    pub fn is_poisoned(self) -> bool {
        Heap::get().is_ok_and(|heap| self.check_poison(heap).is_err())
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0.id.load(Relaxed) as usize % ARENAS
    }

    #[inline]
    pub(crate) fn cache_key(self) -> u32 {
        self.0.cache_key.load(Relaxed)
    }

    /// The chunks that it may take.
    pub(crate) fn chunk_range(self, map: &Map) -> Range<usize> {
        if !map.plan.protected {
            return 0..map.chunks.len();
        }
        let share = map.chunks.len() / PROTECTED_ARENAS;
        self.index() * share..(self.index() + 1) * share
    }

    #[cold]
    pub(crate) fn poison(self) -> Error {
        self.0.poisoned.store(true, SeqCst);
        self.0.cache_key.store(0, SeqCst);
        // A recovery may have come in between.
        if let Some(heap) = Heap::mapped().filter(|_| self.index() == 0)
            && !self.locks().iter().any(|lock| lock.is_abandoned(heap))
        {
            self.clear_poison(heap);
        }
        Error::Poisoned(self.id())
    }

    fn clear_poison(self, heap: Heap) {
        self.0.poisoned.store(false, SeqCst);
        self.0
            .cache_key
            .store(if heap.0.plan.protected { 0 } else { self.0.id.load(Relaxed) }, SeqCst);
    }

    #[inline]
    pub(crate) fn check_known_poison(self) -> Result<()> {
        if self.0.poisoned.load(Relaxed) { Err(Error::Poisoned(self.id())) } else { Ok(()) }
    }

    fn locks(self) -> [&'static Lock; 3] {
        [&self.0.owner, &self.0.access.writer, &self.0.free_lists.lock]
    }

    /// It makes a system call for each of the arena's locks that another process holds.
    #[inline]
    pub(crate) fn check_poison(self, heap: Heap) -> Result<()> {
        self.check_known_poison()?;
        if self.locks().iter().any(|lock| lock.is_abandoned(heap)) {
            Err(self.poison())
        } else {
            Ok(())
        }
    }

    /// Fails if it is poisoned, or another process owns it.
    #[inline]
    pub(crate) fn check_ownership(self, heap: Heap) -> Result<()> {
        let me = heap.me()?;
        self.check_poison(heap)?;
        match self.0.owner.holder() {
            Some(owner) if owner != me => Err(Error::NotOwner(self.id())),
            _ => Ok(()),
        }
    }

    /// Frees all its memory at once, and drops nothing. This is the way to be rid of a poisoned one.
    ///
    /// # Safety
    /// No process uses or drops a handle, container, guard or pointer into it again, nor this name.
    #[allow(unsafe_code)]
    pub unsafe fn destroy(self) -> Result<()> {
        let heap = Heap::get()?;
        if self.index() == 0 {
            return Err(Error::Invalid("the default arena cannot be destroyed".into()));
        }
        if let refused @ Err(Error::NotOwner(_)) = self.check_ownership(heap) {
            return refused;
        }
        // A thread that is ending may be emptying its cache into the arena. If the lock's holder is
        // dead, no thread can be.
        let _ = self.0.free_lists.lock.lock(heap, heap.me()?);
        self.0.cache_key.store(0, Relaxed);
        self.free_everything(heap.0);
        self.set_acquired(false);
        self.0.access.written.store(0, Relaxed);
        self.locks().into_iter().for_each(Lock::unlock);
        self.0.poisoned.store(false, Relaxed);
        self.0.exempt.store(false, Relaxed);
        self.0.taken.store(false, Release);
        Ok(())
    }
}

impl PartialEq for Arena {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Arena {}

impl Serialize for Arena {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.id().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Arena {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let id = u32::deserialize(deserializer)?;
        Heap::get().and_then(|heap| heap.find_arena(id)).map_err(de::Error::custom)
    }
}

impl fmt::Debug for Arena {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Arena").field(&self.id()).finish()
    }
}
