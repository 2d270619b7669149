//! The meanings of operations that round, for when MODE selects a direction other than to nearest.
//!
//! Rust code must not run with the CPU in another rounding mode, so these use software floats, one
//! lane at a time. Every result is rounded to a double first. That is harmless, because rounding
//! twice in the same direction equals rounding once.

use offlane_arch::{Rounding, Type, VectorOp};
use rustc_apfloat::ieee::{Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round, StatusAnd};

use super::division::{factors, fix};
use super::lanewise;
use super::types::{Sink, f16};
use crate::real::{LEAST_NORMAL_HALF, Real, limit};
use crate::step::{Handler, detail};

/// Each row is `operation(sources) -> result { meaning }`. A meaning gives a double, which is then
/// rounded to the result's format.
macro_rules! handlers {
    ($op:expr, |$to:ident| $(
        $name:ident($($argument:ident: $source:ty),*) -> $result:ty $meaning:block
    )*) => {
        match $op {
            $(VectorOp::$name => Some(Handler::plain(|wave, step, _| {
                let $to = To::new(detail!(step, Rounding(rounding) => *rounding), <$result as Sink>::TYPE);
                lanewise::by_lane::<($($source,)*), $result>(wave, step, |($($argument,)*)| {
                    $to.round($meaning) as _
                })
            })),)*
            _ => None,
        }
    };
}

/// The handler that replaces the operation's usual one, or `None` if its result is the same in
/// every rounding mode.
pub(super) fn handler(op: VectorOp) -> Option<Handler> {
    handlers! { op, |to|
        v_add_f16(a: f16, b: f16) -> f16 { to.sum(a, b) }
        v_add_f32(a: f32, b: f32) -> f32 { to.sum(a, b) }
        v_add_f64(a: f64, b: f64) -> f64 { to.sum(a, b) }
        v_sub_f16(a: f16, b: f16) -> f16 { to.sum(a, -b) }
        v_sub_f32(a: f32, b: f32) -> f32 { to.sum(a, -b) }
        v_subrev_f16(a: f16, b: f16) -> f16 { to.sum(b, -a) }
        v_subrev_f32(a: f32, b: f32) -> f32 { to.sum(b, -a) }
        v_mul_f16(a: f16, b: f16) -> f16 { to.product(a, b) }
        v_mul_f32(a: f32, b: f32) -> f32 { to.product(a, b) }
        v_mul_f64(a: f64, b: f64) -> f64 { to.product(a, b) }
        v_mul_legacy_f32(a: f32, b: f32) -> f32 {
            if a == 0.0 || b == 0.0 { 0.0 } else { to.product(a, b) }
        }

        v_fma_f16(a: f16, b: f16, c: f16) -> f16 { to.fused(a, b, c) }
        v_fma_f32(a: f32, b: f32, c: f32) -> f32 { to.fused(a, b, c) }
        v_fma_legacy_f32(a: f32, b: f32, c: f32) -> f32 {
            if a == 0.0 || b == 0.0 { c.into() } else { to.fused(a, b, c) }
        }
        v_mullit_f32(a: f32, b: f32, c: f32) -> f32 {
            match b > f32::MIN && c > 0.0 {
                true if a == 0.0 || b == 0.0 => 0.0,
                true => to.product(a, b),
                false => f32::MIN.into(),
            }
        }
        v_fma_f64(a: f64, b: f64, c: f64) -> f64 { to.fused(a, b, c) }
        v_fma_mix_f16(a: f32, b: f32, c: f32) -> f16 { to.fused(a, b, c) }
        v_mad_f16(a: f16, b: f16, c: f16) -> f16 {
            to.unfused(a, b, c)
        }
        v_mad_f32(a: f32, b: f32, c: f32) -> f32 {
            to.unfused(a, b, c)
        }
        v_mad_mix_f16(a: f32, b: f32, c: f32) -> f16 {
            To { format: Type::F32, ..to }.unfused(a, b, c)
        }
        v_mad_legacy_f32(a: f32, b: f32, c: f32) -> f32 {
            let (a, b) = if a.flushed() == 0.0 || b.flushed() == 0.0 { (0.0, 0.0) } else { (a, b) };
            to.unfused(a, b, c)
        }

        v_fract_f16(a: f16) -> f16 { to.fraction(a.into(), 2047.0 / 2048.0) }
        v_fract_f32(a: f32) -> f32 { to.fraction(a.into(), 1f32.next_down().into()) }
        v_fract_f64(a: f64) -> f64 { to.fraction(a, 1f64.next_down()) }
        v_ldexp_f16(a: f16, b: i16) -> f16 { to.scaled(a, b.into()) }
        v_ldexp_f32(a: f32, b: i32) -> f32 { to.scaled(a, b) }
        v_ldexp_f64(a: f64, b: i32) -> f64 { to.scaled(a, b) }

        v_div_fmas_f32(a: f32, b: f32, c: f32, scaled: bool) -> f32 { to.finish(a, b, c, scaled) }
        v_div_fmas_f64(a: f64, b: f64, c: f64, scaled: bool) -> f64 { to.finish(a, b, c, scaled) }
        v_div_fixup_f16(a: f16, b: f16, c: f16) -> f16 { to.fix(a, b, c) }
        v_div_fixup_f32(a: f32, b: f32, c: f32) -> f32 { to.fix(a, b, c) }
        v_div_fixup_f64(a: f64, b: f64, c: f64) -> f64 { to.fix(a, b, c) }

        v_cvt_f16_f32(a: f32) -> f16 { a.into() }
        v_cvt_f16_u16(a: u16) -> f16 { a.into() }
        v_cvt_f16_i16(a: i16) -> f16 { a.into() }
        v_cvt_f32_f64(a: f64) -> f32 { a }
        v_cvt_f32_u32(a: u32) -> f32 { a.into() }
        v_cvt_f32_i32(a: i32) -> f32 { a.into() }
    }
}

