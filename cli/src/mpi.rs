//! `offlane mpi`. The command replaces itself with the program by `exec`, so the launcher's
//! signals, descriptors and exit status need no forwarding.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use mpi_accel::Region;
use offlane_report::tell;

use crate::environment;
use crate::home::Home;
use crate::program::{Program, Unusable};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The memory that the ranks on a host share: a file on a mount that they all see, which the
    /// first of them makes, or an ivshmem device's `resource2`
    #[arg(long, value_name = "FILE")]
    region: PathBuf,
    /// Print at exit which peers and how many bytes took the fast path, and why others did not
    #[arg(long)]
    report: bool,
    /// The rank's program, and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

pub(crate) fn run(options: &Options) -> Result<Infallible> {
    let (name, arguments) = options.words.split_first().context("name a program to run")?;
    let program = Program::find(name)?;
    let library = Home::find()?.mpi_library();
    // If the library is missing, the dynamic linker only prints a warning, and goes on without it.
    ensure!(library.is_file(), "{library:?} is missing; run `cargo xtask dist` again");
    let preload = environment::preload(&[library])?;
    offlane_settings::mpi_reports()?;
    // The program may change its folder.
    let region = std::path::absolute(&options.region)?;
    match Region::open(&region) {
        Err(error) if error.is_mistake() => return Err(error.into()),
        // The library itself reports any other problem, and then stays on TCP.
        _ => {}
    }
    if let Some(obstacle) = program.obstacle() {
        tell(format_args!("{:?} stays on TCP: {obstacle}", program.path));
    }

    let mut command = Command::new(&program.path);
    command.arg0(name).args(arguments).envs(preload).env(offlane_settings::MPI_REGION, region);
    command.envs(options.report.then_some((offlane_settings::MPI_REPORT, "1")));
    Err(Unusable(name.clone(), command.exec()).into())
}
