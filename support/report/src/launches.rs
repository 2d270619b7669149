//! How far the running kernels of a run have got, for the command to show when it is interrupted.
//!
//! Each launch has a row of [`Records`] from its start to its end. A reader may see parts of two
//! updates, which at worst gives it a wrong line.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use crate::findings::{ElfFile, place};
use crate::records::{Entry, Records, Row};
use crate::{Frame, demangle};

/// The words of a row. Times are nanoseconds on the monotonic clock.
const KERNEL: usize = 0;
const COMMAND: usize = 1;
const GROUPS: usize = 2;
const DONE: usize = 3;
const STARTED: usize = 4;
const SEEN: usize = 5;
const CODE: usize = 6;
/// The addresses of an instruction and its callers fill the rest, up to a zero.
const STACK: usize = 7;
const WORDS: usize = 16;

/// A launch shows its progress once it has run for this long.
pub const PROGRESS_DELAY: Duration = Duration::from_secs(2);

/// In the folder, a link to the terminal on which the command shows progress.
pub const TERMINAL: &str = "terminal";

/// A row that records one running launch, and is then reused for the next.
#[derive(Debug)]
pub struct LaunchRow(Row<WORDS>);

/// A launch that had not ended when it was read.
#[derive(Debug)]
pub struct Unfinished([u64; WORDS]);

impl LaunchRow {
    /// Adds several rows to `records`.
    pub fn several(records: &Records) -> io::Result<Vec<Self>> {
        Ok(records.add_rows(1)?.into_iter().map(Self).collect())
    }

    /// `kernel` and `command` are the ids of names.
    pub fn begin(&self, kernel: u64, command: u64, groups: u64, now: u64) {
        let words = [(COMMAND, command), (GROUPS, groups), (STARTED, now), (SEEN, now)];
        for (index, word) in words.into_iter().chain([(DONE, 0), (CODE, 0)]) {
            self.0[index].store(word, Relaxed);
        }
        self.0[KERNEL].store(kernel, Release);
    }

    /// This many more work-groups have finished.
    pub fn advance(&self, groups: u64) {
        self.0[DONE].fetch_add(groups, Relaxed);
    }

    /// Records that the launch is still running, with a wave at the `stack` of addresses in `code`,
    /// innermost first.
    pub fn reach(&self, now: u64, code: u64, stack: impl Iterator<Item = u64>) {
        for (word, address) in self.0[STACK..].iter().zip(stack.chain([0])) {
            word.store(address, Relaxed);
        }
        self.0[CODE].store(code, Relaxed);
        self.0[SEEN].store(now, Relaxed);
    }

    /// Returns how long it had run when it was last seen.
    pub fn end(&self) -> Duration {
        self.0[KERNEL].store(0, Relaxed);
        let [started, seen] = [STARTED, SEEN].map(|it| self.0[it].load(Relaxed));
        Duration::from_nanos(seen.saturating_sub(started))
    }
}

impl Unfinished {
    /// All of them, the oldest first.
    pub fn all(records: &Records) -> Vec<Self> {
        let mut rows: Vec<[u64; WORDS]> = records.rows().unwrap_or_default();
        rows.sort_by_key(|row| row[STARTED]);
        rows.into_iter().map(Self).collect()
    }

    /// Its demangled name.
    pub fn kernel(&self, records: &Records) -> String {
        let symbol = records.name(self.0[KERNEL]);
        demangle(&symbol).unwrap_or(symbol)
    }

    /// The command line of its process.
    pub fn command(&self, records: &Records) -> String {
        records.name(self.0[COMMAND])
    }

    /// The work-groups that have finished, and all of them.
    pub fn groups(&self) -> [u64; 2] {
        [self.0[DONE], self.0[GROUPS]]
    }

    /// When it was last seen, on the monotonic clock.
    pub fn seen(&self) -> Duration {
        Duration::from_nanos(self.0[SEEN])
    }

    /// How long it had run by then.
    pub fn age(&self) -> Duration {
        Duration::from_nanos(self.0[SEEN].saturating_sub(self.0[STARTED]))
    }

    /// The user's line at which one of its waves stood then, if the code has lines.
    pub fn place(&self, records: &Records) -> Option<Frame> {
        let addresses = self.0[STACK..].iter().take_while(|&&address| address != 0);
        let file = ElfFile::new(records.get(Entry::Code, self.0[CODE]).ok()?);
        let stack = file.read(|debug| Vec::from_iter(addresses.flat_map(|&it| debug.frames(it))));
        place(&stack).cloned()
    }
}
