//! The handlers of the operations that lowering adds around an instruction's own arithmetic, for
//! its encoding, its modifiers and the mode.
//!
//! Each item is a handler, together with the two constant words that the handler takes.

use offlane_arch::{Omod, Sel, Type};

use super::row::lanewise;
use super::types::{Float, LaneId, Uniform, Wide, f16};
use crate::real::{LEAST_NORMAL_HALF, Real, limit, widen};
use crate::step::Handler;

pub(crate) type Modifier = (Handler, [u32; 2]);

/// The handler of one meaning for the float format `$kind`.
macro_rules! by_format {
    ($kind:expr, |$a:ident $(, $uniform:tt)?| $meaning:block) => {
        match $kind {
            Type::F16 => lanewise!(($a: f16 $(, $uniform: Uniform)?) -> f16 $meaning),
            Type::F32 => lanewise!(($a: f32 $(, $uniform: Uniform)?) -> f32 $meaning),
            _ => lanewise!(($a: f64 $(, $uniform: Uniform)?) -> f64 $meaning),
        }
    };
}

pub(crate) const WIDEN: Modifier = (lanewise!((a: f16) -> u32 { a.to_bits() }), [0; 2]);
pub(crate) const PACK: Modifier =
    (lanewise!((low: u16, high: u16) -> [u16; 2] { [low, high] }), [0; 2]);
pub(crate) const UNLESS_INFINITE: Modifier =
    (lanewise!((a: u16, b: u16) -> u16 { if a & 0x7fff == 0x7c00 { b } else { a } }), [0; 2]);
pub(crate) const SECOND_ADDRESS: Modifier =
    (lanewise!((a: i32) -> i32 { (a & 0x1_ffff).wrapping_add(a >> 17 << 2) }), [0; 2]);

pub(crate) fn lane_address(bits: u8, stride: u8) -> Modifier {
    let handler = lanewise!((base: u32, lane: LaneId, [mask, stride]: Uniform) -> u32 { (base & mask) + stride * lane });
    (handler, [Sel::low(bits).mask(), stride.into()])
}

pub(crate) fn row_address(other: bool, is_packed: bool) -> Modifier {
    let handler = lanewise!((low: u32, high: u32, [flip, step]: Uniform, lane: LaneId) -> u32 {
        let column = if lane & 8 == 0 { low } else { high }.wrapping_shr(lane.wrapping_mul(step));
        4 * (lane & 48 ^ flip & 16 | column & 15)
    });
    (handler, [16 * u32::from(other), 4 * u32::from(is_packed)])
}

pub(crate) fn half_address(offset: u32) -> Modifier {
    let handler = lanewise!((a: u32, [offset, _]: Uniform, lane: LaneId) -> u32 {
        a.wrapping_add(offset) & 124 | (lane & 32) << 2
    });
    (handler, [offset, 0])
}

pub(crate) fn extract(sel: Sel, signed: bool) -> Modifier {
    let handler = match signed {
        true => {
            lanewise!((a: i32, [left, right]: Uniform) -> i32 { a.wrapping_shl(left).wrapping_shr(right) })
        }
        false => {
            lanewise!((a: u32, [left, right]: Uniform) -> u32 { a.wrapping_shl(left).wrapping_shr(right) })
        }
    };
    (handler, [32 - sel.width - sel.shift, 32 - sel.width].map(u32::from))
}

pub(crate) fn insert(sel: Sel) -> Modifier {
    let handler = lanewise!((new: u32, old: u32, [shift, mask]: Uniform) -> u32 {
        new.wrapping_shl(shift) & mask | old & !mask
    });
    (handler, [sel.shift.into(), sel.mask()])
}

pub(crate) fn shift_pair_left(count: u8) -> Modifier {
    let handler = lanewise!(([low, high]: Wide, [left, right]: Uniform) -> Wide {
        [low.wrapping_shl(left), high.wrapping_shl(left) | low.wrapping_shr(right)]
    });
    (handler, [count, 32 - count].map(u32::from))
}

pub(crate) fn sign(kind: Type, abs: bool, neg: bool) -> Modifier {
    let handler = match kind.words() {
        1 => lanewise!((a: u32, [keep, flip]: Uniform) -> u32 { a & keep ^ flip }),
        _ => {
            lanewise!(([low, high]: Wide, [keep, flip]: Uniform) -> Wide { [low, high & keep ^ flip] })
        }
    };
    let bit = |is_wanted| u32::from(is_wanted) * sign_bits(kind);
    (handler, [!bit(abs), bit(neg)])
}

/// The sign bits in the last word of a value of this type.
pub(crate) fn sign_bits(kind: Type) -> u32 {
    match kind {
        _ if kind.is_half_word() => 0x8000,
        _ if kind.element().is_half_word() => 0x8000_8000,
        _ => 1 << 31,
    }
}

/// Flushes denormals. The results have integer types, so that a signalling NaN is not made quiet.
pub(crate) fn flush(kind: Type) -> Modifier {
    let handler = match kind {
        Type::F16 => lanewise!((a: Float<u16>) -> u16 {
            if widen(a.into()).abs() < LEAST_NORMAL_HALF { a & 0x8000 } else { a }
        }),
        Type::F32 => lanewise!((a: f32) -> u32 { a.flushed().to_bits() }),
        _ => lanewise!((a: f64) -> u64 { a.flushed().to_bits() }),
    };
    (handler, [0; 2])
}

/// Quiets a NaN. The identity is enough, because the shared loop quiets every NaN in a float
/// result.
pub(crate) fn quiet(kind: Type) -> Modifier {
    (by_format!(kind, |a| { a }), [0; 2])
}

pub(crate) fn clamp(kind: Type, dx10: bool) -> Modifier {
    let handler = match dx10 {
        true => by_format!(kind, |a| { if a > 0.0 { limit(a, 0.0, 1.0) } else { 0.0 } }),
        false => by_format!(kind, |a| { limit(a, 0.0, 1.0) }),
    };
    (handler, [0; 2])
}

/// This also makes a negative zero positive.
pub(crate) fn scale(kind: Type, omod: Omod) -> Modifier {
    #[inline(always)]
    fn scaled<T: Real>(a: T, exponent: i32) -> T {
        a * T::power_of_two(exponent) + T::ZERO
    }
    let exponent: i32 = match omod {
        Omod::Mul2 => 1,
        Omod::Mul4 => 2,
        Omod::Div2 => -1,
    };
    (by_format!(kind, |a, [exponent, _]| { scaled(a, exponent as i32) }), [exponent as u32, 0])
}
