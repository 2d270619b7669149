//! Computes the new value that each atomic operation stores.

use offlane_arch::Atomic;

use crate::minifloat::Minifloat;
use crate::real::{Real, max, min};

/// Values of `size` bytes come zero-extended, and the result is cut to that size later.
#[inline(always)]
pub(super) fn apply(operation: Atomic, size: u32, old: u64, data: u64, extra: u64) -> u64 {
    let signed = |bits: u64| (bits << (64 - 8 * size)) as i64;
    let data_if = |condition| if condition { data } else { old };
    match operation {
        Atomic::Swap => data,
        Atomic::CompareSwap => data_if(old == extra),
        Atomic::ConditionalExchange => {
            let marked = (data >> 31 & 0x1_0000_0001) * 0xffff_ffff;
            old & !marked | data & marked & 0x7fff_ffff_7fff_ffff
        }
        Atomic::Add => old.wrapping_add(data),
        Atomic::Subtract => old.wrapping_sub(data),
        Atomic::SubtractFrom => data.wrapping_sub(old),
        Atomic::Increment => {
            if old >= data {
                0
            } else {
                old + 1
            }
        }
        Atomic::Decrement => {
            if old == 0 || old > data {
                data
            } else {
                old - 1
            }
        }
        Atomic::Wrap => old.checked_sub(data).unwrap_or(old.wrapping_add(extra)),
        Atomic::SubtractOrZero => old.saturating_sub(data),
        Atomic::ConditionalSubtract => old.checked_sub(data).unwrap_or(old),
        Atomic::Min => old.min(data),
        Atomic::Max => old.max(data),
        Atomic::MinSigned => data_if(signed(data) < signed(old)),
        Atomic::MaxSigned => data_if(signed(data) > signed(old)),
        Atomic::And => old & data,
        Atomic::Or => old | data,
        Atomic::Xor => old ^ data,
        Atomic::MaskOr => old & !data | extra,
        Atomic::AddPackedF16 => add_halves(Minifloat::F16, old as u32, data as u32),
        Atomic::AddPackedBf16 => add_halves(Minifloat::BF16, old as u32, data as u32),
        _ if size == 4 => {
            let [old, data, extra] = [old, data, extra].map(|bits| f32::from_bits(bits as u32));
            on_reals(operation, old, data, extra).to_bits().into()
        }
        _ => {
            let [old, data, extra] = [old, data, extra].map(f64::from_bits);
            on_reals(operation, old, data, extra).to_bits()
        }
    }
}

#[inline(never)]
fn add_halves(format: Minifloat, old: u32, data: u32) -> u64 {
    let sum = |shift: u32| {
        format.round(format.value(old >> shift) + format.value(data >> shift), None, false) << shift
    };
    (sum(0) | sum(16)).into()
}

/// This is not inlined, so that the portable and the AVX2 handlers produce the same NaN.
#[inline(never)]
fn on_reals<T: Real>(operation: Atomic, old: T, data: T, extra: T) -> T {
    match operation {
        Atomic::AddFloat => old + data,
        Atomic::MinFloat => min(old, data),
        Atomic::MaxFloat => max(old, data),
        _ => {
            if old == extra {
                data
            } else {
                old
            }
        }
    }
}
