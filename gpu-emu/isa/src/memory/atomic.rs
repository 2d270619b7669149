//! What each atomic operation makes of the old value.

use crate::ops::real::{Real, max, min};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Atomic {
    Swap,
    /// The data are the new value, and the extra operand is the expected one.
    CompareSwap,
    CompareSwapFloat,
    /// Swaps each word whose new value has its top bit set, and clears that.
    SwapMarked,
    Add,
    Subtract,
    SubtractFrom,
    /// Counts up to the data, then wraps to zero.
    Increment,
    Decrement,
    /// Subtracts the data if it can, and otherwise adds the extra operand.
    Wrap,
    Min,
    Max,
    MinSigned,
    MaxSigned,
    And,
    Or,
    Xor,
    MaskOr,
    AddFloat,
    MinFloat,
    MaxFloat,
}

impl Atomic {
    pub(crate) const fn has_two_operands(self) -> bool {
        matches!(self, Self::CompareSwap | Self::CompareSwapFloat | Self::Wrap | Self::MaskOr)
    }

    /// Values of `size` bytes come zero-extended, and the result is cut to that size later.
    #[inline(always)]
    pub(super) fn apply(self, size: u32, old: u64, data: u64, extra: u64) -> u64 {
        let signed = |bits: u64| (bits << (64 - 8 * size)) as i64;
        let data_if = |condition| if condition { data } else { old };
        match self {
            Self::Swap => data,
            Self::CompareSwap => data_if(old == extra),
            Self::SwapMarked => {
                let marked = (data >> 31 & 0x1_0000_0001) * 0xffff_ffff;
                old & !marked | data & marked & 0x7fff_ffff_7fff_ffff
            }
            Self::Add => old.wrapping_add(data),
            Self::Subtract => old.wrapping_sub(data),
            Self::SubtractFrom => data.wrapping_sub(old),
            Self::Increment => {
                if old >= data {
                    0
                } else {
                    old + 1
                }
            }
            Self::Decrement => {
                if old == 0 || old > data {
                    data
                } else {
                    old - 1
                }
            }
            Self::Wrap => old.checked_sub(data).unwrap_or(old.wrapping_add(extra)),
            Self::Min => old.min(data),
            Self::Max => old.max(data),
            Self::MinSigned => data_if(signed(data) < signed(old)),
            Self::MaxSigned => data_if(signed(data) > signed(old)),
            Self::And => old & data,
            Self::Or => old | data,
            Self::Xor => old ^ data,
            Self::MaskOr => old & !data | extra,
            _ if size == 4 => {
                let [old, data, extra] = [old, data, extra].map(|bits| f32::from_bits(bits as u32));
                self.on_reals(old, data, extra).to_bits().into()
            }
            _ => {
                let [old, data, extra] = [old, data, extra].map(f64::from_bits);
                self.on_reals(old, data, extra).to_bits()
            }
        }
    }

    /// Out of line, so that both kinds of CPU make the same NaN.
    #[inline(never)]
    fn on_reals<T: Real>(self, old: T, data: T, extra: T) -> T {
        match self {
            Self::AddFloat => old + data,
            Self::MinFloat => min(old, data),
            Self::MaxFloat => max(old, data),
            _ => {
                if old == extra {
                    data
                } else {
                    old
                }
            }
        }
    }
}
