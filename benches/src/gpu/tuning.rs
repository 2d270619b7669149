//! The best CPU time of chosen kernels, which holds even on a busy machine.

use anyhow::{Context, Result};
use clap::Parser;

use super::contestant::{
    BASELINE, Contestant, Engine, baseline, code_object, time, without_findings,
};
use super::workloads::{WORKLOADS, Workload, find};

/// Makes this program print those times, in place of its tables.
pub(crate) const FLAG: &str = "--kernels";

/// Prints the best CPU time of each kernel on one thread, and its ratio to each rival's
#[derive(Parser)]
#[command(name = FLAG)]
struct Options {
    /// The GPU to compile for and to emulate
    #[arg(long, default_value = "gfx906")]
    arch: String,
    /// How often each kernel runs
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Turn the checks on
    #[arg(long)]
    check: bool,
    /// Time PoCL too
    #[arg(long)]
    pocl: bool,
    /// Time the `offlane` command that OFFLANE_BENCH_BASELINE names too
    #[arg(long)]
    baseline: bool,
    /// Only print the path of each kernel's code object
    #[arg(long)]
    objects: bool,
    /// The kernels; all of them by default
    #[arg(value_parser = find)]
    kernels: Vec<Workload>,
}

/// `words` begin with the [`FLAG`].
pub(crate) fn run(words: &[String]) -> Result<()> {
    let options = Options::parse_from(words);
    let workloads = if options.kernels.is_empty() { &WORKLOADS[..] } else { &options.kernels };
    if options.objects {
        for workload in workloads {
            println!("{}", code_object(workload, &options.arch)?.display());
        }
        return Ok(());
    }
    let chosen = |it: Contestant| Contestant { is_checked: options.check, ..it.on(&options.arch) };
    let mut rivals = Vec::from_iter(options.pocl.then(|| ("PoCL", Contestant::of(Engine::Pocl))));
    if options.baseline {
        let baseline = baseline().with_context(|| format!("set {BASELINE} to a command"))?;
        rivals.push(("baseline", chosen(baseline)));
    }
    let best = |contestant: &Contestant, workload| {
        let mut partner = contestant.start(workload)?;
        let mut least = |best: f64, _| anyhow::Ok(best.min(time(&mut partner)?.cpu / 1e6));
        (0..options.runs).try_fold(f64::INFINITY, &mut least)
    };
    let print = |name: &str, times: &[f64]| {
        print!("{name:14} {:9.3} ms", times[0]);
        for ((rival, _), time) in rivals.iter().zip(&times[1..]) {
            print!("   {rival} {time:9.3} ms, ours {:6.2}× that", times[0] / time);
        }
        println!();
    };
    without_findings(|| {
        let (ours, mut means) = (chosen(Contestant::ours()), vec![1.0; 1 + rivals.len()]);
        for workload in workloads {
            let contestants = [&ours].into_iter().chain(rivals.iter().map(|it| &it.1));
            let times = contestants.map(|it| best(it, workload)).collect::<Result<Vec<_>>>()?;
            print(workload.name, &times);
            for (mean, time) in means.iter_mut().zip(times) {
                *mean *= time.powf(1.0 / workloads.len() as f64);
            }
        }
        print("geometric mean", &means);
        Ok(())
    })
}
