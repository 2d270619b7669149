//! The operations of the scalar ALU. Each depends only on its operands.

use super::signature::operations;

operations! {
    /// An operation of the scalar ALU. Its flag is SCC.
    ScalarOp:

    s_mov_b32(B32) -> B32 [MOVES];
    s_mov_b64(B64) -> B64 [MOVES];
    s_cselect_b32(B32, B32) -> B32 [READS_SCC MOVES];
    s_cselect_b64(B64, B64) -> B64 [READS_SCC MOVES];

    s_add_u32(B32, B32) -> B32 [SETS_FLAG];
    s_sub_u32(B32, B32) -> B32 [SETS_FLAG];
    s_add_i32(B32, B32) -> B32 [SETS_FLAG];
    s_sub_i32(B32, B32) -> B32 [SETS_FLAG];
    s_addc_u32(B32, B32) -> B32 [SETS_FLAG READS_SCC];
    s_subb_u32(B32, B32) -> B32 [SETS_FLAG READS_SCC];
    s_lshl1_add_u32(B32, B32) -> B32 [SETS_FLAG];
    s_lshl2_add_u32(B32, B32) -> B32 [SETS_FLAG];
    s_lshl3_add_u32(B32, B32) -> B32 [SETS_FLAG];
    s_lshl4_add_u32(B32, B32) -> B32 [SETS_FLAG];
    s_mul_i32(B32, B32) -> B32;
    s_mul_hi_u32(B32, B32) -> B32;
    s_mul_hi_i32(B32, B32) -> B32;
    s_abs_i32(B32) -> B32 [SETS_FLAG];
    s_absdiff_i32(B32, B32) -> B32 [SETS_FLAG];
    s_min_i32(B32, B32) -> B32 [SETS_FLAG];
    s_min_u32(B32, B32) -> B32 [SETS_FLAG];
    s_max_i32(B32, B32) -> B32 [SETS_FLAG];
    s_max_u32(B32, B32) -> B32 [SETS_FLAG];

    s_not_b32(B32) -> B32 [SETS_FLAG];
    s_not_b64(B64) -> B64 [SETS_FLAG];
    s_and_b32(B32, B32) -> B32 [SETS_FLAG MOVES];
    s_and_b64(B64, B64) -> B64 [SETS_FLAG MOVES];
    s_or_b32(B32, B32) -> B32 [SETS_FLAG MOVES];
    s_or_b64(B64, B64) -> B64 [SETS_FLAG MOVES];
    s_xor_b32(B32, B32) -> B32 [SETS_FLAG];
    s_xor_b64(B64, B64) -> B64 [SETS_FLAG];
    s_andn2_b32(B32, B32) -> B32 [SETS_FLAG MOVES];
    s_andn2_b64(B64, B64) -> B64 [SETS_FLAG MOVES];
    s_orn2_b32(B32, B32) -> B32 [SETS_FLAG];
    s_orn2_b64(B64, B64) -> B64 [SETS_FLAG];
    s_nand_b32(B32, B32) -> B32 [SETS_FLAG];
    s_nand_b64(B64, B64) -> B64 [SETS_FLAG];
    s_nor_b32(B32, B32) -> B32 [SETS_FLAG];
    s_nor_b64(B64, B64) -> B64 [SETS_FLAG];
    s_xnor_b32(B32, B32) -> B32 [SETS_FLAG];
    s_xnor_b64(B64, B64) -> B64 [SETS_FLAG];

    s_and_saveexec_b64(B64) -> B64 [SETS_FLAG WRITES_EXEC READS_EXEC MOVES];
    s_or_saveexec_b64(B64) -> B64 [SETS_FLAG WRITES_EXEC READS_EXEC MOVES];
    s_xor_saveexec_b64(B64) -> B64 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_andn2_saveexec_b64(B64) -> B64 [SETS_FLAG WRITES_EXEC READS_EXEC MOVES];
    s_orn2_saveexec_b64(B64) -> B64 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_nand_saveexec_b64(B64) -> B64 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_nor_saveexec_b64(B64) -> B64 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_xnor_saveexec_b64(B64) -> B64 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_andn1_saveexec_b64(B64) -> B64 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_orn1_saveexec_b64(B64) -> B64 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_andn1_wrexec_b64(B64) -> B64 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_andn2_wrexec_b64(B64) -> B64 [SETS_FLAG WRITES_EXEC READS_EXEC MOVES];

    s_lshl_b32(B32, B32) -> B32 [SETS_FLAG MOVES];
    s_lshl_b64(B64, B32) -> B64 [SETS_FLAG MOVES];
    s_lshr_b32(B32, B32) -> B32 [SETS_FLAG MOVES];
    s_lshr_b64(B64, B32) -> B64 [SETS_FLAG MOVES];
    s_ashr_i32(B32, B32) -> B32 [SETS_FLAG MOVES];
    s_ashr_i64(I64, B32) -> I64 [SETS_FLAG MOVES];
    s_bfm_b32(B32, B32) -> B32;
    s_bfm_b64(B32, B32) -> B64;
    s_bfe_u32(B32, B32) -> B32 [SETS_FLAG MOVES];
    s_bfe_i32(B32, B32) -> B32 [SETS_FLAG MOVES];
    s_bfe_u64(B64, B32) -> B64 [SETS_FLAG MOVES];
    s_bfe_i64(I64, B32) -> B64 [SETS_FLAG MOVES];
    s_sext_i32_i8(B32) -> B32 [MOVES];
    s_sext_i32_i16(B32) -> B32 [MOVES];
    s_pack_ll_b32_b16(B32, B32) -> B32 [MOVES];
    s_pack_lh_b32_b16(B32, B32) -> B32 [MOVES];
    s_pack_hh_b32_b16(B32, B32) -> B32 [MOVES];
    s_bitset0_b32(B32, B32) -> B32 [MOVES];
    s_bitset0_b64(B32, B64) -> B64 [MOVES];
    s_bitset1_b32(B32, B32) -> B32 [MOVES];
    s_bitset1_b64(B32, B64) -> B64 [MOVES];
    s_brev_b32(B32) -> B32;
    s_brev_b64(B64) -> B64;
    s_wqm_b32(B32) -> B32 [SETS_FLAG];
    s_wqm_b64(B64) -> B64 [SETS_FLAG];
    s_quadmask_b32(B32) -> B32 [SETS_FLAG];
    s_quadmask_b64(B64) -> B64 [SETS_FLAG];
    s_bitreplicate_b64_b32(B32) -> B64;

    s_bcnt0_i32_b32(B32) -> B32 [SETS_FLAG];
    s_bcnt0_i32_b64(B64) -> B32 [SETS_FLAG];
    s_bcnt1_i32_b32(B32) -> B32 [SETS_FLAG];
    s_bcnt1_i32_b64(B64) -> B32 [SETS_FLAG];
    s_ff0_i32_b32(B32) -> B32;
    s_ff0_i32_b64(B64) -> B32;
    s_ff1_i32_b32(B32) -> B32;
    s_ff1_i32_b64(B64) -> B32;
    s_flbit_i32_b32(B32) -> B32;
    s_flbit_i32_b64(B64) -> B32;
    s_flbit_i32(B32) -> B32;
    s_flbit_i32_i64(I64) -> B32;

    s_cmp_eq_i32(B32, B32) [SETS_FLAG];
    s_cmp_lg_i32(B32, B32) [SETS_FLAG];
    s_cmp_gt_i32(B32, B32) [SETS_FLAG];
    s_cmp_ge_i32(B32, B32) [SETS_FLAG];
    s_cmp_lt_i32(B32, B32) [SETS_FLAG];
    s_cmp_le_i32(B32, B32) [SETS_FLAG];
    s_cmp_eq_u32(B32, B32) [SETS_FLAG];
    s_cmp_lg_u32(B32, B32) [SETS_FLAG];
    s_cmp_gt_u32(B32, B32) [SETS_FLAG];
    s_cmp_ge_u32(B32, B32) [SETS_FLAG];
    s_cmp_lt_u32(B32, B32) [SETS_FLAG];
    s_cmp_le_u32(B32, B32) [SETS_FLAG];
    s_cmp_eq_u64(B64, B64) [SETS_FLAG];
    s_cmp_lg_u64(B64, B64) [SETS_FLAG];
    s_bitcmp0_b32(B32, B32) [SETS_FLAG];
    s_bitcmp1_b32(B32, B32) [SETS_FLAG];
    s_bitcmp0_b64(B64, B32) [SETS_FLAG];
    s_bitcmp1_b64(B64, B32) [SETS_FLAG];

    s_and_saveexec_b32(B32) -> B32 [SETS_FLAG WRITES_EXEC READS_EXEC MOVES];
    s_or_saveexec_b32(B32) -> B32 [SETS_FLAG WRITES_EXEC READS_EXEC MOVES];
    s_xor_saveexec_b32(B32) -> B32 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_andn2_saveexec_b32(B32) -> B32 [SETS_FLAG WRITES_EXEC READS_EXEC MOVES];
    s_orn2_saveexec_b32(B32) -> B32 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_nand_saveexec_b32(B32) -> B32 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_nor_saveexec_b32(B32) -> B32 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_xnor_saveexec_b32(B32) -> B32 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_andn1_saveexec_b32(B32) -> B32 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_orn1_saveexec_b32(B32) -> B32 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_andn1_wrexec_b32(B32) -> B32 [SETS_FLAG WRITES_EXEC READS_EXEC];
    s_andn2_wrexec_b32(B32) -> B32 [SETS_FLAG WRITES_EXEC READS_EXEC MOVES];
    s_pack_hl_b32_b16(B32, B32) -> B32 [MOVES];
    s_add_nc_u64(B64, B64) -> B64;
    s_sub_nc_u64(B64, B64) -> B64;
    s_mul_u64(B64, B64) -> B64;
}