/// The direction in which to round, and the format of the result.
#[derive(Clone, Copy)]
struct To {
    direction: Round,
    format: Type,
}

fn soft(a: impl Into<f64>) -> Double {
    Double::from_bits(a.into().to_bits().into())
}

fn hard(a: StatusAnd<Double>) -> f64 {
    f64::from_bits(a.value.to_bits() as u64)
}

impl To {
    fn new(rounding: Rounding, format: Type) -> Self {
        let direction = match rounding {
            Rounding::NearestEven => Round::NearestTiesToEven,
            Rounding::Up => Round::TowardPositive,
            Rounding::Down => Round::TowardNegative,
            Rounding::TowardZero => Round::TowardZero,
        };
        Self { direction, format }
    }

    fn round(self, a: f64) -> f64 {
        fn through<T: FloatConvert<Double>>(narrow: StatusAnd<T>) -> f64 {
            hard(narrow.value.convert(&mut false))
        }
        match self.format {
            Type::F16 => through::<Half>(soft(a).convert_r(self.direction, &mut false)),
            Type::F32 => through::<Single>(soft(a).convert_r(self.direction, &mut false)),
            _ => a,
        }
    }

    fn sum<T: Into<f64>>(self, a: T, b: T) -> f64 {
        hard(soft(a).add_r(soft(b), self.direction))
    }

    fn product<T: Into<f64>>(self, a: T, b: T) -> f64 {
        hard(soft(a).mul_r(soft(b), self.direction))
    }

    fn fused<T: Into<f64>>(self, a: T, b: T, c: T) -> f64 {
        hard(soft(a).mul_add_r(soft(b), soft(c), self.direction))
    }

    fn scaled(self, a: impl Into<f64>, exponent: i32) -> f64 {
        f64::from_bits(soft(a).scalbn_r(exponent, self.direction).to_bits() as u64)
    }

    fn unfused(self, a: f32, b: f32, c: f32) -> f64 {
        let least = if self.format == Type::F16 { LEAST_NORMAL_HALF } else { f32::MIN_POSITIVE };
        let flushed = |it: f64| if it.abs() < least.into() { 0f64.copysign(it) } else { it };
        let [a, b, c] = [a, b, c].map(|it| flushed(it.into()));
        flushed(self.round(self.sum(flushed(self.round(self.product(a, b))), c)))
    }

    fn fraction(self, a: f64, most: f64) -> f64 {
        limit(self.sum(a, -a.floor()), 0.0, most)
    }

    fn finish<T: Real + Into<f64>>(self, a: T, b: T, quotient: T, scaled: bool) -> f64 {
        let (up, down) = factors::<T>();
        let factor = if quotient.exponent() > T::BIAS { up } else { down };
        let sum = self.round(self.fused(a, b, quotient));
        if scaled { self.product(sum, factor.into()) } else { sum }
    }

    /// The fix-up of a division. If it replaces a quotient that is out of range, the replacement
    /// depends on the rounding direction.
    fn fix<T: Real + Into<f64>>(self, quotient: T, denominator: T, numerator: T) -> f64 {
        let is_regular = |it: T| it != T::ZERO && it.magnitude() < T::INFINITY;
        let fixed = fix(quotient, denominator, numerator);
        if is_regular(denominator)
            && is_regular(numerator)
            && fixed.magnitude() != quotient.magnitude()
        {
            let far = if fixed == T::ZERO { f64::MIN_POSITIVE } else { f64::MAX };
            self.product(far, far.copysign(fixed.into()))
        } else {
            fixed.into()
        }
    }
}

#[test]
fn whatever_rounds_can_round_in_every_direction() {
    use offlane_arch::Properties;

    for &op in VectorOp::ALL {
        let signature = op.signature();
        let is_exact = signature.properties.intersects(Properties::EXACT | Properties::ORDERS);
        assert_eq!(handler(op).is_some(), signature.dst.is_float() && !is_exact, "{op:?}");
    }
}
