//! The YAML and MessagePack notes, inside a code object that is otherwise sound.

#![cfg_attr(fuzzing, no_main)]

offlane_fuzz::target!(offlane_fuzz::metadata);
