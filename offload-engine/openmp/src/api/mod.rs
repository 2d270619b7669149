//! The exported functions, which only translate. None unwinds, and none fails in silence.

#![allow(unsafe_code)]

mod directives;
mod memory;
mod routines;
