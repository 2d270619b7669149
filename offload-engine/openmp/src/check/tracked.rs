//! The blocks on one device as the host knows them, found by any address that stands for one.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use foldhash::HashMap;

use super::explain::{NamedBlock, Removed};
use super::monitor::Versions;
use super::placement::{Allocation, CANARY_BYTES};
use super::protocol::{Command, ItemId, hull, length};
use super::snapshot::{Pairing, Snapshot};
use super::writes::Writes;
use crate::block::{Block, Purpose};
use crate::source::Site;

/// How many removed blocks are remembered.
const HISTORY: usize = 4096;

/// How many of those are searched for a new block's former place.
const RECENT: usize = 64;

/// The pattern in the bytes beside a block. None of its bytes is zero, or likely to be part of a small number.
pub(super) const CANARY: [u8; 4] = [0xcb, 0xd7, 0xe3, 0xb9];

pub(super) struct Tracked {
    pub(super) named: NamedBlock,
    pub(super) item_id: ItemId,
    pub(super) pairing: Pairing,
    /// `None` for a variable.
    pub(super) place: Option<Allocation>,
    /// The address by which the device knows it, if the device watches it. Variables share one block there.
    pub(super) watched_as: Option<u64>,
    /// Until the device is told of it: the bytes that have been copied in, by their start.
    pub(super) filled: Option<BTreeMap<u64, u64>>,
    pub(super) snapshot: Option<Snapshot>,
    /// What kernels have written to it. This is followed only if it is mapped with `to` alone.
    pub(super) writes: Option<Writes>,
    /// Whether it ends with the kernel that it was mapped for, so that the host has no time to change it.
    pub(super) is_per_launch: bool,
    /// Whether the device may have marks in it.
    pub(super) is_marked: bool,
    /// For a variable: whether it is still as its initialiser and its constructor left it.
    pub(super) is_as_initialised: bool,
    pub(super) is_overrun: bool,
    /// Whether a data directive has mapped it while it was present already.
    pub(super) is_shared: bool,
    /// A few bytes of the device's copy, as the latest launch has left them.
    pub(super) excerpts: [[u8; 32]; 4],
    /// The host addresses within which the host or a routine has made the two copies differ.
    pub(super) not_by_kernels: Range<u64>,
    /// The directive of the latest copy, if that has copied back only a part of it.
    pub(super) partly_copied_by: Option<Site>,
    /// The latest launch that had a pointer to it, and how many such are running.
    pub(super) reached_by: u64,
    pub(super) users: u32,
}

impl Tracked {
    pub(super) fn new(named: NamedBlock, item_id: ItemId, pairing: Pairing) -> Self {
        Self {
            named,
            item_id,
            pairing,
            place: None,
            watched_as: None,
            filled: None,
            snapshot: None,
            writes: None,
            is_per_launch: false,
            is_marked: false,
            is_as_initialised: false,
            is_overrun: false,
            is_shared: false,
            excerpts: Default::default(),
            not_by_kernels: 0..0,
            partly_copied_by: None,
            reached_by: 0,
            users: 0,
        }
    }

    pub(super) fn bytes(&self) -> &Range<u64> {
        &self.pairing.device
    }

    pub(super) fn versions(&self) -> Versions {
        Versions {
            host: self.named.identity_of(self.bytes()),
            device: self.pairing.view.of(self.bytes().start),
            snapshot: self.snapshot.as_ref().map(|it| it.bytes.as_ptr().expose_provenance() as u64),
            excluded: self.not_by_kernels.clone(),
        }
    }

    /// Takes note of the bytes that `command` says the host has changed.
    pub(super) fn note_change(&mut self, command: &Command) {
        let Command::Changed { page, changed, .. } = command else { return };
        for (start, &bits) in (*page..).step_by(64).zip(changed).filter(|(_, bits)| **bits != 0) {
            let bytes =
                start + u64::from(bits.trailing_zeros())..start + u64::from(bits.ilog2()) + 1;
            self.not_by_kernels = hull(&self.not_by_kernels, &self.named.identity_of(&bytes));
        }
    }

