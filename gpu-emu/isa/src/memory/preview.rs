//! What a memory step is going to do, for an observer. Nothing here changes memory or a register.

use super::route::Route;
use super::window::Batch;
use super::{Bus, Registers, Space, Transfer, load, scalar};
use crate::AccessKind;
use crate::cpu::{Avx2, handler};
use crate::registers::{LANES, Slot, Vector};
use crate::step::Step;
use crate::wave::Wave;

/// Gives each lane the host's address of its first byte.
struct Locate;

impl Transfer<u8, false> for Locate {
    const HAS_RESULT: bool = true;

    #[inline(always)]
    fn apply(
        batch: &Batch<'_, u8, false>,
        registers: &mut Registers<'_>,
    ) -> Result<(), (usize, u64)> {
        let [low, high, ..] = &mut registers.result;
        low.blend(&Vector::from_fn(|lane| batch.address(lane) as u32), batch.lanes());
        high.blend(&Vector::from_fn(|lane| (batch.address(lane) >> 32) as u32), batch.lanes());
        Ok(())
    }
}

/// The host's address for each lane, or zero if it makes no access. `None` if one has no memory.
pub(crate) fn addresses(wave: &mut Wave, step: &Step, bus: &mut Bus<'_>) -> Option<[u64; LANES]> {
    let mut addresses = [0; LANES];
    if step.space == Space::Scalar {
        let (address, size) = scalar::locate(wave, step, step.size.into());
        addresses[0] = if size == step.size.into() { address } else { 0 };
        return bus.around(step, address).span().contains(address).then_some(addresses);
    }
    let locate = handler!(|cpu, wave, step, bus| {
        let (_, [low, high, ..]) = wave.vectors.split();
        (*low, *high) = (Vector::ZERO, Vector::ZERO);
        Route::<Locate, u8, false>::follow(cpu, wave, step, bus)
    });
    locate.choose(Avx2::detect()).call(wave, step, bus).ok()?;
    let (_, [low, high, ..]) = wave.vectors.split();
    for (lane, address) in addresses.iter_mut().enumerate() {
        *address = u64::from(high[lane]) << 32 | u64::from(low[lane]);
    }
    Some(addresses)
}

/// The lanes whose store or update would change what is there now.
pub(crate) fn changing(wave: &mut Wave, step: &Step, kind: AccessKind, bus: &mut Bus<'_>) -> u64 {
    let look = Step {
        handler: load(step.size).choose(Avx2::detect()),
        result: Slot::PREVIEW,
        rare: None,
        ..*step
    };
    if step.space == Space::Scalar || look.handler.call(wave, &look, bus).is_err() {
        return u64::MAX;
    }
    let (table, size) = (&wave.vectors, u32::from(step.size));
    let mut differences = Vector::ZERO;
    if kind == AccessKind::Store {
        for word in 0..size.div_ceil(4) as usize {
            let (old, new) = (&table[look.result.word(word)], &table[step.sources[1].word(word)]);
            let mask = u32::MAX >> (32 - 8 * size.min(4));
            differences =
                Vector::from_fn(|lane| differences[lane] | (old[lane] ^ new[lane]) & mask);
        }
    } else {
        let mask = u64::MAX >> (64 - 8 * size);
        differences = Vector::from_fn(|lane| {
            let [old, data, extra] = [look.result, step.sources[1], step.sources[2]].map(|slot| {
                (u64::from(table[slot.word(1)][lane]) << 32 | u64::from(table[slot][lane])) & mask
            });
            (step.atomic.apply(size, old, data, extra) & mask != old).into()
        });
    }
    differences.nonzero()
}
