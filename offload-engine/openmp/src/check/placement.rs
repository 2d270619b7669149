//! Where blocks go in a device's heap, so that an access outside one is noticed.
//!
//! A block has a *slot*: pages of its own, between gaps that are never opened. It keeps as much of its host
//! address's alignment as an instruction could rely on, and ends as near a page's start as that allows. So
//! it mostly ends at the gap, and otherwise only its last few bytes lie on a page that must be stepped.
//!
//! Each slot costs two of the device's limited mappings. Past a share of those, small blocks are packed
//! into common slots, with only canaries between them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use coi::raw::FreeList;

use super::host::memory::View;
use super::protocol::{CRASH_LOG, PAGE, length, pages_of};
use crate::block::{Block, Purpose};

/// A gap is as large as its block, and at least this, while the heap has room.
const LEAST_GAP: u64 = 64 << 10;

/// The largest alignment that any instruction needs.
const MAX_ALIGNMENT: u64 = 64;

/// How many slots stay closed after their blocks have been freed.
const QUARANTINE: usize = 4096;

/// A slot in quarantine may be reused once this many slots or bytes have been freed after it, since new pages cost as
/// much as several copies. For that, the quarantine keeps the memory of up to [`RESIDENT_BYTES`].
const REUSE_DISTANCE: (usize, u64) = (256, 4 << 20);
const RESIDENT_BYTES: u64 = 1 << 30;

/// The default of `vm.max_map_count`.
const USUAL_MAPPINGS: usize = 65_530;

const PACK_BYTES: u64 = 4 << 20;
pub(super) const CANARY_BYTES: u64 = 128;

#[derive(Debug)]
pub(super) struct Allocation {
    pub(super) bytes: Range<u64>,
    /// Whether it is packed, and if so whether its slot is new and has yet to be opened.
    pub(super) pack: Option<Pack>,
    slot: Slot,
}

#[derive(Clone, Debug)]
pub(super) struct Pack {
    pub(super) new_pages: Option<Range<u64>>,
}

#[derive(Clone, Debug)]
struct Slot {
    pages: Range<u64>,
    gap: u64,
}

#[derive(Debug)]
struct Quarantined {
    slot: Slot,
    is_resident: bool,
    /// The count and the bytes of all slots that had been freed, up to and including this one.
    since: (usize, u64),
}

pub(super) struct Placement {
    view: View,
    free: FreeList,
    slots_left: usize,
    quarantine: VecDeque<Quarantined>,
    freed: (usize, u64),
    resident_bytes: u64,
    /// The common slots by their start, each with the number of its blocks. They stay open for good.
    packs: BTreeMap<u64, (Slot, usize)>,
    /// The start of the common slot that is being filled, and how many of its bytes are used.
    filling: Option<(u64, u64)>,
}

impl Allocation {
    /// The bytes on either side that a stray write is most likely to hit, as far as they are open.
    pub(super) fn canaries(&self) -> [Range<u64>; 2] {
        let (Range { start, end }, pages) = (self.bytes.clone(), &self.slot.pages);
        [pages.start.max(start - CANARY_BYTES)..start, end..pages.end.min(end + CANARY_BYTES)]
    }

    /// The addresses that are nearer to it than to any other block.
    pub(super) fn surroundings(&self) -> Range<u64> {
        match self.pack {
            Some(_) => self.bytes.start - CANARY_BYTES..self.bytes.end + CANARY_BYTES,
            None => self.slot.span(),
        }
    }
}

impl Slot {
    fn span(&self) -> Range<u64> {
        self.pages.start - self.gap..self.pages.end + self.gap
    }
}

impl Placement {
    pub(super) fn new(heap: Range<u64>, view: View, is_bounded: bool) -> Self {
        let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap_or_default();
        // Even if the system's limit has been raised, a page for each of so many small blocks would take too much
        // memory.
        let most = if is_bounded { USUAL_MAPPINGS } else { usize::MAX };
        let mut free = FreeList::default();
        free.give(heap.end.min(heap.start + CRASH_LOG.end)..heap.end);
        Self {
            view,
            free,
            slots_left: limit.trim().parse().unwrap_or(USUAL_MAPPINGS).min(most) / 4,
            quarantine: VecDeque::new(),
            freed: (0, 0),
            resident_bytes: 0,
            packs: BTreeMap::new(),
            filling: None,
        }
    }

