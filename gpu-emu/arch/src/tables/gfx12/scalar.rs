//! gfx12's own numbers for the scalar ALU and for program control.

use crate::op::ControlOp::*;
use crate::op::ScalarOp::*;
use crate::op::VectorOp::*;
use crate::opcode::Opcode;
use crate::tables::row::rows;

pub(super) const SOP1: &[Opcode] = rows! { Sop1:
    78 s_barrier_signal;
    79 s_barrier_signal_isfirst;
    80 s_get_barrier_state;
    81 s_barrier_init;
    82 s_barrier_join;
    83 s_alloc_vgpr;
    88 s_sleep_var;
};

pub(super) const SOP2: &[Opcode] = rows! { Sop2:
    0 s_add_co_u32 = s_add_u32;
    1 s_sub_co_u32 = s_sub_u32;
    2 s_add_co_i32 = s_add_i32;
    3 s_sub_co_i32 = s_sub_i32;
    4 s_add_co_ci_u32 = s_addc_u32;
    5 s_sub_co_ci_u32 = s_subb_u32;
    66 s_min_num_f32 [UNIFORM] = v_min_f32;
    67 s_max_num_f32 [UNIFORM] = v_max_f32;
    75 s_min_num_f16 [UNIFORM] = v_min_f16;
    76 s_max_num_f16 [UNIFORM] = v_max_f16;
    79 s_minimum_f32 [UNIFORM] = v_minimum_f32;
    80 s_maximum_f32 [UNIFORM] = v_maximum_f32;
    81 s_minimum_f16 [UNIFORM] = v_minimum_f16;
    82 s_maximum_f16 [UNIFORM] = v_maximum_f16;
    83 s_add_nc_u64;
    84 s_sub_nc_u64;
    85 s_mul_u64;
};

pub(super) const SOPK: &[Opcode] = rows! { Sopk:
    15 s_addk_co_i32 = s_add_i32;
};

pub(super) const SOPP: &[Opcode] = rows! { Sopp:
    8 s_wait_alu = s_waitcnt_depctr;
    20 s_barrier_wait;
    21 s_barrier_leave;
    64 s_wait_loadcnt;
    65 s_wait_storecnt;
    66 s_wait_samplecnt;
    67 s_wait_bvhcnt = s_clause;
    68 s_wait_expcnt;
    70 s_wait_dscnt;
    71 s_wait_kmcnt;
    72 s_wait_loadcnt_dscnt;
    73 s_wait_storecnt_dscnt;
};
