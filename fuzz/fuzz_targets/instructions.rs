//! The decoder and the disassembler.

#![cfg_attr(fuzzing, no_main)]

offlane_fuzz::target!(offlane_fuzz::instruction);
