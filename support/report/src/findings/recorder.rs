//! A checked process's end of the log.
//!
//! A new finding is logged and shown at once. Repeats are logged ever more rarely, and all at an exit or
//! at the next new finding, so a sudden death loses under a sixteenth of a count.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::log::{Record, own_stream};
use super::{Finding, Log, exit};
use crate::tell;

/// Takes the findings of this process.
#[derive(Debug)]
pub struct Recorder {
    log: Log,
    state: Mutex<State>,
}

/// Stands for a finding that has been reported, so that its repeats need no words.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    identity: u64,
    /// Whether the user has asked not to see it.
    pub is_suppressed: bool,
}

#[derive(Debug, Default)]
struct State {
    /// A forked child starts afresh.
    pid: u32,
    counts: HashMap<u64, Count>,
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
            Ok(Some(Self { log, state: Mutex::default() }))
        });
        current.as_ref().map(Option::as_ref).map_err(String::clone)
    }

    /// Logs one occurrence of `finding`, and shows it unless it is suppressed or a repeat.
    pub fn report(&self, finding: Finding) -> Receipt {
        let (policy, mut state) = (self.log.policy(), self.state());
        let suppressed_by = policy.suppressions.iter().position(|it| it.matches(&finding));
        // One that is hidden in one kernel may count in another.
        let identity = finding.identity().wrapping_add(suppressed_by.map_or(0, |it| it as u64 + 1));
        let receipt = Receipt { identity, is_suppressed: suppressed_by.is_some() };
        let Entry::Vacant(entry) = state.counts.entry(identity) else {
            drop(state);
            self.repeat(receipt, 1);
            return receipt;
        };
        entry.insert(Count { logged: 1, pending: 0 });
        if suppressed_by.is_none() {
            if policy.fails(&finding) {
                exit::fail();
            }
            let earlier = self.log.merge().unwrap_or_default();
            let text = match earlier.iter().find(|it| it.identity == identity && it.was_shown) {
                Some(tally) => format!("offlane: again, {}\n", tally.headline()),
                None => format!("{finding}\n\n"),
            };
            let _ = io::stderr().write_all(text.as_bytes());
        }
        let (finding, stream) = (finding.into(), own_stream());
        self.append(&Record::Found { identity, finding, suppressed_by, stream });
        self.write_counts(&mut state);
        receipt
    }

    /// Counts further occurrences of a finding.
    pub fn repeat(&self, Receipt { identity, .. }: Receipt, times: u64) {
        if let Some(count) = self.state().counts.get_mut(&identity) {
            count.pending = count.pending.saturating_add(times);
            if count.pending > count.logged / 16 {
                self.write_count(identity, count);
            }
        }
    }

    /// Logs that something went unchecked `times`, and what it was.
    pub fn unchecked(&self, reason: &str, times: u64) {
        self.append(&Record::Unchecked { reason: reason.into(), times });
    }

    /// Does not wait, since a thread that was lost in a fork may have the lock.
    pub(super) fn flush(&self) {
        if let Some(mut state) =
            self.state.try_lock().ok().filter(|it| it.pid == std::process::id())
        {
            self.write_counts(&mut state);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.pid != std::process::id() {
            *state = State { pid: std::process::id(), ..State::default() };
        }
        state
    }

    fn write_counts(&self, state: &mut State) {
        let unlogged = state.counts.iter_mut().filter(|(_, count)| count.pending > 0);
        unlogged.for_each(|(&identity, count)| self.write_count(identity, count));
    }

    fn write_count(&self, identity: u64, count: &mut Count) {
        let times = std::mem::take(&mut count.pending);
        count.logged = count.logged.saturating_add(times);
        self.append(&Record::Repeated { identity, times });
    }

    fn append(&self, record: &Record) {
        if let (Err(error), Record::Found { .. }) = (self.log.append(record), record) {
            tell(format_args!("cannot add a finding to {:?}: {error}", self.log.path()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Policy;
    use super::super::finding::tests::race;
    use super::*;

    #[test]
    fn repeats_are_counted_across_writers_in_few_records_and_despite_a_torn_one() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = Log::create(file.path(), Policy::default()).unwrap();
        for _ in 0..2 {
            let recorder =
                Recorder { log: Log::open(file.path()).unwrap(), state: Mutex::default() };
            let receipt = recorder.report(race(&[("a", 1)], &[("a", 2)]));
            recorder.report(race(&[("a", 2)], &[("a", 1)]));
            recorder.report(race(&[("a", 3)], &[("a", 1)]));
            (0..10_000).for_each(|_| recorder.repeat(receipt, 1));
            recorder.flush();
            let mut torn = std::fs::File::options().append(true).open(file.path()).unwrap();
            torn.write_all(b"\n{\"Found\":{\"ide").unwrap();
        }
        let counts: Vec<_> = log.merge().unwrap().iter().map(|it| it.count).collect();
        assert_eq!(counts, [20_004, 2]);
        assert!(std::fs::read_to_string(file.path()).unwrap().lines().count() < 400);
    }
}
