//! A worker's cache of the sums for the counters that its waves have recently passed. Compiled code
//! adds to the sums in place.
//!
//! The cache is direct-mapped by each counter's serial number. The counters of one routine have
//! consecutive numbers, so those of a loop do not collide. A counter's sums are passed to the
//! machine when another counter evicts it, and when the cache is flushed.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::machine::{Counter, Machine};

const ENTRIES: usize = 128;

pub(crate) struct Sums {
    pub(crate) entries: [Sum; ENTRIES],
    is_used: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Sum {
    /// The counter's serial number, or zero while the entry is vacant.
    pub(crate) serial: u32,
    pub(crate) waves: u64,
    pub(crate) lanes: u64,
    counter: Counter,
}

/// Returns a new serial number for a counter. It is never zero.
pub(crate) fn fresh_serial() -> u32 {
    static SERIALS: AtomicU32 = AtomicU32::new(1);
    SERIALS.fetch_add(1, Relaxed).max(1)
}

pub(crate) fn entry_index(serial: u32) -> usize {
    serial as usize % ENTRIES
}

impl Default for Sums {
    fn default() -> Self {
        Self { entries: [Sum::default(); _], is_used: false }
    }
}

impl Sums {
    /// Records that a wave with `lanes` active lanes has passed `counter`, whose serial number is
    /// `serial`.
    #[inline(always)]
    pub(crate) fn add(
        &mut self,
        serial: u32,
        counter: &Counter,
        lanes: u32,
        machine: &mut dyn Machine,
    ) {
        let sum = &mut self.entries[entry_index(serial)];
        if sum.serial != serial {
            sum.flush(machine);
            (sum.serial, sum.counter, self.is_used) = (serial, *counter, true);
        }
        (sum.waves, sum.lanes) = (sum.waves + 1, sum.lanes + u64::from(lanes));
    }

    pub(crate) fn flush(&mut self, machine: &mut dyn Machine) {
        if std::mem::take(&mut self.is_used) {
            self.entries.iter_mut().for_each(|sum| sum.flush(machine));
        }
    }
}

impl Sum {
    #[inline]
    fn flush(&mut self, machine: &mut dyn Machine) {
        if self.serial != 0 {
            machine.count(&self.counter, self.waves, self.lanes);
            *self = Self::default();
        }
    }
}
