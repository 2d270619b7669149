//! A worker's sums for the counters that it has lately passed. Compiled code adds to them in place.
//!
//! Each counter has a serial number, and those of one routine are consecutive, so a loop's counters have
//! a place each. The machine gets a counter's sums when another takes its place, and at a flush.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::machine::{Counter, Machine};

const PLACES: usize = 128;

pub(crate) struct Sums {
    pub(crate) places: [Sum; PLACES],
    is_used: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Sum {
    /// Zero while the place is vacant.
    pub(crate) serial: u32,
    pub(crate) waves: u64,
    pub(crate) lanes: u64,
    counter: Counter,
}

/// Never zero.
pub(crate) fn fresh_serial() -> u32 {
    static SERIALS: AtomicU32 = AtomicU32::new(1);
    SERIALS.fetch_add(1, Relaxed).max(1)
}

pub(crate) fn place_of(serial: u32) -> usize {
    serial as usize % PLACES
}

impl Default for Sums {
    fn default() -> Self {
        Self { places: [Sum::default(); _], is_used: false }
    }
}

impl Sums {
    /// A wave with this many active `lanes` has passed the `counter` that has this `serial`.
    #[inline(always)]
    pub(crate) fn add(
        &mut self,
        serial: u32,
        counter: &Counter,
        lanes: u32,
        machine: &mut dyn Machine,
    ) {
        let sum = &mut self.places[place_of(serial)];
        if sum.serial != serial {
            sum.flush(machine);
            (sum.serial, sum.counter, self.is_used) = (serial, *counter, true);
        }
        (sum.waves, sum.lanes) = (sum.waves + 1, sum.lanes + u64::from(lanes));
    }

    pub(crate) fn flush(&mut self, machine: &mut dyn Machine) {
        if std::mem::take(&mut self.is_used) {
            self.places.iter_mut().for_each(|sum| sum.flush(machine));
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
