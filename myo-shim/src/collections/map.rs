//! A hash map, built on hashbrown's table.
//!
//! Two things in hashbrown are valid in only one process, and both are avoided. Its default hasher
//! is seeded from a static, so ours is seeded from the heap. A table with no capacity points to a
//! static, so we create no table until the first insertion, and never shrink or drain one.

use std::alloc::Layout;
use std::borrow::Borrow;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};
use foldhash::fast::FixedState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::{Arena, Heap, Result, Shareable};

/// An arena as an allocator. It is private, because not every container built on it can be shared.
#[derive(Clone, Copy)]
struct In(Arena);

// SAFETY: a block stays valid until it is freed, through any copy of the arena.
#[allow(unsafe_code)]
unsafe impl Allocator for In {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let start = self.0.allocate(layout).map_err(|_| AllocError)?;
        Ok(NonNull::slice_from_raw_parts(start, layout.size()))
    }

    unsafe fn deallocate(&self, pointer: NonNull<u8>, _: Layout) {
        // SAFETY: the caller gives the block up.
        unsafe { super::buffer::free(pointer) }
    }
}

/// A hash map in an arena. Equal keys must hash alike in every process, as derived ones do.
pub struct HashMap<K, V> {
    table: Option<HashTable<(K, V), In>>,
    arena: Arena,
    seed: u64,
}

#[inline]
fn hash(seed: u64, key: &(impl Hash + ?Sized)) -> u64 {
    FixedState::with_seed(seed).hash_one(key)
}

impl<K: Shareable, V: Shareable> HashMap<K, V> {
    /// An empty map that will grow in `arena`.
    pub fn new_in(arena: Arena) -> Self {
        // Not the secret itself, which must never be stored in a block.
        let seed = Heap::mapped().map_or(0, |heap| hash(heap.0.plan.secret, &arena.id()));
        Self { table: None, arena, seed }
    }
}

impl<K, V> HashMap<K, V> {
    /// The arena that it grows in.
    pub fn arena(&self) -> Arena {
        self.arena
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.table.as_ref().map_or(0, HashTable::len)
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entries, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.table.iter().flatten().map(|(key, value)| (key, value))
    }

    /// The entries, with their values to change.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.table.iter_mut().flatten().map(|(key, value)| (&*key, value))
    }

    /// The keys, in no particular order.
    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.iter().map(|(key, _)| key)
    }

    /// The values, in no particular order.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    /// Drops the entries that `keep` refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        self.table.iter_mut().for_each(|table| table.retain(|(key, value)| keep(key, value)));
    }

    /// Drops all entries, and frees the table.
    pub fn clear(&mut self) {
        self.table = None;
    }
}

impl<K: Hash + Eq, V> HashMap<K, V> {
    /// Makes room for `more` entries.
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        self.table_with_room(more).map(drop)
    }

    #[inline]
    fn table_with_room(&mut self, more: usize) -> Result<&mut HashTable<(K, V), In>> {
        let (seed, arena, wanted) = (self.seed, In(self.arena), self.len().saturating_add(more));
        let grow = |table: &mut HashTable<(K, V), In>| {
            let outcome = table.try_reserve(more.max(1), |(key, _)| hash(seed, key));
            outcome.map_err(|_| arena.0.refusal(wanted.saturating_mul(size_of::<(K, V)>())))
        };
        match &mut self.table {
            Some(table) => grow(table).map(|()| table),
            none => {
                let mut table = HashTable::new_in(arena);
                grow(&mut table).map(|()| none.insert(table))
            }
        }
    }

    #[inline]
    fn entry(&mut self, key: &K) -> Result<Entry<'_, (K, V), In>> {
        let seed = self.seed;
        Ok(self.table_with_room(1)?.entry(
            hash(seed, key),
            |it| it.0 == *key,
            |it| hash(seed, &it.0),
        ))
    }

    /// Sets the value for `key`, and returns the one that it had.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Result<Option<V>> {
        Ok(match self.entry(&key)? {
            Entry::Occupied(entry) => Some(std::mem::replace(&mut entry.into_mut().1, value)),
            Entry::Vacant(entry) => {
                entry.insert((key, value));
                None
            }
        })
    }

    /// The value for `key`, which `make` provides if there is none.
    #[inline]
    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> Result<&mut V> {
        Ok(&mut self.entry(&key)?.or_insert_with(|| (key, make())).into_mut().1)
    }

    /// The value for `key`.
    #[inline]
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        Some(&self.table.as_ref()?.find(hash(self.seed, key), |it| it.0.borrow() == key)?.1)
    }

    /// The value for `key`, to change.
    #[inline]
    pub fn get_mut<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        Some(&mut self.table.as_mut()?.find_mut(hash(self.seed, key), |it| it.0.borrow() == key)?.1)
    }

    /// Whether it has a value for `key`.
    pub fn contains_key<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.get(key).is_some()
    }

    /// Takes out the value for `key`.
    pub fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let entry =
            self.table.as_mut()?.find_entry(hash(self.seed, key), |it| it.0.borrow() == key);
        let ((_, value), _) = entry.ok()?.remove();
        Some(value)
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for HashMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
