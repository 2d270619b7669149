//! Where `check --json` writes, and how the ranks of one job share a file.
//!
//! A file is valid JSON at every moment. Each command holds a shared lock on a file beside it, which
//! the kernel drops however the command ends. A command that finds no such lock starts the file afresh,
//! unless it is a further rank of the job that wrote it. All of this happens under the file's own lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Write};
use std::os::unix::process::parent_id;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use offlane_report::{Output, OutputFile};

use super::json::{Document, Job};

/// One command's part in the JSON.
pub(super) struct JsonFile {
    output: Output,
    /// `None` for a stream, and in a folder that is not ours.
    presence: Option<File>,
}

impl JsonFile {
    /// Discards the results of earlier runs, so that they cannot pass for this one's.
    pub(super) fn begin(output: Output) -> io::Result<Self> {
        let Output::File(file) = &output else { return Ok(Self { output, presence: None }) };
        let locked = file.lock()?;
        let mut document = read(&locked)?;
        let presence =
            File::options().read(true).append(true).create(true).open(presence_path(file)).ok();
        let others_run = presence
            .as_ref()
            .is_some_and(|it| matches!(it.try_lock(), Err(TryLockError::WouldBlock)));
        let presence = presence.inspect(|it| _ = it.lock_shared());
        let (rank, launcher) = (offlane_settings::mpi_rank(), launcher());
        let job = document.job.as_ref().filter(|job| job.launcher == launcher);
        let is_late_rank = job.zip(rank).is_some_and(|(job, rank)| !job.ranks.contains(&rank));
        if !others_run && !is_late_rank {
            document = Document::default();
        }
        if let Some(rank) = rank {
            document.job.get_or_insert(Job { launcher, ranks: [].into() }).ranks.insert(rank);
        }
        document.begin();
        let written = file.replace(&locked, |out| write(out, &document));
        drop(locked);
        let json = Self { output, presence };
        written.map(|()| json)
    }

    pub(super) fn finish(mut self, results: Document) -> io::Result<()> {
        match &mut self.output {
            Output::Stream(stream) => write(stream, &results),
            Output::File(file) => {
                let locked = file.lock()?;
                let mut document = read(&locked)?;
                document.finish(results);
                file.replace(&locked, |out| write(out, &document))
            }
        }
    }
}

impl Drop for JsonFile {
    /// The last to leave removes the file beside the JSON.
    fn drop(&mut self) {
        if let (Output::File(file), Some(presence)) = (&self.output, self.presence.take()) {
            let _locked = file.lock();
            if !matches!(presence.try_lock(), Err(TryLockError::WouldBlock)) {
                let _ = fs::remove_file(presence_path(file));
            }
            // While the JSON is locked, so that the next to leave finds us gone.
            drop(presence);
        }
    }
}

fn presence_path(file: &OutputFile) -> PathBuf {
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
fn read(file: &File) -> io::Result<Document> {
    if file.metadata()?.len() == 0 {
        return Ok(Document::default());
    }
    serde_json::from_reader(BufReader::new(file)).map_err(|error| match error.is_io() {
        true => error.into(),
        false => io::Error::other(
            "it holds something other than findings; remove it or choose another name",
        ),
    })
}

/// It is one write, so that ranks with one stream mix theirs as little as the stream allows.
fn write(out: &mut dyn Write, document: &Document) -> io::Result<()> {
    out.write_all(&[&serde_json::to_vec_pretty(document)?[..], b"\n"].concat())
}
