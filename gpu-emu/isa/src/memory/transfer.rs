//! The three things that can be done with a batch of lanes: load, store and update.

use offlane_arch::Atomic;

use super::atomic;
use super::bus::Bus;
use super::spec::AccessSpec;
use super::window::{Batch, Item, Word};
use crate::lanes::Vector;
use crate::state::{Outcome, Slot, Spares, Table};

pub(crate) trait Transfer<T: Item, const WRITE: bool> {
    const HAS_RESULT: bool;

    /// Moves the batch's data. An error gives the lane whose address is not aligned, and that
    /// address.
    fn try_apply(
        batch: &Batch<'_, T, WRITE>,
        registers: &mut Registers<'_>,
    ) -> Result<(), (usize, u64)>;

    #[inline(always)]
    fn apply(
        batch: &Batch<'_, T, WRITE>,
        registers: &mut Registers<'_>,
        bus: &mut Bus<'_>,
    ) -> Outcome {
        Self::try_apply(batch, registers).map_err(|unaligned| bus.misaligned(T::SIZE, unaligned))
    }

    /// Handles lanes that are out of range. As on hardware, they read zero and write nothing.
    #[inline(always)]
    fn drop_lanes(lanes: u64, registers: &mut Registers<'_>) {
        if Self::HAS_RESULT && lanes != 0 {
            registers
                .result
                .iter_mut()
                .take(T::WORDS)
                .for_each(|word| word.blend(&Vector::ZERO, lanes));
        }
    }
}

/// Where an access's data comes from and goes to.
pub(crate) struct Registers<'a> {
    pub(super) table: &'a Table,
    pub(super) spec: &'a AccessSpec,
    pub(super) result: Spares<'a>,
    /// The lanes of all the access's batches.
    pub(super) lanes: u64,
}

pub(crate) struct Load;
pub(crate) struct Store;
pub(crate) struct Update;

impl<T: Item> Transfer<T, false> for Load {
    const HAS_RESULT: bool = true;

    #[inline(always)]
    fn try_apply(
        batch: &Batch<'_, T, false>,
        registers: &mut Registers<'_>,
    ) -> Result<(), (usize, u64)> {
        batch.load(&mut registers.result);
        Ok(())
    }
}

impl<T: Item> Transfer<T, true> for Store {
    const HAS_RESULT: bool = false;

    #[inline(always)]
    fn try_apply(
        batch: &Batch<'_, T, true>,
        registers: &mut Registers<'_>,
    ) -> Result<(), (usize, u64)> {
        let word = |index| &registers.table[registers.spec.data[0].word(index)];
        batch.store([word(0), word(1), word(2), word(3)]);
        Ok(())
    }
}

impl<T: Word> Transfer<T, true> for Update {
    const HAS_RESULT: bool = true;

    #[inline(always)]
    fn try_apply(
        batch: &Batch<'_, T, true>,
        registers: &mut Registers<'_>,
    ) -> Result<(), (usize, u64)> {
        let Registers { table, spec, result, .. } = registers;
        let pair = |slot: Slot| [&table[slot], &table[slot.word(1)]];
        let (data, extra) = (pair(spec.data[0]), pair(spec.data[1]));
        let change = |operation: Atomic, lane: usize, old| {
            let [data, extra] =
                [data, extra].map(|words| T::from_words(|word| words[word][lane]).bits());
            atomic::apply(operation, T::SIZE, old, data, extra)
        };
        // Addition is the most common operation, so it gets a specialised loop.
        match spec.atomic {
            Atomic::Add => batch.update(result, |lane, old| change(Atomic::Add, lane, old)),
            operation => batch.update(result, |lane, old| change(operation, lane, old)),
        }
    }
}
