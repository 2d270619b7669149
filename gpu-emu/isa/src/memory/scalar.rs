//! The scalar unit's accesses. They ignore EXEC, and round an address down to a word, or to a
//! smaller item.

use super::atomic;
use super::buffer::Resource;
use super::bus::Bus;
use super::spec::{AccessSpec, Addressing};
use super::window::Word;
use crate::cpu::Portable;
use crate::lanes::Vector;
use crate::state::{Outcome, Wave};

/// The address, and how many of `size` bytes are in range.
#[inline(always)]
pub(super) fn locate(wave: &Wave, spec: &AccessSpec, size: usize) -> (u64, usize) {
    let (soffset, unit) = (u64::from(spec.soffset(wave)), size.clamp(1, 4) as u64);
    match spec.addressing {
        Addressing::ScalarBuffer => {
            let buffer = Resource::read(wave, spec.base);
            let offset = soffset.wrapping_add_signed((spec.offset as i32).into()) & !(unit - 1);
            let left = (u64::from(buffer.records) * u64::from(buffer.stride.max(1)))
                .saturating_sub(offset);
            (
                (buffer.base & !(unit - 1)).wrapping_add(offset),
                size.min(left.next_multiple_of(unit) as usize),
            )
        }
        Addressing::ScalarScratch => {
            (spec.origin(wave).wrapping_add(soffset * u64::from(wave.size().lanes())) & !3, size)
        }
        _ => (spec.origin(wave).wrapping_add(soffset) & !(unit - 1), size),
    }
}

#[inline(always)]
pub(crate) fn load<const SIZE: usize>(
    wave: &mut Wave,
    spec: &AccessSpec,
    bus: &mut Bus<'_>,
) -> Outcome {
    let (address, size) = locate(wave, spec, SIZE);
    let (memory, bytes) = (bus.around(spec, address), wave.bytes(spec.sdata, SIZE));
    let read = if size == SIZE {
        memory.read(address, bytes)
    } else {
        bytes.fill(0);
        memory.read(address, &mut bytes[..size]).or((size == 0).then_some(()))
    };
    read.ok_or_else(|| bus.memory_fault(memory, address, size as u32, false, 0))
}

pub(crate) fn store(wave: &mut Wave, spec: &AccessSpec, bus: &mut Bus<'_>) -> Outcome {
    let (address, size) = locate(wave, spec, spec.size.into());
    let memory = bus.around(spec, address);
    match memory.write(address, wave.bytes(spec.sdata, size)) {
        None if size > 0 => Err(bus.memory_fault(memory, address, size as u32, true, 0)),
        _ => Ok(()),
    }
}

pub(crate) fn update<T: Word, const RETURNS: bool>(
    wave: &mut Wave,
    spec: &AccessSpec,
    bus: &mut Bus<'_>,
) -> Outcome {
    let (address, size) = locate(wave, spec, size_of::<T>());
    let operand =
        |first: usize| T::from_words(|word| wave.word(spec.sdata + (first + word) as u8)).bits();
    let (data, extra) = (operand(0), operand(T::WORDS));
    let mut olds = [Vector::ZERO; 4];
    if size == size_of::<T>() {
        let memory = bus.around(spec, address);
        let window = memory
            .window::<T, true>(address, 0)
            .ok_or_else(|| bus.memory_fault(memory, address, T::SIZE, true, 0))?;
        let change = |_, old| atomic::apply(spec.atomic, T::SIZE, old, data, extra);
        let outcome =
            window.select(Portable, &Vector::ZERO, None, 1).update(&mut olds.each_mut(), change);
        outcome.map_err(|unaligned| bus.misaligned(T::SIZE, unaligned))?;
    }
    if RETURNS {
        wave.write(spec.sdata, T::WORDS as u8, T::from_words(|word| olds[word][0]).bits());
    }
    Ok(())
}
