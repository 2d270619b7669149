//! gfx9's numbers for scalar, flat, global, scratch and buffer memory.

use crate::op::Atomic::*;
use crate::op::Half::{High, Low};
use crate::op::MemoryOp::{Clock, Discard, Fence, Probe, StoreFromLds};
use crate::opcode::Opcode;
use crate::tables::row::{
    atomic, load, load_d16, load_format, load_signed, load_signed_d16, row, rows, store,
    store_format, store_high,
};

pub(super) const SMEM: &[Opcode] = rows! { Smem:
    0 s_load_dword = load(4);
    1 s_load_dwordx2 = load(8);
    2 s_load_dwordx4 = load(16);
    3 s_load_dwordx8 = load(32);
    4 s_load_dwordx16 = load(64);
    5 s_scratch_load_dword [SCRATCH_BASE] = load(4);
    6 s_scratch_load_dwordx2 [SCRATCH_BASE] = load(8);
    7 s_scratch_load_dwordx4 [SCRATCH_BASE] = load(16);
    8 s_buffer_load_dword [BUFFER_BASE] = load(4);
    9 s_buffer_load_dwordx2 [BUFFER_BASE] = load(8);
    10 s_buffer_load_dwordx4 [BUFFER_BASE] = load(16);
    11 s_buffer_load_dwordx8 [BUFFER_BASE] = load(32);
    12 s_buffer_load_dwordx16 [BUFFER_BASE] = load(64);
    16 s_store_dword = store(4);
    17 s_store_dwordx2 = store(8);
    18 s_store_dwordx4 = store(16);
    21 s_scratch_store_dword [SCRATCH_BASE] = store(4);
    22 s_scratch_store_dwordx2 [SCRATCH_BASE] = store(8);
    23 s_scratch_store_dwordx4 [SCRATCH_BASE] = store(16);
    24 s_buffer_store_dword [BUFFER_BASE] = store(4);
    25 s_buffer_store_dwordx2 [BUFFER_BASE] = store(8);
    26 s_buffer_store_dwordx4 [BUFFER_BASE] = store(16);
    32 s_dcache_inv = Fence;
    33 s_dcache_wb = Fence;
    34 s_dcache_inv_vol = Fence;
    35 s_dcache_wb_vol = Fence;
    36 s_memtime = Clock { real_time: false };
    37 s_memrealtime = Clock { real_time: true };
    38 s_atc_probe = Probe;
    39 s_atc_probe_buffer [BUFFER_BASE] = Probe;
    40 s_dcache_discard = Discard;
    41 s_dcache_discard_x2 = Discard;
};

pub(super) const MUBUF: &[Opcode] = rows! { Mubuf:
    0 buffer_load_format_x = load_format(1, None);
    1 buffer_load_format_xy = load_format(2, None);
    2 buffer_load_format_xyz = load_format(3, None);
    3 buffer_load_format_xyzw = load_format(4, None);
    4 buffer_store_format_x = store_format(1, None);
    5 buffer_store_format_xy = store_format(2, None);
    6 buffer_store_format_xyz = store_format(3, None);
    7 buffer_store_format_xyzw = store_format(4, None);
    8 buffer_load_format_d16_x = load_format(1, Some(Low));
    9 buffer_load_format_d16_xy = load_format(2, Some(Low));
    10 buffer_load_format_d16_xyz = load_format(3, Some(Low));
    11 buffer_load_format_d16_xyzw = load_format(4, Some(Low));
    12 buffer_store_format_d16_x = store_format(1, Some(Low));
    13 buffer_store_format_d16_xy = store_format(2, Some(Low));
    14 buffer_store_format_d16_xyz = store_format(3, Some(Low));
    15 buffer_store_format_d16_xyzw = store_format(4, Some(Low));
    38 buffer_load_format_d16_hi_x = load_format(1, Some(High));
    39 buffer_store_format_d16_hi_x = store_format(1, Some(High));
    61 buffer_store_lds_dword unless CDNA3 = StoreFromLds;
    62 buffer_wbinvl1 unless CDNA3 = Fence;
    63 buffer_wbinvl1_vol unless CDNA3 = Fence;
};

/// The same rows in each of the four vector formats.
macro_rules! in_each_format {
    ($($number:literal $name:ident = $op:expr;)*) => {
        &[$(
            row!(Flat $number, concat!("flat_", stringify!($name)), $op),
            row!(Global $number, concat!("global_", stringify!($name)), $op),
            row!(Scratch $number, concat!("scratch_", stringify!($name)), $op),
            row!(Mubuf $number, concat!("buffer_", stringify!($name)), $op),
        )*]
    };
}

pub(super) const LOADS_AND_STORES: &[Opcode] = in_each_format! {
    16 load_ubyte = load(1);
    17 load_sbyte = load_signed(1);
    18 load_ushort = load(2);
    19 load_sshort = load_signed(2);
    20 load_dword = load(4);
    21 load_dwordx2 = load(8);
    22 load_dwordx3 = load(12);
    23 load_dwordx4 = load(16);
    24 store_byte = store(1);
    25 store_byte_d16_hi = store_high(1);
    26 store_short = store(2);
    27 store_short_d16_hi = store_high(2);
    28 store_dword = store(4);
    29 store_dwordx2 = store(8);
    30 store_dwordx3 = store(12);
    31 store_dwordx4 = store(16);
    32 load_ubyte_d16 = load_d16(1, Low);
    33 load_ubyte_d16_hi = load_d16(1, High);
    34 load_sbyte_d16 = load_signed_d16(1, Low);
    35 load_sbyte_d16_hi = load_signed_d16(1, High);
    36 load_short_d16 = load_d16(2, Low);
    37 load_short_d16_hi = load_d16(2, High);
};

/// A row for every atomic operation, in two sizes, for each prefix of a mnemonic.
macro_rules! atomics {
    ([$($format:ident $base:literal $prefix:literal $traits:tt),*] $operations:tt) => {
        [$(atomics!($format $base $prefix $traits $operations)),*].as_flattened()
    };
    ($format:ident $base:literal $prefix:literal $traits:tt {$($index:literal $name:ident = $operation:ident;)*}) => {
        [$(
            row!($format $base + $index, concat!($prefix, stringify!($name)), atomic(4, $operation), $traits),
            row!($format $base + 32 + $index, concat!($prefix, stringify!($name), "_x2"), atomic(8, $operation), $traits),
        )*]
    };
}

pub(super) const ATOMICS: &[Opcode] = atomics!([
    Smem 64 "s_buffer_atomic_" [BUFFER_BASE],
    Smem 128 "s_atomic_" [],
    Flat 64 "flat_atomic_" [],
    Global 64 "global_atomic_" [],
    Mubuf 64 "buffer_atomic_" []
] {
    0 swap = Swap;
    1 cmpswap = CompareSwap;
    2 add = Add;
    3 sub = Subtract;
    4 smin = MinSigned;
    5 umin = Min;
    6 smax = MaxSigned;
    7 umax = Max;
    8 and = And;
    9 or = Or;
    10 xor = Xor;
    11 inc = Increment;
    12 dec = Decrement;
});
