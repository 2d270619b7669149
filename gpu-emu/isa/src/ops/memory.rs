//! The rows of the memory instructions. The `memory` module carries them out.

use super::{modifiers, translated};
use crate::instruction::{Instruction, Part};
use crate::lane::Absent;
use crate::memory::Atomic::{self, *};
use crate::opcode::{Action, Encoding, Opcode, Traits, Type};
use crate::registers::Slot;
use crate::step::Scalar;
use crate::translate::Builder;
use crate::wave::M0;

/// What a memory instruction does. Sizes are the bytes of one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// With `into`, the rest of the register is kept.
    Load {
        size: u8,
        signed: bool,
        into: Option<Part>,
    },
    /// With `high`, from the upper half of the register.
    Store {
        size: u8,
        high: bool,
    },
    Update {
        size: u8,
        operation: Atomic,
    },
    /// Two accesses to LDS, whose offsets count in units of `stride` times the size.
    Pair {
        size: u8,
        stride: u8,
        loads: bool,
        stores: bool,
    },
    /// An update of LDS with a value from elsewhere in LDS.
    Indirect {
        size: u8,
        operation: Atomic,
    },
    /// A store of data from LDS.
    FromLds,
    /// Writes a cache back or invalidates it.
    Fence,
    /// Hints about an address.
    Discard,
    Probe,
    Clock,
}

use Access::*;

const fn words(size: u8) -> Type {
    Type::Words(size.div_ceil(4))
}

impl Access {
    pub(crate) const fn result(self, returns: bool) -> Type {
        match self {
            Load { size, .. } => words(size),
            Update { size, .. } if returns => words(size),
            Pair { size, loads: true, .. } => words(2 * size),
            Clock => words(8),
            _ => Type::None,
        }
    }

    /// Outside LDS, an update's two operands are one tuple.
    pub(crate) const fn data(self) -> Type {
        match self {
            Update { size, operation: CompareSwap } => words(2 * size),
            Store { size, .. } | Update { size, .. } | Pair { size, stores: true, .. } => {
                words(size)
            }
            _ => Type::None,
        }
    }

    pub(crate) fn has_address(self) -> bool {
        !matches!(self, Fence | Clock)
    }

    pub(crate) fn can_fill_lds(self) -> bool {
        matches!(self, Load { size: ..=4, into: None, .. })
    }
}

/// What the base of a scalar access is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScalarBase {
    Address,
    Scratch,
    Buffer,
}

impl ScalarBase {
    pub(crate) fn of(opcode: &Opcode) -> Self {
        match opcode.number {
            5..=7 | 21..=23 => Self::Scratch,
            8..=12 | 24..=26 | 39 | 64..128 => Self::Buffer,
            _ => Self::Address,
        }
    }
}

const fn row(encoding: Encoding, number: u16, name: &'static str, access: Access) -> Opcode {
    let (traits, result, sources) = (Traits::empty(), Type::None, [Type::None; 4]);
    Opcode { encoding, number, name, traits, result, sources, action: Action::Access(access) }
}

/// In LDS, the opcode alone says which operands there are.
const fn lds(number: u16, name: &'static str, access: Access, returns: bool) -> Opcode {
    let (data, extra) = match access {
        Update { size, operation } if operation.has_two_operands() => (words(size), words(size)),
        Pair { .. } => (access.data(), access.data()),
        _ => (access.data(), Type::None),
    };
    let sources = [Type::B32, data, Type::None, extra];
    Opcode { result: access.result(returns), sources, ..row(Encoding::Ds, number, name, access) }
}

const fn load(size: u8) -> Access {
    Load { size, signed: false, into: None }
}

const fn load_signed(size: u8) -> Access {
    Load { size, signed: true, into: None }
}

const fn load_half(size: u8, signed: bool, high: bool) -> Access {
    Load { size, signed, into: Some(Part::half(high)) }
}

