//! Which operands and modifiers a vector opcode takes on RDNA.

use crate::decode::error::{Decoded, ensure};
use crate::instruction::{Encoding, Instruction};
use crate::op::{CrossLaneOp, Op, Properties};
use crate::opcode::{Format, Opcode, Traits};
use crate::operand::{Operand, Source};
use crate::register::Register;
use crate::target::{Family, Features, WaveSize};
use crate::types::Type;

/// Refuses sources in the wrong kind of register, and modifiers that the opcode lacks.
pub(super) fn checked(instruction: Instruction) -> Decoded<Instruction> {
    let sources = &instruction.src;
    ensure(has_right_registers(&instruction) && has_right_encoding(&instruction))?;
    ensure(has_right_result(&instruction) && has_right_selects(&instruction))?;
    ensure(sources.iter().all(|source| takes_source_modifiers(&instruction, source)))?;
    Ok(instruction)
}

fn has_right_registers(instruction: &Instruction) -> bool {
    use CrossLaneOp::*;
    let (opcode, [first, second, third, _]) = (instruction.opcode, instruction.src);
    let can_be_mask = |mask: &Operand| match mask.source {
        Source::Register(Register::ExecLo | Register::ExecHi) => {
            instruction.wave_size == WaveSize::Wave32
        }
        Source::Register(register) => !register.is_vector(),
        source => matches!(source, Source::Special(_)),
    };
    instruction.src.iter().filter(|source| source.kind == Type::Mask).all(can_be_mask)
        && match opcode.op {
            Op::CrossLane(v_writelane_b32) => !first.is_vector() && !second.is_vector(),
            Op::CrossLane(v_permlane16_var_b32 | v_permlanex16_var_b32) => {
                first.is_vector() && second.is_vector()
            }
            _ if opcode.is(Properties::SRC0_IS_REGISTER) => {
                first.is_vector() && !second.is_vector() && !third.is_vector()
            }
            _ => !opcode.has(Traits::UNIFORM) || !first.is_vector(),
        }
}

fn has_right_encoding(instruction: &Instruction) -> bool {
    let opcode = instruction.opcode;
    let is_narrow = |kind: Type| kind.words() < 2 || kind == Type::Mask;
    let is_extensible = is_narrow(opcode.dst)
        && opcode.src.into_iter().all(is_narrow)
        && opcode.source_count() > 0
        && !opcode.has(Traits::E32_ONLY | Traits::UNIFORM);
    let second = instruction.src[1];
    if instruction.e64_dpp.is_some()
        && is_dot_of_bytes(opcode)
        && !(second.is_vector() && instruction.src[2].is_vector())
    {
        return false;
    }
    let takes_scalar = instruction.target.has(Features::SCALAR_DPP) && !opcode.has(Traits::MIXED);
    if instruction.e64_dpp.is_some()
        && second.is_present()
        && !second.is_vector()
        && (!takes_scalar || second.constant().is_some() && opcode.has(Traits::ACCUMULATES))
    {
        return false;
    }
    match instruction.encoding {
        Encoding::Sdwa(_) => is_extensible,
        _ => {
            instruction.dpp().is_none()
                || is_extensible
                    && !opcode.has(Traits::NO_DPP)
                    && (opcode.format != Format::Vopc || instruction.target.family >= Family::Gfx11)
        }
    }
}

fn has_right_result(instruction: &Instruction) -> bool {
    let Instruction { opcode, encoding, clamp, omod, .. } = *instruction;
    let is_vop3 = matches!(encoding, Encoding::Vop3 { .. });
    let takes_omod = opcode.dst.is_float()
        || opcode.is(Properties::TAKES_OMOD) && (is_vop3 || opcode.format == Format::Vop2);
    // An operation that only looks at a float's bits raises no exception, so `clamp` has none to
    // enable.
    let may_signal = opcode.src[0].is_float() && !opcode.is(Properties::KEEPS_DENORMALS);
    let selects = match instruction.target.family {
        Family::Gfx10 => opcode.has(Traits::OP_SEL) && matches!(opcode.op, Op::Vector(_)),
        _ => opcode.src[2].is_half_word(),
    };
    let takes_clamp = opcode.dst.is_float()
        || may_signal
        || selects
        || opcode.is(Properties::SATURATES | Properties::TAKES_CLAMP);
    // The narrow dot products and the conversions of bytes have no modifiers of their results.
    if is_vop3 && opcode.src[0].element() != opcode.src[0]
        || matches!(opcode.op, Op::Convert(_))
        || is_dot_of_bytes(opcode)
    {
        return !clamp && omod.is_none();
    }
    (omod.is_none() || takes_omod) && (!clamp || !is_vop3 || takes_clamp)
}

fn has_right_selects(instruction: &Instruction) -> bool {
    let (opcode, count) = (instruction.opcode, instruction.opcode.source_count());
    match instruction.encoding {
        // In a conversion of one number, `op_sel` chooses a byte of the source or of the result.
        Encoding::Vop3 { op_sel }
            if let Op::Convert(op) = opcode.op
                && op.count == 1 =>
        {
            op_sel & if op.is_stochastic { 3 } else { 12 } == 0
        }
        Encoding::Vop3 { op_sel } => {
            let has_half = opcode.src.iter().chain([&opcode.dst]).any(|kind| kind.is_half_word());
            let selects = opcode.has(Traits::OP_SEL)
                || has_half
                    && instruction.target.family >= Family::Gfx11
                    && !opcode.has(Traits::UNIFORM);
            let has_dst = instruction.dst.is_present();
            let is_fixed = |index: usize| match opcode.src[index] {
                Type::Mask => true,
                kind => kind.element() != kind || index == 2 && opcode.has(Traits::ACCUMULATES),
            };
            let selects =
                selects && !(0..3).any(|index| op_sel >> index & 1 != 0 && is_fixed(index));
            op_sel == 0 || selects && (op_sel & 7) >> count == 0 && (has_dst || op_sel < 8)
        }
        // The dot products of bytes have no halves to select.
        Encoding::Vop3p(vop3p)
            if is_dot_of_bytes(opcode) && (vop3p.neg_lo | vop3p.neg_hi) & 3 != 0 =>
        {
            false
        }
        Encoding::Vop3p(vop3p) if opcode.src[0] == Type::B32 => {
            (vop3p.op_sel, vop3p.op_sel_hi) == (0, 7)
        }
        Encoding::Vop3p(vop3p) => (vop3p.op_sel | vop3p.neg_lo | vop3p.neg_hi) >> count == 0,
        _ => true,
    }
}

fn takes_source_modifiers(instruction: &Instruction, source: &Operand) -> bool {
    let takes_sext = matches!(instruction.encoding, Encoding::Sdwa(_)) && !source.kind.is_float();
    (source.kind.element().has_sign_bit() || !source.abs && !source.neg)
        && (takes_sext || !source.sext)
}

/// Whether `opcode` is a dot product of 8-bit floats.
fn is_dot_of_bytes(opcode: &Opcode) -> bool {
    opcode.format == Format::Vop3p && opcode.src[0] == Type::B32 && opcode.dst == Type::F32
}
