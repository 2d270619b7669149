//! Accesses to a wave's private memory.
//!
//! Private memory is interleaved: word `n` of every lane comes first, and then word `n + 1` of
//! every lane. The same word of all lanes is called a *layer*.

use offlane_arch::WaveSize;

use super::bus::Bus;
use super::transfer::{Registers, Transfer};
use super::window::{Item, LiveSpan};
use crate::cpu::Cpu;
use crate::fault::FaultKind;
use crate::lanes::{HALF, LANES, ROW, Vector, each_lane};
use crate::state::{Outcome, Slot};

static LANE_WORDS: Vector = {
    let (mut offsets, mut lane) = ([0; LANES], 0);
    while lane < LANES {
        offsets[lane] = 4 * lane as u32;
        lane += 1;
    }
    Vector(offsets)
};

/// Carries out an access in which each of `lanes` uses its offset plus `shift`, in its own private
/// memory.
#[inline(always)]
pub(super) fn transfer<X: Transfer<T, WRITE>, T: Item, const WRITE: bool>(
    cpu: impl Cpu,
    bus: &mut Bus<'_>,
    registers: &mut Registers<'_>,
    size: WaveSize,
    (offsets, shift): (&Vector, u32),
    lanes: u64,
) -> Outcome {
    let (block, log2) = (bus.private, size.lanes().ilog2());
    let (start, limit) = (block.span().start, (block.size() >> log2) as u32);
    let offset = |lane: usize| offsets[lane].wrapping_add(shift);
    let interleaved =
        |offset: u32, lane: usize| (offset & !3) << log2 | (4 * lane as u32) | (offset % 4);
    let room = limit.saturating_sub(T::SIZE - 1);
    // Most private accesses are to a variable or a spilled register, so all lanes use the same
    // layer.
    let first = lanes.trailing_zeros() as usize % LANES;
    if T::SIZE <= 4
        && lanes == registers.lanes
        && offset(first) < room
        && offset(first) % 4 + T::SIZE <= 4
        && (std::ptr::eq(offsets, &registers.table[Slot::ZERO])
            || lanes
                & cpu.lanes_where(
                    #[inline(always)]
                    |lane| offsets[lane] != offsets[first],
                )
                == 0)
        && let Some(window) = block.shifted_window(interleaved(offset(first), 0))
    {
        if lanes >> HALF == 0 {
            if let Some(batch) = window.regular::<{ HALF / ROW }>(cpu, &LANE_WORDS, lanes) {
                return X::apply(&batch, registers, bus);
            }
        } else if let Some(batch) = window.regular::<{ LANES / ROW }>(cpu, &LANE_WORDS, lanes) {
            return X::apply(&batch, registers, bus);
        }
        return X::apply(&window.select(cpu, &LANE_WORDS, None, lanes), registers, bus);
    }
    let outside = lanes
        & cpu.lanes_where(
            #[inline(always)]
            |lane| offset(lane) >= room,
        );
    if outside != 0 {
        return Err(bus.fail(FaultKind::Scratch {
            write: WRITE,
            limit,
            lane: outside.trailing_zeros(),
        }));
    }
    let is_scattered = T::SIZE > 4
        || lanes
            & cpu.lanes_where(
                #[inline(always)]
                |lane| offset(lane) % 4 + T::SIZE > 4,
            )
            != 0;
    // Items that do not lie in one word are gathered here, side by side.
    let mut gathered = None;
    if is_scattered {
        gathered = Some([Vector::ZERO; 4]);
    }
    let address =
        |lane: usize, index: u32| start + u64::from(interleaved(offset(lane) + index, lane));
    let (memory, places) = match &mut gathered {
        Some(buffer) => {
            let bytes = bytemuck::must_cast_slice_mut(buffer);
            each_piece(bytes, T::SIZE, offset, lanes, |lane, index, piece| {
                block.read(address(lane, index), piece)
            });
            (LiveSpan::of_bytes(bytes), Vector::from_fn(|lane| lane as u32 * T::SIZE))
        }
        None => (
            block,
            Vector::from_fn(
                #[inline(always)]
                |lane| interleaved(offset(lane), lane),
            ),
        ),
    };
    if let Some(window) = memory.shifted_window(0) {
        X::apply(&window.select(cpu, &places, None, lanes), registers, bus)?;
    }
    if WRITE && let Some(buffer) = &mut gathered {
        let bytes = bytemuck::must_cast_slice_mut(buffer);
        each_piece(bytes, T::SIZE, offset, lanes, |lane, index, piece| {
            block.write(address(lane, index), piece)
        });
    }
    Ok(())
}

/// Calls `copy` for each contiguous piece of each lane's item. The arguments are the lane, the
/// piece's offset in the item, and the piece's bytes in `items`.
#[inline(always)]
fn each_piece(
    items: &mut [u8],
    size: u32,
    offset: impl Fn(usize) -> u32,
    lanes: u64,
    copy: impl Fn(usize, u32, &mut [u8]) -> Option<()>,
) {
    for lane in each_lane(lanes) {
        let item = &mut items[lane * size as usize..][..size as usize];
        if (offset(lane) | size).is_multiple_of(4) {
            (0..)
                .zip(item.as_chunks_mut::<4>().0)
                .for_each(|(word, it)| _ = copy(lane, 4 * word, it));
        } else {
            (0..).zip(item.as_chunks_mut::<1>().0).for_each(|(byte, it)| _ = copy(lane, byte, it));
        }
    }
}
