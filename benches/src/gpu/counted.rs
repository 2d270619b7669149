//! What counting costs, for `--coverage` and `--profile`, and what the command costs without it.
//!
//! Each contestant gets the variables that the command would set. The command's own work, after the
//! program has ended, is not timed.

use std::fs;

use anyhow::{Result, ensure};
use offlane_report::records::Records;
use offlane_settings::{COUNTS, Counted, LAUNCHES, SEED};
use offlane_tests::build_folder;

use super::contest::Bound::AtMost;
use super::contest::Summary::{Greatest, Mean};
use super::contest::{Contest, Ratio};
use super::contestant::Contestant;
use super::workloads::{WORKLOADS, chosen};
use crate::table::Table;

pub(crate) fn cost(table: &mut Table) -> Result<()> {
    let folder = build_folder(&format!("counts-{}", std::process::id()));
    let [launches, coverage, profile] =
        ["launches", "coverage", "profile"].map(|name| Records::create(&folder.join(name)));
    let (run, coverage, profile) =
        (Contestant::ours().with(LAUNCHES, launches?.path()), coverage?, profile?);
    let counting = |records: &Records, wanted: Counted| {
        run.clone().with(COUNTS, wanted.setting(records.path()))
    };
    let contestants = vec![
        ("Without the command", Contestant::ours()),
        ("`run`", run.clone()),
        ("`--coverage`", counting(&coverage, Counted { coverage: true, profile: false })),
        ("`--profile`", counting(&profile, Counted { coverage: false, profile: true })),
        ("`--seed`", run.clone().with(SEED, "1")),
    ];
    let at_most = |title, index, limit| {
        Ratio::new(title, [index, 1]).wanting(Mean, AtMost(limit)).wanting(Greatest, AtMost(limit))
    };
    let ratios = vec![
        Ratio::new("`run` / without", [1, 0]),
        at_most("`--coverage` / `run`", 2, 1.3),
        at_most("`--profile` / `run`", 3, 3.0),
        Ratio::new("`--seed` / `run`", [4, 1]),
    ];
    Contest { contestants, ratios, runs: 5 }.hold(table, &chosen(&WORKLOADS))?;
    for records in [coverage, profile] {
        ensure!(!records.rows::<8>()?.is_empty(), "nothing was counted in {:?}", records.path());
    }
    Ok(fs::remove_dir_all(folder)?)
}
