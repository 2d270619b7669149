//! `v_div_scale`, `v_div_fmas` and `v_div_fixup`, which surround the Newton-Raphson steps of a
//! division. The whole sequence gives a correctly rounded quotient.

use offlane_arch::VectorOp;

use super::row::{Meaning, vector};
use super::types::f16;
use crate::real::Real;

pub(super) const ROWS: &[Meaning<VectorOp>] = vector! {
    v_div_scale_f32(a: f32, b: f32, c: f32) -> (f32, bool) {
        prepare(a, b, c)
    }, usually { (if_moderate(a, b, c), false) }
    v_div_scale_f64(a: f64, b: f64, c: f64) -> (f64, bool) {
        prepare(a, b, c)
    }, usually { (if_moderate(a, b, c), false) }
    v_div_fmas_f32(a: f32, b: f32, c: f32, scaled: bool) -> f32 {
        finish(a, b, c, scaled)
    }, usually { a.fused(b, c).valid_if(!scaled) }
    v_div_fmas_f64(a: f64, b: f64, c: f64, scaled: bool) -> f64 {
        finish(a, b, c, scaled)
    }, usually { a.fused(b, c).valid_if(!scaled) }
    v_div_fixup_f32(a: f32, b: f32, c: f32) -> f32 { fix(a, b, c) }, usually { if_moderate(signed(a, b, c), b, c) }
    v_div_fixup_f64(a: f64, b: f64, c: f64) -> f64 { fix(a, b, c) }, usually { if_moderate(signed(a, b, c), b, c) }
    v_div_fixup_f16(a: f16, b: f16, c: f16) -> f16 { fix(a, b, c) }
};

/// The powers of two that scale up and down.
#[inline(always)]
pub(super) fn factors<T: Real>() -> (T, T) {
    let exponent = if T::BIAS == f32::BIAS { 64 } else { 128 };
    (T::power_of_two(exponent), T::power_of_two(-exponent))
}

/// Returns `e`, such that a number is *moderate* if its magnitude lies between `2^-e` and `2^e`.
#[inline(always)]
pub(crate) fn moderate_exponent<T: Real>() -> i32 {
    (T::BIAS + 1) / 8 * 3 - 1
}

/// Returns `value` if both operands are moderate, and so need no scaling and no fix-up. Otherwise
/// returns a NaN.
#[inline(always)]
fn if_moderate<T: Real>(value: T, denominator: T, numerator: T) -> T {
    let bound = moderate_exponent::<T>();
    let (least, most) = (T::power_of_two(-bound), T::power_of_two(bound));
    let is_moderate = |it: T| (it.magnitude() > least) & (it.magnitude() < most);
    value.valid_if(is_moderate(denominator) & is_moderate(numerator))
}

#[inline(always)]
fn signed<T: Real>(quotient: T, denominator: T, numerator: T) -> T {
    quotient.magnitude().times_sign_of(denominator).times_sign_of(numerator)
}

/// Scales `value`, which is the denominator or the numerator, so that no Newton-Raphson step meets
/// a denormal or overflows. The flag is set if only one of the two is scaled, so that the quotient
/// must be scaled back.
#[inline(always)]
fn prepare<T: Real>(value: T, denominator: T, numerator: T) -> (T, bool) {
    let (up, down) = factors::<T>();
    let only = |which: T, factor: T| (if value == which { factor } else { T::ONE }, true);
    let spread = numerator.exponent().wrapping_sub(denominator.exponent());
    let is_tiny = (numerator / denominator).magnitude() < T::LEAST_NORMAL;
    let (factor, flag) = if (numerator == T::ZERO) | (denominator == T::ZERO) {
        (T::NAN, false)
    } else if spread >= (T::BIAS + 1) / 4 * 3 {
        only(denominator, up)
    } else if denominator.magnitude() < T::LEAST_NORMAL {
        (up, false)
    } else if denominator.magnitude() > T::ONE / T::LEAST_NORMAL {
        if is_tiny { only(denominator, down) } else { (down, false) }
    } else if is_tiny {
        only(numerator, up)
    } else {
        (if numerator.exponent() <= T::FRACTION_BITS + 1 { up } else { T::ONE }, false)
    };
    (value * factor, flag)
}

/// The last step, which undoes the scaling and rounds once.
#[inline(always)]
fn finish<T: Real>(a: T, b: T, quotient: T, scaled: bool) -> T {
    let ((up, down), sum) = (factors::<T>(), a.fused(b, quotient));
    let is_large = quotient.exponent() > T::BIAS;
    let half_quantum = T::LEAST_NORMAL * up * T::power_of_two(-T::FRACTION_BITS - 1);
    // Lanes that do not scale down must make no denormals, which are slow on the host.
    let small = if scaled & !is_large { sum } else { T::ONE };
    let error = a.fused(b, quotient - sum);
    let is_false_tie =
        ((small * down * up - small).magnitude() == half_quantum) & (error != T::ZERO);
    let small =
        if is_false_tie { small.adjacent(error.has_sign() == small.has_sign()) } else { small };
    match (scaled, is_large) {
        (false, _) => sum,
        (true, true) => sum * up,
        (true, false) => small * down,
    }
}

/// Gives the quotient its sign, and replaces it in the special cases.
#[inline(always)]
pub(super) fn fix<T: Real>(quotient: T, denominator: T, numerator: T) -> T {
    let (below, above) = (denominator.magnitude(), numerator.magnitude());
    let is_extreme = |it: T| (it == T::ZERO) | (it == T::INFINITY);
    let spread = numerator.exponent().wrapping_sub(denominator.exponent());
    let size = if below.is_not_a_number()
        | above.is_not_a_number()
        | (below == above) & is_extreme(below)
    {
        T::NAN
    } else if (below == T::ZERO) | (above == T::INFINITY) {
        T::INFINITY
    } else if (below == T::INFINITY) | (above == T::ZERO) | (spread < -T::BIAS - T::FRACTION_BITS) {
        T::ZERO
    } else if quotient.is_not_a_number() {
        // The steps overflowed.
        T::INFINITY
    } else {
        quotient
    };
    signed(size, denominator, numerator)
}

#[test]
fn moderate_operands_need_no_scaling_and_no_fixing() {
    fn check<T: Real + std::fmt::Debug>() {
        // The least and the greatest number with each exponent, in both signs.
        let powers = (1 - T::BIAS..=T::BIAS).map(T::power_of_two);
        let edges = powers.flat_map(|it| [it.adjacent(true), -it.adjacent(false)]);
        let special = [T::ZERO, T::INFINITY, T::NAN];
        let numbers: Vec<_> = edges.chain(special).collect();
        let is_moderate = |it: &&T| !if_moderate(T::ONE, T::ONE, **it).is_not_a_number();
        let moderate: Vec<_> = numbers.iter().filter(is_moderate).copied().collect();
        assert!(moderate.len() > numbers.len() / 3);
        for (&below, &above) in moderate.iter().flat_map(|a| moderate.iter().map(move |b| (a, b))) {
            assert_eq!(
                [below, above].map(|it| prepare(it, below, above)),
                [(below, false), (above, false)]
            );
            assert_eq!(fix(above / below, below, above), above / below);
        }
    }
    check::<f32>();
    check::<f64>();
}
