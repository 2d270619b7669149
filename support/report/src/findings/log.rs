//! The file that checked processes append to: the policy, and then a record of JSON on each line.
//!
//! A record is one write, and begins with its own newline, so one that was cut short harms no other.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::render::nearby;
use super::{Finding, Severity, Suppression};

/// What the command was asked, which each process needs to know whether it has failed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    /// Whether warnings fail the check.
    pub strict: bool,
    /// The findings to leave out.
    pub suppressions: Vec<Suppression>,
}

/// The findings of one run of the command.
#[derive(Debug)]
pub struct Log {
    path: PathBuf,
    policy: Policy,
}

/// A finding, with its repeats in all processes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Tally {
    /// The first of them.
    pub finding: Finding,
    /// How often it happened.
    pub count: u64,
    /// The index of the suppression that hides it.
    pub suppressed_by: Option<usize>,
    /// Whether it has been written to the standard error that this process has.
    pub was_shown: bool,
    pub(super) identity: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Record {
    Found { identity: u64, finding: Box<Finding>, suppressed_by: Option<usize>, stream: Stream },
    Repeated { identity: u64, times: u64 },
    Unchecked { reason: String, times: u64 },
}

/// The device and inode of a standard error.
pub(super) type Stream = Option<(u64, u64)>;

pub(super) fn own_stream() -> Stream {
    let metadata = File::from(io::stderr().as_fd().try_clone_to_owned().ok()?).metadata().ok()?;
    Some((metadata.dev(), metadata.ino()))
}

impl Policy {
    /// Whether `finding` fails the check, unless it is suppressed.
    pub fn fails(&self, finding: &Finding) -> bool {
        self.strict || finding.kind.severity() == Severity::Error
    }
}

impl Log {
    /// Starts a log at `path`.
    pub fn create(path: &Path, policy: Policy) -> io::Result<Self> {
        std::fs::write(path, serde_json::to_vec(&policy)?)?;
        Ok(Self { path: std::path::absolute(path)?, policy })
    }

    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut first = String::new();
        BufReader::new(File::options().read(true).append(true).open(path)?)
            .read_line(&mut first)?;
        Ok(Self { path: std::path::absolute(path)?, policy: serde_json::from_str(&first)? })
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What it was started with.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The file is opened each time, since a program may close descriptors that are not its own.
    pub(super) fn append(&self, record: &Record) -> io::Result<()> {
        let line = [&b"\n"[..], &serde_json::to_vec(record)?].concat();
        File::options().append(true).open(&self.path)?.write_all(&line)
    }

    /// What has been found so far, in the order of its first appearance.
    pub fn merge(&self) -> io::Result<Vec<Tally>> {
        let (mut tallies, mut indices, ours) = (Vec::<Tally>::new(), HashMap::new(), own_stream());
        for record in self.records()? {
            match record {
                Record::Found { identity, finding, suppressed_by, stream } => {
                    let index = *indices.entry(identity).or_insert_with(|| {
                        let (finding, was_shown) = (*finding, false);
                        tallies.push(Tally {
                            finding,
                            count: 0,
                            suppressed_by,
                            was_shown,
                            identity,
                        });
                        tallies.len() - 1
                    });
                    tallies[index].count += 1;
                    tallies[index].was_shown |= stream == ours;
                }
                Record::Repeated { identity, times } => {
                    if let Some(&index) = indices.get(&identity) {
                        tallies[index].count = tallies[index].count.saturating_add(times);
                    }
                }
                Record::Unchecked { .. } => {}
            }
        }
        Ok(tallies)
    }

    /// What the checkers had to leave unchecked, and how often.
    pub fn unchecked(&self) -> io::Result<BTreeMap<String, u64>> {
        let mut counts = BTreeMap::<_, u64>::new();
        for record in self.records()? {
            if let Record::Unchecked { reason, times } = record {
                let count = counts.entry(reason).or_default();
                *count = count.saturating_add(times);
            }
        }
        Ok(counts)
    }

    /// Those that are whole.
    fn records(&self) -> io::Result<Vec<Record>> {
        let lines = BufReader::new(File::open(&self.path)?).split(b'\n').skip(1);
        let parse = |line: Vec<u8>| serde_json::from_slice(&line).ok();
        lines.filter_map(|line| line.map(parse).transpose()).collect()
    }
}

impl Tally {
    /// Its kind and its place, for a list.
    pub fn headline(&self) -> String {
        let Finding { kind, kernel, .. } = &self.finding;
        let place = self.finding.place().and_then(|it| Some((it.file.as_deref()?, it.line?)));
        let place = match (place, kernel) {
            (Some((file, line)), _) => format!(" at {}:{line}", nearby(file)),
            (None, Some(kernel)) => format!(" in kernel {kernel}"),
            (None, None) => String::new(),
        };
        format!("{}[{kind}]{}", kind.severity(), place.replace(char::is_control, "\u{fffd}"))
    }
}
