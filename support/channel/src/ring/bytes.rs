//! A stream of bytes, carried in the ring's records.
//!
//! A record's first word counts the bytes that follow it. Long writes are cut into several records,
//! so that the consumer copies one out while the producer copies the next in.
//!
//! Invariants:
//! - No record is empty.
//! - The newest record may grow until it is full, and no other does. So the consumer leaves one
//!   that has room only when it has seen the next, and short writes to a slow consumer share lines.

#![allow(unsafe_code)]

use std::io::{IoSlice, IoSliceMut};
use std::ops::Range;

use super::{Consumer, Corrupt, LINE_WORDS, Producer, View, footprint, length_at};
use crate::atomic::{AtomicU64, Ordering};
use crate::x86_64::handover::hand_over;

const WORD: usize = size_of::<u64>();

/// The ring's header and the count.
const PREAMBLE: usize = 2 * WORD;

/// The most words that a record takes up.
const LONGEST: usize = (16 << 10) / WORD;

/// The fewest bytes that a record has room for, once the ring is half full.
const CROWDED_ROOM: usize = 1024 - PREAMBLE;

/// The bytes in the record that starts at `position`.
#[derive(Clone, Copy, Debug, Default)]
struct Run {
    position: u64,
    count: usize,
    room: usize,
}

impl Run {
    #[inline]
    fn end(&self) -> u64 {
        self.position + ((PREAMBLE + self.room) / WORD) as u64
    }
}

impl View<'_> {
    /// Calls `copy` with the place of each piece, of at most two, of `length` bytes from `offset`
    /// in the record at `position`. Every piece lies inside the data.
    #[inline(always)]
    fn pieces(
        &self,
        (position, offset): (u64, usize),
        length: usize,
        mut copy: impl FnMut(*mut u8, Range<usize>),
    ) {
        let (base, size) = (self.data.as_ptr().cast::<u8>().cast_mut(), size_of_val(self.data));
        assert!(length <= size, "a record is longer than its ring");
        let start = (position as usize).wrapping_mul(WORD).wrapping_add(PREAMBLE + offset);
        let start = start & (size - 1);
        let first = length.min(size - start);
        copy(base.wrapping_add(start), 0..first);
        if first < length {
            copy(base, first..length);
        }
    }

    #[inline]
    fn copy_in(&self, place: (u64, usize), bytes: &[u8]) {
        self.pieces(place, bytes.len(), |to, piece| {
            // SAFETY: inside the data, which is atomics and so may change under `&self`.
            unsafe { hand_over(to, &bytes[piece]) }
        });
    }

    #[inline]
    fn copy_out(&self, place: (u64, usize), bytes: &mut [u8]) {
        self.pieces(place, bytes.len(), |from, piece| {
            // SAFETY: inside the data, and whatever is read is a valid `u8`.
            unsafe { from.copy_to_nonoverlapping(bytes[piece.clone()].as_mut_ptr(), piece.len()) }
        });
    }

    /// The record at `position`, if it has been published.
    #[inline]
    fn run_at(&self, position: u64) -> Result<Option<Run>, Corrupt> {
        let header = self.word(position).load(Ordering::Acquire);
        let Some(length) = length_at(position, header) else { return Ok(None) };
        if footprint(length) > self.data.len() {
            return Err(Corrupt(header));
        }
        let room = footprint(length) * WORD - PREAMBLE;
        match self.word(position + 1).load(Ordering::Acquire) {
            count if count == 0 || count > room as u64 => Err(Corrupt(count)),
            count => Ok(Some(Run { position, count: count as usize, room })),
        }
    }

    /// The record that holds the next byte, if there is one. Moves the cursor past a finished record.
    #[inline]
    fn next_run(&self, (position, offset): &mut (u64, usize)) -> Result<Option<Run>, Corrupt> {
        let Some(run) = self.run_at(*position)? else { return Ok(None) };
        if run.count > *offset {
            return Ok(Some(run));
        }
        let Some(next) = self.run_at(run.end())? else { return Ok(None) };
        // It may have grown before the next was published.
        match self.run_at(*position)? {
            Some(run) if run.count > *offset => Ok(Some(run)),
            _ => {
                (*position, *offset) = (next.position, 0);
                Ok(Some(next))
            }
        }
    }
}

/// The bytes of several slices, taken from the front.
struct Gather<'a> {
    first: &'a [u8],
    rest: std::slice::Iter<'a, IoSlice<'a>>,
}

