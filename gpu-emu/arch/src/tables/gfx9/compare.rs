//! gfx9's numbers for the vector comparisons. Each has a `cmpx` twin, which writes EXEC too.

use crate::op::{Comparison, Relation};
use crate::opcode::Opcode;
use crate::tables::row::{comparisons, row};

pub(super) const CLASSES: &[Opcode] =
    comparisons!(1 [0x10 f32 = F32, 0x12 f64 = F64, 0x14 f16 = F16] [0 class = Class]);

pub(super) const FLOATS: &[Opcode] = comparisons!(0x10 [0x20 f16 = F16, 0x40 f32 = F32, 0x60 f64 = F64] [
    0 f = False, 1 lt = Lt, 2 eq = Eq, 3 le = Le, 4 gt = Gt, 5 lg = Lg, 6 ge = Ge, 7 o = Ordered,
    8 u = Unordered, 9 nge = Nge, 10 nlg = Nlg, 11 ngt = Ngt, 12 nle = Nle, 13 neq = Neq, 14 nlt = Nlt,
    15 tru = True
]);

pub(super) const INTEGERS: &[Opcode] = comparisons!(0x10 [
    0xa0 i16 = I16, 0xa8 u16 = U16, 0xc0 i32 = I32, 0xc8 u32 = U32, 0xe0 i64 = I64, 0xe8 u64 = U64
] [
    0 f = False, 1 lt = Lt, 2 eq = Eq, 3 le = Le, 4 gt = Gt, 5 ne = Neq, 6 ge = Ge, 7 t = True
]);
