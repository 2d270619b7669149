//! The opcodes of gfx10.3.

mod compare;
mod lds;
mod memory;
mod scalar;
mod vector;
mod vop3;

use super::image;
use crate::opcode::Opcode;

pub(super) const ROWS: &[&[Opcode]] = &[
    scalar::SOP1,
    scalar::SOP2,
    scalar::SOPC,
    scalar::SOPK,
    scalar::SOPP,
    vector::VOP1,
    vector::VOP2,
    vop3::VOP3,
    vop3::VOP3P,
    memory::SMEM,
    memory::ALL_SEGMENTS,
    memory::FLAT_GLOBAL_MUBUF,
    memory::GLOBAL_MUBUF,
    memory::MUBUF,
    memory::GLOBAL,
    image::GFX9,
    image::GFX10,
    image::TYPED,
    image::GFX9_TYPED_D16,
    lds::DS,
    compare::CLASSES,
    compare::FLOATS,
    compare::UNORDERED_FLOATS,
    compare::INTEGERS,
    compare::SHORT_INTEGERS,
];
