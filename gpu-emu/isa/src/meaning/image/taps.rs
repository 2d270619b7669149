//! Computes a lane's *taps*, which are the texels that it accesses, with their weights.
//!
//! A sampled coordinate is rounded to 1/256 of a texel, so the weights are exact and sum to one.
//! ROCm's device library needs that rounding, because it multiplies by an inexact reciprocal to
//! move a coordinate exactly onto a texel's edge.

use offlane_arch::{AddressMode, Dimension, ImageAction, ImageResource, Level, Sampler};

use crate::ir::Locate;
use crate::minifloat::Minifloat;

/// The steps of a coordinate within one texel.
const STEPS: i64 = 256;
/// A coordinate saturates at this many steps.
const FURTHEST: i64 = 1 << 40;

/// What all lanes of one instruction share.
pub(super) struct Locator {
    locate: Locate,
    image: ImageResource,
    sampler: Sampler,
    /// The shape that the coordinates are for.
    dimension: Dimension,
}

/// The two texels along one axis, each with its weight. One that is in the border has an index
/// beyond the image.
type Neighbours = [(u32, f32); 2];

const fn only(index: u32) -> Neighbours {
    [(index, 1.0), (index, 0.0)]
}

impl Locator {
    pub(super) fn new(locate: Locate, image: ImageResource, sampler: Sampler) -> Self {
        let dimension = locate.dim.unwrap_or(match image.dimension {
            Dimension::D1Array if !locate.da => Dimension::D1,
            Dimension::D2Array if !locate.da => Dimension::D2,
            own => own,
        });
        Self { locate, image, sampler, dimension }
    }

    /// Gives `visit` the index, the address and the weight of each tap that has a weight.
    #[inline]
    pub(super) fn each_tap(
        &self,
        word: impl Fn(usize) -> u32,
        mut visit: impl FnMut(usize, u64, f32),
    ) {
        let Locate { op, a16, filtered_axes, .. } = self.locate;
        let first = usize::from(op.gradient_words(self.dimension));
        let coordinate = |index: u8| match usize::from(index) {
            index if a16 => word(first + index / 2) >> (index % 2 * 16) & 0xffff,
            index => word(first + index),
        };
        let (axes, count) = (self.dimension.axes(), self.dimension.coordinates());
        // A layer takes the place of the third axis.
        let position = [0, 1, 2].map(|axis| match axis {
            _ if axis < axes => coordinate(axis),
            2 if count > axes => coordinate(axes),
            _ => 0,
        });
        if !op.has_sampler() {
            let is_first_level = op.level != Level::Given || coordinate(count) == 0;
            return visit(
                0,
                self.image.address(position).filter(|_| is_first_level).unwrap_or(0),
                1.0,
            );
        }
        let [xs, ys, zs] = [0, 1, 2].map(|axis| {
            let bits = position[axis];
            let value = if a16 { Minifloat::F16.value(bits) } else { f32::from_bits(bits).into() };
            match axis as u8 {
                it if it < axes => self.neighbours(axis, value, it < filtered_axes),
                2 if count > axes => {
                    only((value.round_ties_even() as u32).min(self.image.size[2] - 1))
                }
                _ => only(0),
            }
        });
        for index in 0..1 << filtered_axes {
            let [x, y, z] = [xs[index & 1], ys[index >> 1 & 1], zs[index >> 2 & 1]];
            let weight = if op.action == ImageAction::Gather { 1.0 } else { x.1 * y.1 * z.1 };
            if weight != 0.0 {
                visit(index, self.image.address([x.0, y.0, z.0]).unwrap_or(0), weight);
            }
        }
    }

    #[inline]
    fn neighbours(&self, axis: usize, coordinate: f64, may_filter: bool) -> Neighbours {
        use AddressMode::*;
        let (size, mode) = (i64::from(self.image.size[axis]), self.sampler.address_modes[axis]);
        let is_linear = self.locate.op.action == ImageAction::Gather
            || self.sampler.is_linear[axis] && !self.image.format.is_integer();
        let is_linear = is_linear && may_filter;
        let scale = if self.sampler.is_normalized && !self.locate.unorm { size } else { 1 };
        let mut steps =
            to_integer(coordinate * (scale * STEPS) as f64, is_linear || !self.sampler.truncates);
        if let MirrorOnceLastTexel | MirrorOnceHalfBorder | MirrorOnceBorder = mode {
            steps = steps.abs();
        }
        if let ClampHalfBorder | MirrorOnceHalfBorder = mode {
            steps = steps.clamp(0, size * STEPS - i64::from(!is_linear));
        }
        let inside = |index: i64| match mode {
            _ if (0..size).contains(&index) => index as u32,
            Wrap => index.rem_euclid(size) as u32,
            Mirror => {
                let phase = index.rem_euclid(2 * size);
                phase.min(2 * size - 1 - phase) as u32
            }
            ClampLastTexel | MirrorOnceLastTexel => index.clamp(0, size - 1) as u32,
            MirrorOnceHalfBorder | MirrorOnceBorder if index < 0 => 0,
            _ => u32::MAX,
        };
        if !is_linear {
            return only(inside(steps.div_euclid(STEPS)));
        }
        let from_centre = steps - STEPS / 2;
        let (index, weight) =
            (from_centre.div_euclid(STEPS), from_centre.rem_euclid(STEPS) as f32 / STEPS as f32);
        [(inside(index), 1.0 - weight), (inside(index + 1), weight)]
    }
}

/// Rounds `value` down, or with `rounds` to the nearest integer. A NaN becomes zero.
#[inline]
fn to_integer(value: f64, rounds: bool) -> i64 {
    let value = value.clamp(-FURTHEST as f64, FURTHEST as f64) + if rounds { 0.5 } else { 0.0 };
    let truncated = value as i64;
    truncated - i64::from(value < truncated as f64)
}
