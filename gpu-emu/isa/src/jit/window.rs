//! Generates the x86 code that checks whether a row's items lie in a span of the bus, and finds
//! their host address.

use iced_x86::Code::*;
use iced_x86::MemoryOperand;
use iced_x86::Register::*;

use super::abi::{self, ACTIVE, ACTIVE_MASK, CONTEXT, LANES_LEFT, WORKSPACE};
use super::assembler::{Assembler, Label, at, indexed, x86, xmm};
use super::graph::{AccessForm, Memory, Origin, Window};
use super::x86::*;
use crate::addresses::MIRROR;
use crate::memory::{Bus, hint_offset};

/// A row's items cover less than 512 bytes, so their 32-bit offsets cannot wrap if the first is at
/// most this.
const LAST_FIRST_OFFSET: i32 = -512;

/// A row takes so many instructions that the CPU does not start the next row's loads early enough.
/// This distance prefetches roughly the data of the wave after next.
const PREFETCH_DISTANCE: i32 = 512;

/// Jumps unless a row is zero in all active lanes.
pub(super) fn jump_unless_zero(asm: &mut Assembler, row: u8, otherwise: Label) {
    let row = asm.row(row);
    if asm.is_evex {
        x86!(asm, EVEX_Vptestmd_kr_k1_zmm_zmmm512b32, K1, row, row; ACTIVE_MASK);
        x86!(asm, VEX_Kortestw_kr_kr, K1, K1);
    } else {
        x86!(asm, VEX_Vptest_ymm_ymmm256, row, asm.row(ACTIVE));
    }
    asm.jump(Jne_rel32_64, otherwise);
}

pub(super) fn locate(asm: &mut Assembler, window: &Window, [mismatch, first, upper]: [u8; 3]) {
    let (variable, done) = (at(WORKSPACE, window.variable), asm.label());
    x86!(asm, Mov_rm64_imm32, variable, 0);
    jump_unless_zero(asm, mismatch, done);
    x86!(asm, MOVD_OUT, EDI, xmm(first));
    x86!(asm, Cmp_rm32_imm32, EDI, LAST_FIRST_OFFSET);
    asm.jump(Ja_rel32_64, done);
    let span = origin(asm, window.place, upper);
    x86!(asm, Lea_r64_m, RDI, indexed(RAX, RDI, 1, window.bytes.start));
    if window.is_written {
        span.check_writable(asm, done);
    }
    span.check(asm, window.bytes.len() as i32, done);
    if window.bytes.start != 0 {
        x86!(asm, Sub_rm64_imm32, RDI, window.bytes.start);
    }
    if let Memory::Global { .. } = window.place.memory {
        x86!(asm, Prefetcht0_m8, at(RDI, window.bytes.start + PREFETCH_DISTANCE));
    }
    x86!(asm, Mov_rm64_r64, variable, RDI);
    asm.bind(done);
}

/// Puts the address that a place's offsets count from in RAX, without its displacement.
pub(super) fn origin(asm: &mut Assembler, place: AccessForm, upper: u8) -> SpanFields {
    let span = SpanFields::of(asm, place.memory);
    match place.origin {
        Origin::Upper => {
            x86!(asm, MOVD_OUT, EAX, xmm(upper));
            x86!(asm, Shl_rm64_imm8, RAX, 32);
        }
        Origin::Scalar(register) => load_address(asm, register),
        Origin::Variable(base) => x86!(asm, Mov_r64_rm64, RAX, at(WORKSPACE, base + abi::ORIGIN)),
        Origin::Start => x86!(asm, Mov_r64_rm64, RAX, span.0[0]),
    }
    span
}

/// Loads a pair of scalar registers into RAX. The words are read separately, as they were probably
/// written, so that the CPU can forward the stores.
pub(super) fn load_address(asm: &mut Assembler, register: u8) {
    x86!(asm, Mov_r32_rm32, EAX, abi::scalar(register.wrapping_add(1)));
    x86!(asm, Mov_r32_rm32, ECX, abi::scalar(register));
    x86!(asm, Shl_rm64_imm8, RAX, 32);
    x86!(asm, Or_r64_rm64, RAX, RCX);
}

/// The addresses of a span's fields `start`, `end` and `writable`.
#[derive(Clone, Copy)]
pub(super) struct SpanFields(pub(super) [MemoryOperand; 3]);

impl SpanFields {
    /// Emits code that points RSI at the span. RSI must not change while the fields are in use.
    pub(super) fn of(asm: &mut Assembler, memory: Memory) -> Self {
        let (pointer, offset) = match memory {
            Memory::Global { hint } => (abi::HINTS, hint_offset(hint)),
            Memory::Lds => (abi::BUS, Bus::LDS_OFFSET),
            Memory::Private => (abi::BUS, Bus::PRIVATE_OFFSET),
        };
        x86!(asm, Mov_r64_rm64, RSI, at(CONTEXT, pointer));
        Self([abi::START, abi::END, abi::WRITABLE].map(|field| at(RSI, offset as i32 + field)))
    }

    pub(super) fn check_writable(self, asm: &mut Assembler, otherwise: Label) {
        x86!(asm, Cmp_rm8_imm8, self.0[2], 0);
        asm.jump(Je_rel32_64, otherwise);
    }

    /// Jumps to `otherwise` unless the `size` bytes at RDI lie in the span. If they do, RDI becomes
    /// their host address.
    pub(super) fn check(self, asm: &mut Assembler, size: i32, otherwise: Label) {
        let Self([start, end, _]) = self;
        x86!(asm, Cmp_r64_rm64, RDI, start);
        asm.jump(Jb_rel32_64, otherwise);
        x86!(asm, Mov_r64_rm64, RCX, end);
        x86!(asm, Sub_r64_rm64, RCX, RDI);
        asm.jump(Jb_rel32_64, otherwise);
        x86!(asm, Cmp_rm64_imm32, RCX, size);
        asm.jump(Jb_rel32_64, otherwise);
        x86!(asm, Btr_rm64_imm8, RDI, MIRROR.ilog2());
    }
}

/// Puts the row's active lanes in a register of 32 bits.
pub(super) fn load_row_mask(asm: &mut Assembler, register: iced_x86::Register) {
    debug_assert_eq!(LANES_LEFT, R14);
    match asm.is_evex {
        true => x86!(asm, Movzx_r32_rm16, register, R14W),
        false => x86!(asm, Movzx_r32_rm8, register, R14L),
    }
}

/// Gives each lane of a row the value of a register of 32 bits.
pub(super) fn broadcast(asm: &mut Assembler, row: u8, register: iced_x86::Register) {
    if asm.is_evex {
        return x86!(asm, EVEX_Vpbroadcastd_zmm_k1z_r32, asm.row(row), register);
    }
    x86!(asm, MOVD_IN, xmm(row), register);
    x86!(asm, PBROADCASTD, asm.row(row), xmm(row));
}
