//! What the host's copy of a block held when it was last transferred or compared.
//!
//! A byte is stale if the host has changed it since then, and it now differs from the device's.

use std::ops::Range;

use super::bounds::Bound;
use super::host::memory::{self, View};
use super::protocol::{Command, PAGE, by_page, length, overlap, page_of};

/// A partial comparison looks at one of this many parts of a block.
pub(super) const PARTS: u64 = 8;

/// A block of up to this size is always compared as a whole, however often the host changes it.
const SMALL: u64 = 64 << 10;

/// How much a comparison may cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effort {
    /// It may look at a part of the block.
    Partial,
    /// It looks at all of it, until the host has changed too much.
    Full,
    Unlimited,
}

/// Which of the program's bytes correspond to which of the device's.
#[derive(Clone, Debug)]
pub(super) struct Pairing {
    pub(super) host: u64,
    pub(super) device: Range<u64>,
    pub(super) view: View,
}

#[derive(Debug)]
pub(super) struct Snapshot {
    pub(super) bytes: Vec<u8>,
    /// How many launches in a row have compared only a part.
    behind: u64,
    /// How many more changed pages are described to the device. A host that uses its copy for its own work would
    /// change pages without end.
    pages_left: u64,
}

impl Pairing {
    pub(super) fn host_of(&self, address: u64) -> u64 {
        self.host + (address - self.device.start)
    }

    /// Whether the two copies differ now.
    pub(super) fn differs(&self) -> bool {
        let mut page = [0; PAGE as usize];
        by_page(self.host..self.host + length(&self.device)).any(|part| {
            let ours = &mut page[..length(&part) as usize];
            let address = self.view.of(self.device.start + (part.start - self.host));
            memory::read(address, ours) && memory::differs(part.start, ours)
        })
    }
}

impl Snapshot {
    pub(super) fn new(bytes: Vec<u8>) -> Self {
        let pages_left = 256 + 4 * bytes.len() as u64 / PAGE;
        Self { bytes, behind: 0, pages_left }
    }

    /// Takes the host's bytes that correspond to `bytes` of the device's as they are now.
    pub(super) fn refresh(&mut self, pairing: &Pairing, bytes: &Range<u64>) {
        let start = (bytes.start - pairing.device.start) as usize;
        memory::read(
            pairing.host_of(bytes.start),
            &mut self.bytes[start..][..length(bytes) as usize],
        );
        if *bytes == pairing.device {
            *self = Self::new(std::mem::take(&mut self.bytes));
        }
    }

    /// Adds commands that tell the device what the host has changed. `is_own` says whether a word of the device's
    /// copy is meant to differ. Returns the bound that has left something out, if one has.
    pub(super) fn compare(
        &mut self,
        pairing: &Pairing,
        effort: Effort,
        is_own: impl Fn(u64) -> bool,
        commands: &mut Vec<Command>,
    ) -> Option<Bound> {
        let size = self.bytes.len() as u64;
        let effort = if size > SMALL { effort } else { Effort::Unlimited };
        if effort == Effort::Unlimited {
            self.pages_left = u64::MAX;
        } else if self.pages_left == 0 {
            return Some(Bound::Changes);
        }
        let differs = |offsets: Range<u64>| {
            by_page(pairing.host + offsets.start..pairing.host + offsets.end).any(|part| {
                let start = (part.start - pairing.host) as usize;
                memory::differs(part.start, &self.bytes[start..][..length(&part) as usize])
            })
        };
        if effort == Effort::Partial {
            let (part, probe) = (self.behind % PARTS, |at: u64| at..at + 64);
            let samples = [0, size / 2, size - 64].map(probe);
            if !samples.into_iter().any(differs)
                && !differs(size * part / PARTS..size * (part + 1) / PARTS)
            {
                self.behind += 1;
                return Some(Bound::Comparisons);
            }
        } else if !differs(0..size) {
            self.behind = 0;
            return None;
        }
        let offsets =
            |it: &Range<u64>| it.start - pairing.device.start..it.end - pairing.device.start;
        let changed: Vec<_> =
            by_page(pairing.device.clone()).filter(|it| differs(offsets(it))).collect();
        let is_too_many = changed.len() as u64 > self.pages_left;
        for part in changed.into_iter().take(self.pages_left as usize) {
            self.pages_left -= 1;
            commands.push(self.describe(pairing, &part, &is_own));
        }
        self.behind = 0;
        is_too_many.then_some(Bound::Changes)
    }

    /// Updates the snapshot for `part`, which lies within one of the device's pages. Returns the command that
    /// describes the change.
    fn describe(
        &mut self,
        pairing: &Pairing,
        part: &Range<u64>,
        is_own: impl Fn(u64) -> bool,
    ) -> Command {
        let (page, size) = (page_of(part.start), length(part) as usize);
        let old = &mut self.bytes[(part.start - pairing.device.start) as usize..][..size];
        let (mut new, mut device) = (old.to_vec(), [0; PAGE as usize]);
        memory::read(pairing.host_of(part.start), &mut new);
        memory::read(pairing.view.of(page), &mut device);
        let [mut changed, mut stale] = [(); 2].map(|()| vec![0_u64; PAGE as usize / 64]);
        for (word, theirs) in (page..).step_by(8).zip(device.as_chunks::<8>().0) {
            let within = overlap(part, &(word..word + 8));
            let is_own = is_own(u64::from_le_bytes(*theirs));
            for address in within {
                let (index, at) = ((address - part.start) as usize, (address - page) as usize);
                let is_changed = new[index] != old[index];
                // A change that is found late may be older than what a kernel has written since.
                let is_newer = self.behind == 0 || device[at] == old[index];
                let is_stale = is_changed && is_newer && new[index] != device[at] && !is_own;
                changed[at / 64] |= u64::from(is_changed) << (at % 64);
                stale[at / 64] |= u64::from(is_stale) << (at % 64);
            }
        }
        old.copy_from_slice(&new);
        Command::Changed { page, changed, stale }
    }
}
