//! The `offlane` command. Standard output carries only the result that was asked for, or the
//! program's own output.

mod cause;
mod check;
mod child;
mod counts;
mod devices;
mod environment;
mod home;
mod inspect;
mod launch;
mod manual;
mod mpi;
mod notes;
mod program;
mod result_file;
mod run;
mod running;
mod toolchains;

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, ValueEnum};
use offlane_report::tell;

use crate::home::Home;

/// The status for a failure of our own. As with `env` and `timeout`, few programs use it.
const OWN_FAILURE: u8 = 125;

/// Runs accelerator code without the accelerator
#[derive(Parser)]
#[command(name = "offlane", version)]
enum Command {
    /// Run a program, script or test runner with Offlane's libraries in place
    Run(run::Options),
    /// Run it likewise, and report the bugs in its kernels
    Check(check::Options),
    /// Show the GPU kernels in a code object, bundle, program or library
    Inspect(inspect::Options),
    /// Run an MPI rank so that it reaches ranks in other containers or VMs through shared memory
    Mpi(mpi::Options),
    /// List the devices that programs will find, and the GPUs that can be emulated
    Devices,
    /// Print the folder of the C libraries, or of their headers
    Path { folder: Folder },
    /// Print what `run` adds to the environment, as lines for a shell
    Env(environment::Gpu),
}

#[derive(Clone, Copy, ValueEnum)]
enum Folder {
    Lib,
    Include,
}

fn main() -> ExitCode {
    let outcome = match &Vec::from_iter(std::env::args_os())[..] {
        [_, flag, share] if flag == manual::FLAG => write_manual(share.as_ref()),
        _ => obey(Command::parse()),
    };
    match outcome {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            tell(format_args!("{error:#}"));
            error.downcast_ref().map_or(OWN_FAILURE, program::Unusable::status).into()
        }
    }
}

fn write_manual(share: &Path) -> Result<ExitCode> {
    manual::write(Command::command(), share)?;
    Ok(ExitCode::SUCCESS)
}

fn obey(command: Command) -> Result<ExitCode> {
    let output = match command {
        Command::Run(options) => return run::run(&options),
        Command::Check(options) => return check::run(&options),
        Command::Inspect(options) => return inspect::run(&options),
        Command::Mpi(options) => match mpi::run(&options)? {},
        Command::Devices => devices::table()?.into_bytes(),
        Command::Path { folder } => {
            let home = Home::find()?;
            let path = match folder {
                Folder::Lib => home.lib(),
                Folder::Include => home.include(),
            };
            [path.as_os_str().as_bytes(), b"\n"].concat()
        }
        Command::Env(gpu) => environment::exports(&environment::additions(&Home::find()?, gpu)?)?,
    };
    io::stdout().write_all(&output)?;
    Ok(ExitCode::SUCCESS)
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
}
