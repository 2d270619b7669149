//! `offlane check`. Each process shows its own findings as they happen; the command adds those whose
//! standard error went elsewhere, the counts and the verdict.

mod json;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Error, Result};
use offlane_report::findings::{FAILED, Log, Policy, Severity, Suppression, Tally};
use offlane_report::{Signal, tell};

use crate::child;
use crate::launch::{self, Launch};

/// A client's own pool rounds sizes up and reuses what was freed. A user's value is left alone.
const NO_POOLS: [(&str, &str); 1] = [("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "0")];

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    program: launch::Options,
    /// Fail on warnings too, and if a process or a kernel went unchecked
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
    let lost = "cannot read the findings back; did the program empty TMPDIR?";
    let (shown, hidden): (Vec<_>, _) =
        log.merge().context(lost)?.into_iter().partition(|it| it.suppressed_by.is_none());
    // After an error the signal is no news, since clients abort on a fault.
    let has_error = shown.iter().any(|it| it.finding.kind.severity() == Severity::Error);
    if let Some(signal) = status.signal().filter(|_| !has_error) {
        let words = [launch.command.get_program()].into_iter().chain(launch.command.get_args());
        let words = Vec::from_iter(words.map(|it| it.to_string_lossy().into()));
        let reason = format!("the rest of the run, which {} ended", Signal::new(signal));
        log.unchecked(&words, &reason).context(lost)?;
    }
    let (omissions, complaint) = (log.omissions().context(lost)?, launch.complaint());
    drop(launch);
    omissions.iter().for_each(tell);
    match &complaint {
        None => summarise(&shown, &hidden, log.policy()),
        Some(complaint) if options.allow_no_offload => tell(complaint),
        Some(complaint) => tell(format_args!("{complaint}\n  --allow-no-offload accepts that")),
    }
    let is_unchecked = complaint.is_some() && !options.allow_no_offload
        || options.strict && omissions.iter().any(|it| !it.omission.is_partial());
    let has_failed =
        shown.iter().any(|it| log.policy().fails(&it.finding)) || is_unchecked && status.success();
    for (file, path) in json.into_iter().zip(&options.json) {
        let written = json::write(file, &shown, &omissions, complaint.is_none());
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
        summary += &format!("\n  {}{}", tally.finding.headline(), times(tally.count));
    }
    let mut counts = vec![0; policy.suppressions.len()];
    hidden.iter().filter_map(|it| it.suppressed_by).for_each(|index| counts[index] += 1);
    for (Suppression { origin, .. }, count) in policy.suppressions.iter().zip(counts) {
        if count > 0 {
            summary += &format!("\n  {count} suppressed by {origin}");
        }
    }
    tell(summary);
}

fn times(count: u64) -> String {
    if count > 1 { format!(", {count} times") } else { String::new() }
}
