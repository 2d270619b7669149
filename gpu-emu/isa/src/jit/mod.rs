//! Compiling the hot parts of a routine to x86 code, for AVX2 or AVX-512.
//!
//! A routine is divided into *segments* (`segment`), and a segment that has run often is compiled.
//! Its vector operations are gathered into *row loops* (`row_loop`). A *row* is as many lanes as
//! one of the host's vector registers holds, and a row loop processes a wave one row at a time,
//! skipping rows with no active lane. The loop's body is a `graph` whose nodes are x86
//! instructions.
//!
//! The interpreter is the only complete executor. Compiled code calls the handler of any operation
//! that the compiler does not know. For a rare case or a fault, it *bails out*, which means that
//! the handlers redo the work. Compiled code gives bit-identical results, and waves take the same
//! turns. A register can differ only if the kernel will not read it again and no instrument
//! observes the wave.

mod abi;
mod access;
mod allocator;
mod assembler;
mod body;
mod cache;
mod compiler;
mod count;
mod float;
mod graph;
mod integer;
mod lanewise;
mod liveness;
mod row_loop;
mod scalar;
mod segment;
mod transfer;
mod window;
mod x86;

pub(crate) use cache::Steps;
pub(crate) use liveness::Selected;
