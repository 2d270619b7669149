//! Generates x86 code for the most common scalar operations. Each must give the same bits as its
//! definition in `meaning`.

use iced_x86::Code::{self, *};
use iced_x86::Register::{self, *};
use offlane_arch::{Properties, ScalarOp};

use super::abi;
use super::assembler::{Assembler, Label, at, x86, xmm};
use super::graph::Memory;
use super::window::{SpanFields, load_address};
use crate::ir::{Access, Value};
use crate::state::{EXEC, SCC};

/// How a result comes from the sources in RAX and RDX. Each code is given for a word and for a
/// pair.
#[derive(Clone, Copy)]
enum Template {
    Move,
    /// An instruction, and the one that tests its flags for SCC.
    Arithmetic([Code; 2], Code),
    /// A 32-bit instruction that takes SCC as its carry.
    WithCarry(Code),
    /// A bitwise instruction, and for each source whether it is inverted first.
    Logic([Code; 2], [bool; 2]),
    Shift([Code; 2]),
    /// A comparison, and a move of the second source where that fails.
    Choose(Code, Code),
    Select,
    UpperProduct(Code),
}

const MOV: [Code; 2] = [Mov_r32_rm32, Mov_r64_rm64];
const ADD: [Code; 2] = [Add_r32_rm32, Add_r64_rm64];
const SUB: [Code; 2] = [Sub_r32_rm32, Sub_r64_rm64];
const CMP: [Code; 2] = [Cmp_r32_rm32, Cmp_r64_rm64];
const AND: [Code; 2] = [And_r32_rm32, And_r64_rm64];
const OR: [Code; 2] = [Or_r32_rm32, Or_r64_rm64];
const XOR: [Code; 2] = [Xor_r32_rm32, Xor_r64_rm64];

fn template(op: ScalarOp) -> Option<Template> {
    use {ScalarOp::*, Template::*};
    Some(match op {
        s_mov_b32 | s_mov_b64 => Move,
        s_cselect_b32 | s_cselect_b64 => Select,
        s_add_u32 | s_add_nc_u64 => Arithmetic(ADD, Setb_rm8),
        s_sub_u32 | s_sub_nc_u64 => Arithmetic(SUB, Setb_rm8),
        s_add_i32 => Arithmetic(ADD, Seto_rm8),
        s_sub_i32 => Arithmetic(SUB, Seto_rm8),
        s_addc_u32 => WithCarry(Adc_r32_rm32),
        s_subb_u32 => WithCarry(Sbb_r32_rm32),
        s_mul_i32 | s_mul_u64 => Arithmetic([Imul_r32_rm32, Imul_r64_rm64], Seto_rm8),
        s_mul_hi_u32 => UpperProduct(Mul_rm32),
        s_mul_hi_i32 => UpperProduct(Imul_rm32),
        s_min_i32 => Choose(Setl_rm8, Cmovge_r32_rm32),
        s_min_u32 => Choose(Setb_rm8, Cmovae_r32_rm32),
        s_max_i32 => Choose(Setg_rm8, Cmovle_r32_rm32),
        s_max_u32 => Choose(Seta_rm8, Cmovbe_r32_rm32),
        s_and_b32 | s_and_b64 | s_and_saveexec_b32 | s_and_saveexec_b64 => Logic(AND, [false; 2]),
        s_or_b32 | s_or_b64 | s_or_saveexec_b32 | s_or_saveexec_b64 => Logic(OR, [false; 2]),
        s_xor_b32 | s_xor_b64 | s_xor_saveexec_b32 | s_xor_saveexec_b64 => Logic(XOR, [false; 2]),
        s_andn2_b32 | s_andn2_b64 | s_andn2_saveexec_b32 | s_andn2_saveexec_b64 => {
            Logic(AND, [false, true])
        }
        s_orn2_b32 | s_orn2_b64 => Logic(OR, [false, true]),
        s_not_b32 | s_not_b64 => Logic(OR, [true, false]),
        s_lshl_b32 | s_lshl_b64 => Shift([VEX_Shlx_r32_rm32_r32, VEX_Shlx_r64_rm64_r64]),
        s_lshr_b32 | s_lshr_b64 => Shift([VEX_Shrx_r32_rm32_r32, VEX_Shrx_r64_rm64_r64]),
        s_ashr_i32 | s_ashr_i64 => Shift([VEX_Sarx_r32_rm32_r32, VEX_Sarx_r64_rm64_r64]),
        s_cmp_eq_i32 | s_cmp_eq_u32 | s_cmp_eq_u64 => Arithmetic(CMP, Sete_rm8),
        s_cmp_lg_i32 | s_cmp_lg_u32 | s_cmp_lg_u64 => Arithmetic(CMP, Setne_rm8),
        s_cmp_gt_i32 => Arithmetic(CMP, Setg_rm8),
        s_cmp_ge_i32 => Arithmetic(CMP, Setge_rm8),
        s_cmp_lt_i32 => Arithmetic(CMP, Setl_rm8),
        s_cmp_le_i32 => Arithmetic(CMP, Setle_rm8),
        s_cmp_gt_u32 => Arithmetic(CMP, Seta_rm8),
        s_cmp_ge_u32 => Arithmetic(CMP, Setae_rm8),
        s_cmp_lt_u32 => Arithmetic(CMP, Setb_rm8),
        s_cmp_le_u32 => Arithmetic(CMP, Setbe_rm8),
        _ => return Option::None,
    })
}

