//! The pool of chunks from which all arenas take their memory.
//!
//! A chunk is taken by setting its bit in a bitmap, with no lock. A process that dies while it
//! takes or returns chunks leaks them, but harms no arena.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU16, AtomicU32, AtomicU64, AtomicUsize};

use super::classes::Class;
use crate::memory::{CHUNK, Map};

/// How many free chunks may keep their memory, since touching a fresh page costs microseconds.
const WARM_CHUNKS: isize = 64;
/// The upper bound on that limit, which grows if a program keeps taking chunks whose memory was
/// just released.
const MOST_WARM_CHUNKS: isize = 1024;

#[repr(C, align(64))]
pub(crate) struct ChunkPool {
    /// One past the highest chunk that was ever taken.
    pub(super) extent: AtomicUsize,
    warm: AtomicIsize,
    /// How often a chunk has been taken again after its memory had gone back to the system.
    refaults: AtomicIsize,
}

/// What a chunk is used for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ChunkUse {
    Blocks(Class),
    /// The first chunk of a large block.
    Head,
    Tail,
}

const HEAD: u32 = 0xfe;
const TAIL: u32 = 0xff;

/// A chunk's entry in the table. The arena's lock guards what [`ChunkUse::Blocks`] uses of it.
#[repr(C, align(32))]
pub(crate) struct Chunk {
    /// The arena's index plus one, and then a byte for the role. Zero if the chunk is free.
    owner: AtomicU32,
    /// For small blocks, the bytes that have been cut into blocks. For a large block, its number of
    /// chunks.
    pub(super) extent: AtomicU32,
    /// The address of the first block in the chunk's list of freed blocks.
    pub(super) returned: AtomicUsize,
    /// Its neighbours among the chunks that have room, as indices plus one.
    pub(super) previous: AtomicU32,
    pub(super) next: AtomicU32,
    /// Blocks that are in use or in a thread's cache.
    pub(super) lent: AtomicU16,
    warm: AtomicBool,
}

impl Chunk {
    /// The index of its arena, and its role there.
    #[inline]
    pub(super) fn owner(&self) -> Option<(usize, ChunkUse)> {
        let word = self.owner.load(Acquire);
        let large = if word & 0xff == HEAD { ChunkUse::Head } else { ChunkUse::Tail };
        let role = Class::numbered(word as usize & 0xff).map_or(large, ChunkUse::Blocks);
        Some(((word as usize >> 8).checked_sub(1)?, role))
    }

    pub(super) fn assign(&self, arena: usize, role: ChunkUse) {
        let role = match role {
            ChunkUse::Blocks(class) => class.index() as u32,
            ChunkUse::Head => HEAD,
            ChunkUse::Tail => TAIL,
        };
        self.owner.store((arena as u32 + 1) << 8 | role, Release);
    }

    /// Marks the chunk as free, and returns whether it was in use. Of two racing callers, only one
    /// gets `true`.
    pub(super) fn clear_owner(&self) -> bool {
        self.owner.swap(0, AcqRel) != 0
    }
}

impl Map {
    /// The words of the bitmap that cover `chunks`: each with its first chunk, and a mask.
    fn words(&self, chunks: Range<usize>) -> impl Iterator<Item = (usize, &AtomicU64, u64)> {
        (chunks.start / 64..chunks.end.div_ceil(64)).map(move |index| {
            let first = index * 64;
            let before = chunks.start.saturating_sub(first);
            let after = (first + 64).saturating_sub(chunks.end);
            (first, &self.bitmap[index], (u64::MAX << before) & (u64::MAX >> after))
        })
    }

    fn find_chunk(&self, among: Range<usize>, taken: bool) -> Option<usize> {
        self.words(among).find_map(|(first, word, mask)| {
            let matches = if taken { word.load(Relaxed) } else { !word.load(Relaxed) } & mask;
            (matches != 0).then(|| first + matches.trailing_zeros() as usize)
        })
    }

    /// Takes the lowest run of `count` free chunks `within` a range that has this alignment.
    pub(super) fn take_run(
        &self,
        within: Range<usize>,
        count: usize,
        align: usize,
    ) -> Option<usize> {
        let mut start = within.start;
        loop {
            let free = self.address_of(self.find_chunk(start..within.end, false)?);
            start = (free.checked_next_multiple_of(align)? - self.data) / CHUNK;
            let run = Some(start..start + count).filter(|run| run.end <= within.end)?;
            match self.find_chunk(run.clone(), true) {
                Some(taken) => start = taken + 1,
                None if self.take(run) => return Some(start),
                None => {}
            }
        }
    }

    /// Takes all of `run`, or none of it.
    pub(super) fn take(&self, run: Range<usize>) -> bool {
        for (first, word, mask) in self.words(run.clone()) {
            let set = |bits| (bits & mask == 0).then_some(bits | mask);
            if word.fetch_update(Acquire, Relaxed, set).is_err() {
                self.clear_bits(run.start..first.max(run.start));
                return false;
            }
        }
        let chunk_pool = &self.header.chunk_pool;
        let reused =
            chunk_pool.extent.fetch_max(run.end, Relaxed).clamp(run.start, run.end) - run.start;
        let warm = self.chunks[run].iter().filter(|chunk| chunk.warm.swap(false, Relaxed)).count();
        chunk_pool.warm.fetch_sub(warm as isize, Relaxed);
        if reused > warm {
            chunk_pool.refaults.fetch_add((reused - warm) as isize, Relaxed);
        }
        true
    }

    pub(super) fn give_back(&self, run: Range<usize>) {
        let (ChunkPool { warm, refaults, .. }, count) =
            (&self.header.chunk_pool, run.len() as isize);
        let most = MOST_WARM_CHUNKS.min(WARM_CHUNKS.saturating_add(refaults.load(Relaxed)));
        let keep = |warm| Some(warm + count).filter(|&warm| warm <= most);
        let stays_warm = warm.fetch_update(Relaxed, Relaxed, keep).is_ok();
        for chunk in &self.chunks[run.clone()] {
            chunk.clear_owner();
            chunk.warm.store(stays_warm, Relaxed);
        }
        if !stays_warm {
            self.discard(run.clone());
        }
        self.clear_bits(run);
    }

    fn clear_bits(&self, run: Range<usize>) {
        self.words(run).for_each(|(_, word, mask)| _ = word.fetch_and(!mask, Release));
    }
}
