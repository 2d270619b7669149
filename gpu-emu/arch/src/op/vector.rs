//! The operations of the vector ALU that each lane does by itself.

use super::signature::operations;

operations! {
    /// An operation on one lane. Its flag is that lane's bit of a mask.
    VectorOp:

    v_mov_b32(B32) -> B32 [MOVES];
    v_mov_b64(B64) -> B64 [MOVES];
    v_pk_mov_b32(B32x2, B32x2) -> B64 [MOVES];
    v_mov_b16(B16) -> B16 [MOVES];
    v_cndmask_b16(F16, F16, Mask) -> B16 [KEEPS_DENORMALS MOVES];
    v_cndmask_b32(F32, F32, Mask) -> B32 [KEEPS_DENORMALS MOVES];

    v_add_u32(B32, B32) -> B32 [SATURATES];
    v_sub_u32(B32, B32) -> B32 [SATURATES];
    v_subrev_u32(B32, B32) -> B32 [SATURATES];
    v_add_i32(B32, B32) -> B32 [SATURATES];
    v_sub_i32(B32, B32) -> B32 [SATURATES];
    v_add_co_u32(B32, B32) -> B32 [SETS_FLAG SATURATES];
    v_sub_co_u32(B32, B32) -> B32 [SETS_FLAG SATURATES];
    v_subrev_co_u32(B32, B32) -> B32 [SETS_FLAG SATURATES];
    v_addc_co_u32(B32, B32, Mask) -> B32 [SETS_FLAG SATURATES];
    v_subb_co_u32(B32, B32, Mask) -> B32 [SETS_FLAG SATURATES];
    v_subbrev_co_u32(B32, B32, Mask) -> B32 [SETS_FLAG SATURATES];
    v_add3_u32(B32, B32, B32) -> B32;
    v_xad_u32(B32, B32, B32) -> B32;
    v_lshl_add_u32(B32, B32, B32) -> B32;
    v_lshl_add_u64(B64, B32, B64) -> B64;
    v_add_lshl_u32(B32, B32, B32) -> B32;

    v_mul_lo_u32(B32, B32) -> B32;
    v_mul_hi_u32(B32, B32) -> B32;
    v_mul_hi_i32(B32, B32) -> B32;
    v_mul_i32_i24(B32, B32) -> B32 [SATURATES];
    v_mul_u32_u24(B32, B32) -> B32 [SATURATES];
    v_mul_hi_i32_i24(B32, B32) -> B32;
    v_mul_hi_u32_u24(B32, B32) -> B32;
    v_mad_i32_i24(B32, B32, B32) -> B32 [SATURATES];
    v_mad_u32_u24(B32, B32, B32) -> B32 [SATURATES];
    v_mad_u32_u16(B16, B16, B32) -> B32 [SATURATES];
    v_mad_i32_i16(B16, B16, B32) -> B32 [SATURATES];
    v_mad_u64_u32(B32, B32, B64) -> B64 [SETS_FLAG SATURATES];
    v_mad_i64_i32(B32, B32, I64) -> I64 [SETS_FLAG SATURATES];

    v_min_i32(B32, B32) -> B32;
    v_max_i32(B32, B32) -> B32;
    v_min_u32(B32, B32) -> B32;
    v_max_u32(B32, B32) -> B32;
    v_min3_i32(B32, B32, B32) -> B32;
    v_min3_u32(B32, B32, B32) -> B32;
    v_max3_i32(B32, B32, B32) -> B32;
    v_max3_u32(B32, B32, B32) -> B32;
    v_med3_i32(B32, B32, B32) -> B32;
    v_med3_u32(B32, B32, B32) -> B32;
    v_maxmin_i32(B32, B32, B32) -> B32;
    v_maxmin_u32(B32, B32, B32) -> B32;
    v_minmax_i32(B32, B32, B32) -> B32;
    v_minmax_u32(B32, B32, B32) -> B32;

    v_not_b32(B32) -> B32;
    v_and_b32(B32, B32) -> B32 [MOVES];
    v_or_b32(B32, B32) -> B32 [MOVES];
    v_xor_b32(B32, B32) -> B32;
    v_xnor_b32(B32, B32) -> B32;
    v_xor3_b32(B32, B32, B32) -> B32;
    v_not_b16(B16) -> B16;
    v_and_b16(B16, B16) -> B16 [MOVES];
    v_or_b16(B16, B16) -> B16 [MOVES];
    v_xor_b16(B16, B16) -> B16;
    v_and_or_b32(B32, B32, B32) -> B32 [MOVES];
    v_or3_b32(B32, B32, B32) -> B32 [MOVES];
    v_bitop3_b16(B16, B16, B16) -> B16 [MOVES TRUTH_TABLE];
    v_bitop3_b32(B32, B32, B32) -> B32 [MOVES TRUTH_TABLE];
    v_prng_b32(B32) -> B32;
    v_bfi_b32(B32, B32, B32) -> B32 [MOVES];
    v_lshlrev_b32(B32, B32) -> B32 [MOVES];
    v_lshrrev_b32(B32, B32) -> B32 [MOVES];
    v_ashrrev_i32(B32, B32) -> B32 [MOVES];
    v_lshlrev_b64(B32, B64) -> B64 [MOVES];
    v_lshrrev_b64(B32, B64) -> B64 [MOVES];
    v_ashrrev_i64(B32, I64) -> I64 [MOVES];
    v_lshl_or_b32(B32, B32, B32) -> B32 [MOVES];
    v_alignbit_b32(B32, B32, B32) -> B32 [MOVES];
    v_alignbyte_b32(B32, B32, B32) -> B32 [MOVES];
    v_bfm_b32(B32, B32) -> B32;
    v_bfe_u32(B32, B32, B32) -> B32 [MOVES];
    v_bfe_i32(B32, B32, B32) -> B32 [MOVES];
    v_perm_b32(B32, B32, B32) -> B32 [MOVES];
    v_bfrev_b32(B32) -> B32;
    v_ffbh_u32(B32) -> B32;
    v_ffbl_b32(B32) -> B32;
    v_ffbh_i32(B32) -> B32;
    v_bcnt_u32_b32(B32, B32) -> B32;
    v_mbcnt_lo_u32_b32(B32, B32) -> B32;
    v_mbcnt_hi_u32_b32(B32, B32) -> B32;

    v_add_u16(B16, B16) -> B16 [SATURATES];
    v_sub_u16(B16, B16) -> B16 [SATURATES];
    v_subrev_u16(B16, B16) -> B16 [SATURATES];
    v_add_i16(B16, B16) -> B16 [SATURATES];
    v_sub_i16(B16, B16) -> B16 [SATURATES];
    v_mul_lo_u16(B16, B16) -> B16 [WRAPS];
    v_mad_u16(B16, B16, B16) -> B16 [SATURATES];
    v_mad_i16(B16, B16, B16) -> B16 [SATURATES];
    v_lshlrev_b16(B16, B16) -> B16 [MOVES];
    v_lshrrev_b16(B16, B16) -> B16 [MOVES];
    v_ashrrev_i16(B16, B16) -> B16 [MOVES];
    v_max_u16(B16, B16) -> B16;
    v_max_i16(B16, B16) -> B16;
    v_min_u16(B16, B16) -> B16;
    v_min_i16(B16, B16) -> B16;
    v_min3_i16(B16, B16, B16) -> B16;
    v_min3_u16(B16, B16, B16) -> B16;
    v_max3_i16(B16, B16, B16) -> B16;
    v_max3_u16(B16, B16, B16) -> B16;
    v_med3_i16(B16, B16, B16) -> B16;
    v_med3_u16(B16, B16, B16) -> B16;

    v_lerp_u8(B32, B32, B32) -> B32;
    v_sad_u8(B32, B32, B32) -> B32 [SATURATES];
    v_sad_hi_u8(B32, B32, B32) -> B32 [SATURATES];
    v_msad_u8(B32, B32, B32) -> B32 [SATURATES];
    v_sad_u16(B32, B32, B32) -> B32 [SATURATES];
    v_sad_u32(B32, B32, B32) -> B32 [SATURATES];
    v_qsad_pk_u16_u8(B64, B32, B64) -> B64 [TAKES_CLAMP WRAPS];
    v_mqsad_pk_u16_u8(B64, B32, B64) -> B64 [TAKES_CLAMP WRAPS];

    v_add_f32(F32, F32) -> F32;
    v_sub_f32(F32, F32) -> F32;
    v_subrev_f32(F32, F32) -> F32;
    v_mul_f32(F32, F32) -> F32;
    v_mul_legacy_f32(F32, F32) -> F32;
    v_fma_f32(F32, F32, F32) -> F32;
    v_mad_f32(F32, F32, F32) -> F32;
    v_mad_legacy_f32(F32, F32, F32) -> F32;
    v_fma_legacy_f32(F32, F32, F32) -> F32;
    v_mullit_f32(F32, F32, F32) -> F32;
    v_add_f64(F64, F64) -> F64;
    v_mul_f64(F64, F64) -> F64;
    v_fma_f64(F64, F64, F64) -> F64;

    v_min_f32(F32, F32) -> F32 [ORDERS];
    v_max_f32(F32, F32) -> F32 [ORDERS];
    v_minimum_f16(F16, F16) -> F16 [EXACT];
    v_maximum_f16(F16, F16) -> F16 [EXACT];
    v_minimum_f32(F32, F32) -> F32 [EXACT];
    v_maximum_f32(F32, F32) -> F32 [EXACT];
    v_minimum_f64(F64, F64) -> F64 [EXACT];
    v_maximum_f64(F64, F64) -> F64 [EXACT];
    v_minimummaximum_f16(F16, F16, F16) -> F16 [EXACT];
    v_maximumminimum_f16(F16, F16, F16) -> F16 [EXACT];
    v_minimummaximum_f32(F32, F32, F32) -> F32 [EXACT];
    v_maximumminimum_f32(F32, F32, F32) -> F32 [EXACT];
    v_minimum3_f32(F32, F32, F32) -> F32 [EXACT];
    v_maximum3_f32(F32, F32, F32) -> F32 [EXACT];
    v_min3_f32(F32, F32, F32) -> F32 [ORDERS];
    v_max3_f32(F32, F32, F32) -> F32 [ORDERS];
    v_med3_f32(F32, F32, F32) -> F32 [ORDERS];
    v_maxmin_f32(F32, F32, F32) -> F32 [ORDERS];
    v_minmax_f32(F32, F32, F32) -> F32 [ORDERS];
    v_min_f64(F64, F64) -> F64 [ORDERS];
    v_max_f64(F64, F64) -> F64 [ORDERS];

    v_trunc_f32(F32) -> F32 [EXACT];
    v_ceil_f32(F32) -> F32 [EXACT];
    v_rndne_f32(F32) -> F32 [EXACT];
    v_floor_f32(F32) -> F32 [EXACT];
    v_fract_f32(F32) -> F32;
    v_trunc_f64(F64) -> F64 [EXACT];
    v_ceil_f64(F64) -> F64 [EXACT];
    v_rndne_f64(F64) -> F64 [EXACT];
    v_floor_f64(F64) -> F64 [EXACT];
    v_fract_f64(F64) -> F64;

    v_frexp_mant_f32(F32) -> F32 [EXACT];
    v_frexp_exp_i32_f32(F32) -> B32;
    v_ldexp_f32(F32, B32) -> F32;
    v_frexp_mant_f64(F64) -> F64 [EXACT];
    v_frexp_exp_i32_f64(F64) -> B32 [TAKES_OMOD];
    v_ldexp_f64(F64, B32) -> F64;

    v_cubeid_f32(F32, F32, F32) -> F32 [EXACT];
    v_cubesc_f32(F32, F32, F32) -> F32 [EXACT];
    v_cubetc_f32(F32, F32, F32) -> F32 [EXACT];
    v_cubema_f32(F32, F32, F32) -> F32 [EXACT];

    v_add_f16(F16, F16) -> F16;
    v_sub_f16(F16, F16) -> F16;
    v_subrev_f16(F16, F16) -> F16;
    v_mul_f16(F16, F16) -> F16;
    v_fma_f16(F16, F16, F16) -> F16;
    v_mad_f16(F16, F16, F16) -> F16;

    v_min_f16(F16, F16) -> F16 [ORDERS];
    v_max_f16(F16, F16) -> F16 [ORDERS];
    v_minimum3_f16(F16, F16, F16) -> F16 [EXACT];
    v_maximum3_f16(F16, F16, F16) -> F16 [EXACT];
    v_min3_f16(F16, F16, F16) -> F16 [ORDERS];
    v_max3_f16(F16, F16, F16) -> F16 [ORDERS];
    v_med3_f16(F16, F16, F16) -> F16 [ORDERS];
    v_maxmin_f16(F16, F16, F16) -> F16 [ORDERS];
    v_minmax_f16(F16, F16, F16) -> F16 [ORDERS];

    v_floor_f16(F16) -> F16 [EXACT];
    v_ceil_f16(F16) -> F16 [EXACT];
    v_trunc_f16(F16) -> F16 [EXACT];
    v_rndne_f16(F16) -> F16 [EXACT];
    v_fract_f16(F16) -> F16;
    v_frexp_mant_f16(F16) -> F16 [EXACT];
    v_frexp_exp_i16_f16(F16) -> B16 [TAKES_OMOD];
    v_ldexp_f16(F16, B32) -> F16;

    v_div_scale_f32(F32, F32, F32) -> F32 [SETS_FLAG EXACT KEEPS_DENORMALS];
    v_div_scale_f64(F64, F64, F64) -> F64 [SETS_FLAG EXACT KEEPS_DENORMALS];
    v_div_fmas_f32(F32, F32, F32, Mask) -> F32 [READS_VCC KEEPS_DENORMALS];
    v_div_fmas_f64(F64, F64, F64, Mask) -> F64 [READS_VCC KEEPS_DENORMALS];
    v_div_fixup_f32(F32, F32, F32) -> F32;
    v_div_fixup_f64(F64, F64, F64) -> F64;
    v_div_fixup_f16(F16, F16, F16) -> F16;

    v_rcp_f32(F32) -> F32 [EXACT];
    v_sqrt_f32(F32) -> F32 [EXACT];
    v_rsq_f32(F32) -> F32 [EXACT];
    v_exp_f32(F32) -> F32 [EXACT];
    v_log_f32(F32) -> F32 [EXACT];
    v_sin_f32(F32) -> F32 [EXACT];
    v_cos_f32(F32) -> F32 [EXACT];

    v_rcp_f64(F64) -> F64 [EXACT];
    v_sqrt_f64(F64) -> F64 [EXACT];
    v_rsq_f64(F64) -> F64 [EXACT];
    v_trig_preop_f64(F64, B32) -> F64 [EXACT];

    v_rcp_f16(F16) -> F16 [EXACT APPROXIMATES];
    v_sqrt_f16(F16) -> F16 [EXACT];
    v_rsq_f16(F16) -> F16 [EXACT];
    v_exp_f16(F16) -> F16 [EXACT APPROXIMATES];
    v_log_f16(F16) -> F16 [EXACT];
    v_sin_f16(F16) -> F16 [EXACT];
    v_cos_f16(F16) -> F16 [EXACT];

    v_cvt_f16_f32(F32) -> F16;
    v_cvt_f32_bf16(Bf16) -> F32 [EXACT];
    v_cvt_f32_f16(F16) -> F32 [EXACT];
    v_cvt_f32_f64(F64) -> F32;
    v_cvt_f64_f32(F32) -> F64 [EXACT];

    v_cvt_f16_u16(B16) -> F16;
    v_cvt_f16_i16(B16) -> F16;
    v_cvt_f32_i32(B32) -> F32;
    v_cvt_f32_u32(B32) -> F32;
    v_cvt_f64_i32(B32) -> F64 [EXACT];
    v_cvt_f64_u32(B32) -> F64 [EXACT];
    v_cvt_f32_ubyte0(B32) -> F32 [EXACT];
    v_cvt_f32_ubyte1(B32) -> F32 [EXACT];
    v_cvt_f32_ubyte2(B32) -> F32 [EXACT];
    v_cvt_f32_ubyte3(B32) -> F32 [EXACT];
    v_cvt_off_f32_i4(B32) -> F32 [EXACT];

    v_cvt_u16_f16(F16) -> B16 [TAKES_OMOD];
    v_cvt_i16_f16(F16) -> B16 [TAKES_OMOD];
    v_cvt_u32_f32(F32) -> B32 [TAKES_OMOD];
    v_cvt_i32_f32(F32) -> B32 [TAKES_OMOD];
    v_cvt_u32_f64(F64) -> B32 [TAKES_OMOD];
    v_cvt_i32_f64(F64) -> B32 [TAKES_OMOD];
    v_cvt_rpi_i32_f32(F32) -> B32;
    v_cvt_flr_i32_f32(F32) -> B32;
    v_cvt_norm_i16_f16(F16) -> B16 [TAKES_OMOD];
    v_cvt_norm_u16_f16(F16) -> B16 [TAKES_OMOD];

    v_cvt_pknorm_i16_f32(F32, F32) -> B32;
    v_cvt_pknorm_u16_f32(F32, F32) -> B32;
    v_cvt_pknorm_i16_f16(F16, F16) -> B32;
    v_cvt_pknorm_u16_f16(F16, F16) -> B32;
    v_cvt_pk_f16_f32(F32, F32) -> B32;
    v_cvt_pk_bf16_f32(F32, F32) -> B32;
    v_ashr_pk_i8_i32(B32, B32, B32) -> B16;
    v_ashr_pk_u8_i32(B32, B32, B32) -> B16;
    v_cvt_pkrtz_f16_f32(F32, F32) -> B32 [TAKES_OMOD];
    v_pack_b32_f16(F16, F16) -> B32 [MOVES];
    v_cvt_i32_i16(B16) -> B32 [MOVES];
    v_cvt_u32_u16(B16) -> B32 [MOVES];
    v_cvt_pk_i16_f32(F32, F32) -> B32;
    v_cvt_pk_u16_f32(F32, F32) -> B32;
    v_cvt_pk_u16_u32(B32, B32) -> B32;
    v_cvt_pk_i16_i32(B32, B32) -> B32;
    v_cvt_pk_u8_f32(F32, B32, B32) -> B32;
    v_sat_pk_u8_i16(B32) -> B16;

    v_fma_mix_f16(F32, F32, F32) -> F16;
    v_mad_mix_f16(F32, F32, F32) -> F16;

    v_dot2_f32_f16(F16x2, F16x2, F32) -> F32 [EXACT];
    v_dot4_f32_fp8_fp8(B32, B32, F32) -> F32 [EXACT];
    v_dot4_f32_fp8_bf8(B32, B32, F32) -> F32 [EXACT];
    v_dot4_f32_bf8_fp8(B32, B32, F32) -> F32 [EXACT];
    v_dot4_f32_bf8_bf8(B32, B32, F32) -> F32 [EXACT];
    v_dot2_bf16_bf16(Bf16x2, Bf16x2, Bf16) -> Bf16 [EXACT];
    v_dot2_f32_bf16(Bf16x2, Bf16x2, F32) -> F32 [EXACT];
    v_dot2_i32_i16(B16x2, B16x2, B32) -> B32 [SATURATES];
    v_dot2_u32_u16(B16x2, B16x2, B32) -> B32 [SATURATES];
    v_dot4_i32_i8(B32, B32, B32) -> B32 [SATURATES];
    v_dot4_u32_u8(B32, B32, B32) -> B32 [SATURATES];
    v_dot4_i32_iu8(B32, B32, B32) -> B32 [SATURATES];
    v_dot8_i32_iu4(B32, B32, B32) -> B32 [SATURATES];
    v_dot2_f16_f16(F16x2, F16x2, F16) -> F16 [EXACT];
    v_dot8_i32_i4(B32, B32, B32) -> B32 [SATURATES];
    v_dot8_u32_u4(B32, B32, B32) -> B32 [SATURATES];

    v_mqsad_u32_u8(B64, B32, B128) -> B128 [SATURATES];
}
