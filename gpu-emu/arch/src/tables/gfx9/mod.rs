//! The opcodes of gfx9.

mod cdna;
mod compare;
mod convert;
mod lds;
mod matrix;
mod memory;
mod scalar;
mod vector;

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
    vector::VOP3,
    vector::VOP3P,
    compare::CLASSES,
    compare::FLOATS,
    compare::INTEGERS,
    memory::SMEM,
    memory::MUBUF,
    memory::LOADS_AND_STORES,
    memory::ATOMICS,
    image::GFX9,
    image::TYPED,
    image::GFX9_TYPED_D16,
    lds::DS,
    cdna::VOP1,
    cdna::VOP2,
    cdna::VOP3,
    cdna::VOP3P,
    cdna::DS,
    cdna::FLAT,
    cdna::SCRATCH,
    cdna::GLOBAL,
    cdna::MUBUF,
    convert::VOP1,
    convert::VOP3,
    matrix::VOP3P,
];
