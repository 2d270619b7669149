//! A queue of variable-length records between one producer and one consumer.
//!
//! The memory is [`RING_HEADER_WORDS`] of header and then a power of two of data words, all zero
//! at first. A record starts on a cache line with a word that holds its length and a stamp of its
//! position. The consumer polls that word, so a short record costs one line transfer and no index.
//!
//! Invariants:
//! - Cursors are private. The only shared one, how far the consumer has read, is validated, and
//!   the producer looks at it only when the ring seems full.
//! - The word where the next record will start never bears that record's stamp early.

#[cfg(not(loom))]
pub(crate) mod bytes;

use crate::atomic::{AtomicU64, Ordering};
use crate::x86_64::{CACHE_LINE, prefetch_for_write};

const LINE_WORDS: usize = CACHE_LINE / size_of::<u64>();
const LENGTH_BITS: u32 = 24;

/// Words before the data. Two lines, because CPUs fetch lines in pairs.
pub const RING_HEADER_WORDS: usize = 2 * LINE_WORDS;

/// How far ahead the producer prefetches cache lines for writing. The nearer lines are left to the
/// consumer's prefetcher.
const PREFETCH_WORDS: u64 = 4 * LINE_WORDS as u64;

/// Shared memory held a value that a correct peer cannot have written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("shared memory holds the impossible value {0:#x}")]
pub struct Corrupt(pub u64);

/// The data words that a record of `words` words takes up.
#[inline]
pub const fn footprint(words: usize) -> usize {
    (words + 1).next_multiple_of(LINE_WORDS)
}

#[inline]
fn stamp(position: u64) -> u64 {
    (position / LINE_WORDS as u64 + 1) << LENGTH_BITS
}

/// The length in `header`, if it is the header of the record at `position`.
#[inline]
fn length_at(position: u64, header: u64) -> Option<usize> {
    let length = header ^ stamp(position);
    (length >> LENGTH_BITS == 0).then_some(length as usize)
}

struct View<'a> {
    consumed: &'a AtomicU64,
    data: &'a [AtomicU64],
}

impl<'a> View<'a> {
    #[inline]
    fn of(memory: &'a impl AsRef<[AtomicU64]>) -> Self {
        let (header, data) = memory.as_ref().split_at(RING_HEADER_WORDS);
        Self { consumed: &header[0], data }
    }

    fn fits(memory: &impl AsRef<[AtomicU64]>) -> bool {
        let words = memory.as_ref().len().saturating_sub(RING_HEADER_WORDS);
        words.is_power_of_two() && (LINE_WORDS..=1 << LENGTH_BITS).contains(&words)
    }

    #[inline]
    fn word(&self, position: u64) -> &'a AtomicU64 {
        &self.data[position as usize & (self.data.len() - 1)]
    }
}

/// The writing end of a ring in the words `M`.
#[derive(Debug)]
pub struct Producer<M> {
    memory: M,
    written: u64,
    consumed: u64,
    /// Before this position, a cache line may start with payload from the previous pass round the
    /// ring, instead of a header.
    payload_until: u64,
}

impl<M: AsRef<[AtomicU64]>> Producer<M> {
    /// Returns `None` unless the words after the header are a power of two from 8 to 2²⁴.
    pub fn new(memory: M) -> Option<Self> {
        View::fits(&memory).then_some(Self { memory, written: 0, consumed: 0, payload_until: 0 })
    }

    /// The number of data words.
    #[inline]
    pub fn capacity(&self) -> usize {
        View::of(&self.memory).data.len()
    }

    /// Whether records whose [`footprint`]s add up to `words` can be pushed now.
    #[inline]
    pub fn has_room(&mut self, words: usize) -> Result<bool, Corrupt> {
        if self.free() < words {
            let consumed = View::of(&self.memory).consumed.load(Ordering::Acquire);
            if !(self.consumed..=self.written).contains(&consumed) {
                return Err(Corrupt(consumed));
            }
            self.consumed = consumed;
        }
        Ok(self.free() >= words)
    }

    #[inline]
    fn free(&self) -> usize {
        self.capacity() - (self.written - self.consumed) as usize
    }

    /// Publishes `parts` as one record, or returns `false` if there is no room for it.
    #[inline(always)]
    pub fn push<const N: usize>(&mut self, parts: [&[u64]; N]) -> Result<bool, Corrupt> {
        self.push_with(parts.iter().map(|part| part.len()).sum(), |ring, mut position| {
            for part in parts {
                for &word in part {
                    ring.word(position).store(word, Ordering::Relaxed);
                    position += 1;
                }
            }
        })
    }

