//! A line on the terminal that says how far into the file the work has come.

use std::io::{IsTerminal, Write, stderr, stdout};
use std::time::{Duration, Instant};

const DELAY: Duration = Duration::from_millis(500);
const INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Progress {
    size: u64,
    /// When to draw next, if at all.
    due: Option<Instant>,
    drawn: bool,
}

impl Progress {
    pub(super) fn new(size: u64) -> Self {
        // Output that scrolls by shows progress well enough, and would be garbled.
        let is_wanted = stderr().is_terminal() && !stdout().is_terminal();
        Self { size: size.max(1), due: is_wanted.then(|| Instant::now() + DELAY), drawn: false }
    }

    pub(super) fn reach(&mut self, offset: u64, objects: usize) {
        if self.due.is_some_and(|due| due <= Instant::now()) {
            let line = format!("\r{}%, {objects} code objects", offset * 100 / self.size);
            let _ = stderr().write_all(line.as_bytes());
            (self.due, self.drawn) = (Some(Instant::now() + INTERVAL), true);
        }
    }

    pub(super) fn clear(&mut self) {
        if std::mem::take(&mut self.drawn) {
            let _ = stderr().write_all(b"\r\x1b[K");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
