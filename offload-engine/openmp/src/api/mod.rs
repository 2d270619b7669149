//! The exported functions, which translate the compiler's and the program's calls. None of them unwinds, and each one
//! that fails says why.

#![allow(unsafe_code)]

mod allocators;
mod directives;
mod entry;
mod extensions;
mod interop;
mod legacy;
mod memory;
mod routines;
