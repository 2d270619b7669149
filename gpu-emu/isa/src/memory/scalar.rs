//! The scalar unit's accesses. They ignore EXEC, and the low two bits of an address.
//!
//! The first scalar is the base, and the second an offset. The data are at the scalar result.

use super::route::Descriptor;
use super::window::Word;
use super::{Bus, misaligned};
use crate::cpu::{Handler, Portable};
use crate::ops::memory::ScalarBase;
use crate::registers::{LANES, Vector};
use crate::step::{Outcome, Step};
use crate::wave::Wave;

/// The address, and how many of the step's bytes are in range.
#[inline(always)]
pub(super) fn locate(wave: &Wave, step: &Step, size: usize) -> (u64, usize) {
    let (base, register) = (step.scalars[0].register, wave.read(step.scalars[1], 1));
    let offset =
        |scale: u64| (register * scale).wrapping_add_signed((step.immediate as i32).into());
    match step.base {
        ScalarBase::Address => (wave.pair(base).wrapping_add(offset(1)) & !3, size),
        ScalarBase::Scratch => (wave.pair(base).wrapping_add(offset(LANES as u64)) & !3, size),
        ScalarBase::Buffer => {
            let (buffer, offset) = (Descriptor::read(wave, base), offset(1) & !3);
            let left = (u64::from(buffer.records) * u64::from(buffer.stride.max(1)))
                .saturating_sub(offset);
            ((buffer.base & !3).wrapping_add(offset), size.min(left.next_multiple_of(4) as usize))
        }
    }
}

pub(crate) fn load(size: u8) -> Handler {
    Handler::plain(match size {
        4 => load_bytes::<4>,
        8 => load_bytes::<8>,
        16 => load_bytes::<16>,
        32 => load_bytes::<32>,
        _ => load_bytes::<64>,
    })
}

fn load_bytes<const SIZE: usize>(wave: &mut Wave, step: &Step, bus: &mut Bus<'_>) -> Outcome {
    let (address, size) = locate(wave, step, SIZE);
    let (memory, bytes) = (bus.around(step, address), wave.bytes(step.scalar_result, SIZE));
    let read = if size == SIZE {
        memory.read(address, bytes)
    } else {
        bytes.fill(0);
        memory.read(address, &mut bytes[..size]).or((size == 0).then_some(()))
    };
    read.ok_or_else(|| bus.refuse(memory, address, size as u32, false, 0))
}

pub(crate) const STORE: Handler = Handler::plain(|wave, step, bus| {
    let (address, size) = locate(wave, step, step.size.into());
    let memory = bus.around(step, address);
    match memory.write(address, wave.bytes(step.scalar_result, size)) {
        None if size > 0 => Err(bus.refuse(memory, address, size as u32, true, 0)),
        _ => Ok(()),
    }
});

/// The old value replaces the data if `returns`.
pub(crate) fn update(size: u8, returns: bool) -> Handler {
    Handler::plain(match (size, returns) {
        (4, false) => update_word::<[u32; 1], false>,
        (4, true) => update_word::<[u32; 1], true>,
        (_, false) => update_word::<[u32; 2], false>,
        (_, true) => update_word::<[u32; 2], true>,
    })
}

fn update_word<T: Word, const RETURNS: bool>(
    wave: &mut Wave,
    step: &Step,
    bus: &mut Bus<'_>,
) -> Outcome {
    let (address, size) = locate(wave, step, size_of::<T>());
    let operand = |first: usize| {
        T::from_words(|word| wave.word(step.scalar_result + (first + word) as u8)).bits()
    };
    let (data, extra) = (operand(0), operand(T::WORDS));
    let mut olds = [Vector::ZERO; 4];
    if size == size_of::<T>() {
        let memory = bus.around(step, address);
        let window = memory
            .window::<T, true>(address, 0)
            .ok_or_else(|| bus.refuse(memory, address, T::SIZE, true, 0))?;
        let change = |_, old| step.atomic.apply(T::SIZE, old, data, extra);
        let outcome =
            window.select(Portable, &Vector::ZERO, None, 1).update(&mut olds.each_mut(), change);
        outcome.map_err(|culprit| misaligned(bus, T::SIZE, culprit))?;
    }
    if RETURNS {
        wave.write(step.scalar_result, T::WORDS as u8, T::from_words(|word| olds[word][0]).bits());
    }
    Ok(())
}

pub(crate) const CLOCK: Handler = Handler::plain(|wave, step, bus| {
    wave.set_pair(step.scalar_result, bus.machine().clock());
    Ok(())
});
