//! The opcodes of gfx9.

mod compare;
mod lds;
mod memory;
mod scalar;
mod vector;

use crate::opcode::Opcode;

pub(super) const ROWS: &[&[Opcode]] = &[
    scalar::SOP1,
    scalar::SOP2,
    scalar::SOPC,
    scalar::SOPK,
    scalar::SOPP,
    vector::VOP1,
    vector::VOP2,
    vector::VOP3,
    vector::VOP3P,
    compare::CLASSES,
    compare::FLOATS,
    compare::INTEGERS,
    memory::SMEM,
    memory::MUBUF,
    memory::LOADS_AND_STORES,
    memory::ATOMICS,
    lds::DS,
];
