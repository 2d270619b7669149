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
}
