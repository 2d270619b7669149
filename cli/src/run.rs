//! `offlane run`, and the traces, counts and tables that it shares with `check`. The command exits
//! as the program did, unless that would hide a failure to write a result.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use offlane_report::{Output, OutputFile, tell};
use offlane_trace::Session;

use crate::child;
use crate::counts::Counting;
use crate::launch::{self, Launch};
use crate::result_file::Destination;

/// How long to wait for the processes that die with the program to close the trace.
const TRACE_CLOSE_TIME: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    program: launch::Options,
    #[command(flatten)]
    recording: RecordingOptions,
}

#[derive(clap::Args)]
pub(crate) struct RecordingOptions {
    /// Write every launch and transfer to FILE, as Chrome trace JSON for Perfetto; - is standard output
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write the lines, functions and branches that GPU code ran to FILE, as an lcov tracefile
    #[arg(long, value_name = "FILE")]
    coverage: Option<PathBuf>,
    /// Write each GPU line's instructions, lanes and memory traffic to FILE, in callgrind's format
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Print a table of the kernels and transfers at exit, and the mappings that are left
    #[arg(long)]
    report: bool,
}

/// All that a run is to record, once its files are known to be usable.
pub(crate) struct Recording<'a> {
    options: &'a RecordingOptions,
    trace: Option<Output>,
    counting: Counting,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let mut launch = Launch::prepare(&options.program)?;
    let (status, recorded) = options.recording.begin(&[])?.run(&mut launch)?;
    if !status.success() {
        launch.running.tell_of_unfinished();
    }
    launch.tell_of_what_was_not_offloaded();
    drop(launch);
    handle_write_error(recorded, status.success())?;
    Ok(child::end_like(status))
}

/// Handles a failure to write a result. It fails a run that `has_passed`. For any other run it is
/// only printed, and the run keeps its own status.
pub(crate) fn handle_write_error(written: Result<()>, has_passed: bool) -> Result<()> {
    match written {
        Err(error) if !has_passed => tell(format_args!("{error:#}")),
        written => written?,
    }
    Ok(())
}

impl Recording<'_> {
    /// Runs the program. Returns how it ended, and whether all that was recorded could be written.
    pub(crate) fn run(mut self, launch: &mut Launch) -> Result<(ExitStatus, Result<()>)> {
        self.counting.start(launch).context("cannot write to a temporary folder; check TMPDIR")?;
        let (status, traced) = self.options.run(launch, self.trace)?;
        Ok((status, traced.and(self.counting.finish())))
    }
}

impl RecordingOptions {
    fn trace_path(&self) -> Option<PathBuf> {
        self.trace.clone().or_else(offlane_settings::trace_file)
    }

    fn unwritable(&self) -> String {
        match self.trace_path() {
            Some(path) => format!("cannot write a trace to {path:?}"),
            None => "cannot write to a temporary folder; check TMPDIR".into(),
        }
    }

    /// Opens the files, none of which may be one of the `others`.
    pub(crate) fn begin(&self, others: &[&Option<Destination>]) -> Result<Recording<'_>> {
        let trace = Destination::open("a trace", self.trace_path().as_deref())?;
        let coverage = Destination::open("the coverage", self.coverage.as_deref())?;
        let profile = Destination::open("the profile", self.profile.as_deref())?;
        Destination::ensure_distinct(&[others, &[&trace, &coverage, &profile]].concat())?;
        let counting = Counting::begin(coverage, profile, self.report)?;
        Ok(Recording { options: self, trace: trace.map(|it| it.output), counting })
    }

    /// Runs the program. Returns how it ended, and whether the `trace` and the report could be written.
    fn run(&self, launch: &mut Launch, trace: Option<Output>) -> Result<(ExitStatus, Result<()>)> {
        if trace.is_none() && !self.report {
            return Ok((launch.run()?, Ok(())));
        }
        let session = self.start(launch, trace).with_context(|| self.unwritable());
        let (session, destination) = session?;
        launch.command.env(offlane_settings::TRACE, session.trace_path());
        launch.command.envs(self.report.then_some((offlane_settings::LIST_MAPPINGS, "1")));
        let ended = launch.run();
        let recorded = self.finish(&session, destination).context("cannot write the trace");
        Ok((ended?, recorded))
    }

    fn start(&self, launch: &Launch, trace: Option<Output>) -> io::Result<(Session, TraceTarget)> {
        // Processes share events through a file, even if the user wants none.
        let temporary = || OutputFile::at(&launch.scratch().join("trace.json"));
        let (file, destination) = match trace {
            Some(Output::File(file)) => (file, TraceTarget::File),
            Some(Output::Stream(stream)) => (temporary()?, TraceTarget::Stream(stream)),
            None => (temporary()?, TraceTarget::Nowhere),
        };
        let open = if self.trace.is_some() { Session::start_afresh } else { Session::join };
        Ok((open(file)?, destination))
    }

    fn finish(&self, session: &Session, destination: TraceTarget) -> io::Result<()> {
        if self.report {
            let summary = session.log().summarise(None, true)?;
            let _ = write!(io::stderr(), "{summary}");
        }
        match destination {
            TraceTarget::File => {
                if io::stderr().is_terminal() {
                    tell(format_args!("writing {}", session.trace_path().display()));
                }
                session.finish_within(TRACE_CLOSE_TIME)
            }
            TraceTarget::Stream(mut stream) => session.log().write_to(&mut stream),
            TraceTarget::Nowhere => Ok(()),
        }
    }
}

/// Where the trace goes. Without one, the events are only for the report.
enum TraceTarget {
    File,
    Stream(File),
    Nowhere,
}
