//! The operations in which data passes between lanes, or between one lane and the scalar unit.

use super::signature::operations;

operations! {
    /// An operation that is not done by each lane alone.
    CrossLaneOp:

    v_readfirstlane_b32(B32) -> B32 [MOVES SCALAR_DST SRC0_IS_REGISTER];
    v_readlane_b32(B32, B32) -> B32 [MOVES SCALAR_DST SRC0_IS_REGISTER];
    v_writelane_b32(B32, B32) -> B32 [MOVES];
    v_swap_b32(B32) -> B32 [MOVES SRC0_IS_REGISTER SWAPS];
    v_permlane16_swap_b32(B32) -> B32 [MOVES SRC0_IS_REGISTER SWAPS];
    v_permlane32_swap_b32(B32) -> B32 [MOVES SRC0_IS_REGISTER SWAPS];
    ds_swizzle_b32(B32) -> B32 [MOVES];
    ds_permute_b32(B32, B32) -> B32 [MOVES];
    ds_bpermute_b32(B32, B32) -> B32 [MOVES];

    ds_bpermute_fi_b32(B32, B32) -> B32 [MOVES];
    v_swap_b16(B16) -> B16 [MOVES SRC0_IS_REGISTER SWAPS];
    v_permlane16_b32(B32, B32, B32) -> B32 [MOVES SRC0_IS_REGISTER];
    v_permlanex16_b32(B32, B32, B32) -> B32 [MOVES SRC0_IS_REGISTER];
    v_permlane16_var_b32(B32, B32) -> B32 [MOVES];
    v_permlanex16_var_b32(B32, B32) -> B32 [MOVES];
    v_permlane64_b32(B32) -> B32 [MOVES SRC0_IS_REGISTER];
    v_movreld_b32(B32) -> B32 [MOVES INDIRECT READS_M0];
    v_movrels_b32(B32) -> B32 [MOVES INDIRECT READS_M0 SRC0_IS_REGISTER];
    v_movrelsd_b32(B32) -> B32 [MOVES INDIRECT READS_M0 SRC0_IS_REGISTER];
    v_movrelsd_2_b32(B32) -> B32 [MOVES INDIRECT READS_M0 SRC0_IS_REGISTER];
    v_swaprel_b32(B32) -> B32 [MOVES INDIRECT READS_M0 SRC0_IS_REGISTER];
}
