//! A checked process's end of the log.
//!
//! A new finding or omission is logged at once. Repeats are logged ever more rarely, and all at an exit
//! or at the next new finding, so a sudden death loses under a sixteenth of a count.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use offlane_channel::fork_count;

use super::finding::place;
use super::log::{Record, own_command_line};
use super::marks::Marks;
use super::suppress::Index;
use super::{Finding, Fingerprint, Kind, Log, Omission, Running, exit};
use crate::records::hash;
use crate::{Frame, file_cache, tell};

const UNFINISHED: &str = "it had not finished when its process ended";

/// Takes the findings of this process.
#[derive(Debug)]
pub struct Recorder {
    log: Log,
    /// Made at the first finding, which most processes never have.
    suppressions: OnceLock<Index>,
    first: Process,
}

/// Stands for a finding that has been reported, so that its repeats need no words.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    identity: u64,
    /// Whether the user has asked not to see it.
    pub is_suppressed: bool,
}

/// A forked child starts afresh, since a thread that it has lost may hold its parent's lock.
#[derive(Debug, Default)]
struct Process {
    forks: u32,
    /// Filled only in a child's copy of the memory.
    child: OnceLock<Box<Process>>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The hash of the command line, once that is in the log.
    command: Option<u64>,
    counts: HashMap<u64, Count>,
    /// Those of `counts` that may have repeats which are not in the log.
    unlogged: HashSet<u64>,
    /// The hash of each finding with each test that has had it.
    blamed: HashSet<u64>,
    has_selected: bool,
    marks: Marks,
}

#[derive(Debug)]
struct Count {
    logged: u64,
    pending: u64,
}

