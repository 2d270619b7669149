//! MPI jobs across the containers of `tests/mpi/containers`, with Debian's two MPIs.
//!
//! What a job says of its own bytes is not taken on trust: each rank also leaves the kernel's count
//! of what its container sent over the network.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{build_folder, output_of, prefix};

const TESTS: &str = env!("CARGO_MANIFEST_DIR");

/// An implementation of MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mpi {
    /// MPICH, over UCX.
    Mpich,
    /// Open MPI, over its own TCP transport.
    OpenMpi,
}

impl Mpi {
    /// Each of them.
    pub const BOTH: [Self; 2] = [Self::Mpich, Self::OpenMpi];

    /// How Debian's names for its programs end.
    fn suffix(self) -> &'static str {
        match self {
            Self::Mpich => "mpich",
            Self::OpenMpi => "openmpi",
        }
    }
}

/// The folder that the ranks of a job start in. Any user can write to it, and Offlane's libraries
/// are in `offlane/lib`.
#[derive(Debug)]
pub struct Cluster {
    mpi: Mpi,
    folder: TempDir,
}

impl Cluster {
    /// A new folder, for jobs of `mpi`.
    pub fn new(mpi: Mpi) -> Self {
        let cluster = Self { mpi, folder: TempDir::new_in(build_folder("mpi")).expect("a folder") };
        let mut shell = Command::new("sh");
        shell.args(["-ec", r#"mkdir -p offlane/bin; cp -al "$0/lib" offlane; chmod 777 ."#]);
        output_of(shell.arg(prefix()).current_dir(&cluster.folder));
        if mpi == Mpi::Mpich {
            let mut compiler = cluster.compiler("mpicc", "c/mpi/finalize.c");
            output_of(compiler.args(["-shared", "-fPIC", "-Wl,--as-needed", "-o", "finalize.so"]));
        }
        cluster
    }

    /// The path of a file in the folder.
    pub fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// This MPI's `wrapper`, about to make `a.out` from `source`. That is relative to `tests`.
    pub fn compiler(&self, wrapper: &str, source: &str) -> Command {
        let mut compiler = Command::new(format!("{wrapper}.{}", self.mpi.suffix()));
        compiler.args(["-O2", "-Wall", "-Wextra", "-Werror"]).arg(Path::new(TESTS).join(source));
        compiler.current_dir(&self.folder);
        compiler
    }

    /// A job whose ranks each run the shell's `line`, with `$RANK` set. `options` are the harness's.
    pub fn job(&self, options: &[&str], line: &str) -> Command {
        let preload = if self.mpi == Mpi::Mpich { "/run/job/finalize.so" } else { "" };
        let script = format!(
            "export RANK=${{PMI_RANK:-$OMPI_COMM_WORLD_RANK}} LD_PRELOAD={preload}
            PATH=/run/job/offlane/bin:$PATH
            exec 2>said.$RANK
            {line}
            status=$?
            cat /sys/class/net/eth0/statistics/tx_bytes >wire.$RANK
            exit $status"
        );
        let mut job = Command::new(Path::new(TESTS).join("mpi/containers"));
        job.arg(self.mpi.suffix()).args(options).args(["sh", "-c", &script]);
        job.current_dir(&self.folder);
        job
    }

    /// What `rank` of the last job wrote to standard error.
    pub fn said(&self, rank: usize) -> String {
        fs::read_to_string(self.file(format!("said.{rank}"))).unwrap_or_default()
    }

    /// The bytes that the container of `rank` sent over its network in the last job.
    pub fn sent_over_network(&self, rank: usize) -> u64 {
        let count = fs::read_to_string(self.file(format!("wire.{rank}")));
        count.expect("the rank should have ended").trim().parse().expect("a number")
    }

    /// Has HPCC solve a system of `order` on two ranks, which sets the size of its other tests too.
    pub fn configure_hpcc(&self, order: usize) {
        let example = fs::read_to_string("/usr/share/doc/hpcc/examples/_hpccinf.txt");
        let change = |line: &str| match line.split_whitespace().nth(1) {
            Some("Ns") => format!("{order} Ns\n"),
            Some("Ps") => "1 Ps\n".into(),
            _ => format!("{line}\n"),
        };
        let input: String = example.expect("hpcc's example").lines().map(change).collect();
        fs::write(self.file("hpccinf.txt"), input).expect("a writable folder");
    }

    /// Whether HPCC's last run passed all its own checks. Its results are removed.
    pub fn hpcc_passed(&self) -> bool {
        let results = fs::read_to_string(self.file("hpccoutf.txt")).unwrap_or_default();
        let _ = fs::remove_file(self.file("hpccoutf.txt"));
        let lines = ["Success=1", "MPIRandomAccess_Errors=0", "MPIRandomAccess_LCG_Errors=0"];
        lines.iter().all(|wanted| results.lines().any(|line| line == *wanted))
    }
}
