//! How large a block from glibc's `malloc` is, told from the outside.
//!
//! The word before a pointer is a block's size only if the pointer is a block's start, and the program's own data can
//! imitate that. So the word is confirmed by a walk over the whole heap, which must pass the pointer and arrive
//! exactly at the heap's end. Under another allocator, no walk does.
//!
//! Each function takes a way to read the `word` at an address, which fails where nothing is mapped.

use std::ops::Range;

use crate::maps;

const PAGE: u64 = 4096;

/// The low bits of a size, of which one marks a block that is a mapping of its own.
const FLAGS: u64 = 7;
const MAPPED: u64 = 2;
const OF_THREAD: u64 = 4;

const HEADER: u64 = 16;
const SMALLEST: u64 = 32;

/// The heaps of threads are aligned to this. Each starts with its arena's address, and its size third.
const THREAD_HEAP: u64 = 64 << 20;

/// The bytes that `pointer` may use, assuming that it is the start of a block.
pub fn claimed(pointer: u64, word: impl Fn(u64) -> Option<u64>) -> Option<Range<u64>> {
    let header = word(pointer.checked_sub(8).filter(|_| pointer.is_multiple_of(HEADER))?)?;
    let size = Some(header & !FLAGS).filter(|size| *size >= SMALLEST && size % HEADER == 0)?;
    // A block in a heap may also use the first word of the next block's header.
    let overhead = if header & MAPPED == 0 { 8 } else { HEADER };
    Some(pointer..pointer.checked_add(size - overhead)?)
}

/// Whether `pointer` is the start of a block.
pub fn is_block(pointer: u64, word: impl Fn(u64) -> Option<u64>) -> bool {
    let (chunk, Some(header)) = (pointer - HEADER, word(pointer - 8)) else { return false };
    if header & MAPPED != 0 {
        return chunk % PAGE == 0 && header % PAGE == MAPPED && word(chunk) == Some(0);
    }
    if header & OF_THREAD == 0 {
        return main_heap().is_some_and(|heap| is_met(chunk, heap, &word));
    }
    let start = chunk & !(THREAD_HEAP - 1);
    let Some(end) = word(start + 16).and_then(|size| start.checked_add(size)) else { return false };
    // The heap may start with its arena, whose size glibc does not publish, so every start is tried.
    (start..start + PAGE).step_by(HEADER as usize).any(|first| is_met(chunk, first..end, &word))
}

/// Whether `address` is below the end of the main heap, where no stack usually is.
#[expect(unsafe_code)]
pub fn is_in_main_heap(address: u64) -> bool {
    // SAFETY: with no increment, it only asks.
    address < unsafe { libc::sbrk(0) }.addr() as u64
}

fn is_met(chunk: u64, heap: Range<u64>, word: impl Fn(u64) -> Option<u64>) -> bool {
    let (mut at, mut is_met) = (heap.start, false);
    while at < heap.end {
        is_met |= at == chunk;
        let size = word(at + 8).map_or(0, |header| header & !FLAGS);
        if size < SMALLEST || !size.is_multiple_of(HEADER) || at > chunk && !is_met {
            return false;
        }
        at = at.saturating_add(size);
    }
    is_met && at == heap.end
}

fn main_heap() -> Option<Range<u64>> {
    let maps = maps::read_own().ok()?;
    let mut parts = maps::parse(&maps).filter(|it| it.name == b"[heap]").map(|it| it.addresses);
    let first = parts.next()?;
    Some(first.start..parts.next_back().map_or(first.end, |last| last.end))
}
