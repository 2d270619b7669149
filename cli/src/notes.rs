//! Reading the audit library's notes, which say which runtimes each process of a run has loaded.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use offlane_audit::{Event, Note};

/// How to build a program for device processes.
pub(crate) const REBUILD: &str =
    "clang 19 to 22 and `-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu`";

/// The file that processes add their notes to.
pub(crate) struct Notes {
    path: PathBuf,
    /// Its contents, once the run has ended.
    bytes: Vec<u8>,
}

/// A process whose kernels ran on something other than our runtimes.
pub(crate) struct Bypass {
    pub(crate) command: Vec<String>,
    pub(crate) reason: String,
}

impl Notes {
    pub(crate) fn create(path: PathBuf) -> io::Result<Self> {
        File::create(&path).map(|_| Self { path, bytes: Vec::new() })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Reads the notes, and passes them on to an outer `offlane`, if this one runs under another.
    pub(crate) fn collect(&mut self) {
        self.bytes = fs::read(&self.path).unwrap_or_default();
        if let Some(outer) = std::env::var_os(offlane_audit::NOTES) {
            // The outer command may have ended, and removed its folder.
            let outer = File::options().append(true).open(outer);
            let _ = outer.and_then(|mut file| file.write_all(&self.bytes));
        }
    }

    /// The program of the first process in which `event` has happened.
    pub(crate) fn first_with(&self, event: Event) -> Option<&Path> {
        let note = Note::parse_all(&self.bytes).find(|note| note.event == event)?;
        Some(path(note.command.first().copied().unwrap_or_default()))
    }

    /// The processes that bypassed our runtimes. Each command line is listed once, however often it
    /// was run.
    pub(crate) fn bypasses(&self) -> Vec<Bypass> {
        let bypass = |note: Note<'_>| {
            let words = note.command.iter().map(|word| String::from_utf8_lossy(word).into());
            Some(Bypass { reason: reason_for_bypass(&note)?, command: words.collect() })
        };
        BTreeSet::from_iter(Note::parse_all(&self.bytes)).into_iter().filter_map(bypass).collect()
    }
}

impl fmt::Display for Bypass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = self.command.first().map_or("", String::as_str);
        write!(f, "{program:?} did not run on our devices: {}", self.reason)
    }
}

fn reason_for_bypass(note: &Note<'_>) -> Option<String> {
    let subject = path(note.subject);
    Some(match note.event {
        Event::OurHsa | Event::OurOpenmp => return None,
        Event::OtherHsa => format!(
            "{subject:?} is an HSA runtime that Offlane cannot replace; link libhsa-runtime64.so.1"
        ),
        Event::OtherOpenmp => format!(
            "LLVM's own libomptarget runs the target regions of {subject:?} on the host; build all \
             of the process's OpenMP code for the GPU, or all with {REBUILD}"
        ),
        Event::GccOnHost => format!(
            "GCC runs target regions on the host; build {subject:?} for the GPU, or with {REBUILD}"
        ),
        Event::OffloadDisabled => format!("OMP_TARGET_OFFLOAD is {subject:?}"),
    })
}

fn path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}
