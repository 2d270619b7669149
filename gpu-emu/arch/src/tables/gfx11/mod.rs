//! The opcodes of gfx11. gfx12 has them too, except for the lists whose names begin with `DROPPED`.

mod compare;
mod lds;
mod memory;
mod scalar;
mod vector;
mod vop3;

use super::image;
use crate::opcode::Opcode;

/// The opcodes that gfx11 and gfx12 share.
pub(super) const KEPT_IN_GFX12: &[&[Opcode]] = &[
    scalar::SOP1,
    scalar::SOP2,
    scalar::SOPC,
    scalar::SOPK,
    scalar::SOPP,
    vector::VOP1,
    vector::VOP2,
    vector::VOPD,
    vop3::VOP3,
    vop3::VOP3P,
    memory::SMEM,
    memory::ALL_SEGMENTS,
    memory::FLAT_GLOBAL_MUBUF,
    memory::MUBUF,
    memory::GLOBAL,
    image::GFX11,
    image::TYPED,
    image::GFX11_TYPED_D16,
    lds::DS,
    compare::CLASSES,
    compare::CLASSES_OF_HALVES,
    compare::FLOATS,
    compare::INTEGERS,
];

/// The opcodes that gfx12 drops, renames or renumbers.
pub(super) const ROWS: &[&[Opcode]] = &[
    scalar::DROPPED_SOP2,
    scalar::DROPPED_SOPK,
    scalar::DROPPED_SOPP,
    vector::DROPPED_VOP2,
    vector::DROPPED_VOPD,
    vop3::DROPPED_VOP3,
    vop3::DROPPED_VOP3P,
    memory::DROPPED_SMEM,
    memory::DROPPED_FLAT_GLOBAL_MUBUF,
    memory::DROPPED_GLOBAL_MUBUF,
    memory::DROPPED_MUBUF,
    lds::DROPPED_DS,
    compare::DROPPED_FLOATS,
    compare::DROPPED_INTEGERS,
];
