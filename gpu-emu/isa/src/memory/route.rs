//! Routes the lanes of a vector access to global memory, LDS or private memory.

use std::marker::PhantomData;

use offlane_arch::WaveSize;

use super::buffer::{Buffer, Distances};
use super::bus::Bus;
use super::private;
use super::spec::{AccessSpec, Addressing};
use super::transfer::{Registers, Transfer};
use super::window::Item;
use crate::cpu::Cpu;
use crate::lanes::{HALF, LANES, ROW, Vector};
use crate::machine::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::state::{Outcome, Slot, Wave};

/// The upper words of the apertures' addresses.
pub(super) const SHARED: u32 = (SHARED_APERTURE >> 32) as u32;
pub(super) const PRIVATE: u32 = (PRIVATE_APERTURE >> 32) as u32;

/// Carries out an access of the vector unit.
#[inline(always)]
pub(crate) fn transfer<X: Transfer<T, WRITE>, T: Item, const WRITE: bool>(
    cpu: impl Cpu,
    wave: &mut Wave,
    spec: &AccessSpec,
    bus: &mut Bus<'_>,
) -> Outcome {
    let exec = wave.exec();
    let regular = match exec >> HALF {
        0 => Route::<X, T, WRITE>::regular::<{ HALF / ROW }>(cpu, wave, spec, bus),
        _ => Route::<X, T, WRITE>::regular::<{ LANES / ROW }>(cpu, wave, spec, bus),
    };
    match regular {
        Some(outcome) => outcome?,
        None => cpu.out_of_line(
            #[inline(always)]
            || Route::<X, T, WRITE>::general(cpu, wave, spec, bus),
        )?,
    }
    if X::HAS_RESULT {
        wave.vectors.commit(cpu, spec.dst, T::WORDS, exec);
    }
    Ok(())
}

/// Lanes whose address is `origin` plus a value of their own.
#[derive(Clone, Copy)]
struct Linear<'a> {
    origin: u64,
    lows: &'a Vector,
    highs: &'a Vector,
    lanes: u64,
}

struct Route<X, T, const WRITE: bool>(PhantomData<(X, T)>);

impl<X: Transfer<T, WRITE>, T: Item, const WRITE: bool> Route<X, T, WRITE> {
    /// The fast path for the usual access, in which each row of lanes uses consecutive items or one
    /// item, all in one span. Returns `None` for any other access.
    #[inline(always)]
    fn regular<const ROWS: usize>(
        cpu: impl Cpu,
        wave: &mut Wave,
        spec: &AccessSpec,
        bus: &mut Bus<'_>,
    ) -> Option<Outcome> {
        let (lanes, origin) = (wave.exec(), spec.origin(wave));
        let (table, result) = wave.vectors.split();
        let lows = &table[spec.addr];
        let high = match spec.addressing {
            Addressing::Lds | Addressing::Based => 0,
            Addressing::Global | Addressing::Flat => {
                cpu.uniform(&table[spec.addr.word(1)].rows()[..ROWS])?
            }
            _ => return None,
        };
        let window = if spec.addressing == Addressing::Lds {
            bus.lds.shifted_window(spec.offset)?
        } else {
            let address = origin.wrapping_add(u64::from(high) << 32 | u64::from(lows[0]));
            bus.hinted(spec).window(address, lows[0])?
        };
        let batch = window.regular::<ROWS>(cpu, lows, lanes)?;
        Some(X::apply(&batch, &mut Registers { table, spec, result, lanes }, bus))
    }

