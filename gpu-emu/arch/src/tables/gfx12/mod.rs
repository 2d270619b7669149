//! The opcodes that gfx12 adds, renames or renumbers. It shares the rest with gfx11.

mod lds;
mod memory;
mod scalar;
mod vector;
mod vop3;

use crate::opcode::Opcode;

pub(super) const ROWS: &[&[Opcode]] = &[
    scalar::SOP1,
    scalar::SOP2,
    scalar::SOPK,
    scalar::SOPP,
    vector::VOP1,
    vector::VOP2,
    vector::VOPD,
    vop3::VOP3,
    vop3::VOP3P,
    memory::SMEM,
    memory::FLAT_GLOBAL_MUBUF,
    memory::GLOBAL_SCRATCH,
    memory::GLOBAL,
    lds::DS,
];
