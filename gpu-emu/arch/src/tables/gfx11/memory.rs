//! gfx11's numbers for scalar, flat, global, scratch and buffer memory.

use crate::op::Atomic::*;
use crate::op::Half::{High, Low};
use crate::op::MemoryOp::{Fence, Probe};
use crate::opcode::Opcode;
use crate::tables::row::{
    atomic, in_formats, load, load_d16, load_format, load_signed, load_signed_d16, rows, store,
    store_format, store_high,
};

pub(super) const SMEM: &[Opcode] = rows! { Smem:
    0 s_load_b32 = load(4);
    1 s_load_b64 = load(8);
    2 s_load_b128 = load(16);
    3 s_load_b256 = load(32);
    4 s_load_b512 = load(64);
    33 s_dcache_inv = Fence;
    34 s_atc_probe = Probe;
    35 s_atc_probe_buffer [BUFFER_BASE] = Probe;
};

pub(super) const ALL_SEGMENTS: &[Opcode] = in_formats!([Flat "flat_", Global "global_", Mubuf "buffer_", Scratch "scratch_"] {
    16 load_u8 = load(1);
    17 load_i8 = load_signed(1);
    18 load_u16 = load(2);
    19 load_i16 = load_signed(2);
    20 load_b32 = load(4);
    21 load_b64 = load(8);
    22 load_b96 = load(12);
    23 load_b128 = load(16);
    24 store_b8 = store(1);
    25 store_b16 = store(2);
    26 store_b32 = store(4);
    27 store_b64 = store(8);
    28 store_b96 = store(12);
    29 store_b128 = store(16);
    30 load_d16_u8 = load_d16(1, Low);
    31 load_d16_i8 = load_signed_d16(1, Low);
    32 load_d16_b16 = load_d16(2, Low);
    33 load_d16_hi_u8 = load_d16(1, High);
    34 load_d16_hi_i8 = load_signed_d16(1, High);
    35 load_d16_hi_b16 = load_d16(2, High);
    36 store_d16_hi_b8 = store_high(1);
    37 store_d16_hi_b16 = store_high(2);
});

pub(super) const FLAT_GLOBAL_MUBUF: &[Opcode] = in_formats!([Flat "flat_", Global "global_", Mubuf "buffer_"] {
    51 atomic_swap_b32 = atomic(4, Swap);
    52 atomic_cmpswap_b32 = atomic(4, CompareSwap);
    53 atomic_add_u32 = atomic(4, Add);
    54 atomic_sub_u32 = atomic(4, Subtract);
    56 atomic_min_i32 = atomic(4, MinSigned);
    57 atomic_min_u32 = atomic(4, Min);
    58 atomic_max_i32 = atomic(4, MaxSigned);
    59 atomic_max_u32 = atomic(4, Max);
    60 atomic_and_b32 = atomic(4, And);
    61 atomic_or_b32 = atomic(4, Or);
    62 atomic_xor_b32 = atomic(4, Xor);
    63 atomic_inc_u32 = atomic(4, Increment);
    64 atomic_dec_u32 = atomic(4, Decrement);
    65 atomic_swap_b64 = atomic(8, Swap);
    66 atomic_cmpswap_b64 = atomic(8, CompareSwap);
    67 atomic_add_u64 = atomic(8, Add);
    68 atomic_sub_u64 = atomic(8, Subtract);
    69 atomic_min_i64 = atomic(8, MinSigned);
    70 atomic_min_u64 = atomic(8, Min);
    71 atomic_max_i64 = atomic(8, MaxSigned);
    72 atomic_max_u64 = atomic(8, Max);
    73 atomic_and_b64 = atomic(8, And);
    74 atomic_or_b64 = atomic(8, Or);
    75 atomic_xor_b64 = atomic(8, Xor);
    76 atomic_inc_u64 = atomic(8, Increment);
    77 atomic_dec_u64 = atomic(8, Decrement);
    86 atomic_add_f32 = atomic(4, AddFloat);
});

pub(super) const MUBUF: &[Opcode] = in_formats!([Mubuf "buffer_"] {
    0 load_format_x = load_format(1, None);
    1 load_format_xy = load_format(2, None);
    2 load_format_xyz = load_format(3, None);
    3 load_format_xyzw = load_format(4, None);
    4 store_format_x = store_format(1, None);
    5 store_format_xy = store_format(2, None);
    6 store_format_xyz = store_format(3, None);
    7 store_format_xyzw = store_format(4, None);
    8 load_d16_format_x = load_format(1, Some(Low));
    9 load_d16_format_xy = load_format(2, Some(Low));
    10 load_d16_format_xyz = load_format(3, Some(Low));
    11 load_d16_format_xyzw = load_format(4, Some(Low));
    12 store_d16_format_x = store_format(1, Some(Low));
    13 store_d16_format_xy = store_format(2, Some(Low));
    14 store_d16_format_xyz = store_format(3, Some(Low));
    15 store_d16_format_xyzw = store_format(4, Some(Low));
    38 load_d16_hi_format_x = load_format(1, Some(High));
    39 store_d16_hi_format_x = store_format(1, Some(High));
});

pub(super) const GLOBAL: &[Opcode] = in_formats!([Global "global_"] {
    40 load_addtid_b32 [ADDTID] = load(4);
    41 store_addtid_b32 [ADDTID] = store(4);
});

pub(super) const DROPPED_SMEM: &[Opcode] = rows! { Smem:
    8 s_buffer_load_b32 [BUFFER_BASE] = load(4);
    9 s_buffer_load_b64 [BUFFER_BASE] = load(8);
    10 s_buffer_load_b128 [BUFFER_BASE] = load(16);
    11 s_buffer_load_b256 [BUFFER_BASE] = load(32);
    12 s_buffer_load_b512 [BUFFER_BASE] = load(64);
    32 s_gl1_inv = Fence;
};

pub(super) const DROPPED_FLAT_GLOBAL_MUBUF: &[Opcode] = in_formats!([Flat "flat_", Global "global_", Mubuf "buffer_"] {
    80 atomic_cmpswap_f32 = atomic(4, CompareSwapFloat);
    81 atomic_min_f32 = atomic(4, MinFloat);
    82 atomic_max_f32 = atomic(4, MaxFloat);
});

pub(super) const DROPPED_GLOBAL_MUBUF: &[Opcode] = in_formats!([Global "global_", Mubuf "buffer_"] {
    55 atomic_csub_u32 = atomic(4, SubtractOrZero);
});

pub(super) const DROPPED_MUBUF: &[Opcode] = in_formats!([Mubuf "buffer_"] {
    43 gl0_inv [GROUP_SCOPE] = Fence;
    44 gl1_inv = Fence;
});
