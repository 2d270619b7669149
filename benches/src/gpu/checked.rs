//! The same kernels with all checks on. They are correct, so a finding fails the benchmark.

use anyhow::{Result, ensure};
use fastrand::Rng;
use offlane_report::findings::{Log, Policy};
use offlane_tests::build_folder;
use offlane_tests::jobs::Argument;

use super::{Contest, OFFLANE, find, start, time};
use crate::table::Table;
use crate::table::Target::SpeedAtLeast;

pub(super) const CHECKED: &str = "Offlane, checked";
pub(super) const WITH_RACES: &str = "Oclgrind --data-races";

/// What the checks may take besides their share of each buffer, in MiB.
const FIXED: f64 = 4.0;

pub(super) fn log_path() -> std::path::PathBuf {
    build_folder("check").join("findings")
}

fn without_findings(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let log = Log::create(&log_path(), Policy::default())?;
    work()?;
    ensure!(log.merge()?.is_empty(), "a correct kernel has a finding");
    Ok(())
}

pub(crate) fn against_oclgrind(table: &mut Table) -> Result<()> {
    let (ours, rival, target) = ((CHECKED, 1), (WITH_RACES, 1), SpeedAtLeast(30.0));
    let contest = Contest { ours, rival, size: 0, rounds: 2, each: target, mean: target };
    without_findings(|| contest.hold(table))
}

/// The buffers, and what a checked process needs beyond one that is not.
pub(crate) fn memory(table: &mut Table) -> Result<()> {
    for name in ["saxpy", "stencil", "spmv"] {
        let workload = find(name)?;
        let size = workload.sizes[1];
        let peak = |device| {
            let mut partner = start((device, 2), workload, size)?;
            time(&mut partner)?;
            partner.peak_mebibytes()
        };
        let bytes = |argument: &Argument| match argument {
            Argument::Input(bytes) | Argument::Output(bytes) => bytes.len(),
            Argument::Value(_) => 0,
        };
        let arguments = (workload.work)(size, &mut Rng::with_seed(1)).arguments;
        let touched = arguments.iter().map(bytes).sum::<usize>() as f64 / f64::from(1 << 20);
        without_findings(|| {
            let needed = touched + peak(CHECKED)? - peak(OFFLANE)?;
            table.absolute(
                &format!("checked memory for {name} {size}, which touches {touched:.1} MiB"),
                &format!("{needed:.1} MiB, {:.2}×", needed / touched),
                &format!("≤ 4× + {FIXED} MiB"),
                needed <= 4.0 * touched + FIXED,
            );
            Ok(())
        })?;
    }
    Ok(())
}
