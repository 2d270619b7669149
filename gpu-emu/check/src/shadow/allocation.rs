//! The shadow memory of one allocation.
//!
//! Its pages are found through a table of two levels, and a page is created when something first
//! touches it. The allocation's *padding* is the rest of its last page.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use super::bytes::{Bytes, GRANULE};
use super::history::Granule;
use super::junk::JunkWords;
use super::running::RunningDispatches;
use crate::program::{Blocks, Uses};
use crate::simd::prefetch;

pub(crate) const PAGE: u64 = 4096;
/// The number of pages in one entry of the outer table.
const CHUNK: u64 = 512;

/// Where an allocation's contents come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Only kernels and copies write the allocation, so it begins uninitialised.
    Device,
    /// A code object initialises the allocation, and then kernels and copies write it.
    Image,
    /// The host can also write the allocation, at any time and without the checker's knowledge.
    Host,
}

pub(crate) struct Allocation {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// The end of its padding.
    pub(crate) padded_end: u64,
    pub(crate) contents: Contents,
    /// Shows which words the host has not written, if the allocation began filled with junk.
    pub(crate) junk: Option<JunkWords>,
    pub(crate) ownership: Arc<Ownership>,
    chunks: Box<[OnceLock<Chunk>]>,
}

/// How the program uses an allocation. This survives a change of the allocation's [`Contents`].
#[derive(Default)]
pub(crate) struct Ownership {
    /// Whether the memory is the program's own, and so is checked for races between dispatches.
    pub(crate) is_followed: AtomicBool,
    /// Whether a pool divides the allocation, so that kernels must stay within `blocks`.
    pub(crate) is_divided: AtomicBool,
    pub(crate) blocks: RwLock<Blocks>,
}

type Chunk = Box<[OnceLock<Box<Mutex<Page>>>]>;

/// The shadow of one page. `repr(C)` keeps `dispatch` in the same cache line as the page's lock.
#[derive(Default)]
#[repr(C)]
pub(super) struct Page {
    /// The dispatch whose accesses the granules hold.
    dispatch: u64,
    pub(super) uses: Uses,
    granules: [Granule; (PAGE / GRANULE) as usize],
}

impl Page {
    /// Switches the page's histories to those of `dispatch`. `address` is any address in the page.
    #[inline(always)]
    pub(super) fn enter(&mut self, dispatch: u64, address: u64, running: &RunningDispatches) {
        let last = std::mem::replace(&mut self.dispatch, dispatch);
        if last != dispatch {
            running.switch(address / PAGE, &mut self.granules, [last, dispatch]);
        }
    }

    #[inline(always)]
    pub(super) fn granule(&mut self, address: u64) -> &mut Granule {
        self.granule_and_uses(address).0
    }

    #[inline(always)]
    pub(super) fn granule_and_uses(&mut self, address: u64) -> (&mut Granule, &mut Uses) {
        (&mut self.granules[(address % PAGE / GRANULE) as usize], &mut self.uses)
    }
}

fn vacant<T>(count: u64) -> Box<[OnceLock<T>]> {
    (0..count).map(|_| OnceLock::new()).collect()
}

impl Allocation {
    pub(crate) fn new(start: u64, size: u64, contents: Contents) -> Self {
        let end = start.saturating_add(size);
        let pages = end.div_ceil(PAGE) - start / PAGE;
        let padded_end = end.div_ceil(PAGE).saturating_mul(PAGE);
        // A code object's variables belong to the program, but no caller marks them as followed.
        let is_followed = (contents == Contents::Image).into();
        let ownership = Arc::new(Ownership { is_followed, ..Ownership::default() });
        let chunks = vacant(pages.div_ceil(CHUNK));
        Self { start, end, padded_end, contents, junk: None, ownership, chunks }
    }

    #[inline(always)]
    pub(crate) fn may_be_unwritten(&self) -> bool {
        self.contents == Contents::Device || self.junk.is_some()
    }

    #[inline(always)]
    pub(crate) fn is_divided(&self) -> bool {
        self.ownership.is_divided.load(Relaxed)
    }

    /// An allocation that consists only of padding, and so has no shadow pages.
    pub(crate) fn gap(Range { start, end }: Range<u64>) -> Self {
        Self { padded_end: end, ..Self::new(start, 0, Contents::Image) }
    }

    #[inline(always)]
    pub(super) fn is_gap(&self) -> bool {
        self.chunks.is_empty()
    }

