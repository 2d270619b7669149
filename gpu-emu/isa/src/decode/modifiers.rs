//! Which modifiers a vector opcode takes. They follow from its types, so that none is ever ignored.

use crate::instruction::{Form, Instruction, Operand};
use crate::opcode::{Encoding, Opcode, Traits, Type};

pub(super) fn are_allowed(instruction: &Instruction) -> bool {
    let Instruction { opcode, form, clamp, output_scale, sources, .. } = *instruction;
    let is_long = matches!(form, Form::Long { .. });
    let scales = opcode.result.is_float() || is_long && opcode.has(Traits::TAKES_SCALE);
    let is_third = |select: u8| select & 4 != 0 && opcode.source_count() < 3;
    let selects_well = match form {
        Form::Long { select } => select == 0 || opcode.has(Traits::SELECTS) && !is_third(select),
        Form::Packed { select_low, .. } => !is_third(select_low),
        _ => true,
    };
    (output_scale == 0 || scales)
        && (!clamp || !is_long || clamps(opcode))
        && selects_well
        && sources.iter().all(|source| suit_source(opcode, form, source))
}

fn clamps(opcode: &Opcode) -> bool {
    // What only looks at a float's bits raises no exception, so there is none for `clamp` to allow.
    let may_signal = opcode.sources[0].is_float() && !opcode.has(Traits::KEEPS_DENORMALS);
    opcode.result.is_float()
        || may_signal
        || opcode.has(Traits::SATURATES | Traits::SELECTS | Traits::TAKES_CLAMP)
}

fn suit_source(opcode: &Opcode, form: Form, source: &Operand) -> bool {
    let extends = match form {
        _ if matches!(source.kind, Type::None | Type::Mask) => false,
        // `v_cndmask_b32` has both kinds of modifier.
        Form::Sdwa { .. } => !source.kind.is_float() || opcode.sources[2] == Type::Mask,
        _ => opcode.sources[0].is_float() && opcode.encoding != Encoding::Vopc,
    };
    (source.kind.is_float() || !source.absolute && !source.negated)
        && (extends || !source.sign_extended)
}
