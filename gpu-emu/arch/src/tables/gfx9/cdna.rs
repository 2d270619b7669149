//! What CDNA adds to gfx9, besides matrices and conversions.

use crate::op::Atomic::*;
use crate::op::CrossLaneOp::*;
use crate::op::MemoryOp::{Fence, LoadTransposed};
use crate::op::VectorOp::*;
use crate::opcode::Opcode;
use crate::tables::row::{atomic, load, load_signed, rows};

pub(super) const VOP1: &[Opcode] = rows! { Vop1:
    56 v_mov_b64 if CDNA3;
    82 v_accvgpr_mov_b32 [E32_ONLY ACC_SRC ACC_DST] if CDNA2 = v_mov_b32;
    88 v_prng_b32 if CDNA4;
    89 v_permlane16_swap_b32 if CDNA4;
    90 v_permlane32_swap_b32 if CDNA4;
    91 v_cvt_f32_bf16 if CDNA4;
};

pub(super) const VOP2: &[Opcode] = rows! { Vop2:
    4 v_fmac_f64 [ACCUMULATES] if CDNA2 = v_fma_f64;
    22 v_dot2c_f32_bf16 [ACCUMULATES] if CDNA4 = v_dot2_f32_bf16;
    23 v_fmamk_f32 [LITERAL_FACTOR E32_ONLY] if CDNA3 = v_fma_f32;
    24 v_fmaak_f32 [LITERAL_ADDEND E32_ONLY] if CDNA3 = v_fma_f32;
    55 v_dot2c_f32_f16 [ACCUMULATES] if CDNA = v_dot2_f32_f16;
    56 v_dot2c_i32_i16 [ACCUMULATES] if CDNA = v_dot2_i32_i16;
    57 v_dot4c_i32_i8 [ACCUMULATES] if CDNA = v_dot4_i32_i8;
    58 v_dot8c_i32_i4 [ACCUMULATES] if CDNA = v_dot8_i32_i4;
    60 v_pk_fmac_f16 [ACCUMULATES PACKED] if CDNA = v_fma_f16;
};

pub(super) const VOP3: &[Opcode] = rows! { Vop3:
    520 v_lshl_add_u64 if CDNA3;
    563 v_bitop3_b16 [OP_SEL] if CDNA4;
    564 v_bitop3_b32 if CDNA4;
    613 v_ashr_pk_i8_i32 [OP_SEL] if CDNA4;
    614 v_ashr_pk_u8_i32 [OP_SEL] if CDNA4;
    615 v_cvt_pk_f16_f32 if CDNA4;
    616 v_cvt_pk_bf16_f32 if CDNA4;
    673 v_mul_legacy_f32 if CDNA2;
    680 v_minimum3_f32 if CDNA4;
    681 v_maximum3_f32 if CDNA4;
};

pub(super) const VOP3P: &[Opcode] = rows! { Vop3p:
    26 v_dot2_f32_bf16 if CDNA4;
    27 v_pk_minimum3_f16 [PACKED] if CDNA4 = v_minimum3_f16;
    28 v_pk_maximum3_f16 [PACKED] if CDNA4 = v_maximum3_f16;
    48 v_pk_fma_f32 [PACKED] if CDNA2 = v_fma_f32;
    49 v_pk_mul_f32 [PACKED] if CDNA2 = v_mul_f32;
    50 v_pk_add_f32 [PACKED] if CDNA2 = v_add_f32;
    51 v_pk_mov_b32 if CDNA2;
    88 v_accvgpr_read_b32 [ACC_SRC] if CDNA = v_mov_b32;
    89 v_accvgpr_write_b32 [ACC_DST] if CDNA = v_mov_b32;
};

