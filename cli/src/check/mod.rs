//! `offlane check`. Each process prints its own findings as they happen. At the end, the command
//! prints the findings whose standard error went elsewhere, the counts and the verdict.

mod baseline;
mod json;
mod sarif;
mod summary;

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Error, Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use offlane_report::findings::{
    FAILED, Kind, Log, OmissionTally, Policy, Severity, Suppression, Tally,
};
use offlane_report::{Signal, tell};

use self::baseline::Baseline;
use self::json::Document;
use self::sarif::Sarif;
use crate::child;
use crate::launch::{self, Launch};
use crate::result_file::{Destination, ResultFile};
use crate::run::{Recording, RecordingOptions, handle_write_error};

/// These variables turn off the memory pools of OpenMP and HIP, which round sizes up and reuse
/// freed memory, and so hide bugs. A value that the user has set is left alone.
const NO_POOLS: [(&str, &str); 2] =
    [(offlane_settings::OPENMP_POOL_THRESHOLD, "0"), ("DEBUG_HIP_MEM_POOL_VMHEAP", "0")];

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
    /// Write the findings to FILE as SARIF 2.1.0, for code scanning and editors
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    #[command(flatten)]
    recording: RecordingOptions,
    /// Do not fail because nothing was offloaded
    #[arg(long)]
    allow_no_offload: bool,
    /// Leave out the findings that FILE names, in lines such as `race: my_kernel`
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
    /// Add a suppression to FILE for each finding, which hides no other finding
    #[arg(long, value_name = "FILE")]
    write_suppressions: Option<PathBuf>,
    /// Look for only these kinds of finding, such as out-of-bounds,race
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    only: Vec<Kind>,
    /// Do not look for these kinds of finding
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    skip: Vec<Kind>,
    /// Check only the kernels whose names have PATTERN as whole words, in which * is anything
    #[arg(long, value_name = "PATTERN", value_parser = NonEmptyStringValueParser::new())]
    kernels: Vec<String>,
}

/// The results of a checked run.
struct Outcome {
    status: ExitStatus,
    /// Whether all that was recorded could be written.
    recorded: Result<()>,
    policy: Policy,
    shown: Vec<Tally>,
    hidden: Vec<Tally>,
    omissions: Vec<OmissionTally>,
    has_offloaded: bool,
    /// If nothing was checked, the message that says so and why.
    nothing_checked: Option<String>,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    // The files are opened first, so that a bad path fails before the run, and an old file cannot
    // be mistaken for this run's.
    let json = Destination::open("the findings", options.json.as_deref())?;
    let sarif = Destination::open("the findings", options.sarif.as_deref())?;
    let baseline = Destination::open("suppressions", options.write_suppressions.as_deref())?;
    let recording = options.recording.begin(&[&json, &sarif, &baseline])?;
    let (json, sarif) = (ResultFile::begin(json)?, ResultFile::begin(sarif)?);
    let baseline = baseline.map(Baseline::open).transpose()?;

    let Outcome {
        status,
        recorded,
        policy,
        shown,
        hidden,
        omissions,
        has_offloaded,
        nothing_checked,
    } = check(options, recording)?;
    summary::summarise(&shown, &hidden, &policy);
    omissions.iter().for_each(tell);
    match &nothing_checked {
        None => {}
        Some(message) if options.allow_no_offload => tell(message),
        Some(message) => tell(format_args!("{message}\n  --allow-no-offload accepts that")),
    }
    let is_unchecked = nothing_checked.is_some() && !options.allow_no_offload
        || options.strict && omissions.iter().any(|it| !it.omission.is_partial());
    let has_failed =
        shown.iter().any(|it| policy.fails(&it.finding)) || is_unchecked && status.success();
    let written = [
        Some(recorded),
        json.map(|it| it.finish(Document::new(&shown, &omissions, has_offloaded, &policy))),
        sarif.map(|it| it.finish(Sarif::new(&shown, &omissions, nothing_checked.as_deref()))),
        baseline.map(|it| it.add(&shown)),
    ];
    for result in written.into_iter().flatten() {
        handle_write_error(result, status.success() && !has_failed)?;
    }
    Ok(if has_failed { FAILED.into() } else { child::end_like(status) })
}

impl Options {
    fn policy(&self) -> Result<Policy> {
        let is_skipped =
            |it: &Kind| self.skip.contains(it) || !self.only.is_empty() && !self.only.contains(it);
        let skipped = Vec::from_iter(Kind::ALL.iter().copied().filter(is_skipped));
        ensure!(
            skipped != Kind::ALL,
            "--only and --skip leave nothing to check; use `offlane run`"
        );
        let mut suppressions = Vec::new();
        for path in &self.suppressions {
            suppressions.extend(Suppression::read_all(path).map_err(Error::msg)?);
        }
        Ok(Policy { strict: self.strict, suppressions, skipped, kernels: self.kernels.clone() })
    }
}

/// Runs the program, and reads what its processes have logged.
fn check(options: &Options, recording: Recording<'_>) -> Result<Outcome> {
    let policy = options.policy()?;
    let mut launch = Launch::prepare(&options.program)?;
    let log = Log::create(&launch.scratch().join("findings"), policy.clone());
    let log = log.context("cannot write to a temporary folder; check TMPDIR")?;
    let no_pools = NO_POOLS.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
    launch.command.envs(no_pools).env(offlane_settings::FINDINGS, log.path());

    let (status, recorded) = recording.run(&mut launch)?;
    let lost = "cannot read the findings back; did the program empty TMPDIR?";
    let (shown, hidden): (Vec<_>, _) =
        log.merge().context(lost)?.into_iter().partition(|it| it.suppressed_by.is_none());
    // After an error, death by a signal is not reported separately, since GPU runtimes abort on a
    // fault.
    let has_error = shown.iter().any(|it| it.finding.kind.severity() == Severity::Error);
    if let Some(signal) = status.signal().filter(|_| !has_error) {
        let words = [launch.command.get_program()].into_iter().chain(launch.command.get_args());
        let words = Vec::from_iter(words.map(|it| it.to_string_lossy().into()));
        let reason = format!("the rest of the run, which {} ended", Signal::new(signal));
        log.unchecked(&words, &reason).context(lost)?;
    }
    for bypass in launch.bypasses() {
        log.unchecked(&bypass.command, &bypass.reason).context(lost)?;
    }
    let (omissions, nothing_checked) =
        (log.omissions().context(lost)?, launch.no_offload_message());
    let has_offloaded = nothing_checked.is_none();
    let nothing_checked = nothing_checked.or_else(|| {
        let patterns = Some(&policy.kernels).filter(|it| !it.is_empty() && !log.has_selected())?;
        Some(format!(
            "nothing was checked: no kernel that ran matches --kernels {patterns:?}; \
             --report lists their names"
        ))
    });
    Ok(Outcome {
        status,
        recorded,
        policy,
        shown,
        hidden,
        omissions,
        has_offloaded,
        nothing_checked,
    })
}
