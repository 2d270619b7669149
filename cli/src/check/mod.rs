//! `offlane check`. Each process shows its own findings as they happen; the command adds those whose
//! standard error went elsewhere, the counts and the verdict.

mod json;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Error, Result};
use offlane_report::findings::{FAILED, Log, Policy, Severity, Suppression, Tally};
use offlane_report::tell;

use crate::child;
use crate::launch::{self, Launch};

/// A client's own pool rounds sizes up and reuses what was freed. A user's value is left alone.
const NO_POOLS: [(&str, &str); 1] = [("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "0")];

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    program: launch::Options,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Write the findings to FILE as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// List the OpenMP mappings that are left at exit
    #[arg(long)]
    report: bool,
    /// Do not fail because nothing was offloaded
    #[arg(long)]
    allow_no_offload: bool,
    /// Leave out the findings that FILE names, in lines such as `race: my_kernel`
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let mut policy = Policy { strict: options.strict, suppressions: Vec::new() };
    for path in &options.suppressions {
        policy.suppressions.extend(Suppression::read_all(path).map_err(Error::msg)?);
    }
    let mut launch = Launch::prepare(&options.program)?;
    let log = Log::create(&launch.scratch().join("findings"), policy);
    let log = log.context("cannot write to a temporary folder; check TMPDIR")?;
    // Now, so that a bad path costs no run and an old file cannot pass for this run's.
    let unwritable = |path| move || format!("cannot write the findings to {path:?}");
    let json = options.json.as_ref().map(|path| File::create(path).with_context(unwritable(path)));
    let json = json.transpose()?;
    let no_pools = NO_POOLS.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
    launch.command.envs(no_pools).env(offlane_settings::FINDINGS, log.path());
    launch.command.envs(options.report.then_some((offlane_settings::LIST_MAPPINGS, "1")));

    let status = launch.run()?;
    let (tallies, unchecked, complaint) = (log.merge(), log.unchecked(), launch.complaint());
    drop(launch);
    let tallies =
        tallies.context("cannot read the findings back; did the program empty TMPDIR?")?;
    let (shown, hidden): (Vec<_>, _) =
        tallies.into_iter().partition(|it| it.suppressed_by.is_none());
    let unchecked = unchecked.unwrap_or_default();
    for (reason, count) in &unchecked {
        tell(format_args!("unchecked: {reason}{}", times(*count)));
    }
    match &complaint {
        None => summarise(&shown, &hidden, log.policy()),
        Some(complaint) if options.allow_no_offload => tell(complaint),
        Some(complaint) => tell(format_args!("{complaint}\n  --allow-no-offload accepts that")),
    }
    let has_failed = shown.iter().any(|it| log.policy().fails(&it.finding))
        || complaint.is_some() && !options.allow_no_offload && status.success();
    for (file, path) in json.into_iter().zip(&options.json) {
        let written = json::write(file, &shown, &unchecked, complaint.is_none());
        match written.with_context(unwritable(path)) {
            Err(error) if status.success() && !has_failed => return Err(error),
            Err(error) => tell(format_args!("{error:#}")),
            Ok(()) => {}
        }
    }
    Ok(if has_failed { FAILED.into() } else { child::end_like(status) })
}

/// Says nothing about a clean run.
fn summarise(shown: &[Tally], hidden: &[Tally], policy: &Policy) {
    for tally in shown.iter().filter(|it| !it.was_shown) {
        let _ = writeln!(io::stderr(), "{}\n", tally.finding);
    }
    if shown.is_empty() && hidden.is_empty() {
        return;
    }
    let count = |severity| {
        let count = shown.iter().filter(|it| it.finding.kind.severity() == severity).count();
        format!("{count} {severity}{}", if count == 1 { "" } else { "s" })
    };
    let mut summary = format!("{} and {}", count(Severity::Error), count(Severity::Warning));
    for tally in shown {
        summary += &format!("\n  {}{}", tally.headline(), times(tally.count));
    }
    for (index, Suppression { origin, .. }) in policy.suppressions.iter().enumerate() {
        match hidden.iter().filter(|it| it.suppressed_by == Some(index)).count() {
            0 => {}
            count => summary += &format!("\n  {count} suppressed by {origin}"),
        }
    }
    tell(summary);
}

fn times(count: u64) -> String {
    if count > 1 { format!(", {count} times") } else { String::new() }
}