pub(super) const DS: &[Opcode] = rows! { Ds:
    23 ds_pk_add_f16 if CDNA3 = atomic(4, AddPackedF16);
    24 ds_pk_add_bf16 if CDNA3 = atomic(4, AddPackedBf16);
    92 ds_add_f64 if CDNA2 = atomic(8, AddFloat);
    124 ds_add_rtn_f64 [RETURNS] if CDNA2 = atomic(8, AddFloat);
    183 ds_pk_add_rtn_f16 [RETURNS] if CDNA3 = atomic(4, AddPackedF16);
    184 ds_pk_add_rtn_bf16 [RETURNS] if CDNA3 = atomic(4, AddPackedBf16);
    224 ds_read_b64_tr_b4 if CDNA4 = LoadTransposed { size: 8, bits: 4 };
    225 ds_read_b96_tr_b6 if CDNA4 = LoadTransposed { size: 12, bits: 6 };
    226 ds_read_b64_tr_b8 if CDNA4 = LoadTransposed { size: 8, bits: 8 };
    227 ds_read_b64_tr_b16 if CDNA4 = LoadTransposed { size: 8, bits: 16 };
};

pub(super) const FLAT: &[Opcode] = rows! { Flat:
    77 flat_atomic_add_f32 if CDNA3 = atomic(4, AddFloat);
    78 flat_atomic_pk_add_f16 if CDNA3 = atomic(4, AddPackedF16);
    79 flat_atomic_add_f64 if CDNA2 = atomic(8, AddFloat);
    80 flat_atomic_min_f64 if CDNA2 = atomic(8, MinFloat);
    81 flat_atomic_max_f64 if CDNA2 = atomic(8, MaxFloat);
    82 flat_atomic_pk_add_bf16 if CDNA3 = atomic(4, AddPackedBf16);
};

pub(super) const SCRATCH: &[Opcode] = rows! { Scratch:
    38 scratch_load_lds_ubyte [TO_LDS] if CDNA3 = load(1);
    39 scratch_load_lds_sbyte [TO_LDS] if CDNA3 = load_signed(1);
    40 scratch_load_lds_ushort [TO_LDS] if CDNA3 = load(2);
    41 scratch_load_lds_sshort [TO_LDS] if CDNA3 = load_signed(2);
    42 scratch_load_lds_dword [TO_LDS] if CDNA3 = load(4);
};

pub(super) const GLOBAL: &[Opcode] = rows! { Global:
    38 global_load_lds_ubyte [TO_LDS] if CDNA3 = load(1);
    39 global_load_lds_sbyte [TO_LDS] if CDNA3 = load_signed(1);
    40 global_load_lds_ushort [TO_LDS] if CDNA3 = load(2);
    41 global_load_lds_sshort [TO_LDS] if CDNA3 = load_signed(2);
    42 global_load_lds_dword [TO_LDS] if CDNA3 = load(4);
    77 global_atomic_add_f32 if CDNA = atomic(4, AddFloat);
    78 global_atomic_pk_add_f16 if CDNA = atomic(4, AddPackedF16);
    79 global_atomic_add_f64 if CDNA2 = atomic(8, AddFloat);
    80 global_atomic_min_f64 if CDNA2 = atomic(8, MinFloat);
    81 global_atomic_max_f64 if CDNA2 = atomic(8, MaxFloat);
    82 global_atomic_pk_add_bf16 if CDNA3 = atomic(4, AddPackedBf16);
    125 global_load_lds_dwordx4 [TO_LDS] if CDNA4 = load(16);
    126 global_load_lds_dwordx3 [TO_LDS] if CDNA4 = load(12);
};

pub(super) const MUBUF: &[Opcode] = rows! { Mubuf:
    40 buffer_wbl2 if CDNA2 = Fence;
    41 buffer_invl2 if CDNA2 unless CDNA3 = Fence;
    41 buffer_inv if CDNA3 = Fence;
    77 buffer_atomic_add_f32 if CDNA = atomic(4, AddFloat);
    78 buffer_atomic_pk_add_f16 if CDNA = atomic(4, AddPackedF16);
    79 buffer_atomic_add_f64 if CDNA2 = atomic(8, AddFloat);
    80 buffer_atomic_min_f64 if CDNA2 = atomic(8, MinFloat);
    81 buffer_atomic_max_f64 if CDNA2 = atomic(8, MaxFloat);
    82 buffer_atomic_pk_add_bf16 if CDNA4 = atomic(4, AddPackedBf16);
};
