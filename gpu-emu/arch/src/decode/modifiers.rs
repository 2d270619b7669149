//! Which modifiers a vector opcode takes on gfx9.
//!
//! The rules follow from the opcode's types. An instruction with any other modifier is refused, so
//! no modifier is ever silently ignored.

use crate::instruction::{Encoding, Instruction};
use crate::op::{Op, Properties};
use crate::opcode::{Format, Opcode, Traits};
use crate::operand::Operand;
use crate::types::Type;

pub(super) fn are_allowed(instruction: &Instruction) -> bool {
    let Instruction { opcode, encoding, clamp, omod, src, .. } = *instruction;
    let is_vop3 = matches!(encoding, Encoding::Vop3 { .. });
    let takes_omod = opcode.dst.is_float() || is_vop3 && opcode.is(Properties::TAKES_OMOD);
    let selects_absent = |op_sel: u8| op_sel & 4 != 0 && opcode.source_count() < 3;
    let takes_op_sel = match encoding {
        Encoding::Vop3 { op_sel } if let Op::Convert(op) = opcode.op => {
            let bits = |bits: u32, byte: u8, half: u8| {
                [(8, byte), (16, half)].iter().find(|it| it.0 == bits).map_or(0, |it| it.1)
            };
            let used = bits(op.source_bits(), 3, 1) | bits(op.result_bits(), 12, 8);
            op_sel & !if opcode.format == Format::Vop3 { used } else { 0 } == 0
        }
        Encoding::Vop3 { op_sel } => {
            op_sel == 0 || opcode.has(Traits::OP_SEL) && !selects_absent(op_sel)
        }
        Encoding::Vop3p(vop3p) => !selects_absent(vop3p.op_sel),
        _ => true,
    };
    let is_plain = omod.is_none() && !clamp;
    (omod.is_none() || takes_omod)
        && (is_plain || !matches!(opcode.op, Op::Convert(_)))
        && (!clamp || !is_vop3 || takes_clamp(opcode))
        && takes_op_sel
        && src.iter().all(|source| takes_source_modifiers(opcode, encoding, source))
}

fn takes_clamp(opcode: &Opcode) -> bool {
    // An operation that only looks at a float's bits raises no exception, so `clamp` has none to
    // enable.
    let may_signal = opcode.src[0].is_float() && !opcode.is(Properties::KEEPS_DENORMALS);
    opcode.dst.is_float()
        || may_signal
        || opcode.has(Traits::OP_SEL)
        || opcode.is(Properties::SATURATES | Properties::TAKES_CLAMP)
}

fn takes_source_modifiers(opcode: &Opcode, encoding: Encoding, source: &Operand) -> bool {
    let takes_sext = match encoding {
        _ if matches!(source.kind, Type::None | Type::Mask) => false,
        // `v_cndmask_b32` has both kinds of modifier.
        _ if matches!(opcode.op, Op::Convert(_)) => false,
        Encoding::Sdwa(_) => !source.kind.has_sign_bit() || opcode.src[2] == Type::Mask,
        _ => opcode.src[0].is_float() && opcode.format != Format::Vopc,
    };
    (source.kind.has_sign_bit() || !source.abs && !source.neg) && (takes_sext || !source.sext)
}
