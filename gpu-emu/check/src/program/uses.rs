//! Records which work has used which bytes of one page.
//!
//! A *use* is all the bytes that one work has accessed in one [`Mode`]. A use is superseded by a
//! later one that is ordered after it and either writes or has the same mode, because whatever
//! would race with the earlier use then races with the later one too. So a page holds only a few
//! uses, however many launches there are. A full page drops its oldest use, which can hide a race
//! but not invent one.

use std::sync::Arc;

use super::work::{Clock, Work};
use crate::shadow::{Bytes, GRANULE, PAGE};

const GRANULES: usize = (PAGE / GRANULE) as usize;

/// The greatest number of uses that a page holds.
const MOST_USES: usize = 32;
/// A page that has this many uses removes the superseded ones before it adds another.
const PRUNE_AT: usize = 4;

/// How work uses memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It reads.
    Read,
    /// It writes.
    Write,
    /// It makes an atomic update.
    Update,
    /// It swaps a value in atomically. That does not race with another kernel's plain accesses,
    /// because every lock and every retry loop mixes the two.
    Swap,
}

/// An access by other work that races with the access being checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RacingAccess {
    /// The work that made the access.
    pub work: Arc<Work>,
    /// What the access did.
    pub mode: Mode,
    /// The address of the work's first instruction that made such an access in the same aligned 256
    /// bytes, or zero if no kernel made it.
    pub pc: u64,
    /// The first byte that both accesses touch.
    pub address: u64,
}

/// The uses of one page, oldest first.
#[derive(Default)]
pub(crate) struct Uses(Vec<Use>);

struct Use {
    work: Arc<Work>,
    mode: Mode,
    /// Whether the page has had a use that could race with this one.
    is_contended: bool,
    /// A bit for each granule of which every byte was used.
    whole: u16,
    /// A bit for each granule of which only some bytes were used.
    partial: u16,
    /// The used bytes of each granule in `partial`, in the order of the granules.
    parts: Vec<Bytes>,
    /// The address of the first instruction that made this use.
    pc: u64,
    /// For each granule, the distance from `pc` to the first instruction that used that granule.
    distances: [i32; GRANULES],
}

impl Uses {
    /// Notes that `work` uses these `bytes` of the granule at `address`, and returns an access that
    /// races with this use. `is_host_memory` says that the host can access the page.
    #[inline(always)]
    pub(crate) fn add(
        &mut self,
        work: &Arc<Work>,
        mode: Mode,
        (address, bytes): (u64, Bytes),
        pc: u64,
        is_host_memory: bool,
    ) -> Option<RacingAccess> {
        let own = self.find_or_add(work, mode, address, pc, is_host_memory);
        own.add(granule_of(address), bytes, pc);
        if own.is_contended {
            self.find(address, bytes, |it| it.may_race(work, mode))
        } else {
            None
        }
    }

    /// Like [`Self::add`], for a copy that uses the whole page at `address`. If the copy might
    /// race, this notes no bytes and returns false.
    pub(crate) fn add_page(
        &mut self,
        work: &Arc<Work>,
        mode: Mode,
        address: u64,
        is_host_memory: bool,
    ) -> bool {
        let own = self.find_or_add(work, mode, address, 0, is_host_memory);
        if !own.is_contended {
            (own.whole, own.partial, own.parts) = (u16::MAX, 0, Vec::new());
        }
        !own.is_contended
    }

    #[inline(always)]
    fn find_or_add(
        &mut self,
        work: &Arc<Work>,
        mode: Mode,
        address: u64,
        pc: u64,
        is_host_memory: bool,
    ) -> &mut Use {
        let is_own =
            |it: &Use| it.mode == mode && Arc::ptr_eq(&it.work, work) && (it.pc == 0) == (pc == 0);
        let index = self.0.iter().rposition(is_own);
        let index = index.unwrap_or_else(|| self.begin(work, mode, address, pc, is_host_memory));
        &mut self.0[index]
    }

    /// Whether work that is not ordered with `work` has changed any of these bytes.
    pub(crate) fn is_written_by_other_work(
        &self,
        work: &Work,
        (address, bytes): (u64, Bytes),
    ) -> bool {
        self.find(address, bytes, |it| it.mode != Mode::Read && it.is_unordered_with(work))
            .is_some()
    }

    /// Returns an access that races with the host's, given that the host has waited only for the
    /// work that `completed` covers.
    pub(crate) fn against_host(
        &self,
        (address, bytes): (u64, Bytes),
        writes: bool,
        completed: &Clock,
    ) -> Option<RacingAccess> {
        self.find(address, bytes, |it| {
            (writes || it.mode != Mode::Read) && !completed.covers(&it.work)
        })
    }

    #[cold]
    fn find(
        &self,
        address: u64,
        bytes: Bytes,
        may_race: impl Fn(&Use) -> bool,
    ) -> Option<RacingAccess> {
        let granule = granule_of(address);
        self.0.iter().rev().find_map(|it| {
            let shared = Some(it.bytes(granule) & bytes).filter(|it| !it.is_empty());
            let offset = shared.filter(|_| may_race(it))?.offsets().next()?;
            let pc = it.pc.wrapping_add_signed(it.distances[granule].into());
            Some(RacingAccess {
                work: it.work.clone(),
                mode: it.mode,
                pc,
                address: address + offset,
            })
        })
    }

