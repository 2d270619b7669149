//! How much memory the emulator takes, with and without its checks.

use anyhow::Result;
use fastrand::Rng;
use offlane_tests::jobs::Argument;

use super::contestant::{Contestant, time, without_findings};
use super::workloads::{FOOTPRINT, WORKLOADS, Workload, chosen};
use crate::table::Table;

/// What the checks may take besides their share of each buffer, in MiB.
const FIXED: f64 = 4.0;

fn peak(contestant: Contestant, workload: &Workload) -> Result<f64> {
    let mut partner = contestant.with_two_threads().start(workload)?;
    (0..2).try_for_each(|_| time(&mut partner).map(drop))?;
    partner.peak_mebibytes()
}

pub(crate) fn with_the_grid(table: &mut Table) -> Result<()> {
    let small = peak(Contestant::ours(), &FOOTPRINT)?;
    let large = peak(Contestant::ours(), &Workload { size: 1 << 26, ..FOOTPRINT })?;
    table.absolute(
        "peak memory with 64 Ki work-items, and with 64 Mi",
        &format!("{small:.1} MiB, {large:.1} MiB"),
        "grows < 1 MiB",
        large < small + 1.0,
    );
    Ok(())
}

/// The buffers, and what a checked process needs beyond one that is not.
pub(crate) fn checked(table: &mut Table) -> Result<()> {
    let target = format!("≤ 3× and {FIXED} MiB");
    table.begin(&["Kernel", "Its buffers", "With what `check` adds", "Ratio", &target]);
    for workload in chosen(&WORKLOADS) {
        let bytes = |argument: &Argument| match argument {
            Argument::Input(bytes) | Argument::Output(bytes) => bytes.len(),
            _ => 0,
        };
        let arguments = (workload.work)(workload.size, &mut Rng::with_seed(1)).arguments;
        let touched = arguments.iter().map(bytes).sum::<usize>() as f64 / f64::from(1 << 20);
        // With smaller buffers, only the fixed overhead would be measured.
        if touched < 2.0 {
            continue;
        }
        without_findings(|| {
            let ours = Contestant::ours;
            let needed = touched + peak(ours().checked(), &workload)? - peak(ours(), &workload)?;
            table.row(&[
                workload.name,
                &format!("{touched:.1} MiB"),
                &format!("{needed:.1} MiB"),
                &format!("{:.2}×", needed / touched),
                if needed <= 3.0 * touched + FIXED { "met" } else { "missed" },
            ]);
            Ok(())
        })?;
    }
    Ok(())
}
