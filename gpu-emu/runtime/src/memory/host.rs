//! The client's own memory: the parts that it has locked for the GPUs, and what is mapped at all.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::sync::Arc;

use offlane_isa::Span;
use rustix::mm::{Advice, MsyncFlags, madvise, msync};

use super::Allocation;
use super::pages::pointer;

/// Locked ranges, which may overlap and repeat.
#[derive(Default)]
pub(super) struct Locks {
    /// By the number of bits in their size, so that a search can tell how far back to look.
    by_magnitude: BTreeMap<u32, BTreeMap<(u64, u64), Arc<Allocation>>>,
    made: u64,
}

impl Locks {
    pub(super) fn insert(&mut self, lock: Allocation) {
        self.made += 1;
        let peers = self.by_magnitude.entry((lock.end - lock.start).ilog2() + 1).or_default();
        peers.insert((lock.start, self.made), Arc::new(lock));
    }

    /// Removes the latest of those that start at `start`.
    pub(super) fn remove(&mut self, start: u64) -> Option<Arc<Allocation>> {
        let latest = self.by_magnitude.values_mut().filter_map(|peers| {
            Some((*peers.range((start, 0)..=(start, u64::MAX)).next_back()?.0, peers))
        });
        let (key, peers) = latest.max_by_key(|(key, _)| *key)?;
        peers.remove(&key)
    }

    /// Of those that hold `address`, the one that reaches furthest.
    pub(super) fn holding(&self, address: u64) -> Option<&Arc<Allocation>> {
        let near = self.by_magnitude.iter().flat_map(|(&bits, peers)| {
            peers.range((address.saturating_sub(1 << bits), 0)..=(address, u64::MAX))
        });
        near.map(|(_, lock)| lock).filter(|lock| address < lock.end).max_by_key(|lock| lock.end)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        self.by_magnitude.values().flat_map(BTreeMap::values)
    }
}

/// Whether all these pages are mapped, with any rights.
pub(super) fn is_mapped(pages: Range<u64>) -> bool {
    // SAFETY: with this flag, Linux only looks the addresses up.
    unsafe { msync(pointer(pages.start), (pages.end - pages.start) as usize, MsyncFlags::ASYNC) }
        .is_ok()
}

/// Whether the page at `address` has been touched since it was mapped, and is not swapped out.
pub(super) fn is_resident(address: u64) -> bool {
    let mut state = 0;
    // SAFETY: it writes one byte for the one page.
    unsafe { libc::mincore(pointer(address), 1, &raw mut state) == 0 && state & 1 != 0 }
}

/// Reads the page at `address`, if it can be read.
pub(super) fn touch(address: u64) {
    // SAFETY: the advice changes no bytes.
    let _ = unsafe { madvise(pointer(address), 1, Advice::LinuxPopulateRead) };
}

/// The readable mappings at and next to `address` that have the same rights, as of now.
pub(super) fn mapped(address: u64) -> Option<Span> {
    let lines = BufReader::new(File::open("/proc/self/maps").ok()?).split(b'\n');
    let mut run: Option<Span> = None;
    for span in lines.map_while(Result::ok).filter_map(|line| parse(&line)) {
        match &mut run {
            Some(run) if run.end == span.start && run.writable == span.writable => {
                run.end = span.end
            }
            Some(run) if address < run.end => break,
            _ => run = Some(span),
        }
    }
    run.filter(|run| (run.start..run.end).contains(&address))
}

fn parse(line: &[u8]) -> Option<Span> {
    let mut fields = line.split(|&byte| byte == b' ');
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let rights = fields.next()?;
    // Some of the kernel's clock pages are listed as readable, and are not.
    let is_readable = rights.starts_with(b"r") && !fields.next_back()?.starts_with(b"[vvar");
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    is_readable.then_some(Span { start, end, writable: rights.starts_with(b"rw") })
}

#[test]
fn mappings_are_found_with_their_rights() {
    static CONSTANT: u8 = 1;
    let variable = Box::new(0_u8);
    let writable = |byte: &u8| mapped(std::ptr::from_ref(byte).addr() as u64).map(|it| it.writable);
    assert_eq!([writable(&CONSTANT), writable(&variable)], [Some(false), Some(true)]);
    assert!(mapped(8).is_none() && mapped(u64::MAX).is_none());
}
