//! Vector comparisons. Each has a `cmpx` twin, which writes EXEC too.

#![allow(clippy::neg_cmp_op_on_partial_ord, reason = "these are the unordered comparisons")]

use super::real::Real;
use super::{half, lanewise, row, traits};
use crate::cpu::Handler;
use crate::lane::f16;
use crate::opcode::{Action, Opcode};

/// The twin's number is greater by `gap`.
macro_rules! twins {
    ($number:expr, $gap:literal, $name:expr, ($($argument:tt: $source:ty),*) [$($flag:ident)*] $test:block) => {{
        const HANDLER: Handler = lanewise!(($($argument: $source),*) -> bool $test);
        let plain = row!(
            Vopc $number, concat!("v_cmp_", $name), ($($source),*) -> bool,
            traits!($($flag)*), Action::Run(HANDLER)
        );
        let (name, traits) = (concat!("v_cmpx_", $name), plain.traits.union(traits!(WRITES_EXEC)));
        [plain, Opcode { number: $number + $gap, name, traits, ..plain }]
    }};
}

/// Rows for each type with each relation. A row's number is the sum of theirs.
macro_rules! relations {
    ([$($kind:ident $base:literal),*] $relations:tt) => {
        const { &[$(relations!($kind $base $relations)),*] }.as_flattened().as_flattened()
    };
    ($kind:ident $base:literal {$($index:literal $name:ident($a:tt, $b:tt) $test:block)*}) => {
        [$(twins!(
            $base + $index, 0x10, concat!(stringify!($name), "_", stringify!($kind)),
            ($a: $kind, $b: $kind) [] $test
        )),*]
    };
}

pub(super) const FLOATS: &[Opcode] = relations!([f16 0x20, f32 0x40, f64 0x60] {
    0 f(_, _) { false }
    1 lt(a, b) { a < b }
    2 eq(a, b) { a == b }
    3 le(a, b) { a <= b }
    4 gt(a, b) { a > b }
    5 lg(a, b) { (a < b) | (a > b) }
    6 ge(a, b) { a >= b }
    7 o(a, b) { !(a.is_nan() | b.is_nan()) }
    8 u(a, b) { a.is_nan() | b.is_nan() }
    9 nge(a, b) { !(a >= b) }
    10 nlg(a, b) { !((a < b) | (a > b)) }
    11 ngt(a, b) { !(a > b) }
    12 nle(a, b) { !(a <= b) }
    13 neq(a, b) { a != b }
    14 nlt(a, b) { !(a < b) }
    15 tru(_, _) { true }
});

pub(super) const INTEGERS: &[Opcode] = relations!([i16 0xa0, u16 0xa8, i32 0xc0, u32 0xc8, i64 0xe0, u64 0xe8] {
    0 f(_, _) { false }
    1 lt(a, b) { a < b }
    2 eq(a, b) { a == b }
    3 le(a, b) { a <= b }
    4 gt(a, b) { a > b }
    5 ne(a, b) { a != b }
    6 ge(a, b) { a >= b }
    7 t(_, _) { true }
});

pub(super) const CLASSES: &[Opcode] = const { &[
    twins!(0x10, 1, "class_f32", (a: f32, set: u32) [KEEPS_DENORMALS] { is_in(a, f32::MIN_POSITIVE, set) }),
    twins!(0x12, 1, "class_f64", (a: f64, set: u32) [KEEPS_DENORMALS] { is_in(a, f64::MIN_POSITIVE, set) }),
    twins!(0x14, 1, "class_f16", (a: f16, set: u32) [KEEPS_DENORMALS] { is_in(a, half::LEAST_NORMAL, set) }),
] }
.as_flattened();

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
