//! The emulated GPU against Oclgrind, PoCL and itself, on the kernels in `kernels/`.
//!
//! Each contestant is a partner, since its threads are set for a whole process. It times a kernel
//! from launch to completion, and checks every result. A kernel's name on the command line selects
//! its rows.

pub(crate) mod checked;
mod workloads;

use std::io::Read;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use offlane_tests::build_folder;
use offlane_tests::code_objects::{Build, compiled};
use offlane_tests::jobs::{Gpu, Job, OpenCl};

use self::workloads::{FOOTPRINT, RATED, WORKLOADS, Work, Workload};
use crate::measure::{Batch, Samples, interleave_for};
use crate::partner::{Partner, obey};
use crate::table::Table;
use crate::table::Target::{self, SpeedAtLeast, TimeAtMost};

/// Makes this program run kernels by themselves, for a profiler to watch.
pub(crate) const ALONE: &str = "--kernels";

const OFFLANE: &str = "Offlane";

/// What runs the kernel, and on how many threads.
type Contestant = (&'static str, usize);

struct Contest {
    ours: Contestant,
    rival: Contestant,
    /// Which of a workload's sizes.
    size: usize,
    rounds: usize,
    each: Target,
    mean: Target,
}

pub(crate) fn against_oclgrind(table: &mut Table) -> Result<()> {
    // Few rounds, as each run of Oclgrind takes seconds.
    let (each, mean) = (SpeedAtLeast(200.0), SpeedAtLeast(500.0));
    Contest { ours: (OFFLANE, 1), rival: ("Oclgrind", 1), size: 0, rounds: 2, each, mean }
        .hold(table)
}

pub(crate) fn against_pocl(table: &mut Table) -> Result<()> {
    let (each, mean) = (Target::None, TimeAtMost(3.0));
    Contest { ours: (OFFLANE, 1), rival: ("PoCL", 1), size: 1, rounds: 10, each, mean }.hold(table)
}

pub(crate) fn on_two_threads(table: &mut Table) -> Result<()> {
    let (each, mean) = (SpeedAtLeast(1.7), SpeedAtLeast(1.7));
    Contest { ours: (OFFLANE, 2), rival: (OFFLANE, 1), size: 1, rounds: 10, each, mean }.hold(table)
}

pub(crate) fn memory(table: &mut Table) -> Result<()> {
    let [small, large] = FOOTPRINT.sizes.map(|size| {
        let mut partner = start((OFFLANE, 2), &FOOTPRINT, size)?;
        time(&mut partner)?;
        let status = fs::read_to_string(format!("/proc/{}/status", partner.id()))?;
        let peak = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1);
        anyhow::Ok(peak.context("the kernel keeps no peak")?.parse::<f64>()? / 1024.0)
    });
    let (small, large) = (small?, large?);
    let work = "peak memory with 64 Ki work-items, and with 64 Mi";
    table.absolute(
        work,
        &format!("{small:.1} MiB, {large:.1} MiB"),
        "grows < 1 MiB",
        large < small + 1.0,
    );
    Ok(())
}

impl Contest {
    fn hold(&self, table: &mut Table) -> Result<()> {
        let is_named = |workload: &Workload| env::args().any(|word| word == workload.name);
        let wants_all = !WORKLOADS.iter().any(is_named);
        let threads = if self.ours.1 == 1 { "one thread" } else { "two threads" };
        let rival = if self.rival.0 == OFFLANE { "one thread" } else { self.rival.0 };
        let mut results = Vec::new();
        for (index, workload) in
            WORKLOADS.iter().enumerate().filter(|(_, it)| wants_all || is_named(it))
        {
            let size = workload.sizes[self.size];
            let (mut ours, mut theirs) =
                (start(self.ours, workload, size)?, start(self.rival, workload, size)?);
            let [ours, theirs] =
                interleave_for(self.rounds, [&mut || time(&mut ours), &mut || time(&mut theirs)])?;
            let (target, note) =
                if index < RATED { (self.each, "") } else { (Target::None, "extra: ") };
            table.compare(
                &format!("{note}{} {size}, {threads}", workload.name),
                &ours,
                rival,
                &theirs,
                target,
            );
            results.push([ours, theirs]);
            if index + 1 == RATED && results.len() == RATED {
                let [ours, theirs] =
                    [0, 1].map(|side| Samples::geometric_mean(results.iter().map(|it| &it[side])));
                table.compare("geometric mean of those six", &ours, rival, &theirs, self.mean);
            }
        }
        Ok(())
    }
}