    /// The gaps between the bytes that have been copied in. Those bytes are then forgotten.
    pub(super) fn take_unfilled(&mut self) -> Vec<Range<u64>> {
        let (Range { mut start, end }, mut gaps) = (self.bytes().clone(), Vec::new());
        for (first, last) in self.filled.take().into_iter().flatten().chain([(end, end)]) {
            gaps.extend(Some(start..first).filter(|gap| !gap.is_empty()));
            start = start.max(last);
        }
        gaps
    }

    /// The damaged byte that is nearest to the block, unless an overrun has been reported.
    pub(super) fn damaged_canary(&self) -> Option<u64> {
        let [before, after] = self.place.as_ref().filter(|_| !self.is_overrun)?.canaries();
        let damage = |canary: Range<u64>| {
            let pattern = &[CANARY; CANARY_BYTES as usize / 4 + 1].as_flattened()
                [(canary.start % 4) as usize..];
            let pattern = &pattern[..length(&canary) as usize];
            let mut found = [0; CANARY_BYTES as usize];
            self.pairing.view.read(canary.start, &mut found[..pattern.len()]);
            let is_damaged =
                move |at: &u64| found[(at - canary.start) as usize] != CANARY[(at % 4) as usize];
            (found[..pattern.len()] != *pattern).then(|| canary.filter(is_damaged))
        };
        damage(after).and_then(|mut it| it.next()).or_else(|| damage(before)?.next_back())
    }

    /// The address that the program indexes it from.
    fn origin(&self) -> u64 {
        self.named.block.translate(self.named.block.base).get()
    }
}

#[derive(Default)]
pub(super) struct Blocks {
    /// By their first byte.
    live: BTreeMap<u64, Tracked>,
    by_origin: HashMap<u64, u64>,
    /// The pointers that have been attached, each by where it is.
    pub(super) attached: BTreeMap<u64, u64>,
    /// The most recently removed block is the last.
    pub(super) removed: VecDeque<Removed>,
}

impl Blocks {
    pub(super) fn insert(&mut self, tracked: Tracked) {
        let start = tracked.bytes().start;
        self.by_origin.insert(tracked.origin(), start);
        self.live.insert(start, tracked);
    }

    pub(super) fn remove(&mut self, start: u64) -> Option<Tracked> {
        let tracked = self.live.remove(&start)?;
        self.by_origin.remove(&tracked.origin());
        self.attached.extract_if(tracked.bytes().clone(), |_, _| true).for_each(drop);
        Some(tracked)
    }

    pub(super) fn remember(&mut self, removed: Removed) {
        if self.removed.len() == HISTORY {
            self.removed.pop_front();
        }
        self.removed.push_back(removed);
    }

    /// The block at `start`, and where its data was on the device, if that has lately been mapped and unmapped.
    pub(super) fn with_former(&mut self, start: u64) -> Option<(&mut Tracked, Option<u64>)> {
        let tracked = self.live.get_mut(&start)?;
        let data = |it: &Block| (it.purpose, it.host, it.size);
        let own = data(&tracked.named.block);
        let mut recent = self.removed.iter().rev().take(RECENT).map(|it| &it.named.block);
        let former = recent.find(|it| it.purpose == Purpose::Mapped && data(it) == own);
        Some((tracked, former.map(|it| it.address.get())))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Tracked> {
        self.live.values()
    }

    pub(super) fn at(&self, start: u64) -> Option<&Tracked> {
        self.live.get(&start)
    }

    pub(super) fn get(&mut self, start: u64) -> Option<&mut Tracked> {
        self.live.get_mut(&start)
    }

    pub(super) fn holding(&mut self, address: u64) -> Option<&mut Tracked> {
        let (_, tracked) = self.live.range_mut(..=address).next_back()?;
        tracked.bytes().contains(&address).then_some(tracked)
    }

    /// The start of the block that a kernel would reach through `pointer`, which may lie outside it.
    pub(super) fn meant_by(&self, pointer: u64) -> Option<u64> {
        let neighbours = self
            .live
            .range(..=pointer)
            .next_back()
            .into_iter()
            .chain(self.live.range(pointer..).next());
        let mut around = neighbours.filter(|(_, it)| {
            it.place.as_ref().is_some_and(|place| place.surroundings().contains(&pointer))
        });
        self.by_origin.get(&pointer).or_else(|| Some(around.next()?.0)).copied()
    }
}