impl<'a> Gather<'a> {
    /// Hands over the next `length` bytes, each piece with the number of those before it.
    #[inline(always)]
    fn take(&mut self, length: usize, mut piece: impl FnMut(usize, &'a [u8])) {
        let mut taken = 0;
        while taken < length {
            if self.first.is_empty() {
                let Some(next) = self.rest.next() else { return };
                self.first = next;
            }
            let (now, later) = self.first.split_at(self.first.len().min(length - taken));
            piece(taken, now);
            (self.first, taken) = (later, taken + now.len());
        }
    }
}

/// The writing end of a stream of bytes.
#[derive(Debug)]
pub struct ByteProducer<M> {
    ring: Producer<M>,
    newest: Run,
}

impl<M: AsRef<[AtomicU64]>> ByteProducer<M> {
    /// Returns `None` for memory that [`Producer::new`] would refuse, or with under four lines of data.
    pub fn new(memory: M) -> Option<Self> {
        let ring = Producer::new(memory).filter(|ring| ring.capacity() >= 4 * LINE_WORDS)?;
        Some(Self { ring, newest: Run::default() })
    }

    /// Whether a quarter of the ring is free, which makes a write worth its while.
    #[inline]
    pub fn is_roomy(&mut self) -> Result<bool, Corrupt> {
        self.ring.has_room(self.ring.capacity() / 4)
    }

    /// Writes what fits of `parts`, less their first `skip` bytes, and returns how much that was.
    #[inline]
    pub fn write(&mut self, parts: &[IoSlice], skip: usize) -> Result<usize, Corrupt> {
        let total = parts.iter().map(|part| part.len()).sum::<usize>().saturating_sub(skip);
        let mut bytes = Gather { first: &[], rest: parts.iter() };
        bytes.take(skip, |_, _| {});
        let capacity = self.ring.capacity();
        let crowded = total < CROWDED_ROOM && !self.ring.has_room(capacity / 2)?;
        let mut left = total - if crowded { self.grow(&mut bytes, total) } else { 0 };
        while left > 0 {
            let wanted = PREAMBLE + if crowded { CROWDED_ROOM } else { left };
            let mut size = wanted.div_ceil(WORD).next_multiple_of(LINE_WORDS);
            size = size.min(LONGEST).min(capacity / 4);
            if !self.ring.has_room(size)? {
                size = self.ring.free() - self.ring.free() % LINE_WORDS;
            }
            let Some(room) = (size * WORD).checked_sub(PREAMBLE) else { break };
            let run = Run { position: self.ring.written, count: left.min(room), room };
            self.ring.push_with(size - 1, |ring, first| {
                bytes.take(run.count, |at, piece| ring.copy_in((run.position, at), piece));
                ring.word(first).store(run.count as u64, Ordering::Relaxed);
            })?;
            (self.newest, left) = (run, left - run.count);
        }
        Ok(total - left)
    }

    /// Adds up to `most` bytes to the newest record.
    fn grow(&mut self, bytes: &mut Gather, most: usize) -> usize {
        let Run { position, count, room } = self.newest;
        let (ring, added) = (View::of(&self.ring.memory), most.min(room - count));
        if added > 0 {
            bytes.take(added, |at, piece| ring.copy_in((position, count + at), piece));
            self.newest.count += added;
            ring.word(position + 1).store(self.newest.count as u64, Ordering::Release);
        }
        added
    }
}

/// The reading end of a stream of bytes.
#[derive(Debug)]
pub struct ByteConsumer<M> {
    ring: Consumer<M>,
    /// The bytes that have been read of the oldest record.
    offset: usize,
}

impl<M: AsRef<[AtomicU64]>> ByteConsumer<M> {
    /// Returns `None` for memory that [`Consumer::new`] would refuse.
    pub fn new(memory: M) -> Option<Self> {
        Some(Self { ring: Consumer::new(memory)?, offset: 0 })
    }

    /// How many bytes wait in the first record that has any. Zero means that none wait at all.
    #[inline]
    pub fn at_hand(&self) -> Result<usize, Corrupt> {
        let mut cursor = (self.ring.consumed, self.offset);
        let run = View::of(&self.ring.memory).next_run(&mut cursor)?;
        Ok(run.map_or(0, |run| run.count - cursor.1))
    }

    /// Fills `parts`, less their first `skip` bytes, from what has arrived. Returns how much that was.
    #[inline]
    pub fn read(&mut self, parts: &mut [IoSliceMut], skip: usize) -> Result<usize, Corrupt> {
        let (ring, mut cursor) = (View::of(&self.ring.memory), (self.ring.consumed, self.offset));
        let free = |position| ring.consumed.store(position, Ordering::Release);
        let count = scatter(&ring, &mut cursor, parts, skip, free)?;
        (self.ring.consumed, self.offset) = cursor;
        Ok(count)
    }

