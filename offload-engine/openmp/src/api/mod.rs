//! The exported functions, which only translate. None unwinds, and none fails in silence.

#![allow(unsafe_code)]

mod allocators;
mod directives;
mod entry;
mod extensions;
mod interop;
mod legacy;
mod memory;
mod routines;