    #[inline(always)]
    fn general(cpu: impl Cpu, wave: &mut Wave, spec: &AccessSpec, bus: &mut Bus<'_>) -> Outcome {
        use Addressing::{Based, Flat, Global, Lds};
        if !matches!(spec.addressing, Global | Based | Flat | Lds) {
            return cpu.out_of_line(
                #[inline(always)]
                || Self::scratch_or_buffer(cpu, wave, spec, bus),
            );
        }
        let (lanes, size, origin) = (wave.exec(), wave.size(), spec.origin(wave));
        let (table, result) = wave.vectors.split();
        let (registers, lows) = (&mut Registers { table, spec, result, lanes }, &table[spec.addr]);
        if spec.addressing == Lds {
            return Self::lds(cpu, bus, registers, lows, lanes);
        }
        let highs = &table[if spec.addressing == Based { Slot::ZERO } else { spec.addr.word(1) }];
        Self::linear(cpu, bus, registers, size, Linear { origin, lows, highs, lanes })
    }

    #[inline(always)]
    fn lds(
        cpu: impl Cpu,
        bus: &mut Bus<'_>,
        registers: &mut Registers<'_>,
        offsets: &Vector,
        mut lanes: u64,
    ) -> Outcome {
        if let Some(window) = bus.lds.shifted_window(registers.spec.offset) {
            let batch = window.select(cpu, offsets, None, lanes);
            X::apply(&batch, registers, bus)?;
            lanes &= !batch.lanes();
        }
        X::drop_lanes(lanes, registers);
        Ok(())
    }

    /// Looks up the allocation of the first remaining lane, transfers all lanes that lie in it, and
    /// repeats until no lane is left.
    #[inline(always)]
    fn linear(
        cpu: impl Cpu,
        bus: &mut Bus<'_>,
        registers: &mut Registers<'_>,
        size: WaveSize,
        Linear { origin, lows, highs, mut lanes }: Linear<'_>,
    ) -> Outcome {
        let spec = registers.spec;
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize % LANES;
            let (low, high) = (lows[lane], highs[lane]);
            if matches!(high, SHARED | PRIVATE) && spec.addressing == Addressing::Flat {
                lanes &= !cpu.out_of_line(
                    #[inline(always)]
                    || {
                        let alike = lanes
                            & cpu.lanes_where(
                                #[inline(always)]
                                |lane| highs[lane] == high,
                            );
                        match high {
                            SHARED => Self::lds(cpu, bus, registers, lows, alike),
                            _ => private::transfer::<X, T, WRITE>(
                                cpu,
                                bus,
                                registers,
                                size,
                                (lows, spec.offset),
                                alike,
                            ),
                        }
                        .map(|()| alike)
                    },
                )?;
                continue;
            }
            let address = origin.wrapping_add(u64::from(high) << 32 | u64::from(low));
            let memory = bus.around(spec, address);
            let Some(window) = memory.window(address, low) else {
                return Err(bus.memory_fault(memory, address, T::SIZE, WRITE, lane));
            };
            let batch = window.select(cpu, lows, Some((highs, high)), lanes);
            X::apply(&batch, registers, bus)?;
            lanes &= !batch.lanes();
        }
        Ok(())
    }

    #[inline(always)]
    fn scratch_or_buffer(
        cpu: impl Cpu,
        wave: &mut Wave,
        spec: &AccessSpec,
        bus: &mut Bus<'_>,
    ) -> Outcome {
        let (lanes, size, buffer) = (wave.exec(), wave.size(), Buffer::read(wave, spec));
        let private_shift = match spec.addressing {
            Addressing::Scratch => Some(spec.soffset(wave).wrapping_add(spec.offset)),
            _ => buffer.private_shift(spec, bus.private),
        };
        let (table, result) = wave.vectors.split();
        let registers = &mut Registers { table, spec, result, lanes };
        if let Some(shift) = private_shift {
            return private::transfer::<X, T, WRITE>(
                cpu,
                bus,
                registers,
                size,
                (&table[spec.addr], shift),
                lanes,
            );
        }
        let Distances { origin, lows, highs, in_range } = &buffer.distances(cpu, spec, table);
        X::drop_lanes(lanes & !in_range, registers);
        Self::linear(
            cpu,
            bus,
            registers,
            size,
            Linear { origin: *origin, lows, highs, lanes: lanes & in_range },
        )
    }
}
