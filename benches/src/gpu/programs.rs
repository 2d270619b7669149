//! Whole clients under the `offlane` command: Triton's matrix product, and how long a start takes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use offlane_link::Workspace;
use offlane_tests::{build_folder, output_of};

use super::NEWER_MODELS;
use super::contest::medians;
use super::contestant::{BASELINE, Contestant, Engine, baseline, time};
use super::workloads::EMPTY;
use crate::measure::{interleave_for, mean};
use crate::partner::Partner;
use crate::table::Target::TimeAtMost;
use crate::table::{Table, duration};

const FOLDER: &str = env!("CARGO_MANIFEST_DIR");

/// This tree's command and libraries, built in this program's profile.
fn installed() -> Result<Contestant> {
    let prefix = build_folder("installed");
    let workspace = Workspace {
        root: Path::new(FOLDER).join(".."),
        release: !cfg!(debug_assertions),
        target_dir: target()?,
    };
    let built = workspace.build(&["offlane"])?;
    offlane_link::lay_out(&workspace, &built, &prefix)?;
    let command = build_folder("installed/bin").join("offlane");
    fs::copy(built.file("offlane")?, &command)?;
    Ok(Contestant::of(Engine::Command(command)))
}

fn target() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.ancestors().nth(2).context("no target folder")?.into())
}

pub(crate) fn triton(table: &mut Table) -> Result<()> {
    let (ours, python) = (installed()?, target()?.join("python/bin/python"));
    ensure!(python.exists(), "{python:?} is missing; `cargo xtask bench` installs it");
    let start = |mut command: Command, contestant: &str| {
        command.args([&format!("{FOLDER}/python/product.py"), contestant]);
        command.env("PYTHONPATH", format!("{FOLDER}/../python")).env("OPENBLAS_NUM_THREADS", "1");
        command.env("PYTHONPYCACHEPREFIX", build_folder("triton/bytecode"));
        Partner::spawn(command.env("TRITON_CACHE_DIR", build_folder("triton")))
    };
    let ratios = ["Triton / SGEMM", "With AVX2 / SGEMM"];
    table.begin(&["GPU", "SGEMM", "Triton", "With AVX2", ratios[0], ratios[1]]);
    for model in NEWER_MODELS {
        let mut partners = [
            start(Command::new(&python), "sgemm")?,
            start(ours.clone().on(model).command(&python), "triton")?,
            start(ours.clone().on(model).with_avx2().command(&python), "triton")?,
        ];
        let times = medians(&mut partners, 3)?;
        let [widest, avx2] = [1, 2].map(|index| times[index] / times[0]);
        let mut cells = vec![model.to_owned()];
        cells.extend(times.into_iter().map(duration));
        cells.push(format!(
            "{widest:.2}× (≤ 10×: {})",
            if widest <= 10.0 { "met" } else { "missed" }
        ));
        cells.push(format!("{avx2:.2}×"));
        table.row(&cells);
    }
    Ok(())
}

pub(crate) fn against_the_baseline(table: &mut Table) -> Result<()> {
    let Some(baseline) = baseline() else {
        eprintln!(
            "To time a HIP program and an empty launch, set {BASELINE} to an `offlane` command."
        );
        return Ok(());
    };
    let (ours, program) = (installed()?, build_folder("start-up").join("small-hip"));
    let mut hipcc = Command::new("hipcc");
    hipcc.args(["-O2", "--offload-arch=gfx906", &format!("{FOLDER}/c/small.hip"), "-o"]);
    output_of(hipcc.arg(&program));
    let run = |contestant: &Contestant| {
        mean(1, || {
            let output = contestant.command(&program).output()?;
            ensure!(output.status.success(), "the HIP program has failed: {output:?}");
            Ok(())
        })
    };
    let [new, old] = interleave_for(10, [&mut || run(&ours), &mut || run(&baseline)])?;
    table.compare("a small HIP program, start to exit", &new, "baseline", &old, TimeAtMost(1.0));

    let (mut new, mut old) = (ours.start(&EMPTY)?, baseline.start(&EMPTY)?);
    let elapsed = |partner: &mut Partner| Ok(time(partner)?.elapsed);
    let [new, old] = interleave_for(20, [&mut || elapsed(&mut new), &mut || elapsed(&mut old)])?;
    table.compare("an empty launch, to completion", &new, "baseline", &old, TimeAtMost(1.0));
    Ok(())
}
