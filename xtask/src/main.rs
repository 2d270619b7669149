//! The project's own commands. Each says what it runs, so that any step can be repeated by hand.

mod build_target;
mod clients;
mod dist;
mod kernels;
mod packages;
mod shell;
mod soak;
mod test;
mod tools;

use anyhow::Result;
use clap::Parser;

use crate::shell::{cargo, command, root, run, target};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Offlane's own commands")]
enum Task {
    /// Build the generic device executable, device images and code objects, and print their paths
    BuildTarget(build_target::Options),
    /// Lay out the executables, C libraries and headers in target/dist, and print that path; make a
    /// tarball and a Debian package of it in target/packages
    Dist {
        /// Build without optimisations, which is quicker, into folders that end in -dev
        #[arg(long)]
        dev: bool,
    },
    /// Install what the tests need, then run every check and test
    Test,
    /// Run every layer under kills, stops and low limits: [--for 30m] [--seed N]
    Soak(soak::Options),
    /// Run MPI jobs across two QEMU guests that share an ivshmem device; it is not part of `test`
    MpiGuests,
    /// Run today's ROCm, its libraries and its frameworks on the emulated GPU; it is not part of `test`
    Clients(clients::Options),
    /// Run each crate's benchmarks, then the side-by-side table
    Bench {
        /// Run only the table
        #[arg(long)]
        table: bool,
        /// Run only the table's groups whose names contain these words; a GPU kernel's name
        /// among them selects its rows
        groups: Vec<String>,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::BuildTarget(options) => build_target::run(&options),
        Task::Dist { dev } => dist::make(dev).map(|dist| println!("{}", dist.display())),
        Task::Test => test::run_all(),
        Task::Soak(options) => soak::start(&options),
        Task::MpiGuests => {
            tools::install(&[])?;
            let dist = dist::lay_out(true)?;
            run(&mut command(root().join("tests/mpi/guests"), [dist, target().join("guests")]))
        }
        Task::Clients(options) => clients::run(&options),
        Task::Bench { table, groups } => {
            tools::install(tools::RIVALS)?;
            tools::install_python()?;
            if !table && groups.is_empty() {
                run(&mut cargo(["bench", "--bench", "*"]))?;
            }
            run(cargo(["run", "--release", "--package", "offlane-benches", "--"]).args(groups))
        }
    }
}