/// Emits `op`, or returns `None` if it is left to its handler. SCC is written only with
/// `needs_scc`.
pub(super) fn operate(
    asm: &mut Assembler,
    op: ScalarOp,
    dst: Value,
    src: [Value; 2],
    needs_scc: bool,
) -> Option<()> {
    let (template, signature) = (template(op)?, op.signature());
    let (has, width) =
        (|it| signature.properties.contains(it), usize::from(signature.src[0].words() == 2));
    let ([a, b, saved], store) = (
        [[EAX, RAX], [EDX, RDX], [ESI, RSI]].map(|it| it[width]),
        [Mov_rm32_r32, Mov_rm64_r64][width],
    );
    let second = if has(Properties::WRITES_EXEC) {
        Value::of(offlane_arch::Register::ExecLo, signature.dst.words())
    } else {
        src[1]
    };
    match (template, src[0].first()) {
        // A 64-bit number was probably written one word at a time, unlike a mask. Read it the same
        // way, so that the CPU can forward the stores.
        (Template::Shift(_) | Template::Arithmetic(..), Some(first)) if width == 1 => {
            load_address(asm, first.scalar_index())
        }
        _ => load(asm, a, src[0]),
    }
    match template {
        Template::Move => {}
        Template::Shift(_) => load(asm, EDX, second),
        _ => load(asm, b, second),
    }
    let mut test = Setne_rm8;
    match template {
        Template::Move => {}
        Template::Arithmetic(codes, condition) => {
            x86!(asm, codes[width], a, b);
            test = condition;
        }
        Template::WithCarry(code) => {
            x86!(asm, Mov_r32_rm32, ECX, abi::scalar(SCC));
            x86!(asm, Neg_rm32, ECX);
            x86!(asm, code, a, b);
            test = Setb_rm8;
        }
        Template::Logic(codes, inverts) => {
            if has(Properties::WRITES_EXEC) {
                x86!(asm, MOV[width], saved, b);
            }
            for (register, _) in [a, b].into_iter().zip(inverts).filter(|it| it.1) {
                x86!(asm, [Not_rm32, Not_rm64][width], register);
            }
            x86!(asm, codes[width], a, b);
        }
        Template::Shift(codes) => {
            x86!(asm, codes[width], a, a, b);
            x86!(asm, AND[width], a, a);
        }
        Template::Choose(condition, replace) => {
            x86!(asm, Cmp_r32_rm32, a, b);
            x86!(asm, replace, a, b);
            test = condition;
        }
        Template::Select => {
            x86!(asm, Cmp_rm32_imm8, abi::scalar(SCC), 0);
            x86!(asm, [Cmove_r32_rm32, Cmove_r64_rm64][width], a, b);
        }
        Template::UpperProduct(code) => {
            x86!(asm, code, EDX);
            x86!(asm, Mov_r32_rm32, EAX, EDX);
        }
    }
    if has(Properties::WRITES_EXEC) {
        x86!(asm, store, abi::scalar(EXEC), a);
    }
    if let Some(first) = dst.first().filter(|_| signature.dst.words() > 0) {
        let result = if has(Properties::WRITES_EXEC) { saved } else { a };
        x86!(asm, store, abi::scalar(first.scalar_index()), result);
    }
    if needs_scc && has(Properties::SETS_FLAG) {
        x86!(asm, Mov_r32_imm32, ECX, 0);
        x86!(asm, test, CL);
        x86!(asm, Mov_rm32_r32, abi::scalar(SCC), ECX);
    }
    Some(())
}

/// Loads as many words of `value` as `register` holds.
pub(super) fn load(asm: &mut Assembler, register: Register, value: Value) {
    let is_pair = register >= RAX;
    match value {
        Value::Registers { first, .. } => {
            x86!(asm, MOV[usize::from(is_pair)], register, abi::scalar(first.scalar_index()))
        }
        Value::Constant { bits, .. } if is_pair => x86!(asm, Mov_r64_imm64, register, bits),
        Value::Constant { bits, .. } => x86!(asm, Mov_r32_imm32, register, bits as u32),
        Value::None => load(asm, register, Value::pair_constant(0)),
    }
}

/// Emits a scalar load of whole words into `dst`. The code jumps to `otherwise` unless the words
/// lie in the span that this access used last time.
pub(super) fn load_words(
    asm: &mut Assembler,
    access: &Access,
    [base, dst, hint]: [u8; 3],
    otherwise: Label,
) {
    load_address(asm, base);
    x86!(asm, Lea_r64_m, RDI, at(RAX, access.offset));
    if access.soffset != Value::None {
        load(asm, EAX, access.soffset);
        x86!(asm, Add_r64_rm64, RDI, RAX);
    }
    x86!(asm, And_rm64_imm8, RDI, -4);
    SpanFields::of(asm, Memory::Global { hint }).check(asm, access.size.into(), otherwise);
    let mut done = 0;
    while done < access.size {
        let size = 1 << (access.size - done).min(16).ilog2();
        let (load, store, register) = match size {
            4 => (Mov_r32_rm32, Mov_rm32_r32, EAX),
            8 => (Mov_r64_rm64, Mov_rm64_r64, RAX),
            _ => (VEX_Vmovups_xmm_xmmm128, VEX_Vmovups_xmmm128_xmm, xmm(abi::SCRATCH[0])),
        };
        x86!(asm, load, register, at(RDI, done.into()));
        x86!(asm, store, abi::scalar(dst.saturating_add(done / 4)), register);
        done += size;
    }
}