    /// Whether `address` lies in the allocation or in its padding, where an access is an overrun of
    /// this allocation.
    #[inline(always)]
    pub(crate) fn holds(&self, address: u64) -> bool {
        (self.start..self.padded_end).contains(&address)
    }

    /// The page that holds `address`, which is created if it does not exist yet.
    #[inline(always)]
    pub(super) fn page(&self, address: u64) -> Option<&Mutex<Page>> {
        let index = self.holds(address).then(|| address / PAGE - self.start / PAGE)?;
        let chunk = self.chunks.get((index / CHUNK) as usize)?.get_or_init(|| {
            let left = self.end.div_ceil(PAGE) - self.start / PAGE - index / CHUNK * CHUNK;
            vacant(left.min(CHUNK))
        });
        Some(chunk[(index % CHUNK) as usize].get_or_init(Box::default))
    }

    /// The page that holds `address`, if something has touched it.
    pub(super) fn existing_page(&self, address: u64) -> Option<&Mutex<Page>> {
        let index = self.holds(address).then(|| address / PAGE - self.start / PAGE)?;
        Some(self.chunks.get((index / CHUNK) as usize)?.get()?[(index % CHUNK) as usize].get()?)
    }

    /// Prefetches the granules of all `addresses`, and with `with_records` their records too.
    #[inline(always)]
    pub(super) fn prefetch(
        &self,
        addresses: impl Iterator<Item = u64> + Clone,
        with_records: bool,
    ) {
        for address in addresses.clone() {
            let Some(page) = self.page(address) else { continue };
            let granules = page.data_ptr().wrapping_byte_add(offset_of!(Page, granules));
            prefetch(std::ptr::from_ref(page).cast::<u8>());
            prefetch(granules.cast::<Granule>().wrapping_add((address % PAGE / GRANULE) as usize));
        }
        if with_records {
            for address in addresses {
                let Some(mut page) = self.page(address).and_then(Mutex::try_lock) else { continue };
                page.granule(address).history.prefetch();
            }
        }
    }

    /// Calls `visit` with the granule that holds `address`.
    pub(super) fn with_granule<R>(
        &self,
        address: u64,
        visit: impl FnOnce(&mut Granule) -> R,
    ) -> Option<R> {
        Some(visit(self.page(address)?.lock().granule(address)))
    }

    /// Notes a copy or a fill of `size` bytes at `to`. Each byte becomes initialised, unless it is
    /// copied from an uninitialised byte of `source`.
    pub(crate) fn receive(&self, to: u64, source: Option<(&Allocation, u64)>, size: u64) {
        if self.contents != Contents::Device {
            return;
        }
        let source = source.filter(|(allocation, _)| allocation.may_be_unwritten());
        let (mut done, size) = (0, size.min(self.end.saturating_sub(to)));
        while done < size {
            let (to, from) = (to + done, source.map_or(to, |(_, from)| from) + done);
            let length = (size - done).min(GRANULE - to % GRANULE).min(GRANULE - from % GRANULE);
            let range = |start: u64| Bytes::range(start % GRANULE, length);
            let missing = source
                .and_then(|(allocation, _)| {
                    allocation.with_granule(from, |granule| {
                        allocation.notice_host_stores(granule, from, range(from));
                        range(from) & !granule.written
                    })
                })
                .unwrap_or_default();
            let missing = match missing {
                _ if missing == range(from) => range(to),
                _ if from % GRANULE == to % GRANULE => missing,
                _ => missing.offsets().fold(Bytes::NONE, |all, at| {
                    all | Bytes::range(at - from % GRANULE + to % GRANULE, 1)
                }),
            };
            self.with_granule(to, |granule| {
                granule.written = (granule.written | range(to)) & !missing
            });
            done += length;
        }
    }
}

#[test]
fn a_copy_carries_its_gaps_to_any_alignment() {
    let [first, second] =
        [0x1_0000, 0x8_0000].map(|at| Allocation::new(at, 9000, Contents::Device));
    first.receive(0x1_0000 + 200, None, 4000);
    second.receive(0x8_0000, None, 9000);
    second.receive(0x8_0000 + 77, Some((&first, 0x1_0000 + 100)), 5000);
    let is_written = |offset: &u64| {
        second
            .with_granule(0x8_0000 + offset, |granule| granule.written.has(offset % GRANULE))
            .unwrap()
    };
    let expected = (0..77).chain(177..4177).chain(5077..9000);
    assert!((0..9000).filter(is_written).eq(expected));
}
