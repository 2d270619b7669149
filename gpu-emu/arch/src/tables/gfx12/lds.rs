//! gfx12's own numbers for the data shares.

use crate::op::Atomic::*;
use crate::op::CrossLaneOp::*;
use crate::op::Op::Graphics;
use crate::opcode::Opcode;
use crate::tables::row::{atomic, rows};

pub(super) const DS: &[Opcode] = rows! { Ds:
    18 ds_min_num_f32 = atomic(4, MinFloat);
    19 ds_max_num_f32 = atomic(4, MaxFloat);
    50 ds_min_num_rtn_f32 [RETURNS] = atomic(4, MinFloat);
    51 ds_max_num_rtn_f32 [RETURNS] = atomic(4, MaxFloat);
    82 ds_min_num_f64 = atomic(8, MinFloat);
    83 ds_max_num_f64 = atomic(8, MaxFloat);
    114 ds_min_num_rtn_f64 [RETURNS] = atomic(8, MinFloat);
    115 ds_max_num_rtn_f64 [RETURNS] = atomic(8, MaxFloat);
    152 ds_cond_sub_u32 = atomic(4, ConditionalSubtract);
    153 ds_sub_clamp_u32 = atomic(4, SubtractOrZero);
    154 ds_pk_add_f16 = atomic(4, AddPackedF16);
    155 ds_pk_add_bf16 = atomic(4, AddPackedBf16);
    168 ds_cond_sub_rtn_u32 [RETURNS] = atomic(4, ConditionalSubtract);
    169 ds_sub_clamp_rtn_u32 [RETURNS] = atomic(4, SubtractOrZero);
    170 ds_pk_add_rtn_f16 [RETURNS] = atomic(4, AddPackedF16);
    171 ds_pk_add_rtn_bf16 [RETURNS] = atomic(4, AddPackedBf16);
    205 ds_bpermute_fi_b32;
    224 ds_bvh_stack_push4_pop1_rtn_b32 = Graphics;
    225 ds_bvh_stack_push8_pop1_rtn_b32 = Graphics;
    226 ds_bvh_stack_push8_pop2_rtn_b64 = Graphics;
};
