//! gfx11's numbers for the vector comparisons.

use crate::op::{Comparison, Relation};
use crate::opcode::Opcode;
use crate::tables::row::{comparisons, row, rows};

pub(super) const CLASSES: &[Opcode] = comparisons!(0x80 [0x7e f32 = F32, 0x7f f64 = F64] [
    0 class = Class
]);

pub(super) const CLASSES_OF_HALVES: &[Opcode] = rows! { Vopc:
    0x7d v_cmp_class_f16 [HALF_LAST] = Comparison::F16(Relation::Class);
    0xfd v_cmpx_class_f16 [HALF_LAST CMPX] = Comparison::F16(Relation::Class);
};

pub(super) const FLOATS: &[Opcode] = comparisons!(0x80 [0 f16 = F16, 0x10 f32 = F32, 0x20 f64 = F64] [
    1 lt = Lt, 2 eq = Eq, 3 le = Le, 4 gt = Gt, 5 lg = Lg, 6 ge = Ge, 7 o = Ordered,
    8 u = Unordered, 9 nge = Nge, 10 nlg = Nlg, 11 ngt = Ngt, 12 nle = Nle, 13 neq = Neq, 14 nlt = Nlt
]);

pub(super) const INTEGERS: &[Opcode] = comparisons!(0x80 [
    0x30 i16 = I16, 0x38 u16 = U16, 0x40 i32 = I32, 0x48 u32 = U32, 0x50 i64 = I64, 0x58 u64 = U64
] [
    1 lt = Lt, 2 eq = Eq, 3 le = Le, 4 gt = Gt, 5 ne = Neq, 6 ge = Ge
]);

pub(super) const DROPPED_FLOATS: &[Opcode] = comparisons!(0x80 [0 f16 = F16, 0x10 f32 = F32, 0x20 f64 = F64] [
    0 f = False, 15 t = True
]);

pub(super) const DROPPED_INTEGERS: &[Opcode] = comparisons!(0x80 [0x40 i32 = I32, 0x48 u32 = U32, 0x50 i64 = I64, 0x58 u64 = U64] [
    0 f = False, 7 t = True
]);
