//! Starting a program with our libraries in place, and learning whether it has offloaded anything.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail};
use offlane_report::records::Records;
use offlane_report::tell;
use tempfile::TempDir;

use crate::environment::Gpu;
use crate::home::Home;
use crate::notes::{Bypass, Notes};
use crate::program::{Program, Unusable};
use crate::running::Running;
use crate::{cause, child, environment};

/// The options that `run` and `check` share.
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    #[command(flatten)]
    gpu: Gpu,
    /// Shuffle the GPU's queues, work-groups and waves as hardware may. The same N repeats the schedule
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The program, and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

pub(crate) struct Launch {
    pub(crate) command: Command,
    name: OsString,
    program: Program,
    home: Result<Home>,
    gpu: Gpu,
    scratch: TempDir,
    marker: PathBuf,
    notes: Notes,
    pub(crate) running: Running,
}

impl Launch {
    pub(crate) fn prepare(options: &Options) -> Result<Self> {
        let (name, arguments) = options.words.split_first().context("name a program to run")?;
        let program = Program::find(name)?;
        let mut command = Command::new(&program.path);
        command.arg0(name).args(arguments);
        // A Rust program needs none of the C libraries, so their absence is reported only if
        // nothing is offloaded.
        let home = Home::find();
        let gpu = options.gpu.implied_if(program.needs_gpu());
        match &home {
            Ok(home) => _ = command.envs(environment::additions(home, gpu)?),
            Err(missing) if options.gpu.is_wanted() => bail!("{missing:#}"),
            Err(_) => {}
        }
        let scratch = tempfile::Builder::new().prefix("offlane-").tempdir();
        let scratch = scratch.context("cannot make a temporary folder; check TMPDIR")?;
        let marker = std::path::absolute(scratch.path().join("offloaded"))?;
        let notes = Notes::create(marker.with_file_name("notes"));
        let both =
            notes.and_then(|it| Ok((it, Records::create(&marker.with_file_name("launches"))?)));
        let (notes, launches) = both.context("cannot write to a temporary folder; check TMPDIR")?;
        command.env(offlane_settings::LAUNCHES, launches.path());
        command.envs(options.seed.map(|seed| (offlane_settings::SEED, seed.to_string())));
        command
            .env(offlane_settings::OFFLOAD_MARKER, &marker)
            .env(offlane_audit::NOTES, notes.path());
        let (name, running) = (name.clone(), Running::new(launches));
        Ok(Self { command, name, program, home, gpu, scratch, marker, notes, running })
    }

    /// A temporary folder, which is removed when this is dropped.
    pub(crate) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub(crate) fn run(&mut self) -> Result<ExitStatus, Unusable> {
        let ended = child::supervise(&mut self.command, &mut self.running);
        self.notes.collect();
        if self.marker.exists() {
            // Tells an outer `offlane`, if this one runs under another.
            offlane_trace::note_offload();
        }
        ended.map_err(|error| Unusable(self.name.clone(), error))
    }

    /// After the run: the processes whose kernels ran on something other than our runtimes.
    pub(crate) fn bypasses(&self) -> Vec<Bypass> {
        self.notes.bypasses()
    }

    /// After the run: says that nothing was offloaded, or else which processes bypassed our
    /// runtimes.
    pub(crate) fn tell_of_what_was_not_offloaded(&self) {
        match self.no_offload_message() {
            Some(message) => tell(message),
            None => self.bypasses().iter().for_each(tell),
        }
    }

    /// After the run: if nothing was offloaded, the message that says so and why.
    pub(crate) fn no_offload_message(&self) -> Option<String> {
        if self.marker.exists() {
            return None;
        }
        let mismatch = std::fs::read_to_string(offlane_settings::reason_file(&self.marker)).ok();
        let cause = cause::find(&self.program, &self.home, self.gpu, &self.notes, mismatch);
        Some(format!("nothing was offloaded: {cause}"))
    }
}
