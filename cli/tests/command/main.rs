//! The `offlane` command. This test binary is also the program that it runs, and its device.

mod checking;
#[cfg(feature = "toolchains")]
mod clients;
#[cfg(feature = "toolchains")]
mod gpu_clients;
#[cfg(feature = "toolchains")]
mod inspecting;
mod libraries;
#[cfg(feature = "toolchains")]
mod mpi;
#[cfg(feature = "toolchains")]
mod openmp;
mod outputs;
mod released;
mod running;
#[cfg(feature = "toolchains")]
mod runtimes;
mod tracing;
#[cfg(feature = "toolchains")]
mod undisturbed;

use std::process::{Command, Output};

use offlane_tests::{assert_contains, output_of};

const OFFLANE: &str = env!("CARGO_BIN_EXE_offlane");

fn offlane(arguments: &[&str]) -> Command {
    let mut command = Command::new(OFFLANE);
    command.args(arguments);
    command
}

/// Runs `command`, and checks its exit code and what it says on standard error.
#[track_caller]
fn assert_ends(command: &mut Command, code: i32, said: &[&str]) {
    let Output { status, stderr, .. } = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&stderr);
    assert_eq!(status.code(), Some(code), "{stderr}");
    assert_contains(stderr, said);
}

#[test]
fn devices_are_listed_as_the_environment_has_them() {
    let mut command = offlane(&["devices"]);
    command.env("OFFLANE_HSA", "emulated").env("OFFLANE_GPUS", "igpu,dgpu:gfx900,dsp");
    let tables = output_of(command.env("OFFLOAD_EMUL_NUM", "4").env("OFFLOAD_DEVICES", "1,3"));
    let (table, places) = tables.split_once("\n\n").unwrap();
    let kinds = ["GPU 0   integrated GPU", "GPU 1   discrete GPU", "DSP 0", "gfx900:xnack-"];
    assert_contains(places, &kinds);
    assert_contains(places, &["emulated", "CPU 0", "fine-grained", "coarse-grained", "kernarg"]);
    assert_contains(places, &["GPUs that can be emulated: gfx906, "]);
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    let threads = output_of(Command::new("nproc").env_clear());
    assert_eq!((rows.len(), &rows[2][..2], rows[2][4]), (3, &["1", "3"][..], threads.trim()));
    assert_ends(command.env("OFFLOAD_DEVICES", "4"), 125, &["OFFLOAD_DEVICES is \"4\""]);
}
