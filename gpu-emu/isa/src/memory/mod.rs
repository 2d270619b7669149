//! Carrying out memory accesses.
//!
//! `route` sorts a wave's lanes into batches, each within one piece of live memory, and a
//! [`Transfer`] moves the data of each batch. No byte is touched before its lane has been checked.

mod atomic;
mod bus;
mod preview;
mod route;
pub(crate) mod scalar;
mod window;

pub(crate) use atomic::Atomic;
pub(crate) use bus::{Bus, Cached};
pub(crate) use preview::{addresses, changing};
use route::Route;
pub(crate) use route::Space;
use window::{Batch, Item, Word};

use crate::FaultKind;
use crate::cpu::{Cpu, Handler, handler};
use crate::registers::{Slot, Spares, Table};
use crate::step::{Outcome, Step};
use crate::wave::Wave;

/// One of the three things that can be done with a batch.
trait Transfer<T: Item, const WRITE: bool> {
    const HAS_RESULT: bool;

    /// On failure, the lane whose address is not aligned, and that address.
    fn apply(
        batch: &Batch<'_, T, WRITE>,
        registers: &mut Registers<'_>,
    ) -> Result<(), (usize, u64)>;
}

/// The data of a step's lanes are its second and third sources.
struct Registers<'a> {
    table: &'a Table,
    step: &'a Step,
    result: Spares<'a>,
    /// Those of all the step's batches.
    lanes: u64,
}

struct Load;
struct Store;
struct Update;

impl<T: Item> Transfer<T, false> for Load {
    const HAS_RESULT: bool = true;

    #[inline(always)]
    fn apply(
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
    fn apply(
        batch: &Batch<'_, T, true>,
        registers: &mut Registers<'_>,
    ) -> Result<(), (usize, u64)> {
        let word = |index| &registers.table[registers.step.sources[1].word(index)];
        batch.store([word(0), word(1), word(2), word(3)]);
        Ok(())
    }
}

impl<T: Word> Transfer<T, true> for Update {
    const HAS_RESULT: bool = true;

    #[inline(always)]
    fn apply(
        batch: &Batch<'_, T, true>,
        registers: &mut Registers<'_>,
    ) -> Result<(), (usize, u64)> {
        let Registers { table, step, result, .. } = registers;
        let pair = |slot: Slot| [&table[slot], &table[slot.word(1)]];
        let (data, extra) = (pair(step.sources[1]), pair(step.sources[2]));
        let change = |operation: Atomic, lane: usize, old| {
            let [data, extra] =
                [data, extra].map(|words| T::from_words(|word| words[word][lane]).bits());
            operation.apply(T::SIZE, old, data, extra)
        };
        // The commonest has a loop of its own.
        match step.atomic {
            Atomic::Add => batch.update(result, |lane, old| change(Atomic::Add, lane, old)),
            operation => batch.update(result, |lane, old| change(operation, lane, old)),
        }
    }
}

#[inline(always)]
fn run<X: Transfer<T, WRITE>, T: Item, const WRITE: bool>(
    cpu: impl Cpu,
    wave: &mut Wave,
    step: &Step,
    bus: &mut Bus<'_>,
) -> Outcome {
    let exec = wave.exec();
    Route::<X, T, WRITE>::follow(cpu, wave, step, bus)?;
    if X::HAS_RESULT {
        wave.vectors.commit(cpu, step.result, T::WORDS, exec);
    }
    Ok(())
}

#[cold]
fn misaligned(bus: &mut Bus<'_>, size: u32, (lane, address): (usize, u64)) -> crate::step::Stop {
    let lds = bus.lds.span();
    let address = if lds.contains(address) { address - lds.start } else { address };
    bus.fail(FaultKind::Misaligned { address, size, lane: lane as u32 })
}

macro_rules! by_size {
    ($size:expr, $transfer:ty, $write:literal, $($pattern:pat => $item:ty),*) => {
        match $size {
            $($pattern => handler!(|cpu, wave, step, bus| run::<$transfer, $item, $write>(cpu, wave, step, bus)),)*
        }
    };
}

/// Narrow loads fill their register with zeros.
pub(crate) fn load(size: u8) -> Handler {
    by_size!(size, Load, false, 1 => u8, 2 => u16, 4 => [u32; 1], 8 => [u32; 2], 12 => [u32; 3], _ => [u32; 4])
}

pub(crate) fn store(size: u8) -> Handler {
    by_size!(size, Store, true, 1 => u8, 2 => u16, 4 => [u32; 1], 8 => [u32; 2], 12 => [u32; 3], _ => [u32; 4])
}

pub(crate) fn update(size: u8) -> Handler {
    by_size!(size, Update, true, 4 => [u32; 1], _ => [u32; 2])
}
