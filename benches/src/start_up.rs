//! A small OpenMP or OpenACC program from start to exit, on the emulated GPU and without any.

use std::process::Command;

use anyhow::{Result, ensure};
use offlane_tests::{build_folder, output_of, prefix};

use crate::measure::{interleave, mean};
use crate::table::Table;
use crate::table::Target::TimeAtMost;

const GCC: &str = "-no-pie -foffload=amdgcn-amdhsa -foffload-options=amdgcn-amdhsa=-march=gfx906";
const CLANG: &str =
    "--offload-arch=gfx906 --rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";
const LLVM: &str = "/usr/lib/llvm-19/lib";

/// A start-up of this many nanoseconds is fast enough, however quick the host's fall-back is.
const FAST_ENOUGH: f64 = 0.3e9;

pub(crate) fn against_the_fall_back(table: &mut Table) -> Result<()> {
    let program = build_folder("start-up").join("small");
    let with_gpu = format!("{}/lib/gpu:{LLVM}", prefix().display());
    for (compiler, model, flags) in
        [("clang-19", "OpenMP", CLANG), ("gcc-12", "OpenMP", GCC), ("gcc-12", "OpenACC", GCC)]
    {
        let mut build = Command::new(compiler);
        build.args(["-O2", &format!("-f{}", model.to_lowercase())]).args(flags.split(' '));
        output_of(
            build.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/c/small.c")).arg("-o").arg(&program),
        );
        let time = |libraries: &str, place: &str| {
            mean(1, || {
                let output = Command::new(&program).env("LD_LIBRARY_PATH", libraries).output()?;
                let is_right = output.status.success() && output.stdout == place.as_bytes();
                ensure!(is_right, "{compiler}'s {model} should work on the {place}: {output:?}");
                Ok(())
            })
        };
        let [ours, host] =
            interleave([&mut || time(&with_gpu, "GPU"), &mut || time(LLVM, "host")])?;
        let target = TimeAtMost((FAST_ENOUGH / host.median).floor().max(10.0));
        let work = format!("a small program, {compiler}'s {model}");
        table.compare(&work, &ours, "its host fall-back", &host, target);
    }
    Ok(())
}
