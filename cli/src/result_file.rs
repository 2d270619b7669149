//! A file for a result, such as that of `--json`, which the ranks of one MPI job can share.
//!
//! The file is valid at every moment. Each running command holds a shared lock on a lock file
//! beside it, and Linux drops that lock however the command ends. A command that finds the lock
//! file unlocked starts the result afresh, unless it is a further rank of the job that wrote the
//! result. All of this happens while the result file itself is locked.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::marker::PhantomData;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, bail};
use offlane_report::{Output, OutputFile};
use serde::{Deserialize, Serialize};

/// The contents of a kind of file. By default it has no results.
pub(crate) trait Format: Default {
    /// What such a file holds, for messages.
    const NAME: &str;

    /// `None` if the file is of another kind.
    fn read(file: &mut dyn BufRead) -> Option<Self>;

    fn to_bytes(&self) -> io::Result<Vec<u8>>;

    fn job(&mut self) -> &mut Option<Job>;

    /// Notes that one more command is to add its results.
    fn begin(&mut self) {}

    /// Adds the `results` of a command that has begun.
    fn finish(&mut self, results: Self);
}

/// The ranks that have written a file.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    /// Identifies the process that started the first rank.
    launcher: String,
    ranks: BTreeSet<u32>,
}

/// Where a result is to be written. Opening it changes nothing there.
pub(crate) struct Destination {
    pub(crate) output: Output,
    /// The start of an error message about this destination.
    unwritable: String,
}

/// One command's use of a result file.
pub(crate) struct ResultFile<F> {
    destination: Destination,
    /// The lock file. It is `None` for a stream, and in a folder that we cannot write.
    lock_file: Option<File>,
    format: PhantomData<F>,
}

impl Destination {
    /// `name` says what is to be written at `path`, if there is one.
    pub(crate) fn open(name: &str, path: Option<&Path>) -> Result<Option<Self>> {
        let Some(path) = path else { return Ok(None) };
        let unwritable = format!("cannot write {name} to {path:?}");
        let output = Output::open(path).with_context(|| unwritable.clone())?;
        Ok(Some(Self { output, unwritable }))
    }

    pub(crate) fn unwritable(&self) -> String {
        self.unwritable.clone()
    }

    /// Fails if two of them are one file.
    pub(crate) fn ensure_distinct(all: &[&Option<Self>]) -> Result<()> {
        let all = Vec::from_iter(all.iter().copied().flatten());
        for (index, one) in all.iter().enumerate() {
            if all[..index].iter().any(|other| other.output.collides_with(&one.output)) {
                bail!("{}: another result goes there; give each a file of its own", one.unwritable);
            }
        }
        Ok(())
    }
}

impl<F: Format> ResultFile<F> {
    /// Discards the results of earlier runs, so that they cannot pass for this one's.
    pub(crate) fn begin(destination: Option<Destination>) -> Result<Option<Self>> {
        let Some(destination) = destination else { return Ok(None) };
        let mut file = Self { destination, lock_file: None, format: PhantomData };
        file.join().with_context(|| file.destination.unwritable())?;
        Ok(Some(file))
    }

    fn join(&mut self) -> io::Result<()> {
        let Output::File(file) = &self.destination.output else { return Ok(()) };
        let locked = file.lock()?;
        let mut document: F = read(&locked)?;
        let lock_file =
            File::options().read(true).append(true).create(true).open(lock_file_path(file)).ok();
        let others_run = lock_file
            .as_ref()
            .is_some_and(|it| matches!(it.try_lock(), Err(TryLockError::WouldBlock)));
        self.lock_file = lock_file.inspect(|it| _ = it.lock_shared());
        let (rank, launcher) = (offlane_settings::mpi_rank(), launcher());
        let job = document.job().as_ref().filter(|job| job.launcher == launcher);
        let is_late_rank = job.zip(rank).is_some_and(|(job, rank)| !job.ranks.contains(&rank));
        if !others_run && !is_late_rank {
            document = F::default();
        }
        if let Some(rank) = rank {
            document.job().get_or_insert(Job { launcher, ranks: [].into() }).ranks.insert(rank);
        }
        document.begin();
        replace(file, &locked, &document)
    }

    pub(crate) fn finish(mut self, results: F) -> Result<()> {
        let written = match &mut self.destination.output {
            // It is one write, so that ranks with one stream mix theirs as little as the stream allows.
            Output::Stream(stream) => results.to_bytes().and_then(|it| stream.write_all(&it)),
            Output::File(file) => file.lock().and_then(|locked| {
                let mut document: F = read(&locked)?;
                document.finish(results);
                replace(file, &locked, &document)
            }),
        };
        written.with_context(|| self.destination.unwritable())
    }
}

impl<F> Drop for ResultFile<F> {
    /// The last command to finish removes the lock file.
    fn drop(&mut self) {
        if let (Output::File(file), Some(lock_file)) =
            (&self.destination.output, self.lock_file.take())
        {
            let _locked = file.lock();
            if !matches!(lock_file.try_lock(), Err(TryLockError::WouldBlock)) {
                let _ = fs::remove_file(lock_file_path(file));
            }
            // This is dropped while the result is locked, so that the next command to finish sees
            // that we have gone.
            drop(lock_file);
        }
    }
}

fn lock_file_path(file: &OutputFile) -> PathBuf {
    file.path().with_added_extension("offlane-lock")
}

/// The parent's pid, with the time of its start, since pids are used again.
fn launcher() -> String {
    /// Its place in `/proc/PID/stat`, among the fields after the name.
    const START_TIME: usize = 19;
    let status = fs::read_to_string(format!("/proc/{}/stat", parent_id())).unwrap_or_default();
    let start = status.rsplit(')').next().and_then(|it| it.split_whitespace().nth(START_TIME));
    // A parent outside our pid namespace cannot be told from another, so it matches no file.
    let unknown = || UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().to_string();
    start.map_or_else(unknown, |start| format!("{}@{start}", parent_id()))
}

/// Fails for a file that is not ours to replace.
fn read<F: Format>(file: &File) -> io::Result<F> {
    let mut file = BufReader::new(file);
    if file.fill_buf()?.is_empty() {
        return Ok(F::default());
    }
    F::read(&mut file).ok_or_else(|| {
        let name = F::NAME;
        io::Error::other(format!(
            "it holds something other than {name} from Offlane; remove it or choose another name"
        ))
    })
}

fn replace(file: &OutputFile, locked: &File, document: &impl Format) -> io::Result<()> {
    let bytes = document.to_bytes()?;
    file.replace(locked, |out| out.write_all(&bytes))
}

/// JSON as people can read it, with a last newline.
pub(crate) fn json_bytes(value: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok([&serde_json::to_vec_pretty(value)?[..], b"\n"].concat())
}
