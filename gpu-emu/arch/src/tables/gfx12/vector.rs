//! gfx12's own numbers for the vector ALU in one word, and for VOPD.

use crate::number::NumberFormat::{Bf8, F32, Fp8};
use crate::op::Conversion;
use crate::op::VectorOp::*;
use crate::opcode::Opcode;
use crate::tables::row::rows;

pub(super) const VOP1: &[Opcode] = rows! { Vop1:
    108 v_cvt_f32_fp8 = Conversion::new(1, Fp8, F32);
    109 v_cvt_f32_bf8 = Conversion::new(1, Bf8, F32);
    110 v_cvt_pk_f32_fp8 [HALF_LAST] = Conversion::new(2, Fp8, F32);
    111 v_cvt_pk_f32_bf8 [HALF_LAST] = Conversion::new(2, Bf8, F32);
};

pub(super) const VOP2: &[Opcode] = rows! { Vop2:
    2 v_add_f64;
    6 v_mul_f64;
    13 v_min_num_f64 = v_min_f64;
    14 v_max_num_f64 = v_max_f64;
    21 v_min_num_f32 = v_min_f32;
    22 v_max_num_f32 = v_max_f32;
    31 v_lshlrev_b64;
    48 v_min_num_f16 = v_min_f16;
    49 v_max_num_f16 = v_max_f16;
};

pub(super) const VOPD: &[Opcode] = rows! { Vopd:
    10 v_dual_max_num_f32 = v_max_f32;
    11 v_dual_min_num_f32 = v_min_f32;
};
