//! gfx10's numbers for scalar, flat, global, scratch and buffer memory.

use crate::op::Atomic::*;
use crate::op::Half::{High, Low};
use crate::op::MemoryOp::{Clock, Fence, Probe};
use crate::opcode::Opcode;
use crate::tables::row::{
    atomic, in_formats, load, load_d16, load_format, load_signed, load_signed_d16, rows, store,
    store_format, store_high,
};

pub(super) const SMEM: &[Opcode] = rows! { Smem:
    0 s_load_dword = load(4);
    1 s_load_dwordx2 = load(8);
    2 s_load_dwordx4 = load(16);
    3 s_load_dwordx8 = load(32);
    4 s_load_dwordx16 = load(64);
    8 s_buffer_load_dword [BUFFER_BASE] = load(4);
    9 s_buffer_load_dwordx2 [BUFFER_BASE] = load(8);
    10 s_buffer_load_dwordx4 [BUFFER_BASE] = load(16);
    11 s_buffer_load_dwordx8 [BUFFER_BASE] = load(32);
    12 s_buffer_load_dwordx16 [BUFFER_BASE] = load(64);
    31 s_gl1_inv = Fence;
    32 s_dcache_inv = Fence;
    36 s_memtime = Clock { real_time: false };
    37 s_memrealtime = Clock { real_time: true };
    38 s_atc_probe = Probe;
    39 s_atc_probe_buffer [BUFFER_BASE] = Probe;
};

pub(super) const ALL_SEGMENTS: &[Opcode] = in_formats!([Flat "flat_", Global "global_", Mubuf "buffer_", Scratch "scratch_"] {
    8 load_ubyte = load(1);
    9 load_sbyte = load_signed(1);
    10 load_ushort = load(2);
    11 load_sshort = load_signed(2);
    12 load_dword = load(4);
    13 load_dwordx2 = load(8);
    14 load_dwordx4 = load(16);
    15 load_dwordx3 = load(12);
    24 store_byte = store(1);
    25 store_byte_d16_hi = store_high(1);
    26 store_short = store(2);
    27 store_short_d16_hi = store_high(2);
    28 store_dword = store(4);
    29 store_dwordx2 = store(8);
    30 store_dwordx4 = store(16);
    31 store_dwordx3 = store(12);
    32 load_ubyte_d16 = load_d16(1, Low);
    33 load_ubyte_d16_hi = load_d16(1, High);
    34 load_sbyte_d16 = load_signed_d16(1, Low);
    35 load_sbyte_d16_hi = load_signed_d16(1, High);
    36 load_short_d16 = load_d16(2, Low);
    37 load_short_d16_hi = load_d16(2, High);
});

pub(super) const FLAT_GLOBAL_MUBUF: &[Opcode] = in_formats!([Flat "flat_", Global "global_", Mubuf "buffer_"] {
    48 atomic_swap = atomic(4, Swap);
    49 atomic_cmpswap = atomic(4, CompareSwap);
    50 atomic_add = atomic(4, Add);
    51 atomic_sub = atomic(4, Subtract);
    53 atomic_smin = atomic(4, MinSigned);
    54 atomic_umin = atomic(4, Min);
    55 atomic_smax = atomic(4, MaxSigned);
    56 atomic_umax = atomic(4, Max);
    57 atomic_and = atomic(4, And);
    58 atomic_or = atomic(4, Or);
    59 atomic_xor = atomic(4, Xor);
    60 atomic_inc = atomic(4, Increment);
    61 atomic_dec = atomic(4, Decrement);
    62 atomic_fcmpswap = atomic(4, CompareSwapFloat);
    63 atomic_fmin = atomic(4, MinFloat);
    64 atomic_fmax = atomic(4, MaxFloat);
    80 atomic_swap_x2 = atomic(8, Swap);
    81 atomic_cmpswap_x2 = atomic(8, CompareSwap);
    82 atomic_add_x2 = atomic(8, Add);
    83 atomic_sub_x2 = atomic(8, Subtract);
    85 atomic_smin_x2 = atomic(8, MinSigned);
    86 atomic_umin_x2 = atomic(8, Min);
    87 atomic_smax_x2 = atomic(8, MaxSigned);
    88 atomic_umax_x2 = atomic(8, Max);
    89 atomic_and_x2 = atomic(8, And);
    90 atomic_or_x2 = atomic(8, Or);
    91 atomic_xor_x2 = atomic(8, Xor);
    92 atomic_inc_x2 = atomic(8, Increment);
    93 atomic_dec_x2 = atomic(8, Decrement);
    94 atomic_fcmpswap_x2 = atomic(8, CompareSwapFloat);
    95 atomic_fmin_x2 = atomic(8, MinFloat);
    96 atomic_fmax_x2 = atomic(8, MaxFloat);
});

pub(super) const GLOBAL_MUBUF: &[Opcode] = in_formats!([Global "global_", Mubuf "buffer_"] {
    52 atomic_csub = atomic(4, SubtractOrZero);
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
    38 load_format_d16_hi_x = load_format(1, Some(High));
    39 store_format_d16_hi_x = store_format(1, Some(High));
    113 gl0_inv [GROUP_SCOPE] = Fence;
    114 gl1_inv = Fence;
    128 load_format_d16_x = load_format(1, Some(Low));
    129 load_format_d16_xy = load_format(2, Some(Low));
    130 load_format_d16_xyz = load_format(3, Some(Low));
    131 load_format_d16_xyzw = load_format(4, Some(Low));
    132 store_format_d16_x = store_format(1, Some(Low));
    133 store_format_d16_xy = store_format(2, Some(Low));
    134 store_format_d16_xyz = store_format(3, Some(Low));
    135 store_format_d16_xyzw = store_format(4, Some(Low));
});

pub(super) const GLOBAL: &[Opcode] = in_formats!([Global "global_"] {
    22 load_dword_addtid [ADDTID] = load(4);
    23 store_dword_addtid [ADDTID] = store(4);
});
