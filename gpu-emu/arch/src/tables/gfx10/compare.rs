//! gfx10's numbers for the vector comparisons.

use crate::op::{Comparison, Relation};
use crate::opcode::Opcode;
use crate::tables::row::{comparisons, row};

pub(super) const CLASSES: &[Opcode] = comparisons!(0x10 [0x88 f32 = F32, 0x8f f16 = F16, 0xa8 f64 = F64] [
    0 class = Class
]);

pub(super) const FLOATS: &[Opcode] = comparisons!(0x10 [0 f32 = F32, 0x20 f64 = F64, 0xc8 f16 = F16] [
    0 f = False, 1 lt = Lt, 2 eq = Eq, 3 le = Le, 4 gt = Gt, 5 lg = Lg, 6 ge = Ge, 7 o = Ordered
]);

pub(super) const UNORDERED_FLOATS: &[Opcode] = comparisons!(0x10 [8 f32 = F32, 0x28 f64 = F64, 0xe8 f16 = F16] [
    0 u = Unordered, 1 nge = Nge, 2 nlg = Nlg, 3 ngt = Ngt, 4 nle = Nle, 5 neq = Neq, 6 nlt = Nlt,
    7 tru = True
]);

pub(super) const INTEGERS: &[Opcode] = comparisons!(0x10 [0x80 i32 = I32, 0xa0 i64 = I64, 0xc0 u32 = U32, 0xe0 u64 = U64] [
    0 f = False, 1 lt = Lt, 2 eq = Eq, 3 le = Le, 4 gt = Gt, 5 ne = Neq, 6 ge = Ge, 7 t = True
]);

pub(super) const SHORT_INTEGERS: &[Opcode] = comparisons!(0x10 [0x88 i16 = I16, 0xa8 u16 = U16] [
    1 lt = Lt, 2 eq = Eq, 3 le = Le, 4 gt = Gt, 5 ne = Neq, 6 ge = Ge
]);
