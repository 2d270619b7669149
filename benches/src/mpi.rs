//! MPI between containers, against the same job on TCP and in one container.
//!
//! The jobs of a contest all stay up, and sleep while another has its turn. The kernel's counters
//! show afterwards that each took the path that it is named for.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};
use offlane_settings::MPI_REGION;
use offlane_tests::mpi::{Cluster, Mpi};
use offlane_tests::output_of;

use crate::measure::{interleave, interleave_for, mean, warm_up};
use crate::table::Table;
use crate::table::Target::{self, SpeedAtLeast, TimeAtMost};

/// Each size, with the round trips in a batch and how much faster than TCP it should be.
const SIZES: [(&str, usize, usize, f64); 3] =
    [("8 bytes", 8, 1000, 10.0), ("64 KiB", 64 << 10, 100, 5.0), ("4 MiB", 4 << 20, 10, 4.0)];

/// More bytes than the launcher and the setting up of streams send over TCP.
const SETUP_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Transport {
    /// Through a region that the containers share.
    Region,
    /// With our library, but each container has a region of its own.
    LeftOnTcp,
    Tcp,
    /// In one container, through the MPI's own shared memory.
    Native,
}

impl Transport {
    /// The shell line for a rank. It sets what `offlane mpi` would.
    fn line(self, program: &str) -> String {
        let region = match self {
            Self::Region => "/run/shared/region",
            Self::LeftOnTcp => "/dev/shm/region",
            Self::Tcp | Self::Native => return program.into(),
        };
        let library = "/run/job/offlane/lib/mpi/libofflane-mpi.so.0";
        format!("LD_PRELOAD={library}:$LD_PRELOAD {MPI_REGION}={region} {program}")
    }

    fn confirm(self, cluster: &Cluster) -> Result<()> {
        let sent = cluster.sent_over_network(0);
        let is_tcp = matches!(self, Self::Tcp | Self::LeftOnTcp);
        ensure!(is_tcp == (sent > SETUP_BYTES), "{self:?} sent {sent} bytes: {}", cluster.said(0));
        Ok(())
    }
}

/// A running `c/mpi.c`.
struct Job {
    transport: Transport,
    cluster: Cluster,
    launcher: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Job {
    fn start(mpi: Mpi, transport: Transport, ranks: usize) -> Result<Self> {
        let cluster = Cluster::new(mpi);
        output_of(&mut cluster.compiler("mpicc", "../benches/c/mpi.c"));
        let layout = if transport == Transport::Native {
            ranks.to_string()
        } else {
            vec!["1"; ranks].join(",")
        };
        let mut job = cluster.job(&["--ranks", &layout], &transport.line("./a.out"));
        let mut launcher = job.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(launcher.stdout.take().context("no pipe")?).lines();
        let mut job = Self { transport, cluster, launcher, answers };
        // It has started and connected before the next job does.
        job.mean(8, 1)?;
        Ok(job)
    }

    /// The mean time of `count` rounds.
    fn mean(&mut self, bytes: usize, count: usize) -> Result<f64> {
        let request = format!("{bytes} {} {count}\n", warm_up(count));
        self.launcher.stdin.as_mut().context("no pipe")?.write_all(request.as_bytes())?;
        let answer =
            self.answers.next().with_context(|| format!("ended: {}", self.cluster.said(0)));
        Ok(answer??.trim().parse::<f64>()? / count as f64)
    }

    fn finish(mut self) -> Result<()> {
        ensure!(self.launcher.wait()?.success(), "a job failed: {}", self.cluster.said(0));
        self.transport.confirm(&self.cluster)
    }
}

fn name(mpi: Mpi) -> &'static str {
    match mpi {
        Mpi::Mpich => "MPICH",
        Mpi::OpenMpi => "Open MPI",
    }
}

pub(crate) fn ping_pong(table: &mut Table) -> Result<()> {
    for mpi in Mpi::BOTH {
        let start = |transport| Job::start(mpi, transport, 2);
        let mut jobs = [
            start(Transport::Region)?,
            start(Transport::Tcp)?,
            start(Transport::Native)?,
            start(Transport::LeftOnTcp)?,
        ];
        for (size, bytes, trips, speed) in SIZES {
            let mut one_way = jobs.each_mut().map(|job| || Ok(job.mean(bytes, trips)? / 2.0));
            let [ours, tcp, native, left] = interleave(one_way.each_mut().map(|it| it as _))?;
            let work = format!("{}, {size} one way", name(mpi));
            table.compare(&work, &ours, "TCP", &tcp, SpeedAtLeast(speed));
            let target = if bytes > 1 << 20 { TimeAtMost(1.0) } else { Target::None };
            table.compare(&work, &ours, "its own shared memory", &native, target);
            table.compare(&format!("{work}, left on TCP"), &left, "TCP", &tcp, TimeAtMost(1.0));
        }
        jobs.into_iter().try_for_each(Job::finish)?;
    }
    Ok(())
}

pub(crate) fn four_ranks(table: &mut Table) -> Result<()> {
    for mpi in Mpi::BOTH {
        let mut jobs =
            [Job::start(mpi, Transport::Region, 4)?, Job::start(mpi, Transport::Tcp, 4)?];
        for (size, bytes, ..) in &SIZES[..2] {
            let mut rounds = jobs.each_mut().map(|job| || job.mean(*bytes, 20));
            let [ours, tcp] = interleave_for(7, rounds.each_mut().map(|it| it as _))?;
            let work = format!("{}, four ranks on two cores: {size} and a sum", name(mpi));
            table.compare(&work, &ours, "TCP", &tcp, TimeAtMost(1.0));
        }
        jobs.into_iter().try_for_each(Job::finish)?;
    }
    Ok(())
}

/// Debian builds HPCC only for Open MPI.
pub(crate) fn hpcc(table: &mut Table) -> Result<()> {
    const ORDER: usize = 2000;
    let cluster = Cluster::new(Mpi::OpenMpi);
    cluster.configure_hpcc(ORDER);
    let time = |transport: Transport| {
        let mut job = cluster.job(&[], &transport.line("hpcc"));
        let time = mean(1, || Ok(_ = output_of(&mut job)))?;
        ensure!(cluster.hpcc_passed(), "HPCC found errors with {transport:?}");
        transport.confirm(&cluster).map(|()| time)
    };
    let [ours, tcp] =
        interleave_for(2, [&mut || time(Transport::Region), &mut || time(Transport::Tcp)])?;
    let work = format!("Open MPI, all of HPCC at order {ORDER}");
    table.compare(&work, &ours, "TCP", &tcp, Target::None);
    Ok(())
}
