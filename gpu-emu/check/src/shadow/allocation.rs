//! The shadow of one allocation. A page of it exists only once something has touched that page.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use super::bytes::{Bytes, GRANULE};
use super::history::Granule;
use super::junk::JunkWords;
use super::running::Running;
use crate::program::{Blocks, Uses};
use crate::simd::prefetch;

pub(crate) const PAGE: u64 = 4096;
/// The pages of one entry of the outer table.
const CHUNK: u64 = 512;

/// Where an allocation's contents come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// From kernels and copies alone, so it begins uninitialised.
    Device,
    /// From a code object, and then from kernels and copies.
    Image,
    /// From the host too, at any time and unseen.
    Host,
}

pub(crate) struct Allocation {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// The end of its padding.
    pub(crate) padded_end: u64,
    pub(crate) contents: Contents,
    /// Tells what the host has written, if the allocation began as junk.
    pub(crate) junk: Option<JunkWords>,
    pub(crate) ownership: Arc<Ownership>,
    chunks: Box<[OnceLock<Chunk>]>,
}

/// What the program does with an allocation. It outlasts a change of the allocation's [`Contents`].
#[derive(Default)]
pub(crate) struct Ownership {
    /// Whether the memory is the program's own, and so is followed from one dispatch to the next.
    pub(crate) is_followed: AtomicBool,
    /// Whether kernels must keep to `blocks`.
    pub(crate) is_divided: AtomicBool,
    pub(crate) blocks: RwLock<Blocks>,
}

type Chunk = Box<[OnceLock<Box<Mutex<Page>>>]>;

/// Its first field shares a line of the cache with its lock.
#[derive(Default)]
#[repr(C)]
pub(super) struct Page {
    /// The dispatch whose accesses the granules hold.
    dispatch: u64,
    pub(super) uses: Uses,
    granules: [Granule; (PAGE / GRANULE) as usize],
}

impl Page {
    /// Makes its histories those of `dispatch`. `address` is any in the page.
    #[inline(always)]
    pub(super) fn enter(&mut self, dispatch: u64, address: u64, running: &Running) {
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
        // A code object's variables are the program's, and nobody else would say so.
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

    /// One that is nothing but padding, and so has no shadow.
    pub(crate) fn gap(Range { start, end }: Range<u64>) -> Self {
        Self { padded_end: end, ..Self::new(start, 0, Contents::Image) }
    }

    #[inline(always)]
    pub(super) fn is_gap(&self) -> bool {
        self.chunks.is_empty()
    }

    /// Its padding counts, since an access there is an overrun of this allocation.
    #[inline(always)]
    pub(crate) fn holds(&self, address: u64) -> bool {
        (self.start..self.padded_end).contains(&address)
    }

    /// The page that holds `address`.
    #[inline(always)]
    pub(super) fn page(&self, address: u64) -> Option<&Mutex<Page>> {
        let index = self.holds(address).then(|| address / PAGE - self.start / PAGE)?;
        let chunk = self.chunks.get((index / CHUNK) as usize)?.get_or_init(|| {
            let left = self.end.div_ceil(PAGE) - self.start / PAGE - index / CHUNK * CHUNK;
            vacant(left.min(CHUNK))
        });
        Some(chunk[(index % CHUNK) as usize].get_or_init(Box::default))
    }

    /// The same, but only if something has touched that page.
    pub(super) fn existing_page(&self, address: u64) -> Option<&Mutex<Page>> {
        let index = self.holds(address).then(|| address / PAGE - self.start / PAGE)?;
        Some(self.chunks.get((index / CHUNK) as usize)?.get()?[(index % CHUNK) as usize].get()?)
    }

    /// Starts to fetch the granules of all `addresses` at once, and if it `goes_deep` their records too.
    #[inline(always)]
    pub(super) fn prefetch(&self, addresses: impl Iterator<Item = u64> + Clone, goes_deep: bool) {
        for address in addresses.clone() {
            let Some(page) = self.page(address) else { continue };
            let granules = page.data_ptr().wrapping_byte_add(offset_of!(Page, granules));
            prefetch(std::ptr::from_ref(page).cast::<u8>());
            prefetch(granules.cast::<Granule>().wrapping_add((address % PAGE / GRANULE) as usize));
        }
        if goes_deep {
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

    /// The `size` bytes at `to` become as initialised as those at the source.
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
