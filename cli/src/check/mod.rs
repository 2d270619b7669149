//! `offlane check`. Each process shows its own findings as they happen; the command adds those whose
//! standard error went elsewhere, the counts and the verdict.

mod json;
mod json_file;

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Error, Result, bail};
use offlane_report::findings::{FAILED, Log, OmissionTally, Policy, Severity, Suppression, Tally};
use offlane_report::{Output, Signal, tell};

use self::json::Document;
use self::json_file::JsonFile;
use crate::child;
use crate::launch::{self, Launch};
use crate::run::{RecordingOptions, settle};

/// A client's own pool rounds sizes up and reuses what was freed. A user's value is left alone.
const NO_POOLS: [(&str, &str); 2] =
    [("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "0"), ("DEBUG_HIP_MEM_POOL_VMHEAP", "0")];

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    program: launch::Options,
    /// Fail on warnings too, and if a process or a kernel went unchecked
    #[arg(long)]
    strict: bool,
    /// Write the findings to FILE as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    recording: RecordingOptions,
    /// Do not fail because nothing was offloaded
    #[arg(long)]
    allow_no_offload: bool,
    /// Leave out the findings that FILE names, in lines such as `race: my_kernel`
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
}

/// What a run has shown.
struct Outcome {
    status: ExitStatus,
    /// Whether the trace and the report could be written.
    recorded: Result<()>,
    policy: Policy,
    shown: Vec<Tally>,
    hidden: Vec<Tally>,
    omissions: Vec<OmissionTally>,
    /// That nothing was offloaded, and why.
    complaint: Option<String>,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    // First, so that a bad path costs no run and an old file cannot pass for this run's.
    let unwritable =
        || format!("cannot write the findings to {:?}", options.json.clone().unwrap_or_default());
    let json = options.json.as_deref().map(Output::open).transpose().with_context(unwritable)?;
    let trace = options.recording.open_trace()?;
    if json.as_ref().zip(trace.as_ref()).is_some_and(|(json, trace)| json.collides_with(trace)) {
        bail!("{}: the trace goes there too; give each a file of its own", unwritable());
    }
    let json = json.map(JsonFile::begin).transpose().with_context(unwritable)?;

    let Outcome { status, recorded, policy, shown, hidden, omissions, complaint } =
        check(options, trace)?;
    summarise(&shown, &hidden, &policy);
    omissions.iter().for_each(tell);
    match &complaint {
        None => {}
        Some(complaint) if options.allow_no_offload => tell(complaint),
        Some(complaint) => tell(format_args!("{complaint}\n  --allow-no-offload accepts that")),
    }
    let is_unchecked = complaint.is_some() && !options.allow_no_offload
        || options.strict && omissions.iter().any(|it| !it.omission.is_partial());
    let has_failed =
        shown.iter().any(|it| policy.fails(&it.finding)) || is_unchecked && status.success();
    let results = || Document::new(&shown, &omissions, complaint.is_none());
    let written = json.map_or(Ok(()), |it| it.finish(results())).with_context(unwritable);
    for result in [recorded, written] {
        settle(result, status.success() && !has_failed)?;
    }
    Ok(if has_failed { FAILED.into() } else { child::end_like(status) })
}

/// Runs the program, and reads what its processes have logged.
fn check(options: &Options, trace: Option<Output>) -> Result<Outcome> {
    let mut policy = Policy { strict: options.strict, suppressions: Vec::new() };
    for path in &options.suppressions {
        policy.suppressions.extend(Suppression::read_all(path).map_err(Error::msg)?);
    }
    let mut launch = Launch::prepare(&options.program)?;
    let log = Log::create(&launch.scratch().join("findings"), policy.clone());
    let log = log.context("cannot write to a temporary folder; check TMPDIR")?;
    let no_pools = NO_POOLS.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
    launch.command.envs(no_pools).env(offlane_settings::FINDINGS, log.path());

    let (status, recorded) = options.recording.run(&mut launch, trace)?;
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
    for escape in launch.escapes() {
        log.unchecked(&escape.command, &escape.reason).context(lost)?;
    }
    let (omissions, complaint) = (log.omissions().context(lost)?, launch.complaint());
    Ok(Outcome { status, recorded, policy, shown, hidden, omissions, complaint })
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
