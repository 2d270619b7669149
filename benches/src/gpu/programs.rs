//! Whole clients under the `offlane` command: Triton's matrix product, what `check` costs a whole HIP
//! program, and how long a start takes.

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
use crate::measure::{interleave_for, mean, percentile};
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

/// The programs of `calls.hip`.
const PROGRAMS: [&str; 12] = [
    "one launch",
    "large kernels",
    "scattered loads",
    "large kernels on managed memory",
    "small launches",
    "small launches with waits",
    "small launches in two streams",
    "small launches on managed memory",
    "a pipeline of large chunks",
    "a pipeline of small chunks",
    "large allocations and copies",
    "small allocations and copies",
];

fn compiled(source: &str) -> PathBuf {
    let (program, mut hipcc) = (build_folder("start-up").join(source), Command::new("hipcc"));
    hipcc.args(["-g", "-O2", "--offload-arch=gfx906", &format!("{FOLDER}/c/{source}.hip"), "-o"]);
    output_of(hipcc.arg(&program));
    program
}

fn time_to_exit(mut command: Command) -> Result<f64> {
    mean(1, || {
        let output = command.output()?;
        ensure!(output.status.success(), "the HIP program has failed: {output:?}");
        Ok(())
    })
}

pub(crate) fn checked(table: &mut Table) -> Result<()> {
    let (ours, program) = (installed()?, compiled("calls"));
    let contestants =
        [Some(ours.clone().checked()), Some(ours.clone()), baseline().map(Contestant::checked)];
    table.begin(&["Program", "`check`", "`check` / `run`", "`check` / the baseline's"]);
    for name in PROGRAMS {
        let mut times = [const { Vec::new() }; 3];
        for _ in 0..5 {
            for (contestant, times) in contestants.iter().flatten().zip(&mut times) {
                let mut command = contestant.command(&program);
                command.arg(name);
                times.push(time_to_exit(command)?);
            }
        }
        let [check, run, old] =
            times.map(|mut it| (!it.is_empty()).then(|| percentile(&mut it, 50)));
        let ratio = |other: Option<f64>| {
            check.zip(other).map_or("–".into(), |(it, other)| format!("{:.2}×", it / other))
        };
        table.row(&[name.into(), check.map(duration).unwrap_or_default(), ratio(run), ratio(old)]);
    }
    // HIP itself keeps a record of each launch in the null stream until the program waits.
    table.begin(&["Program", "`check`'s memory after a million launches", "`check` / `run`"]);
    for name in ["small launches", "small launches in two streams"] {
        let peak = |contestant: &Contestant| -> Result<f64> {
            Ok(output_of(contestant.command(&program).args([name, "50"])).trim().parse()?)
        };
        let [check, run] = [peak(&ours.clone().checked())?, peak(&ours)?];
        table.row(&[
            name.into(),
            format!("{:.0} MiB", check / 1024.0),
            format!("{:.2}×", check / run),
        ]);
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
    let (ours, program) = (installed()?, compiled("small"));
    let run = |contestant: &Contestant| time_to_exit(contestant.command(&program));
    let [new, old] = interleave_for(10, [&mut || run(&ours), &mut || run(&baseline)])?;
    table.compare("a small HIP program, start to exit", &new, "baseline", &old, TimeAtMost(1.0));

    let (mut new, mut old) = (ours.start(&EMPTY)?, baseline.start(&EMPTY)?);
    let elapsed = |partner: &mut Partner| Ok(time(partner)?.elapsed);
    let [new, old] = interleave_for(20, [&mut || elapsed(&mut new), &mut || elapsed(&mut old)])?;
    table.compare("an empty launch, to completion", &new, "baseline", &old, TimeAtMost(1.0));
    Ok(())
}
