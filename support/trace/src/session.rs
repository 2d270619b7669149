//! Sharing one log among all the processes that write to one trace.
//!
//! Each host holds a shared lock on the log, which the kernel releases however the host ends. A
//! host that can get the exclusive lock is the last one, and converts the log. If a crash leaves a
//! log behind, the next session picks it up.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use offlane_report::OutputFile;

use crate::Log;
use crate::chrome::{self, Contents};

/// One process's share in the log behind a trace.
#[derive(Debug)]
pub struct Session {
    trace: OutputFile,
    /// Otherwise it only adds to the trace.
    is_afresh: bool,
    log_path: PathBuf,
    log: Log,
}

impl Session {
    /// Joins those who are adding to `trace`, or starts it.
    pub fn join(trace: OutputFile) -> io::Result<Self> {
        Self::open(trace, false)
    }

    /// Like [`join`](Self::join), after discarding what earlier runs left. A run that is still going,
    /// such as another rank of the same job, is joined.
    pub fn start_afresh(trace: OutputFile) -> io::Result<Self> {
        Self::open(trace, true)
    }

    fn open(trace: OutputFile, afresh: bool) -> io::Result<Self> {
        // Check the trace before anything is created or discarded. Its lock is not kept, since the
        // log's lock must be taken first.
        chrome::contents(&trace.lock()?)?;
        let log_path = trace.path().with_added_extension("offlane-log");
        loop {
            let file = File::options().read(true).append(true).create(true).open(&log_path)?;
            if afresh && file.try_lock().is_ok() && file.metadata()?.nlink() > 0 {
                let emptied = trace.lock().and_then(|it| trace.replace(&it, chrome::write_empty));
                emptied.inspect_err(|_| _ = std::fs::remove_file(&log_path))?;
                if file.metadata()?.len() > 0 {
                    // The log is removed rather than truncated, since a process of an earlier run
                    // may still have it mapped.
                    std::fs::remove_file(&log_path)?;
                    continue;
                }
            }
            file.lock_shared()?;
            // Otherwise the last session finished while we waited for the lock.
            if file.metadata()?.nlink() > 0 {
                let session = Self { trace, is_afresh: afresh, log_path, log: Log(file) };
                return session.check_trace().map(|()| session);
            }
        }
    }

    /// Finds out now, and not at exit, if the trace cannot be added to.
    fn check_trace(&self) -> io::Result<()> {
        let checked = self.lock_trace();
        if checked.is_err() && self.log.0.metadata()?.len() == 0 {
            let _ = std::fs::remove_file(&self.log_path);
        }
        checked.map(drop)
    }

    fn lock_trace(&self) -> io::Result<(File, Contents)> {
        let mut file = self.trace.lock()?;
        if file.metadata()?.len() == 0 {
            chrome::write_empty(&mut file)?;
        }
        match chrome::contents(&file)? {
            Contents::Torn => Err(io::Error::other("it is a trace that was cut short; remove it")),
            contents => Ok((file, contents)),
        }
    }

    /// The trace's absolute path.
    pub fn trace_path(&self) -> &Path {
        self.trace.path()
    }

    pub(crate) fn log_path(&self) -> &Path {
        &self.log_path
    }

    /// What has been recorded so far.
    pub fn log(&self) -> &Log {
        &self.log
    }

    /// Leaves. If nobody else is left, moves the log's events into the trace.
    pub fn finish(&self) -> io::Result<()> {
        self.finish_within(Duration::ZERO)
    }

    /// Like [`finish`](Self::finish), but waits up to `patience` for the other sessions to end. A
    /// killed host's lock outlasts it briefly, because the processes that share its files take a
    /// moment to die.
    pub fn finish_within(&self, patience: Duration) -> io::Result<()> {
        self.log.0.unlock()?;
        let deadline = Instant::now() + patience;
        while self.log.0.try_lock().is_err() {
            if Instant::now() >= deadline {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        if self.log.0.metadata()?.nlink() > 0 {
            match self.lock_trace()? {
                (file, Contents::Nothing) if self.is_afresh => {
                    self.trace.replace(&file, |out| self.log.write_to(out))?;
                }
                (file, contents) => self.log.append_to(&file, contents == Contents::Events)?,
            }
            std::fs::remove_file(&self.log_path)?;
        }
        self.log.0.unlock()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::Track;

    fn file(path: &Path) -> OutputFile {
        OutputFile::at(path).unwrap()
    }

    fn kernels(trace: &Path) -> Vec<Value> {
        let mut json: Value = serde_json::from_slice(&std::fs::read(trace).unwrap()).unwrap();
        let Value::Array(events) = json["traceEvents"].take() else { panic!("no events") };
        events.into_iter().filter(|event| event["cat"] == "kernel").collect()
    }

    #[test]
    fn the_last_session_writes_everything_and_a_later_one_adds_to_it() {
        let folder = tempfile::tempdir().unwrap();
        let (trace, name) = (folder.path().join("trace.json"), "odd \"name\"\\\n\u{1}é");
        for round in 1..=2 {
            let [first, second] = [(); 2].map(|()| Session::join(file(&trace)).unwrap());
            let mut track = Track::new(first.log_path().into(), 1);
            for _ in 0..1000 {
                track.start_kernel(7, name);
                track.end_kernel();
            }
            track.start_kernel(7 + (1 << 18), "last");
            first.finish().unwrap();
            assert_eq!(kernels(&trace).len(), (round - 1) * 1001);
            second.finish().unwrap();
            let events = kernels(&trace);
            assert_eq!((events.len(), events[999]["name"].as_str()), (round * 1001, Some(name)));
            assert!(events[1000]["name"] == "last" && events[1000]["args"]["unfinished"] == true);
        }
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_long_name_is_kept_and_a_vast_one_is_cut_between_characters() {
        let folder = tempfile::tempdir().unwrap();
        let trace = folder.path().join("trace.json");
        let session = Session::join(file(&trace)).unwrap();
        let mut track = Track::new(session.log_path().into(), 1);
        track.start_kernel(0, &"€".repeat(100_000));
        track.start_kernel(1, &"€".repeat(1 << 20));
        session.finish().unwrap();
        assert_eq!(kernels(&trace)[0]["name"], "€".repeat(100_000));
        assert_eq!(kernels(&trace)[1]["name"], "€".repeat((1 << 20) / 3));
    }

    #[test]
    fn starting_afresh_discards_ended_runs_and_joins_a_running_one() {
        let folder = tempfile::tempdir().unwrap();
        let trace = folder.path().join("trace.json");
        let record = |name| {
            let session = Session::start_afresh(file(&trace)).unwrap();
            Track::new(session.log_path().into(), 1).start_kernel(0, name);
            session
        };
        record("finished").finish().unwrap();
        drop(record("crashed"));
        for session in ["first", "second"].map(record) {
            session.finish().unwrap();
        }
        let names: Vec<_> = kernels(&trace).iter().map(|it| it["name"].clone()).collect();
        assert_eq!(names, ["first", "second"]);
    }

    #[test]
    fn a_file_that_is_no_trace_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("notes.txt");
        for text in ["precious", "{\"traceEvents\": [\n{\"name\": \"another tool's\"}\n]}\n"] {
            std::fs::write(&path, text).unwrap();
            for open in [Session::join, Session::start_afresh] {
                assert!(open(file(&path)).unwrap_err().to_string().contains("other than a trace"));
                assert_eq!(std::fs::read_to_string(&path).unwrap(), text);
                assert_eq!(folder.path().read_dir().unwrap().count(), 1);
            }
        }
    }
}
