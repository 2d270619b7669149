//! The vector comparisons.

#![allow(clippy::neg_cmp_op_on_partial_ord, reason = "these are the unordered comparisons")]

use offlane_arch::{Comparison, Relation};

use super::row::lanewise;
use super::types::f16;
use crate::real::{LEAST_NORMAL_HALF, Real};
use crate::step::Handler;

/// The handler of `$relation`, among those that are listed, for sources of one type.
macro_rules! relations {
    ($relation:ident of $kind:ty { $($name:ident($a:ident, $b:ident) $test:block)* }) => {
        match $relation {
            Relation::False => NEVER,
            Relation::True => ALWAYS,
            $(Relation::$name => lanewise!(($a: $kind, $b: $kind) -> bool $test),)*
            _ => return None,
        }
    };
}

macro_rules! integers {
    ($relation:ident of $kind:ty) => {
        relations!($relation of $kind {
            Lt(a, b) { a < b }
            Eq(a, b) { a == b }
            Le(a, b) { a <= b }
            Gt(a, b) { a > b }
            Neq(a, b) { a != b }
            Ge(a, b) { a >= b }
        })
    };
}

macro_rules! floats {
    ($relation:ident of $kind:ty) => {
        relations!($relation of $kind {
            Lt(a, b) { a < b }
            Eq(a, b) { a == b }
            Le(a, b) { a <= b }
            Gt(a, b) { a > b }
            Lg(a, b) { (a < b) | (a > b) }
            Ge(a, b) { a >= b }
            Ordered(a, b) { !(a.is_nan() | b.is_nan()) }
            Unordered(a, b) { a.is_nan() | b.is_nan() }
            Nge(a, b) { !(a >= b) }
            Nlg(a, b) { !((a < b) | (a > b)) }
            Ngt(a, b) { !(a > b) }
            Nle(a, b) { !(a <= b) }
            Neq(a, b) { a != b }
            Nlt(a, b) { !(a < b) }
        })
    };
}

const NEVER: Handler = lanewise!((_: u32) -> bool { false });
const ALWAYS: Handler = lanewise!((_: u32) -> bool { true });

pub(crate) fn handler(comparison: Comparison) -> Option<Handler> {
    use {Comparison::*, Relation::Class};
    Some(match comparison {
        F16(Class) => lanewise!((a: f16, set: u32) -> bool { is_in(a, LEAST_NORMAL_HALF, set) }),
        F32(Class) => lanewise!((a: f32, set: u32) -> bool { is_in(a, f32::MIN_POSITIVE, set) }),
        F64(Class) => lanewise!((a: f64, set: u32) -> bool { is_in(a, f64::MIN_POSITIVE, set) }),
        F16(relation) => floats!(relation of f16),
        F32(relation) => floats!(relation of f32),
        F64(relation) => floats!(relation of f64),
        I16(relation) => integers!(relation of i16),
        U16(relation) => integers!(relation of u16),
        I32(relation) => integers!(relation of i32),
        U32(relation) => integers!(relation of u32),
        I64(relation) => integers!(relation of i64),
        U64(relation) => integers!(relation of u64),
    })
}

/// The set has a bit for each kind of NaN, then one for each class from -∞ to +∞.
#[inline(always)]
fn is_in<T: Real>(a: T, least_normal: T, set: u32) -> bool {
    let size = a.magnitude();
    let rank = u32::from(size > T::ZERO)
        + u32::from(size >= least_normal)
        + u32::from(size == T::INFINITY);
    let number = if a.has_sign() { 5 - rank } else { 6 + rank };
    set >> if a.is_not_a_number() { u32::from(!a.is_signalling()) } else { number } & 1 != 0
}
