//! gfx12's own numbers for scalar, flat, global, scratch and buffer memory.

use crate::op::Atomic::*;
use crate::op::MemoryOp::{Block, Fence, LoadTransposed, Prefetch};
use crate::op::Op::Graphics;
use crate::opcode::Opcode;
use crate::tables::row::{atomic, in_formats, load, load_signed, rows};

pub(super) const SMEM: &[Opcode] = rows! { Smem:
    5 s_load_b96 = load(12);
    8 s_load_i8 = load_signed(1);
    9 s_load_u8 = load(1);
    10 s_load_i16 = load_signed(2);
    11 s_load_u16 = load(2);
    16 s_buffer_load_b32 [BUFFER_BASE] = load(4);
    17 s_buffer_load_b64 [BUFFER_BASE] = load(8);
    18 s_buffer_load_b128 [BUFFER_BASE] = load(16);
    19 s_buffer_load_b256 [BUFFER_BASE] = load(32);
    20 s_buffer_load_b512 [BUFFER_BASE] = load(64);
    21 s_buffer_load_b96 [BUFFER_BASE] = load(12);
    24 s_buffer_load_i8 [BUFFER_BASE] = load_signed(1);
    25 s_buffer_load_u8 [BUFFER_BASE] = load(1);
    26 s_buffer_load_i16 [BUFFER_BASE] = load_signed(2);
    27 s_buffer_load_u16 [BUFFER_BASE] = load(2);
    36 s_prefetch_inst = Prefetch { has_base: true };
    37 s_prefetch_inst_pc_rel = Prefetch { has_base: false };
    38 s_prefetch_data = Prefetch { has_base: true };
    39 s_buffer_prefetch_data [BUFFER_BASE] = Prefetch { has_base: true };
    40 s_prefetch_data_pc_rel = Prefetch { has_base: false };
};

pub(super) const FLAT_GLOBAL_MUBUF: &[Opcode] = in_formats!([Flat "flat_", Global "global_", Mubuf "buffer_"] {
    55 atomic_sub_clamp_u32 = atomic(4, SubtractOrZero);
    80 atomic_cond_sub_u32 = atomic(4, ConditionalSubtract);
    81 atomic_min_num_f32 = atomic(4, MinFloat);
    82 atomic_max_num_f32 = atomic(4, MaxFloat);
    89 atomic_pk_add_f16 = atomic(4, AddPackedF16);
    90 atomic_pk_add_bf16 = atomic(4, AddPackedBf16);
});

pub(super) const GLOBAL_SCRATCH: &[Opcode] = in_formats!([Global "global_", Scratch "scratch_"] {
    83 load_block = Block { loads: true };
    84 store_block = Block { loads: false };
});

pub(super) const GLOBAL: &[Opcode] = in_formats!([Global "global_"] {
    43 inv = Fence;
    44 wb = Fence;
    79 wbinv = Fence;
    87 load_tr_b128 = LoadTransposed { size: 16, bits: 16 };
    88 load_tr_b64 = LoadTransposed { size: 8, bits: 8 };
    115 atomic_ordered_add_b64 = Graphics;
});