    /// As [`read`](Self::read), but the bytes stay in the ring.
    pub fn peek(&self, parts: &mut [IoSliceMut], skip: usize) -> Result<usize, Corrupt> {
        let mut cursor = (self.ring.consumed, self.offset);
        scatter(&View::of(&self.ring.memory), &mut cursor, parts, skip, |_| {})
    }
}

/// Copies from `cursor` on, and tells `free` of each position before which all has been copied.
#[inline(always)]
fn scatter(
    ring: &View,
    cursor: &mut (u64, usize),
    parts: &mut [IoSliceMut],
    mut skip: usize,
    free: impl Fn(u64),
) -> Result<usize, Corrupt> {
    let mut copied = 0;
    for part in parts {
        let skipped = skip.min(part.len());
        skip -= skipped;
        let mut space = &mut part[skipped..];
        while !space.is_empty() {
            let Some(run) = ring.next_run(cursor)? else { return Ok(copied) };
            let (now, later) = space.split_at_mut(space.len().min(run.count - cursor.1));
            ring.copy_out(*cursor, now);
            (space, copied, cursor.1) = (later, copied + now.len(), cursor.1 + now.len());
            if cursor.1 == run.room {
                *cursor = (run.end(), 0);
            }
            free(cursor.0);
        }
    }
    Ok(copied)
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::RING_HEADER_WORDS;

    type Ends<'a> = (ByteProducer<&'a [AtomicU64]>, ByteConsumer<&'a [AtomicU64]>);

    fn memory(bytes: usize) -> Vec<AtomicU64> {
        (0..RING_HEADER_WORDS + bytes / WORD).map(|_| AtomicU64::new(0)).collect()
    }

    fn ends(memory: &[AtomicU64]) -> Ends<'_> {
        (ByteProducer::new(memory).unwrap(), ByteConsumer::new(memory).unwrap())
    }

    #[test]
    fn single_bytes_fill_half_of_the_ring_densely() {
        let memory = memory(64 << 10);
        let (mut producer, _) = ends(&memory);
        let write = || producer.write(&[IoSlice::new(b"x")], 0).ok().filter(|&count| count > 0);
        assert!(std::iter::from_fn(write).count() > 31 << 10);
    }

    #[test]
    fn bytes_cross_between_threads_in_order() {
        let memory = memory(4096);
        let (mut producer, mut consumer) = ends(&memory);
        let sent: Vec<_> = (0..300_000_u32).map(|index| (index % 251) as u8).collect();
        let mut received = vec![0; sent.len()];
        let or_yield = |count| (count == 0).then(std::thread::yield_now).map_or(count, |()| 0);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut done = 0;
                while done < sent.len() {
                    let end = sent.len().min(done + 1 + done % 13);
                    done += or_yield(producer.write(&[IoSlice::new(&sent[..end])], done).unwrap());
                }
            });
            let mut done = 0;
            while done < sent.len() {
                let parts = &mut [IoSliceMut::new(&mut received)];
                done += or_yield(consumer.read(parts, done).unwrap());
            }
        });
        assert!(sent == received);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn behaves_like_a_pipe(
            steps in prop::collection::vec((0..3, prop_oneof![0..60usize, 0..3000usize]), 0..80),
        ) {
            let memory = memory(4096);
            let (mut producer, mut consumer) = ends(&memory);
            let (mut model, mut source) = (VecDeque::new(), (0..251_u8).cycle());
            for (action, length) in steps {
                let (cut, skip) = (length / 3, length / 2);
                let mut bytes: Vec<_> = source.by_ref().take(length).collect();
                let (front, back) = bytes.split_at_mut(cut);
                if action == 0 {
                    let count = producer.write(&[IoSlice::new(front), IoSlice::new(back)], skip)?;
                    prop_assert!(count > 0 || length == 0 || !model.is_empty());
                    model.extend(bytes[skip..skip + count].iter().copied());
                    continue;
                }
                prop_assert_eq!(consumer.at_hand()? == 0, model.is_empty());
                let parts = &mut [IoSliceMut::new(front), IoSliceMut::new(back)];
                let count =
                    if action == 1 { consumer.read(parts, skip) } else { consumer.peek(parts, skip) }?;
                prop_assert_eq!(count, model.len().min(length - skip));
                prop_assert!(model.iter().take(count).eq(&bytes[skip..skip + count]));
                model.drain(..if action == 1 { count } else { 0 });
            }
        }

        #[test]
        fn any_damage_is_an_error_or_stays_inside_the_buffer(
            damage in prop::collection::vec((0..80usize, prop_oneof![any::<u64>(), 0..1u64 << 27]), 1..9),
        ) {
            let memory = memory(512);
            let (mut producer, mut consumer) = ends(&memory);
            producer.write(&[IoSlice::new(&[7; 300])], 0)?;
            for (word, value) in damage {
                memory[word].store(value, Ordering::Relaxed);
            }
            let read = consumer.read(&mut [IoSliceMut::new(&mut [0; 2000])], 0);
            let written = producer.write(&[IoSlice::new(&[7; 2000])], 0);
            prop_assert!(read.unwrap_or(0) <= 2000 && written.unwrap_or(0) <= 512);
        }
    }
}
