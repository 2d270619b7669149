//! One OpenMP program on a device process, and on the device that LLVM keeps inside the host.
//!
//! Each batch is a run of its own, since `libomp`'s threads would go on spinning into the rival's turn.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use offlane_report::findings::{Log, Policy};
use offlane_tests::{build_folder, output_of, prefix};

use crate::measure::{interleave, interleave_for, mean};
use crate::table::Table;
use crate::table::Target::{SpeedAtLeast, TimeAtMost};

const LLVM: &str = "/usr/lib/llvm-19/lib";
const RIVAL: &str = "LLVM's host device";
const ROUNDS: usize = 5;

fn build() -> PathBuf {
    let (mut compiler, program) = (Command::new("clang-19"), build_folder("openmp").join("speed"));
    compiler.args(["-O2", "-g", "-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu", "-o"]);
    output_of(compiler.arg(&program).arg(concat!(env!("CARGO_MANIFEST_DIR"), "/c/openmp.c")));
    program
}

/// `program` on our library, and on LLVM's.
fn on_both(program: &Path, work: &str) -> [Command; 2] {
    [prefix().join("lib/openmp"), LLVM.into()].map(|libraries| {
        let mut command = Command::new(program);
        command.arg(work).env("LD_LIBRARY_PATH", libraries);
        command
    })
}

fn reported(command: &mut Command) -> Result<f64> {
    Ok(output_of(command).trim().parse()?)
}

pub(crate) fn against_llvm(table: &mut Table) -> Result<()> {
    let program = build();
    for (title, work, speed) in [
        ("an empty target region", "empty", 2.0),
        ("three small maps", "three_maps", 2.5),
        ("`update to`, 64 MiB", "update_to", 0.9),
        ("`update from`, 64 MiB", "update_from", 0.9),
        ("a triad of 64 MiB arrays", "triad", 0.9),
    ] {
        let [mut ours, mut theirs] = on_both(&program, work);
        let [ours, theirs] =
            interleave_for(ROUNDS, [&mut || reported(&mut ours), &mut || reported(&mut theirs)])?;
        table.compare(title, &ours, RIVAL, &theirs, SpeedAtLeast(speed));
    }
    let [mut ours, mut theirs] = on_both(&program, "");
    let whole = |command: &mut Command| mean(1, || Ok(_ = output_of(command)));
    let [ours, theirs] = interleave([&mut || whole(&mut ours), &mut || whole(&mut theirs)])?;
    table.compare("a tiny program, start to exit", &ours, RIVAL, &theirs, SpeedAtLeast(2.0));
    Ok(())
}

/// The program is correct, so a finding fails the benchmark.
pub(crate) fn checked(table: &mut Table) -> Result<()> {
    let program = build();
    let log = Log::create(&program.with_file_name("findings"), Policy::default())?;
    for work in ["triad", "stencil"] {
        let ([mut checked, _], [mut plain, _]) = (on_both(&program, work), on_both(&program, work));
        checked.env(offlane_settings::FINDINGS, log.path());
        let [checked, plain] =
            interleave_for(ROUNDS, [&mut || reported(&mut checked), &mut || reported(&mut plain)])?;
        let title = format!("`check` on a step of the {work}");
        table.compare(&title, &checked, "`run`", &plain, TimeAtMost(4.0));
    }
    ensure!(log.merge()?.is_empty(), "a correct program has a finding");
    Ok(())
}
