//! Starting a program with our libraries in place, and learning whether it has offloaded anything.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::home::Home;
use crate::program::{Program, Unusable};
use crate::{cause, child, environment};

/// What `run` and `check` are both told.
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Give it the emulated GPU. This is implied if PROGRAM has AMDGPU code, or links HIP or HSA
    #[arg(long)]
    gpu: bool,
    /// The program, and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

pub(crate) struct Launch {
    pub(crate) command: Command,
    name: OsString,
    program: Program,
    home: Result<Home>,
    with_gpu: bool,
    scratch: TempDir,
    witness: PathBuf,
}

impl Launch {
    pub(crate) fn prepare(options: &Options) -> Result<Self> {
        let (name, arguments) = options.words.split_first().context("name a program to run")?;
        let mut program = Program::find(name)?;
        let mut command = Command::new(&program.path);
        command.arg0(name).args(arguments);
        // A Rust program has all that it needs, so the C libraries are missed only if nothing is offloaded.
        let home = Home::find();
        let all_folders = home.as_ref().ok().map(|home| [home.gpu(), home.openmp(), home.lib()]);
        let all_folders = all_folders.map(|folders| environment::library_path(&folders));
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
        Ok(Self { command, name: name.clone(), program, home, with_gpu, scratch, witness })
    }

    /// A folder that goes when this is dropped.
    pub(crate) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub(crate) fn run(&mut self) -> Result<ExitStatus, Unusable> {
        let ended = child::supervise(&mut self.command);
        if self.witness.exists() {
            // For an `offlane` around this one.
            offlane_trace::note_offload();
        }
        ended.map_err(|error| Unusable(self.name.clone(), error))
    }

    /// After the run: that nothing was offloaded, and why, if that is so.
    pub(crate) fn complaint(&self) -> Option<String> {
        if self.witness.exists() {
            return None;
        }
        let told = std::fs::read_to_string(offlane_settings::obstacle_file(&self.witness)).ok();
        let cause = cause::likely(&self.program, &self.home, self.with_gpu, told);
        Some(format!("nothing was offloaded: {cause}"))
    }
}
