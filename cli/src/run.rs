//! `offlane run`, and the traces and tables that `check` has too. Once the program has run, the command
//! exits as it did, unless that would hide a failure to write the trace.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use offlane_report::{Output, OutputFile, tell};
use offlane_trace::Session;

use crate::child;
use crate::launch::{self, Launch};

/// How long the processes that die with the program may take to let go of the trace.
const STRAGGLERS: Duration = Duration::from_millis(500);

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
    /// Print a table of the kernels and transfers at exit, and the mappings that are left
    #[arg(long)]
    report: bool,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let mut launch = Launch::prepare(&options.program)?;
    let trace = options.recording.open_trace()?;
    let (status, recorded) = options.recording.run(&mut launch, trace)?;
    launch.tell_of_what_was_not_offloaded();
    drop(launch);
    settle(recorded, status.success())?;
    Ok(child::end_like(status))
}

/// A failure to write a result fails a run that `has_passed`. Any other run keeps its own status.
pub(crate) fn settle(written: Result<()>, has_passed: bool) -> Result<()> {
    match written {
        Err(error) if !has_passed => tell(format_args!("{error:#}")),
        written => written?,
    }
    Ok(())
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

    /// Where the trace goes, if one is wanted. Nothing is changed yet.
    pub(crate) fn open_trace(&self) -> Result<Option<Output>> {
        self.trace_path().map(|it| Output::open(&it)).transpose().with_context(|| self.unwritable())
    }

    /// Runs the program. Returns how it ended, and whether the `trace` and the report could be written.
    pub(crate) fn run(
        &self,
        launch: &mut Launch,
        trace: Option<Output>,
    ) -> Result<(ExitStatus, Result<()>)> {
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

    fn start(&self, launch: &Launch, trace: Option<Output>) -> io::Result<(Session, Destination)> {
        // Processes share events through a file, even if the user wants none.
        let temporary = || OutputFile::at(&launch.scratch().join("trace.json"));
        let (file, destination) = match trace {
            Some(Output::File(file)) => (file, Destination::File),
            Some(Output::Stream(stream)) => (temporary()?, Destination::Stream(stream)),
            None => (temporary()?, Destination::Nowhere),
        };
        let open = if self.trace.is_some() { Session::start_afresh } else { Session::join };
        Ok((open(file)?, destination))
    }

    fn finish(&self, session: &Session, destination: Destination) -> io::Result<()> {
        if self.report {
            let summary = session.log().summarise(None, true)?;
            let _ = write!(io::stderr(), "{summary}");
        }
        match destination {
            Destination::File => {
                if io::stderr().is_terminal() {
                    tell(format_args!("writing {}", session.trace_path().display()));
                }
                session.finish_within(STRAGGLERS)
            }
            Destination::Stream(mut stream) => session.log().write_to(&mut stream),
            Destination::Nowhere => Ok(()),
        }
    }
}

/// Where the trace goes. Without one, the events are only for the report.
enum Destination {
    File,
    Stream(File),
    Nowhere,
}