impl Recorder {
    /// The recorder of this process, if it runs under `offlane check`. From then on, the process
    /// exits with [`FAILED`](super::FAILED) in place of 0 if it has failed the check.
    pub fn current() -> Result<Option<&'static Self>, String> {
        static CURRENT: OnceLock<Result<Option<Recorder>, String>> = OnceLock::new();
        let current = CURRENT.get_or_init(|| {
            let Some(path) = offlane_settings::findings_file() else { return Ok(None) };
            let log = Log::open(&path).map_err(|error| {
                format!("cannot add findings to {path:?}: {error}; `offlane check` must outlive this process, and share its user and its files")
            })?;
            exit::watch();
            file_cache::IS_ENABLED.store(true, Relaxed);
            Ok(Some(Self::new(log)))
        });
        current.as_ref().map(Option::as_ref).map_err(String::clone)
    }

    fn new(log: Log) -> Self {
        let first = Process { forks: fork_count(), ..Process::default() };
        Self { log, suppressions: OnceLock::new(), first }
    }

    /// Whether findings of this kind are wanted. A checker should spend nothing on the others.
    pub fn wants(&self, kind: Kind) -> bool {
        !self.log.policy().skipped.contains(&kind)
    }

    /// Whether a launch of the kernel that `name` gives, demangled, is to be checked. Call it for each launch.
    pub fn selects(&self, name: impl FnOnce() -> String) -> bool {
        let policy = self.log.policy();
        if policy.kernels.is_empty() {
            return true;
        } else if !policy.selects(&name()) {
            self.partly_checked(None, "a launch that --kernels leaves out", "omitting it", 1);
            return false;
        }
        if !std::mem::replace(&mut self.state().has_selected, true) {
            let _ = File::create(self.log.selected_path());
        }
        true
    }

    /// Logs one occurrence of `finding`, and shows it unless it is suppressed or a repeat. One of a kind
    /// or a kernel that is not wanted counts as suppressed, and is not logged.
    pub fn report(&self, finding: Finding) -> Receipt {
        let policy = self.log.policy();
        if !self.wants(finding.kind)
            || finding.kernel.as_ref().is_some_and(|it| !policy.selects(it))
        {
            return Receipt { identity: 0, is_suppressed: true };
        }
        let (fingerprint, state) = (Fingerprint::of(&finding), &mut *self.state());
        let index = self.suppressions.get_or_init(|| Index::new(&policy.suppressions));
        let suppressed_by = index.first_match(&policy.suppressions, &finding, fingerprint);
        // One that is hidden in one kernel may count in another.
        let identity = finding.identity().wrapping_add(suppressed_by.map_or(0, |it| it as u64 + 1));
        let receipt = Receipt { identity, is_suppressed: suppressed_by.is_some() };
        if self.count(state, identity, 1) {
            return receipt;
        }
        state.counts.insert(identity, Count { logged: 1, pending: 0 });
        let finding = finding.with_users_functions();
        let (command, logged) = (self.command(state), Box::new(finding.clone()));
        self.append(&Record::Found {
            identity,
            finding: logged,
            suppressed_by,
            command,
            fingerprint,
        });
        if suppressed_by.is_none() {
            if policy.fails(&finding) {
                exit::fail();
            }
            self.show(identity, &finding);
        }
        self.write_counts(state);
        receipt
    }

    fn show(&self, identity: u64, finding: &Finding) {
        let shown = self.log.shown_path(identity);
        let text = match shown.exists() {
            true => format!("offlane: again, {}\n", finding.headline()),
            false => format!("{finding}\n\n"),
        };
        // Otherwise the command shows it.
        let _ = io::stderr().write_all(text.as_bytes()).and_then(|()| File::create(shown));
    }

    /// Counts further occurrences of a finding.
    pub fn repeat(&self, Receipt { identity, .. }: Receipt, times: u64) {
        self.count(&mut self.state(), identity, times);
    }

    /// Logs that a finding has happened in `test`, as [`current_test`](super::current_test) has named it.
    pub fn blame(&self, Receipt { identity, is_suppressed }: Receipt, test: Option<&str>) {
        if let Some(test) = test.filter(|_| !is_suppressed)
            && self.state().blamed.insert(hash((identity, test)))
        {
            self.append(&Record::Blamed { identity, test: test.into() });
        }
    }

    /// Logs that `kernel`, or without one this process, went unchecked. That fails a strict check.
    pub fn unchecked(&self, kernel: Option<&str>, reason: &str) {
        let omission = || Omission::new(kernel, reason, None);
        self.omit(&mut self.state(), hash((kernel, reason)), 1, omission);
        if self.log.policy().strict {
            exit::fail();
        }
    }

    /// Logs that some accesses were left out `times`, to bound the cost, and the `option` that lifts
    /// the bound. That fails no check.
    pub fn partly_checked(&self, kernel: Option<&str>, reason: &str, option: &str, times: u64) {
        let omission = || Omission::new(kernel, reason, Some(option));
        self.omit(&mut self.state(), hash((kernel, reason, option)), times, omission);
    }

    /// Marks `kernel` as running. If the process ends before the result is dropped, even by SIGKILL,
    /// the command reports the kernel as unchecked. Only a kernel's first launch makes a system call.
    pub fn begin(&self, kernel: &str) -> Running {
        let mut state = self.state();
        let omission = || Omission::new(Some(kernel), UNFINISHED, None);
        let identity = self.omit(&mut state, hash(kernel), 0, omission);
        let marked = state.marks.set(self.log.marks_path(), identity);
        drop(state);
        marked.unwrap_or_else(|error| {
            self.unchecked(Some(kernel), &format!("its end cannot be recorded in TMPDIR: {error}"));
            Running::UNMARKED
        })
    }

    /// Notes that the `running` launch of `kernel` has reached `stack`, in case it never finishes.
    pub fn reached(&self, running: &Running, kernel: &str, stack: &[Frame]) {
        let place = place(stack).and_then(|it| it.file.clone().zip(it.line));
        let key = hash((kernel, &place));
        let omission = || Omission { place, ..Omission::new(Some(kernel), UNFINISHED, None) };
        running.replace(self.omit(&mut self.state(), key, 0, omission));
    }

    /// Counts the omission that `key` stands for, and returns its identity.
    fn omit(&self, state: &mut State, key: u64, times: u64, new: impl FnOnce() -> Omission) -> u64 {
        let command = self.command(state);
        let identity = hash((key, command));
        if !self.count(state, identity, times) {
            state.counts.insert(identity, Count { logged: times, pending: 0 });
            self.append(&Record::Omitted { identity, omission: new(), times, command });
        }
        identity
    }

    /// Adds to the count of `identity`. Says whether that is known.
    fn count(&self, state: &mut State, identity: u64, times: u64) -> bool {
        let Some(count) = state.counts.get_mut(&identity) else { return false };
        if count.pending == 0 && times > 0 {
            state.unlogged.insert(identity);
        }
        count.pending = count.pending.saturating_add(times);
        if count.pending > count.logged / 16 {
            self.write_count(identity, count);
        }
        true
    }

    fn command(&self, state: &mut State) -> u64 {
        *state.command.get_or_insert_with(|| {
            let line = own_command_line();
            self.append(&Record::Command(line.clone()));
            hash(line)
        })
    }

    /// Does not wait, since the exit may have come from a signal's handler on the thread with the lock.
    pub(super) fn flush(&self) {
        if let Ok(mut state) = self.process().state.try_lock() {
            self.write_counts(&mut state);
        }
    }

    fn process(&self) -> &Process {
        let (mut process, forks) = (&self.first, fork_count());
        while process.forks != forks {
            process = process.child.get_or_init(|| Process { forks, ..Process::default() }.into());
        }
        process
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.process().state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write_counts(&self, state: &mut State) {
        for identity in std::mem::take(&mut state.unlogged) {
            if let Some(count) = state.counts.get_mut(&identity).filter(|it| it.pending > 0) {
                self.write_count(identity, count);
            }
        }
    }

    fn write_count(&self, identity: u64, count: &mut Count) {
        let times = std::mem::take(&mut count.pending);
        count.logged = count.logged.saturating_add(times);
        let _ = self.log.append(&Record::Repeated { identity, times });
    }

    fn append(&self, record: &Record) {
        if let Err(error) = self.log.append(record) {
            tell(format_args!("cannot add to the findings in {:?}: {error}", self.log.path()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Policy;
    use super::super::finding::tests::{race, stack};
    use super::*;

    fn recorder_of(log: &Log) -> Recorder {
        Recorder::new(Log::open(log.path()).unwrap())
    }

    #[test]
    fn repeats_are_counted_across_writers_in_few_records_and_despite_a_torn_one() {
        let folder = tempfile::tempdir().unwrap();
        let log = Log::create(&folder.path().join("log"), Policy::default()).unwrap();
        for recorder in [&log; 2].map(recorder_of) {
            let receipt = recorder.report(race(&[("a", 1)], &[("a", 2)]));
            recorder.report(race(&[("a", 2)], &[("a", 1)]));
            recorder.report(race(&[("a", 3)], &[("a", 1)]));
            (0..10_000).for_each(|_| recorder.repeat(receipt, 1));
            recorder.flush();
            let mut torn = File::options().append(true).open(log.path()).unwrap();
            torn.write_all(b"\n{\"Found\":{\"ide").unwrap();
        }
        let counts: Vec<_> = log.merge().unwrap().iter().map(|it| it.count).collect();
        assert_eq!(counts, [20_004, 2]);
        assert!(std::fs::read_to_string(log.path()).unwrap().lines().count() < 400);
    }

    #[test]
    fn only_kernels_that_still_run_are_omissions_beside_those_that_were_logged() {
        let folder = tempfile::tempdir().unwrap();
        let log = Log::create(&folder.path().join("log"), Policy::default()).unwrap();
        let recorder = recorder_of(&log);
        let mut running = Vec::from_iter((0..1000).map(|_| recorder.begin("_Z4longv")));
        drop(recorder.begin("brief"));
        running.drain(1..998);
        recorder.reached(&running[2], "_Z4longv", &stack(&[("/w/a.hip", 7)]));
        (0..2).for_each(|_| recorder.partly_checked(Some("wide"), "a budget", "--all", 3));
        log.unchecked(&["./a b".into(), "c".into()], "it is static").unwrap();
        recorder.flush();
        let ours = own_command_line();
        let shown = log.omissions().unwrap().into_iter().map(|it| it.to_string());
        let expected = [
            "it is static\n  in './a b' c".into(),
            format!("kernel long(): {UNFINISHED}, 2 times\n  in {ours}"),
            format!("kernel long(): {UNFINISHED}\n  it was last seen at /w/a.hip:7\n  in {ours}"),
            format!("part of kernel wide: a budget, 6 times\n  --all lifts the bound\n  in {ours}"),
        ];
        assert_eq!(Vec::from_iter(shown), expected.map(|it| format!("unchecked: {it}")));
    }
}
