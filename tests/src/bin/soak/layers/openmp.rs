//! OpenMP programs on our `libomptarget`: `tests/c/soak/openmp.c`, whose host or device is killed.
//!
//! A program whose device dies must end with a report, and a shell's status for the signal.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::{Layer, expect, mix, some_size};
use crate::chaos::{Fate, Target};
use crate::counts::Count;
use crate::limits;
use crate::sabotage::skewed;

const SOURCE: &str = include_str!("../../../../c/soak/openmp.c");

/// As in the source.
const THREADS: u64 = 3;

pub(super) struct OpenMp {
    veteran: Mutex<Program>,
    _target: Arc<Target>,
    folder: TempDir,
    libraries: PathBuf,
}

impl Layer for OpenMp {
    const KINDS: usize = 6;

    fn start(prefix: &Path) -> Result<Self> {
        let (folder, libraries) = (TempDir::new()?, prefix.join("lib/openmp"));
        std::fs::write(folder.path().join("openmp.c"), SOURCE)?;
        let flags =
            "-O2 -Wall -Wextra -Werror -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu openmp.c";
        let status = Command::new("clang-19").args(flags.split(' ')).current_dir(&folder).status();
        ensure!(status.context("cannot start clang-19")?.success(), "cannot compile openmp.c");
        let mut veteran = Program::start(folder.path(), &libraries)?;
        let _target = veteran.expose_device(Fate::Veteran)?;
        Ok(Self { veteran: veteran.into(), _target, folder, libraries })
    }

    fn step(&self, kind: usize, rng: &mut Rng) -> Result<()> {
        if kind < 2 {
            return self.veteran.lock().work(rng);
        }
        // With no pages left, the loader, `libomp` and the C library each have a way to end it.
        let starved = |ended: &Ended| limits::memory_is_low() && !ended.status.success();
        match self.sacrifice(kind, rng) {
            Err(error) if error.downcast_ref().is_some_and(starved) => Count::Refusals.add(1),
            outcome => outcome?,
        }
        Ok(())
    }
}

impl OpenMp {
    /// Runs a new program, whose host or device may be killed.
    fn sacrifice(&self, kind: usize, rng: &mut Rng) -> Result<()> {
        let mut program = Program::start(self.folder.path(), &self.libraries)?;
        let target = match kind {
            2 => Target::new(program.child.id(), Fate::Victim, || true),
            _ => program.expose_device(Fate::Victim)?,
        };
        let crashes = kind == 3;
        let outcome = (0..rng.u8(1..8)).try_for_each(|_| program.work(rng));
        let outcome =
            outcome.and_then(|()| if crashes { program.ask(0, 0, 1).map(drop) } else { Ok(()) });
        let Some(Ended { status, said }) = outcome.as_ref().err().and_then(|it| it.downcast_ref())
        else {
            outcome?;
            ensure!(!crashes, "wrong result: a region that crashes has returned");
            let ended = program.end()?;
            return if ended.status.success() || target.was_killed() {
                Ok(())
            } else {
                Err(ended.into())
            };
        };
        let reports = |signal| status.code() == Some(128 + signal) && !said.is_empty();
        if target.was_killed() && (status.signal() == Some(libc::SIGKILL) || reports(libc::SIGKILL))
        {
            Count::Kills.add(1);
        } else if crashes && reports(libc::SIGSEGV) {
            Count::Crashes.add(1);
        } else {
            return outcome;
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("an OpenMP program ended with {status}: {said}")]
struct Ended {
    status: ExitStatus,
    said: String,
}

struct Program {
    child: Child,
    answers: BufReader<ChildStdout>,
    device: Option<u32>,
}

impl Program {
    fn start(folder: &Path, libraries: &Path) -> Result<Self> {
        let mut command = Command::new(folder.join("a.out"));
        command.env("LD_LIBRARY_PATH", libraries);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn()?;
        Ok(Self {
            answers: BufReader::new(child.stdout.take().context("no pipe")?),
            child,
            device: None,
        })
    }

    /// Returns the device's pid, and the sum. With no `cells`, the region crashes.
    fn ask(&mut self, salt: u64, cells: u64, regions: u64) -> Result<(u32, u64)> {
        let (order, mut answer) = (format!("{salt} {cells} {regions}\n"), String::new());
        // If it has ended, there is no answer either.
        let _ = self.child.stdin.as_ref().map(|mut input| input.write_all(order.as_bytes()));
        self.answers.read_line(&mut answer)?;
        let Some((pid, sum)) = answer.trim().split_once(' ') else { bail!(self.end()?) };
        ensure!(pid != self.child.id().to_string(), "wrong result: a region ran in the host");
        Ok((*self.device.insert(pid.parse()?), sum.parse()?))
    }

    fn expose_device(&mut self, fate: Fate) -> Result<Arc<Target>> {
        let (pid, _) = self.ask(0, 1, 0)?;
        Ok(Target::new(pid, fate, || self.ask(0, 1, 0).is_ok()))
    }

    fn work(&mut self, rng: &mut Rng) -> Result<()> {
        let (salt, cells, regions) = (rng.u64(..), some_size(13, rng) as u64, rng.u64(1..24));
        let cell = |start| (0..regions).fold(start, |value, region| mix(value, salt ^ region));
        let expected = (0..THREADS * cells).map(cell).fold(0, mix);
        expect("the regions' sum", self.ask(skewed(salt), cells, regions)?.1, expected)?;
        Count::Launches.add(THREADS * regions);
        Ok(())
    }

    fn end(&mut self) -> Result<Ended> {
        let (status, mut said) = (self.child.wait()?, String::new());
        self.child.stderr.take().map(|mut it| it.read_to_string(&mut said)).transpose()?;
        Ok(Ended { status, said })
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // This closes its input first, at which it ends.
        let _ = self.child.wait();
        // A killed `libomp` leaves this behind.
        for pid in self.device.into_iter().chain([self.child.id()]) {
            let user = rustix::process::getuid().as_raw();
            let _ = std::fs::remove_file(format!("/dev/shm/__KMP_REGISTERED_LIB_{pid}_{user}"));
        }
    }
}