    /// Adds an empty use, and returns its index.
    #[inline(never)]
    fn begin(
        &mut self,
        work: &Arc<Work>,
        mode: Mode,
        address: u64,
        pc: u64,
        is_host_memory: bool,
    ) -> usize {
        self.0.retain(|it| it.work.position.number > work.position.completed);
        if self.0.len() >= PRUNE_AT {
            self.remove_superseded();
        }
        if self.0.len() == MOST_USES {
            self.0.remove(0);
        }
        let mut is_contended = false;
        for racing in self.0.iter_mut().filter(|it| it.may_race(work, mode)) {
            (racing.is_contended, is_contended) = (true, true);
        }
        if is_host_memory {
            work.host_pages.lock().push((address - address % PAGE, mode != Mode::Read));
        }
        let (work, (whole, partial, parts, distances)) = (work.clone(), Default::default());
        self.0.reserve_exact(1);
        self.0.push(Use { work, mode, is_contended, whole, partial, parts, pc, distances });
        self.0.len() - 1
    }

    fn remove_superseded(&mut self) {
        for index in 1..self.0.len() {
            let (earlier, [later, ..]) = self.0.split_at_mut(index) else { break };
            for old in earlier {
                if (later.mode == Mode::Write || later.mode == old.mode)
                    && old.granules() & later.granules() != 0
                    && later.work.follows(&old.work)
                {
                    old.subtract(later);
                }
            }
        }
        self.0.retain(|it| it.granules() != 0);
    }
}

#[inline(always)]
fn granule_of(address: u64) -> usize {
    (address % PAGE / GRANULE) as usize
}

impl Use {
    fn may_race(&self, work: &Work, mode: Mode) -> bool {
        let conflicts = match (self.mode, mode) {
            (Mode::Swap, _) | (_, Mode::Swap) => self.work.is_copy || work.is_copy,
            (old, new) => old != new || new == Mode::Write,
        };
        conflicts && self.is_unordered_with(work)
    }

    fn is_unordered_with(&self, work: &Work) -> bool {
        !work.follows(&self.work) && !self.work.follows(work)
    }

    fn granules(&self) -> u16 {
        self.whole | self.partial
    }

    #[inline(always)]
    fn index_in_parts(&self, granule: usize) -> usize {
        (self.partial & ((1 << granule) - 1)).count_ones() as usize
    }

    #[inline(always)]
    fn bytes(&self, granule: usize) -> Bytes {
        match (self.whole >> granule & 1, self.partial >> granule & 1) {
            (1, _) => !Bytes::NONE,
            (_, 1) => self.parts[self.index_in_parts(granule)],
            _ => Bytes::NONE,
        }
    }

    #[inline(always)]
    fn add(&mut self, granule: usize, bytes: Bytes, pc: u64) {
        if self.whole >> granule & 1 == 0 {
            if self.partial >> granule & 1 == 0 {
                self.distances[granule] = pc.wrapping_sub(self.pc) as i32;
            }
            self.set(granule, self.bytes(granule) | bytes);
        }
    }

    fn subtract(&mut self, other: &Self) {
        self.whole &= !other.whole;
        let rest = self.granules() & other.granules();
        for granule in (0..GRANULES).take_while(|it| rest >> it != 0) {
            self.set(granule, self.bytes(granule) & !other.bytes(granule));
        }
    }

    #[inline(always)]
    fn set(&mut self, granule: usize, bytes: Bytes) {
        let (bit, place, is_whole) =
            (1 << granule, self.index_in_parts(granule), (!bytes).is_empty());
        let is_partial = !is_whole && !bytes.is_empty();
        match (self.partial & bit != 0, is_partial) {
            (true, true) => return self.parts[place] = bytes,
            (true, false) => _ = self.parts.remove(place),
            (false, true) => self.parts.insert(place, bytes),
            (false, false) => {}
        }
        self.whole = self.whole & !bit | u16::from(is_whole) << granule;
        self.partial = self.partial & !bit | u16::from(is_partial) << granule;
        // Most pages end up wholly used, so free the memory of their `parts`.
        if self.whole == u16::MAX {
            self.parts = Vec::new();
        }
    }
}

#[test]
fn the_first_race_is_found_as_by_a_list_of_all_accesses() {
    use super::work::Position;
    let mut found = 0;
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut uses, mut all) = (Uses::default(), Vec::<(Arc<Work>, Mode, u64, Bytes)>::new());
        let mut clocks: [Clock; 3] = Default::default();
        for number in 1..MOST_USES as u64 {
            let stream = random.usize(..clocks.len());
            for other in 0..clocks.len() {
                if random.u8(..8) != 0 {
                    let other = clocks[other].clone();
                    clocks[stream].join(&other);
                }
            }
            let position = Position { stream, number, after: clocks[stream].clone(), completed: 0 };
            let work = Work::new(position, false, ());
            clocks[stream].add(stream, number);
            let (work, address) = (Arc::new(work), GRANULE * random.u64(..3));
            let mode = random.choice([Mode::Read, Mode::Write, Mode::Update]).unwrap();
            let bytes = Bytes::range(64 * random.u64(..2), 64 * random.u64(1..=4));
            let races = all.iter().any(|(old, old_mode, old_address, old_bytes)| {
                (*old_mode != mode || mode == Mode::Write)
                    && *old_address == address
                    && !(*old_bytes & bytes).is_empty()
                    && !work.follows(old)
            });
            assert_eq!(
                uses.add(&work, mode, (address, bytes), 0, false).is_some(),
                races,
                "{seed}"
            );
            if races {
                found += 1;
                break;
            }
            all.push((work, mode, address, bytes));
        }
    }
    assert!((200..1800).contains(&found), "{found}");
}