    pub(super) fn place(&mut self, block: &Block) -> Option<Allocation> {
        let size = block.size as u64;
        let (alignment, phase) = alignment(block);
        if self.slots_left == 0 && size < PACK_BYTES / 16 {
            return self.pack(size, alignment, phase);
        }
        let tail = size.checked_add(phase)? % alignment;
        let body = size.saturating_sub(tail).checked_next_multiple_of(PAGE)?;
        let pages = body.checked_add(tail.next_multiple_of(PAGE))?;
        // The program may keep the address of what it has allocated, so that is not reused early.
        let reused =
            (block.purpose != Purpose::Allocated).then(|| self.resident_slot(pages)).flatten();
        let slot = reused.or_else(|| self.new_slot(pages))?;
        let end = slot.pages.start + body + tail;
        debug_assert_eq!(pages_of(&(end - size..end)), slot.pages);
        self.slots_left = self.slots_left.saturating_sub(1);
        Some(Allocation { bytes: end - size..end, pack: None, slot })
    }

    pub(super) fn release(&mut self, Allocation { slot, pack, .. }: Allocation) {
        if pack.is_some() {
            self.packs.entry(slot.pages.start).and_modify(|(_, blocks)| *blocks -= 1);
            return;
        }
        let bytes = length(&slot.pages);
        self.slots_left += 1;
        self.freed = (self.freed.0 + 1, self.freed.1 + bytes);
        self.resident_bytes += bytes;
        self.quarantine.push_back(Quarantined { slot, is_resident: true, since: self.freed });
        if self.quarantine.len() > QUARANTINE {
            self.evict();
        }
        for quarantined in self.quarantine.iter_mut().filter(|it| it.is_resident) {
            if self.resident_bytes <= RESIDENT_BYTES {
                break;
            }
            self.view.discard(&quarantined.slot.pages);
            self.resident_bytes -= length(&quarantined.slot.pages);
            quarantined.is_resident = false;
        }
    }

    fn resident_slot(&mut self, bytes: u64) -> Option<Slot> {
        let is_reusable = |it: &&Quarantined| {
            self.freed.0 - it.since.0 >= REUSE_DISTANCE.0
                || self.freed.1 - it.since.1 >= REUSE_DISTANCE.1
        };
        let mut reusable = self.quarantine.iter().take_while(is_reusable);
        let index = reusable.position(|it| it.is_resident && length(&it.slot.pages) == bytes)?;
        self.resident_bytes -= bytes;
        self.quarantine.remove(index).map(|it| it.slot)
    }

    fn new_slot(&mut self, bytes: u64) -> Option<Slot> {
        for gap in [bytes.max(LEAST_GAP), PAGE] {
            let span = gap.checked_mul(2)?.checked_add(bytes)?;
            let mut start = self.free.take(span, 1);
            while start.is_none() && self.evict() {
                start = self.free.take(span, 1);
            }
            if let Some(start) = start {
                return Some(Slot { pages: start + gap..start + gap + bytes, gap });
            }
        }
        None
    }

    /// Ends the quarantine of the oldest slot, if there is one.
    fn evict(&mut self) -> bool {
        let Some(Quarantined { slot, is_resident, .. }) = self.quarantine.pop_front() else {
            return false;
        };
        if is_resident {
            self.view.discard(&slot.pages);
            self.resident_bytes -= length(&slot.pages);
        }
        self.free.give(slot.span());
        true
    }

    fn pack(&mut self, size: u64, alignment: u64, phase: u64) -> Option<Allocation> {
        let room = (size + phase + 2 * CANARY_BYTES).next_multiple_of(MAX_ALIGNMENT.max(alignment));
        let mut new_pages = None;
        let (start, used) = match self.filling.filter(|(_, used)| used + room <= PACK_BYTES) {
            Some(filling) => filling,
            None => match self.packs.iter().find(|(_, (_, blocks))| *blocks == 0) {
                Some((&start, _)) => (start, 0),
                None => {
                    let slot = self.new_slot(PACK_BYTES)?;
                    let start = new_pages.insert(slot.pages.clone()).start;
                    self.packs.insert(start, (slot, 0));
                    (start, 0)
                }
            },
        };
        let (slot, blocks) = self.packs.get_mut(&start)?;
        (*blocks, self.filling) = (*blocks + 1, Some((start, used + room)));
        let first = start + used + CANARY_BYTES + phase;
        Some(Allocation {
            bytes: first..first + size,
            pack: Some(Pack { new_pages }),
            slot: slot.clone(),
        })
    }
}

/// The alignment that a kernel may count on, and how far past a multiple of it the block must start.
fn alignment(block: &Block) -> (u64, u64) {
    // No access that fits in the block needs more than the block's size.
    let most = MAX_ALIGNMENT.min(1 << block.size.max(1).ilog2());
    if block.purpose == Purpose::Allocated {
        return (most.min(align_of::<u128>() as u64), 0);
    }
    let of = |address: usize| 1 << (address as u64 | most).trailing_zeros();
    let alignment = of(block.base).max(of(block.host));
    (alignment, block.host as u64 % alignment)
}