    /// Publishes a record of `length` words, which `fill` writes from the position that it is given.
    #[inline(always)]
    fn push_with(&mut self, length: usize, fill: impl FnOnce(&View, u64)) -> Result<bool, Corrupt> {
        let size = footprint(length);
        if !self.has_room(size)? {
            return Ok(false);
        }
        let ring = View::of(&self.memory);
        let (start, end) = (self.written, self.written + size as u64);
        // Old payload could be mistaken for the next header, and must be cleared. Checking first
        // avoids writing that cache line needlessly.
        if end < self.payload_until
            && length_at(end, ring.word(end).load(Ordering::Relaxed)).is_some()
        {
            ring.word(end).store(!stamp(end), Ordering::Relaxed);
        }
        if size > LINE_WORDS {
            self.payload_until = end + ring.data.len() as u64;
        }
        fill(&ring, start + 1);
        ring.word(start).store(stamp(start) | length as u64, Ordering::Release);
        prefetch_for_write(ring.word(end + PREFETCH_WORDS));
        self.written = end;
        Ok(true)
    }
}

/// The reading end of a ring in the words `M`.
#[derive(Debug)]
pub struct Consumer<M> {
    memory: M,
    consumed: u64,
}

impl<M: AsRef<[AtomicU64]>> Consumer<M> {
    /// Returns `None` for memory that [`Producer::new`] would refuse.
    pub fn new(memory: M) -> Option<Self> {
        View::fits(&memory).then_some(Self { memory, consumed: 0 })
    }

    /// Copies the next record into `record` and frees its space; `false` if there is none yet.
    #[inline(always)]
    pub fn pop(&mut self, record: &mut Vec<u64>) -> Result<bool, Corrupt> {
        let ring = View::of(&self.memory);
        let header = ring.word(self.consumed).load(Ordering::Acquire);
        let Some(length) = length_at(self.consumed, header) else { return Ok(false) };
        if footprint(length) > ring.data.len() {
            return Err(Corrupt(header));
        }
        let payload = self.consumed + 1..self.consumed + 1 + length as u64;
        record.clear();
        record.extend(payload.map(|position| ring.word(position).load(Ordering::Relaxed)));
        self.consumed += footprint(length) as u64;
        ring.consumed.store(self.consumed, Ordering::Release);
        Ok(true)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const DATA_WORDS: usize = 64;

    fn memory(data_words: usize) -> Vec<AtomicU64> {
        (0..RING_HEADER_WORDS + data_words).map(|_| AtomicU64::new(0)).collect()
    }

    fn ends(memory: &[AtomicU64]) -> (Producer<&[AtomicU64]>, Consumer<&[AtomicU64]>) {
        (Producer::new(memory).unwrap(), Consumer::new(memory).unwrap())
    }

    /// Words that look like the headers of the first few laps.
    fn deceptive_word() -> impl Strategy<Value = u64> {
        (0..40u64, 0..8u64).prop_map(|(line, length)| stamp(line * LINE_WORDS as u64) | length)
    }

    #[test]
    fn memory_of_the_wrong_size_is_refused() {
        for data_words in [0, 4, 24] {
            assert!(Producer::new(memory(data_words)).is_none());
            assert!(Consumer::new(memory(data_words)).is_none());
        }
    }

    #[test]
    fn a_length_beyond_the_ring_is_corruption() {
        let memory = memory(DATA_WORDS);
        let header = stamp(0) | DATA_WORDS as u64;
        memory[RING_HEADER_WORDS].store(header, Ordering::Relaxed);
        assert_eq!(ends(&memory).1.pop(&mut Vec::new()), Err(Corrupt(header)));
    }

    #[test]
    fn a_consumer_ahead_of_the_producer_is_corruption() {
        let memory = memory(LINE_WORDS);
        let (mut producer, _) = ends(&memory);
        assert_eq!(producer.push([&[1]]), Ok(true));
        memory[0].store(16, Ordering::Relaxed);
        assert_eq!(producer.push([&[2]]), Err(Corrupt(16)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn behaves_like_a_bounded_queue(
            steps in prop::collection::vec(
                prop::option::of(prop::collection::vec(deceptive_word(), 0..30)), 0..100),
        ) {
            let memory = memory(DATA_WORDS);
            let (mut producer, mut consumer) = ends(&memory);
            let mut model = VecDeque::<Vec<u64>>::new();
            for step in steps {
                if let Some(record) = step {
                    let used: usize = model.iter().map(|queued| footprint(queued.len())).sum();
                    let fits = used + footprint(record.len()) <= DATA_WORDS;
                    prop_assert_eq!(producer.push([&record]), Ok(fits));
                    model.extend(fits.then_some(record));
                } else {
                    let mut record = Vec::new();
                    let popped = consumer.pop(&mut record).unwrap();
                    prop_assert_eq!(popped.then_some(record), model.pop_front());
                }
            }
        }
    }
}
