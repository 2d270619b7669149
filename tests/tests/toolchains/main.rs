//! Tests that need more than Rust and a C compiler. `cargo xtask test` installs the rest.

mod atmi;
mod atmi_c;
mod code_objects;
mod commands;
mod confinement;
mod debuggers;
mod decoder;
mod emulator;
mod enqueue;
mod hsa;
mod limits;
mod offloadmic;
mod refusals;
mod service;
mod soak;
mod symbols;

use std::process::Command;

use offlane_tests::{cargo, output_of};

#[test]
fn constructors_have_run_whichever_side_of_the_hook_they_are_linked() {
    let programs = [env!("CARGO_BIN_EXE_library-first"), env!("CARGO_BIN_EXE_engine-first")];
    let mut answers = programs.map(|program| output_of(&mut Command::new(program)));
    answers.sort();
    assert_eq!(answers, ["(11, false)\n", "(11, true)\n"]);
}
