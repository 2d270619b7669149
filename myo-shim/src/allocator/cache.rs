//! Each thread's cache of free blocks. This is the fast path, with no lock and no atomic exchange.
//!
//! A cache is in private memory, so a device's death only leaks its blocks. A cache is valid only
//! while its key equals the arena's, which changes when the arena is poisoned or destroyed.

use std::cell::RefCell;

use super::block::{Block, Stack};
use super::classes::{CLASSES, Class};
use super::free_lists::LockedLists;
use crate::{Arena, Heap, Result};

#[derive(Default)]
struct Bin {
    blocks: Stack,
    count: usize,
}

impl Bin {
    #[inline]
    fn push(&mut self, block: Block) {
        self.blocks.push(block);
        self.count += 1;
    }

    #[inline]
    fn pop(&mut self) -> Option<Block> {
        self.blocks.pop().inspect(|_| self.count -= 1)
    }

    fn drain(&mut self, lists: &LockedLists, class: Class, keep: usize) {
        while self.count > keep
            && let Some(block) = self.pop()
        {
            lists.put(class, block);
        }
    }
}

struct Cache {
    arena: Arena,
    key: u32,
    bins: [Bin; CLASSES],
}

impl Cache {
    #[inline]
    fn is_current(&self) -> bool {
        self.key == self.arena.cache_key()
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        // Check again under the lock, which a thread that destroys the arena also takes.
        if self.is_current()
            && let Ok(lists) = Heap::get().and_then(|heap| LockedLists::begin(heap, self.arena))
            && self.is_current()
        {
            let classes = (0..CLASSES).filter_map(Class::numbered);
            self.bins.iter_mut().zip(classes).for_each(|(bin, class)| bin.drain(&lists, class, 0));
        }
    }
}

thread_local! {
    /// By the arena's index.
    static CACHES: RefCell<Vec<Option<Box<Cache>>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work` on this thread's bin, if it has one.
#[inline]
fn with_bin<T>(arena: usize, class: Class, work: impl FnOnce(&mut Bin) -> T) -> Option<T> {
    let lists = |caches: &RefCell<Vec<Option<Box<Cache>>>>| {
        let mut caches = caches.try_borrow_mut().ok()?;
        let cache = caches.get_mut(arena)?.as_mut().filter(|cache| cache.is_current())?;
        Some(work(&mut cache.bins[class.index()]))
    };
    CACHES.try_with(lists).ok()?
}

/// Gives this thread a cache for `arena`, unless the thread is ending or the arena allows none.
fn provide(arena: Arena) {
    let (index, key) = (arena.index(), arena.cache_key());
    let _ = CACHES.try_with(|caches| {
        let Some(mut caches) = caches.try_borrow_mut().ok().filter(|_| key != 0) else { return };
        if caches.len() <= index {
            caches.resize_with(index + 1, || None);
        }
        if !caches[index].as_ref().is_some_and(|cache| cache.is_current()) {
            let bins = std::array::from_fn(|_| Bin::default());
            caches[index] = Some(Box::new(Cache { arena, key, bins }));
        }
    });
}

#[inline]
pub(super) fn pop(arena: Arena, class: Class) -> Option<Block> {
    with_bin(arena.index(), class, Bin::pop)?
}

/// Hands `block` back if there is no room for it.
#[inline]
pub(super) fn push(arena: usize, class: Class, block: Block) -> Option<Block> {
    let mut block = Some(block);
    with_bin(arena, class, |bin| {
        block.take_if(|_| bin.count < class.cached()).map(|it| bin.push(it))
    });
    block
}

/// Takes a block from the arena's free lists, and more for later.
pub(super) fn refill(heap: Heap, arena: Arena, class: Class) -> Result<Block> {
    provide(arena);
    let lists = LockedLists::begin(heap, arena)?;
    let take = |bin: &mut Bin, wanted| {
        lists.take(class, wanted, |block| bin.push(block))?;
        bin.pop().ok_or_else(|| arena.exhausted(heap.0, class.size()))
    };
    with_bin(arena.index(), class, |bin| take(bin, class.cached() / 2))
        .unwrap_or_else(|| take(&mut Bin::default(), 1))
}

/// Returns `block` to the arena's free lists, with half of a bin that is full.
pub(super) fn spill(heap: Heap, arena: Arena, class: Class, block: Block) -> Result<()> {
    provide(arena);
    let lists = LockedLists::begin(heap, arena)?;
    lists.put(class, block);
    with_bin(arena.index(), class, |bin| bin.drain(&lists, class, class.cached() / 2));
    Ok(())
}