fn start((device, threads): Contestant, workload: &Workload, size: usize) -> Result<Partner> {
    let mut command = Partner::command(&["gpu", device, workload.name, &size.to_string()])?;
    let variables = ["OFFLANE_GPU_THREADS", "POCL_MAX_PTHREAD_COUNT", "OCLGRIND_NUM_THREADS"];
    command.envs(variables.map(|variable| (variable, threads.to_string())));
    match device {
        checked::CHECKED => _ = command.env(offlane_settings::FINDINGS, checked::log_path()),
        checked::WITH_RACES => _ = command.env("OCLGRIND_DATA_RACES", "1"),
        _ => {}
    }
    Partner::spawn(command.env("POCL_CACHE_DIR", build_folder("pocl")))
}

fn time(partner: &mut Partner) -> Result<f64> {
    let mut time = [0; 8];
    partner.tell(1)?;
    partner.pipes()?.0.read_exact(&mut time).context("a contestant has given up")?;
    Ok(f64::from_ne_bytes(time))
}

/// The partner's side.
pub(crate) fn play(device: &str, name: &str, size: usize) -> Result<()> {
    with_runs(device, find(name)?, size, |run| {
        obey(|_| Ok(rustix::io::write(std::io::stdout(), &run()?.to_ne_bytes()).map(drop)?))
    })
}

/// Runs each of the kernels `names`, or every one, on the emulator for a second, in this process.
pub(crate) fn alone(names: &[String]) -> Result<()> {
    let named = names.iter().map(|name| find(name)).collect::<Result<Vec<_>>>()?;
    for workload in if named.is_empty() { WORKLOADS.iter().collect() } else { named } {
        let (name, size) = (workload.name, workload.sizes[1]);
        with_runs(OFFLANE, workload, size, |run| {
            let mut times = Vec::new();
            while times.iter().sum::<f64>() < 1e3 {
                times.push(run()? / 1e6);
            }
            times.sort_by(f64::total_cmp);
            let (best, median) = (times[0], times[times.len() / 2]);
            println!("{name:10} {size:8}: best {best:8.3} ms, median {median:8.3} ms");
            Ok(())
        })?;
    }
    Ok(())
}

fn find(name: &str) -> Result<&'static Workload> {
    let names = WORKLOADS.map(|it| it.name);
    let found = WORKLOADS.iter().chain([&FOOTPRINT]).find(|it| it.name == name);
    found.with_context(|| format!("there is no kernel `{name}`, only {names:?}"))
}

/// Gives `work` a batch that runs the kernel once on `device`, and checks its result.
fn with_runs(
    device: &str,
    &Workload { name, work: make, .. }: &Workload,
    size: usize,
    work: impl FnOnce(Batch<'_>) -> Result<()>,
) -> Result<()> {
    let Work { grid, arguments, expected } = make(size, &mut Rng::with_seed(1));
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("kernels/{name}.cl"));
    let program = match device {
        "PoCL" => OpenCl::pocl()?.build(&fs::read_to_string(path)?, "")?,
        "Oclgrind" | checked::WITH_RACES => {
            OpenCl::oclgrind()?.build(&fs::read_to_string(path)?, "")?
        }
        _ => Gpu::open("gfx906")?.load(&compiled(&Build::new(path).clang("clang-15")))?,
    };
    let job = Job::new(name, grid, arguments);
    let mut prepared = program.prepare(&job)?;
    work(&mut || {
        let time = prepared.run()?.as_nanos() as f64;
        ensure!(expected.matches(&prepared.outputs()?[0]), "{device} gets {name} wrong");
        Ok(time)
    })
}