const fn store(size: u8) -> Access {
    Store { size, high: false }
}

const fn store_high(size: u8) -> Access {
    Store { size, high: true }
}

const fn pair(size: u8, stride: u8, loads: bool, stores: bool) -> Access {
    Pair { size, stride, loads, stores }
}

const fn update(size: u8, operation: Atomic) -> Access {
    Update { size, operation }
}

macro_rules! rows {
    ($($encoding:ident $number:literal $name:ident = $access:expr;)*) => {
        &[$(row(Encoding::$encoding, $number, stringify!($name), $access)),*]
    };
}

pub(super) const SCALAR: &[Opcode] = rows! {
    Smem 0 s_load_dword = load(4);
    Smem 1 s_load_dwordx2 = load(8);
    Smem 2 s_load_dwordx4 = load(16);
    Smem 3 s_load_dwordx8 = load(32);
    Smem 4 s_load_dwordx16 = load(64);
    Smem 5 s_scratch_load_dword = load(4);
    Smem 6 s_scratch_load_dwordx2 = load(8);
    Smem 7 s_scratch_load_dwordx4 = load(16);
    Smem 8 s_buffer_load_dword = load(4);
    Smem 9 s_buffer_load_dwordx2 = load(8);
    Smem 10 s_buffer_load_dwordx4 = load(16);
    Smem 11 s_buffer_load_dwordx8 = load(32);
    Smem 12 s_buffer_load_dwordx16 = load(64);
    Smem 16 s_store_dword = store(4);
    Smem 17 s_store_dwordx2 = store(8);
    Smem 18 s_store_dwordx4 = store(16);
    Smem 21 s_scratch_store_dword = store(4);
    Smem 22 s_scratch_store_dwordx2 = store(8);
    Smem 23 s_scratch_store_dwordx4 = store(16);
    Smem 24 s_buffer_store_dword = store(4);
    Smem 25 s_buffer_store_dwordx2 = store(8);
    Smem 26 s_buffer_store_dwordx4 = store(16);
    Smem 32 s_dcache_inv = Fence;
    Smem 33 s_dcache_wb = Fence;
    Smem 34 s_dcache_inv_vol = Fence;
    Smem 35 s_dcache_wb_vol = Fence;
    Smem 36 s_memtime = Clock;
    Smem 37 s_memrealtime = Clock;
    Smem 38 s_atc_probe = Probe;
    Smem 39 s_atc_probe_buffer = Probe;
    Smem 40 s_dcache_discard = Discard;
    Smem 41 s_dcache_discard_x2 = Discard;
    Mubuf 61 buffer_store_lds_dword = FromLds;
    Mubuf 62 buffer_wbinvl1 = Fence;
    Mubuf 63 buffer_wbinvl1_vol = Fence;
};

/// The same rows in each of the four vector encodings.
macro_rules! everywhere {
    ($($number:literal $name:ident = $access:expr;)*) => {
        &[$(
            row(Encoding::Flat, $number, concat!("flat_", stringify!($name)), $access),
            row(Encoding::Global, $number, concat!("global_", stringify!($name)), $access),
            row(Encoding::Scratch, $number, concat!("scratch_", stringify!($name)), $access),
            row(Encoding::Mubuf, $number, concat!("buffer_", stringify!($name)), $access),
        )*]
    };
}

pub(super) const VECTOR: &[Opcode] = everywhere! {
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
    32 load_ubyte_d16 = load_half(1, false, false);
    33 load_ubyte_d16_hi = load_half(1, false, true);
    34 load_sbyte_d16 = load_half(1, true, false);
    35 load_sbyte_d16_hi = load_half(1, true, true);
    36 load_short_d16 = load_half(2, false, false);
    37 load_short_d16_hi = load_half(2, false, true);
};

