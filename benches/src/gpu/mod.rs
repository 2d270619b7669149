//! The emulated GPU against PoCL, Oclgrind, another build and itself, on the kernels in `kernels/`.
//!
//! A kernel's name on the command line selects its rows.

mod contest;
mod contestant;
pub(crate) mod counted;
pub(crate) mod memory;
pub(crate) mod programs;
pub(crate) mod tuning;
mod workloads;

use anyhow::Result;

use self::contest::Bound::{AtLeast, AtMost};
use self::contest::Summary::{Greatest, Least, Mean, MeanOfTiles};
use self::contest::{Contest, Ratio, medians};
pub(crate) use self::contestant::run_partner;
use self::contestant::{Contestant, Engine, baseline, without_findings};
use self::workloads::{LANES, WORKLOADS, Workload, chosen, find};
use crate::table::{Table, duration};

/// The models that are compared with gfx906.
const NEWER_MODELS: [&str; 3] = ["gfx942", "gfx1100", "gfx1201"];

pub(crate) fn against_pocl(table: &mut Table) -> Result<()> {
    let contestants = vec![
        ("PoCL", Contestant::of(Engine::Pocl)),
        ("Offlane", Contestant::ours()),
        ("With AVX2", Contestant::ours().with_avx2()),
    ];
    let ratios = vec![
        Ratio::new("Offlane / PoCL", [1, 0])
            .wanting(Mean, AtMost(1.2))
            .wanting(Greatest, AtMost(8.0)),
        Ratio::new("With AVX2 / PoCL", [2, 0]),
    ];
    Contest { contestants, ratios, runs: 7 }.hold(table, &chosen(&WORKLOADS))
}

pub(crate) fn on_newer_models(table: &mut Table) -> Result<()> {
    let models = ["gfx906"].into_iter().chain(NEWER_MODELS);
    let contestants = models.map(|model| (model, Contestant::ours().on(model))).collect();
    let titles = ["gfx942 / gfx906", "gfx1100 / gfx906", "gfx1201 / gfx906"];
    let ratio = |(title, index)| Ratio::new(title, [index, 0]).wanting(Mean, AtMost(1.3));
    let ratios = titles.into_iter().zip(1..).map(ratio).collect();
    Contest { contestants, ratios, runs: 5 }.hold(table, &chosen(&WORKLOADS))
}

pub(crate) fn checked(table: &mut Table) -> Result<()> {
    let mut contestants =
        vec![("`run`", Contestant::ours()), ("`check`", Contestant::ours().checked())];
    let mut ratios = vec![Ratio::new("`check` / `run`", [1, 0])];
    if let Some(baseline) = baseline() {
        contestants.push(("`check` with AVX2", Contestant::ours().checked().with_avx2()));
        contestants.push(("Baseline's `check`", baseline.checked()));
        let gain = Ratio::new("Baseline's / `check`", [3, 1]);
        ratios.push(gain.wanting(Mean, AtLeast(3.0)).wanting(MeanOfTiles, AtLeast(4.0)));
        ratios.push(Ratio::new("Baseline's / with AVX2", [3, 2]));
    }
    without_findings(|| Contest { contestants, ratios, runs: 3 }.hold(table, &chosen(&WORKLOADS)))
}

pub(crate) fn on_two_threads(table: &mut Table) -> Result<()> {
    let contestants =
        vec![("One thread", Contestant::ours()), ("Two", Contestant::ours().with_two_threads())];
    let ratios = vec![Ratio::new("One / two", [0, 1]).wanting(Mean, AtLeast(1.7))];
    // A single work-group has one thread.
    let mut workloads = chosen(&WORKLOADS);
    workloads.retain(|it| LANES.iter().all(|[single, _]| single.name != it.name));
    Contest { contestants, ratios, runs: 7 }.hold(table, &workloads)
}

pub(crate) fn with_one_lane(table: &mut Table) -> Result<()> {
    table.begin(&["Kernel", "Vectors", "One lane", "64 lanes", "One / 64", "Target"]);
    for pair in LANES {
        for (path, ours) in
            [("widest", Contestant::ours()), ("AVX2", Contestant::ours().with_avx2())]
        {
            let times = medians(&mut [ours.start(&pair[0])?, ours.start(&pair[1])?], 7)?;
            let ratio = times[0] / times[1];
            table.row(&[
                pair[0].name,
                path,
                &duration(times[0]),
                &duration(times[1]),
                &format!("{ratio:.2}×"),
                if 3.0 * ratio <= 1.0 { "≤ 0.33×: met" } else { "≤ 0.33×: missed" },
            ]);
        }
    }
    Ok(())
}

/// Few kernels, small sizes and one run, since Oclgrind takes seconds even so.
pub(crate) fn against_oclgrind(table: &mut Table) -> Result<()> {
    let sizes = [
        ("saxpy", 1 << 18),
        ("sgemm", 96),
        ("reduce", 1 << 16),
        ("histogram", 1 << 17),
        ("mandelbrot", 96),
        ("stencil", 256),
    ];
    let small = sizes.iter().map(|&(name, size)| Ok(Workload { size, ..find(name)? }));
    let workloads = chosen(&small.collect::<Result<Vec<_>>>()?);
    let contestants = vec![
        ("Oclgrind", Contestant::of(Engine::Oclgrind)),
        ("`run`", Contestant::ours()),
        ("Its `--data-races`", Contestant::of(Engine::Oclgrind).checked()),
        ("`check`", Contestant::ours().checked()),
    ];
    let plain = Ratio::new("Oclgrind / `run`", [0, 1]);
    let ratios = vec![
        plain.wanting(Mean, AtLeast(500.0)).wanting(Least, AtLeast(200.0)),
        Ratio::new("`--data-races` / `check`", [2, 3]).wanting(Least, AtLeast(30.0)),
    ];
    without_findings(|| Contest { contestants, ratios, runs: 1 }.hold(table, &workloads))
}
