//! OpenMP programs on device processes, through our `libomptarget`.
//!
//! A region that fell back to the host would print the same, so every test also looks for launches.

mod checked;
mod extensions;
mod processes;
mod semantics;

use crate::clients::Client;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/openmp");

const OFFLOAD: &str = "-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu";

/// The oldest and the newest release that we answer to.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Clang {
    V19,
    V22,
}

impl Clang {
    const BOTH: [Self; 2] = [Self::V19, Self::V22];

    /// Runs the shell's `script`, in which `cc` and `cxx` compile for the device, and the sources
    /// are in the folder `$S`.
    fn built(self, script: &str) -> Client {
        let clang = match self {
            Self::V19 => "clang-19".into(),
            Self::V22 => offlane_tests::clang_22(),
        };
        let functions = format!(
            r#"cc() {{ {clang} {OFFLOAD} "$@"; }}; cxx() {{ cc --driver-mode=g++ "$@"; }}"#
        );
        Client::built_from(SOURCES, &format!("{functions}\n{script}"))
    }
}