/// Each family has every operation, in two sizes.
macro_rules! atomics {
    ([$($encoding:ident $base:literal $prefix:literal),*] $operations:tt) => {
        [$(atomics!($encoding $base $prefix $operations)),*].as_flattened()
    };
    ($encoding:ident $base:literal $prefix:literal {$($index:literal $name:ident = $operation:ident;)*}) => {
        [$(
            row(Encoding::$encoding, $base + $index, concat!($prefix, stringify!($name)), update(4, $operation)),
            row(Encoding::$encoding, $base + 32 + $index, concat!($prefix, stringify!($name), "_x2"), update(8, $operation)),
        )*]
    };
}

pub(super) const ATOMICS: &[Opcode] = atomics!([
    Smem 64 "s_buffer_atomic_",
    Smem 128 "s_atomic_",
    Flat 64 "flat_atomic_",
    Global 64 "global_atomic_",
    Mubuf 64 "buffer_atomic_"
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

macro_rules! lds_rows {
    ($($number:literal $name:ident = $access:expr;)*) => {
        &[$(lds($number, stringify!($name), $access, true)),*]
    };
}

pub(super) const LDS: &[Opcode] = lds_rows! {
    58 ds_read_u8 = load(1);
    57 ds_read_i8 = load_signed(1);
    60 ds_read_u16 = load(2);
    59 ds_read_i16 = load_signed(2);
    54 ds_read_b32 = load(4);
    118 ds_read_b64 = load(8);
    254 ds_read_b96 = load(12);
    255 ds_read_b128 = load(16);
    86 ds_read_u8_d16 = load_half(1, false, false);
    87 ds_read_u8_d16_hi = load_half(1, false, true);
    88 ds_read_i8_d16 = load_half(1, true, false);
    89 ds_read_i8_d16_hi = load_half(1, true, true);
    90 ds_read_u16_d16 = load_half(2, false, false);
    91 ds_read_u16_d16_hi = load_half(2, false, true);
    30 ds_write_b8 = store(1);
    31 ds_write_b16 = store(2);
    13 ds_write_b32 = store(4);
    77 ds_write_b64 = store(8);
    222 ds_write_b96 = store(12);
    223 ds_write_b128 = store(16);
    84 ds_write_b8_d16_hi = store_high(1);
    85 ds_write_b16_d16_hi = store_high(2);
    55 ds_read2_b32 = pair(4, 1, true, false);
    56 ds_read2st64_b32 = pair(4, 64, true, false);
    119 ds_read2_b64 = pair(8, 1, true, false);
    120 ds_read2st64_b64 = pair(8, 64, true, false);
    14 ds_write2_b32 = pair(4, 1, false, true);
    15 ds_write2st64_b32 = pair(4, 64, false, true);
    78 ds_write2_b64 = pair(8, 1, false, true);
    79 ds_write2st64_b64 = pair(8, 64, false, true);
    46 ds_wrxchg2_rtn_b32 = pair(4, 1, true, true);
    47 ds_wrxchg2st64_rtn_b32 = pair(4, 64, true, true);
    110 ds_wrxchg2_rtn_b64 = pair(8, 1, true, true);
    111 ds_wrxchg2st64_rtn_b64 = pair(8, 64, true, true);
    45 ds_wrxchg_rtn_b32 = update(4, Swap);
    109 ds_wrxchg_rtn_b64 = update(8, Swap);
    52 ds_wrap_rtn_b32 = update(4, Wrap);
    126 ds_condxchg32_rtn_b64 = update(8, SwapMarked);
    141 ds_write_src2_b32 = Indirect { size: 4, operation: Swap };
    205 ds_write_src2_b64 = Indirect { size: 8, operation: Swap };
};

/// Each operation comes with and without a result, in the sizes named, and most also as `src2`.
macro_rules! lds_atomics {
    ($($index:literal $name:ident $kind:ident $sizes:tt $indirect:tt = $operation:ident;)*) => {
        &[$(lds_atomics!(@sizes $index $name $kind $sizes $indirect $operation)),*]
    };
    (@sizes $index:literal $name:ident $kind:ident [$($bits:literal)*] $indirect:tt $operation:ident) => {
        const { &[$(lds_atomics!(@rows $index + 2 * ($bits - 32), $name $kind $bits $indirect $operation)),*] }
            .as_flattened()
    };
    (@rows $number:expr, $name:ident $kind:ident $bits:literal [$($indirect:ident)?] $operation:ident) => {{
        let (size, operation) = ($bits / 8, $operation);
        [
            lds($number, concat!("ds_", stringify!($name), "_", stringify!($kind), $bits), update(size, operation), false),
            lds($number + 32, concat!("ds_", stringify!($name), "_rtn_", stringify!($kind), $bits), update(size, operation), true),
            $(lds(
                $number + 128,
                concat!("ds_", stringify!($name), "_", stringify!($indirect), "_", stringify!($kind), $bits),
                Indirect { size, operation },
                false,
            ),)?
        ]
    }};
}

pub(super) const LDS_ATOMICS: &[&[Opcode]] = lds_atomics! {
    0 add u [32 64] [src2] = Add;
    1 sub u [32 64] [src2] = Subtract;
    2 rsub u [32 64] [src2] = SubtractFrom;
    3 inc u [32 64] [src2] = Increment;
    4 dec u [32 64] [src2] = Decrement;
    5 min i [32 64] [src2] = MinSigned;
    6 max i [32 64] [src2] = MaxSigned;
    7 min u [32 64] [src2] = Min;
    8 max u [32 64] [src2] = Max;
    9 and b [32 64] [src2] = And;
    10 or b [32 64] [src2] = Or;
    11 xor b [32 64] [src2] = Xor;
    12 mskor b [32 64] [] = MaskOr;
    16 cmpst b [32 64] [] = CompareSwap;
    17 cmpst f [32 64] [] = CompareSwapFloat;
    18 min f [32 64] [src2] = MinFloat;
    19 max f [32 64] [src2] = MaxFloat;
    21 add f [32] [src2] = AddFloat;
};

pub(super) const TRANSLATED: &[Opcode] = translated! {
    Ds 20 ds_nop() = Builder::nothing;
    Ds 182 ds_read_addtid_b32() -> u32 = |builder, it| builder.access_by_lane(it, load(4));
    Ds 29 ds_write_addtid_b32(Absent, u32) = |builder, it| builder.access_by_lane(it, store(4));
    Ds 190 ds_append() -> u32 = |builder, it| count(builder, it, Add);
    Ds 189 ds_consume() -> u32 = |builder, it| count(builder, it, Subtract);
    Ds 152 ds_gws_sema_release_all() = Builder::refuse_gds;
    Ds 153 ds_gws_init(u32) = Builder::refuse_gds;
    Ds 154 ds_gws_sema_v() = Builder::refuse_gds;
    Ds 155 ds_gws_sema_br(u32) = Builder::refuse_gds;
    Ds 156 ds_gws_sema_p() = Builder::refuse_gds;
    Ds 157 ds_gws_barrier(u32) = Builder::refuse_gds;
    Ds 191 ds_ordered_count(u32) -> u32 = Builder::refuse_gds;
};

/// Moves a counter by one for each lane, and gives them all its old value.
fn count(builder: &mut Builder, instruction: &Instruction, operation: Atomic) {
    let m0 = builder.compute_with(modifiers::SPLAT, 1, &[], Scalar::register(M0));
    let address = builder.extract(m0, Part::half(false), false);
    let olds =
        builder.access_lds(update(4, operation), address, instruction.offset(), [Slot::ONE; 2]);
    let first = builder.scalar_temporary();
    let step = builder.push(modifiers::READ_FIRST);
    (step.sources[0], step.scalar_result) = (olds, first);
    let old = builder.compute_with(modifiers::SPLAT, 1, &[], Scalar::register(first));
    builder.deliver(old, instruction.result);
}
