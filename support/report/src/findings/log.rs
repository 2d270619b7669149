//! The log that checked processes append to. It holds the policy, and then one JSON record on each
//! line.
//!
//! A record is written in one system call and begins with its own newline, so a truncated record
//! does not damage the next. Only the command reads the records, so the cost to a process does not
//! depend on what other processes have found.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::suppress::has;
use super::{Finding, Fingerprint, Kind, Omission, OmissionTally, Severity, Suppression, marks};
use crate::file_cache;
use crate::records::hash;

/// The options of the command that each process needs, in order to know whether it has failed the
/// check.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    /// Whether warnings, and kernels or processes that went unchecked, fail the check.
    pub strict: bool,
    /// The findings to leave out.
    pub suppressions: Vec<Suppression>,
    /// The kinds that are not looked for.
    pub skipped: Vec<Kind>,
    /// If there are any, only a kernel whose name has one of these patterns is checked.
    pub kernels: Vec<String>,
}

/// The findings of one run of the command. It keeps further files beside its own.
#[derive(Debug)]
pub struct Log {
    path: PathBuf,
    marks_path: PathBuf,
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
    /// The command lines of the processes that had it.
    pub commands: BTreeSet<String>,
    /// The tests that had it, where a process runs many and they can be told.
    pub tests: BTreeSet<String>,
    /// Never empty. Builds that inline differently may give a race more than one.
    pub fingerprints: BTreeSet<Fingerprint>,
    /// The index of the suppression that hides it.
    pub suppressed_by: Option<usize>,
    /// Whether it has been written to the standard error that this process has.
    pub was_shown: bool,
    /// A hash that is the same for all repeats of the finding, also in other runs of the same
    /// program.
    pub identity: u64,
}

/// A `command` is the hash of a line that an earlier `Command` has.
#[derive(Serialize, Deserialize)]
pub(super) enum Record {
    Command(String),
    Found {
        identity: u64,
        finding: Box<Finding>,
        suppressed_by: Option<usize>,
        command: u64,
        fingerprint: Fingerprint,
    },
    Blamed {
        identity: u64,
        test: String,
    },
    Omitted {
        identity: u64,
        omission: Omission,
        times: u64,
        command: u64,
    },
    Repeated {
        identity: u64,
        times: u64,
    },
}

/// The command line of this process, quoted as for a shell.
pub fn own_command_line() -> String {
    command_line(&Vec::from_iter(std::env::args_os().map(|it| it.to_string_lossy().into())))
}

/// The line that a shell would split into `words`.
fn command_line(words: &[String]) -> String {
    shlex::try_join(words.iter().map(|it| &**it)).unwrap_or_else(|_| words.join(" "))
}

impl Policy {
    /// Whether `finding` fails the check, unless it is suppressed.
    pub fn fails(&self, finding: &Finding) -> bool {
        self.strict || finding.kind.severity() == Severity::Error
    }

    /// Whether the kernel that has this demangled name is to be checked.
    pub fn selects(&self, kernel: &str) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|pattern| has(kernel, pattern.trim()))
    }
}

impl Tally {
    /// The least of its fingerprints.
    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprints.first().copied().unwrap_or_else(|| Fingerprint::of(&self.finding))
    }
}

