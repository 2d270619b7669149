//! Compiling the hot parts of a routine to x86 code, for AVX2 or AVX-512.
//!
//! A routine is divided into `segment`s, and one that has run often is compiled. Its vector operations are
//! gathered into `row_loop`s, which take the wave's lanes a *row* at a time: as many as one of the host's
//! registers holds. Idle rows are skipped. A loop's body is a `graph` of the host's instructions.
//!
//! The interpreter stays the only complete executor. Compiled code calls the handler of any operation that
//! it does not know, and leaves rare cases and all faults to the handlers. It gives the same bits, and
//! takes the same turns. A register can differ only if the kernel will not read it again, and no
//! instrument observes the wave.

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
