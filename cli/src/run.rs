//! `offlane run`. Once the program has run, the command exits as it did, unless that would hide a
//! failure to write the trace.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use offlane_report::tell;
use offlane_trace::Session;

use crate::child;
use crate::launch::{self, Launch};

/// How long the processes that die with the program may take to let go of the trace.
const STRAGGLERS: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    program: launch::Options,
    /// Write every launch and transfer to FILE, as Chrome trace JSON for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Print a table of the kernels and transfers at exit, and the mappings that are left
    #[arg(long)]
    report: bool,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let mut launch = Launch::prepare(&options.program)?;
    let recording = Recording::start(options, launch.scratch())?;
    let trace = recording.iter().map(|it| (offlane_settings::TRACE, it.session.trace_path()));
    launch
        .command
        .envs(trace)
        .envs(options.report.then_some((offlane_settings::LIST_MAPPINGS, "1")));

    let ended = launch.run();
    let recorded = recording.map_or(Ok(()), |recording| recording.finish(options.report));
    let status = ended?;
    launch.complaint().into_iter().for_each(tell);
    drop(launch);
    match recorded.context("cannot write the trace") {
        Err(error) if status.success() => return Err(error),
        Err(error) => tell(format_args!("{error:#}")),
        Ok(()) => {}
    }
    Ok(child::end_like(status))
}

struct Recording {
    session: Session,
    /// Otherwise it is only for the report.
    is_kept: bool,
}

impl Recording {
    fn start(options: &Options, scratch: &Path) -> Result<Option<Self>> {
        let (path, is_kept) = match options.trace.clone().or_else(offlane_settings::trace_file) {
            Some(path) => (path, true),
            None if options.report => (scratch.join("trace.json"), false),
            None => return Ok(None),
        };
        let open = if options.trace.is_some() { Session::start_afresh } else { Session::join };
        let session = open(&path).with_context(|| format!("cannot write a trace to {path:?}"))?;
        Ok(Some(Self { session, is_kept }))
    }

    fn finish(self, report: bool) -> io::Result<()> {
        if report {
            let summary = self.session.log().summarise(None, true)?;
            let _ = write!(io::stderr(), "{summary}");
        }
        if self.is_kept && io::stderr().is_terminal() {
            tell(format_args!("writing {}", self.session.trace_path().display()));
        }
        if self.is_kept { self.session.finish_within(STRAGGLERS) } else { Ok(()) }
    }
}