impl Log {
    /// Starts a log at `path`.
    pub fn create(path: &Path, policy: Policy) -> io::Result<Self> {
        // Whoever makes a log is going to show its findings.
        file_cache::IS_ENABLED.store(true, Relaxed);
        std::fs::write(path, serde_json::to_vec(&policy)?)?;
        Self::at(path, policy)
    }

    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut first = String::new();
        BufReader::new(File::options().read(true).append(true).open(path)?)
            .read_line(&mut first)?;
        Self::at(path, serde_json::from_str(&first)?)
    }

    fn at(path: &Path, policy: Policy) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        Ok(Self { marks_path: path.with_added_extension("running"), path, policy })
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn marks_path(&self) -> &Path {
        &self.marks_path
    }

    pub(super) fn selected_path(&self) -> PathBuf {
        self.path.with_added_extension("selected")
    }

    /// Whether a kernel that matches [`Policy::kernels`] has been launched.
    pub fn has_selected(&self) -> bool {
        self.selected_path().exists()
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

    /// The path of a marker file, which exists once the finding has been written to this process's
    /// standard error.
    pub(super) fn shown_path(&self, identity: u64) -> PathBuf {
        let stream = io::stderr().as_fd().try_clone_to_owned().map(File::from);
        let stream = stream.and_then(|it| it.metadata()).ok().map(|it| (it.dev(), it.ino()));
        self.path.with_added_extension(format!("shown-{:x}", hash((identity, stream))))
    }

    /// Logs that the process with these arguments went unchecked, since it cannot do so itself.
    pub fn unchecked(&self, words: &[String], reason: &str) -> io::Result<()> {
        let (line, omission) = (command_line(words), Omission::new(None, reason, None));
        let (identity, command) = (hash((&omission, &line)), hash(&line));
        self.append(&Record::Command(line))?;
        self.append(&Record::Omitted { identity, omission, times: 1, command })
    }

    /// What has been found so far, in the order of its first appearance.
    pub fn merge(&self) -> io::Result<Vec<Tally>> {
        let (mut tallies, mut indices, mut lines) = (Vec::new(), HashMap::new(), HashMap::new());
        for record in self.records()? {
            match record? {
                Record::Command(line) => _ = lines.insert(hash(&line), line),
                Record::Found { identity, finding, suppressed_by, command, fingerprint } => {
                    let index = *indices.entry(identity).or_insert_with(|| {
                        tallies.push(Tally {
                            finding: *finding,
                            count: 0,
                            commands: BTreeSet::new(),
                            tests: BTreeSet::new(),
                            fingerprints: BTreeSet::new(),
                            suppressed_by,
                            was_shown: self.shown_path(identity).exists(),
                            identity,
                        });
                        tallies.len() - 1
                    });
                    tallies[index].count += 1;
                    tallies[index].commands.extend(lines.get(&command).cloned());
                    tallies[index].fingerprints.insert(fingerprint);
                }
                Record::Blamed { identity, test } => {
                    indices.get(&identity).inspect(|&&index| _ = tallies[index].tests.insert(test));
                }
                Record::Repeated { identity, times } => {
                    if let Some(&index) = indices.get(&identity) {
                        tallies[index].count = tallies[index].count.saturating_add(times);
                    }
                }
                Record::Omitted { .. } => {}
            }
        }
        Ok(tallies)
    }

    /// What has gone unchecked so far, with the kernels that have begun and not finished.
    pub fn omissions(&self) -> io::Result<Vec<OmissionTally>> {
        // The marks are read first, because a running process logs an omission before it sets the
        // mark for it.
        let marks = marks::left_in(&self.marks_path)?;
        let mut counts = Vec::from_iter(marks.into_iter().map(|identity| (identity, 1)));
        let (mut known, mut lines) = (HashMap::new(), HashMap::new());
        for record in self.records()? {
            match record? {
                Record::Command(line) => _ = lines.insert(hash(&line), line),
                Record::Omitted { identity, omission, times, command } => {
                    known.insert(identity, (omission, command));
                    counts.push((identity, times));
                }
                Record::Repeated { identity, times } => counts.push((identity, times)),
                Record::Found { .. } | Record::Blamed { .. } => {}
            }
        }
        let mut tallies = BTreeMap::new();
        for (identity, times) in counts.into_iter().filter(|&(_, times)| times > 0) {
            let Some((omission, command)) = known.get(&identity) else { continue };
            let tally = tallies.entry(omission).or_insert_with(|| OmissionTally {
                omission: omission.clone(),
                count: 0,
                commands: BTreeSet::new(),
            });
            tally.count = tally.count.saturating_add(times);
            tally.commands.extend(lines.get(command).cloned());
        }
        Ok(tallies.into_values().collect())
    }

    /// The log's records, except for any that were cut short.
    fn records(&self) -> io::Result<impl Iterator<Item = io::Result<Record>>> {
        let lines = BufReader::new(File::open(&self.path)?).split(b'\n').skip(1);
        let parse = |line: Vec<u8>| serde_json::from_slice(&line).ok();
        Ok(lines.filter_map(move |line| line.map(parse).transpose()))
    }
}
