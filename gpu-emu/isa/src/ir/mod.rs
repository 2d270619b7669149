//! The intermediate representation (IR) between instructions and the interpreter's steps.
//!
//! A [`Function`] consists of blocks of [`Operation`]s on registers. Each operation does one thing,
//! names everything that it reads and writes, and means the same on every GPU. Whatever an
//! instruction does besides its own arithmetic, such as modifiers, SDWA, DPP and flushing, is a
//! separate operation before or after the arithmetic.
//!
//! Temporaries last for one instruction, so between instructions a wave's state is all in the
//! registers that the manuals describe.

mod function;
mod image;
mod operation;
mod print;
mod product;
mod value;

pub use function::{Block, Function, Statement};
pub use image::{FormatOf, Image, Locate};
pub(crate) use image::{TAP_WORDS, TEXEL_SIZES, loaded_at};
pub use operation::{
    Access, Action, Condition, CrossLane, Indexed, Lanewise, Operation, Scalar, Space, WaveSync,
};
pub use product::Product;
pub use value::{Reg, Value};
