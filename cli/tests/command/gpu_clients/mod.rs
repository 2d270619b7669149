//! Unmodified programs on the emulated GPU, with the compilers and runtimes that Debian ships.
//!
//! OpenMP and OpenACC fall back to the host and still print the right results, so every test also
//! looks for its kernels in the trace.

mod checked;
mod counts;
pub(crate) mod directives;
mod endings;
mod example;
mod features;
pub(crate) mod hip;
mod listing;
mod program;
mod sarif;
mod schedule;
mod triton;

use crate::clients::Client;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients");

impl Client {
    fn built(script: &str) -> Self {
        Self::built_from(SOURCES, script)
    }
}
