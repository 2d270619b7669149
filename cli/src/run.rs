//! `offlane run`. Once the program has run, the command exits as it did, unless that would hide a
//! failure to write the trace.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use offlane_report::tell;
use offlane_trace::Session;

use crate::home::Home;
use crate::program::{Program, Unusable};
use crate::{cause, child, environment};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Give it the emulated GPU. This is implied if PROGRAM has AMDGPU code, or links HIP or HSA
    #[arg(long)]
    gpu: bool,
    /// Write every launch and transfer to FILE, as Chrome trace JSON for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Print a table of the kernels and transfers at exit
    #[arg(long)]
    report: bool,
    /// The program, and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let (name, arguments) = options.words.split_first().context("name a program to run")?;
    let mut program = Program::find(name)?;
    let mut command = Command::new(&program.path);
    command.arg0(name).args(arguments);
    // A Rust program has all that it needs, so the C libraries are missed only if nothing is offloaded.
    let home = Home::find();
    let all_folders = home.as_ref().ok().map(|home| environment::library_path(&home.folders(true)));
    program.resolve(all_folders.transpose()?);
    let with_gpu = options.gpu || program.needs_gpu();
    match &home {
        Ok(home) => _ = command.envs(environment::additions(home, with_gpu, Some(&program))?),
        Err(missing) if options.gpu => bail!("{missing:#}"),
        Err(_) => {}
    }
    let scratch = tempfile::Builder::new().prefix("offlane-").tempdir();
    let scratch = scratch.context("cannot make a temporary folder; check TMPDIR")?;
    let witness = std::path::absolute(scratch.path().join("offloaded"))?;
    command.env(offlane_settings::WITNESS, &witness);
    let recording = Recording::start(options, scratch.path())?;
    command.envs(recording.iter().map(|it| (offlane_settings::TRACE, it.session.trace_path())));

    let ended = child::supervise(&mut command).map_err(|error| Unusable(name.clone(), error));
    let recorded = recording.map_or(Ok(()), |recording| recording.finish(options.report));
    let status = ended?;
    if witness.exists() {
        // For an `offlane run` around this one.
        offlane_trace::note_offload();
    } else {
        tell(format_args!("nothing was offloaded: {}", cause::likely(&program, &home, with_gpu)));
    }
    drop(scratch);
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
        if self.is_kept { self.session.finish() } else { Ok(()) }
    }
}
