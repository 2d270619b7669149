//! Operations: what instructions do, independent of how any family numbers or spells them.
//!
//! An operation means the same on every GPU. Several opcodes may share one, as `v_fmac_f32` and
//! `v_fma_f32` do. The meanings themselves are in `offlane-isa`.

mod compare;
mod control;
mod convert;
mod cross_lane;
mod image;
mod matrix;
mod memory;
mod scalar;
mod signature;
mod vector;

pub use compare::{Comparison, Relation};
pub use control::ControlOp;
pub use convert::Conversion;
pub use cross_lane::CrossLaneOp;
pub use image::{Dimension, ImageAction, ImageOp, Level};
pub use matrix::{Layout, MatrixOp, Place};
pub use memory::{Atomic, Half, MemoryOp};
pub use scalar::ScalarOp;
pub use signature::{Properties, Signature};
pub use vector::VectorOp;

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Op {
    Scalar(ScalarOp),
    Vector(VectorOp),
    Compare(Comparison),
    Convert(Conversion),
    Matrix(MatrixOp),
    CrossLane(CrossLaneOp),
    Control(ControlOp),
    Memory(MemoryOp),
    Image(ImageOp),
    /// An operation that only graphics needs. The decoder refuses such an instruction.
    Graphics,
}

impl Op {
    /// Its operands and properties. A memory operation's operands depend on its format, so it has none here.
    pub const fn signature(self) -> Signature {
        match self {
            Self::Scalar(op) => op.signature(),
            Self::Vector(op) => op.signature(),
            Self::Compare(op) => op.signature(),
            Self::Convert(op) => op.signature(),
            Self::Matrix(op) => op.signature(),
            Self::CrossLane(op) => op.signature(),
            Self::Control(op) => op.signature(),
            Self::Memory(_) | Self::Image(_) | Self::Graphics => Signature::NONE,
        }
    }

    pub(crate) const fn op(self) -> Self {
        self
    }
}

/// Lets a table's row name an operation of any kind. `From` cannot be called in a constant.
macro_rules! conversions {
    ($($kind:ident => $variant:ident),*) => {$(
        impl $kind {
            pub(crate) const fn op(self) -> Op {
                Op::$variant(self)
            }
        }
    )*};
}

conversions! {
    ScalarOp => Scalar, VectorOp => Vector, Comparison => Compare, CrossLaneOp => CrossLane,
    ControlOp => Control, MemoryOp => Memory, Conversion => Convert, MatrixOp => Matrix,
    ImageOp => Image
}
