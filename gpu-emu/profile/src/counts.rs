//! What one worker has counted, in a form that can be summed and stored as plain words.

use std::fmt;

use offlane_isa::ir::Access;
use offlane_isa::{Addresses, Counter};

use crate::runs::Run;
use crate::table::Table;
use crate::traffic::{Traffic, TrafficCounts};

/// The bits of [`Reading::kind`] above a counter's tag.
const IS_AFTER: u64 = 1 << 32;
const IS_TRAFFIC: u64 = 1 << 33;

/// The counts of one worker.
#[derive(Default)]
pub struct Counts {
    runs: Table<2>,
    traffic: TrafficCounts,
}

/// What was counted at one instruction. The `sums` of readings that have one `kind` can be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// Identifies what the sums count. [`Self::measure`] decodes it.
    pub kind: u64,
    /// The counts.
    pub sums: [u64; 4],
}

/// What a [`Reading`] means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Measure {
    Run(Run),
    Traffic(Traffic),
}

impl Counts {
    /// Adds `waves` and their active `lanes` to `counter`. Call this from the worker's
    /// [`Machine::count`](offlane_isa::Machine::count).
    #[inline]
    pub fn count(&mut self, counter: &Counter, waves: u64, lanes: u64) {
        self.runs.add(counter, [waves, lanes]);
    }

    /// Adds the traffic of `access` to `counter`. Call this from the worker's
    /// [`Machine::count_access`](offlane_isa::Machine::count_access).
    #[inline]
    pub fn count_access(&mut self, counter: &Counter, access: &Access, addresses: &Addresses) {
        self.traffic.add(counter, access, addresses);
    }

    /// Gives `visit` all that has been counted since the last call, with each instruction's address.
    pub fn drain(&mut self, mut visit: impl FnMut(u64, Reading)) {
        self.runs.drain(|Counter { address, tag, is_after }, [waves, lanes]| {
            let kind = u64::from(tag) | if is_after { IS_AFTER } else { 0 };
            visit(address, Reading { kind, sums: [waves, lanes, 0, 0] })
        });
        self.traffic.sums.drain(|it, sums| visit(it.address, Reading { kind: IS_TRAFFIC, sums }));
    }
}

impl fmt::Debug for Counts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Counts").finish_non_exhaustive()
    }
}

impl Reading {
    /// Decodes the reading.
    pub fn measure(&self) -> Measure {
        let [waves, lanes, ..] = self.sums;
        match self.kind & IS_TRAFFIC {
            0 => Measure::Run(Run::new(self.kind as u32, self.kind & IS_AFTER != 0, waves, lanes)),
            _ => Measure::Traffic(Traffic::new(self.sums)),
        }
    }
}
