//! AMD GPUs as data: their models, their instructions, and how a kernel is started.
//!
//! Nothing here executes anything, keeps state or uses unsafe code. Names are those of AMD's
//! instruction set manuals, and text is what LLVM prints.
//!
//! ```
//! use offlane_arch::{Register, Target, decode};
//!
//! let gfx906 = Target::named("gfx906").unwrap();
//! let instruction = decode(&[0x01, 0x05, 0x00, 0x02], gfx906)?;
//! assert_eq!(instruction.to_string(), "v_add_f32_e32 v0, v1, v2");
//!
//! let effects = instruction.effects();
//! assert!(effects.reads.contains(Register::Vgpr(2)) && effects.reads.contains(Register::ExecLo));
//! assert!(effects.writes.iter().eq([Register::Vgpr(0)]));
//! # Ok::<(), offlane_arch::DecodeError>(())
//! ```
//!
//! A [`Target`] is one GPU model. Its [`Family`] has a table of [`Opcode`]s, each of which gives a
//! number and a mnemonic to an [`Op`]. An `Op` means the same on every GPU, so code that matches on
//! it serves them all.

#![forbid(unsafe_code)]

mod abi;
mod decode;
mod effects;
mod flow;
mod image;
mod instruction;
mod mode;
mod number;
mod op;
mod opcode;
mod operand;
mod parts;
mod print;
mod register;
mod tables;
mod target;
mod types;
mod wait;

pub use abi::{KernargPreload, KernelAbi, KernelDescriptor};
pub use decode::{DecodeError, decode, decode_for};
pub use effects::Effects;
pub use flow::{BasicBlock, Exit, Flow, Text};
pub use image::{AddressMode, ChannelKind, ImageResource, Sampler, Select, Swizzle, TexelFormat};
pub use instruction::{
    Dpp, DppCtrl, DstUnused, Encoding, ImageFields, Instruction, MatrixFields, MemoryFields,
    MemoryOperands, Omod, Scale, Sdwa, Sel, Vop3p,
};
pub use mode::{Mode, Rounding};
pub use number::NumberFormat;
pub use op::{
    Atomic, Comparison, ControlOp, Conversion, CrossLaneOp, Dimension, Half, ImageAction, ImageOp,
    Layout, Level, MatrixOp, MemoryOp, Op, Place, Properties, Relation, ScalarOp, Signature,
    VectorOp,
};
pub use opcode::{Format, Opcode, Traits};
pub use operand::{INLINE_FLOATS, InlineFloat, Operand, Source, Special};
pub use parts::Parts;
pub use register::{Register, RegisterSet};
pub use target::{Family, Features, GFX900, GFX906, Limits, Target, WaveSize};
pub use types::{Field, HwReg, HwRegField, Message, Type};
pub use wait::{Counter, Waits};
