//! Saying which GPU kernels are running: when the command is interrupted, and in a progress line on
//! a terminal.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use offlane_os::clock;
use offlane_report::findings::nearby;
use offlane_report::launches::{PROGRESS_DELAY, TERMINAL, Unfinished};
use offlane_report::records::Records;
use offlane_report::{Signal, abbreviate, printable, tell};

use crate::child::{self, Watcher};

/// A launch's record is updated ten times a second. If it is this old, the launch's process has
/// died.
const STALE_AFTER: Duration = Duration::from_secs(5);

/// Signals that come within this time count as one. `timeout` sends its signal twice, once to the
/// command and once to its group.
const DUPLICATE_SIGNAL_TIME: Duration = Duration::from_secs(1);

/// No more launches than this are named at once.
const MOST_NAMED: usize = 20;

pub(crate) struct Running {
    records: Records,
    /// When a signal last came.
    interrupted: Option<Instant>,
    is_drawn: bool,
}

impl Running {
    pub(crate) fn new(records: Records) -> Self {
        if child::has_terminal() {
            let stderr = format!("/proc/{}/fd/2", std::process::id());
            let _ = std::os::unix::fs::symlink(stderr, records.path().join(TERMINAL));
        }
        Self { records, interrupted: None, is_drawn: false }
    }

    fn live(&self) -> Vec<Unfinished> {
        let now = clock::now();
        let mut all = Unfinished::all(&self.records);
        all.retain(|it| now.saturating_sub(it.seen()) < STALE_AFTER);
        all
    }

    /// After a failed run, names the kernels of any process that was killed during the run, such as
    /// by a test runner's time-out.
    pub(crate) fn tell_of_unfinished(&self) {
        if self.interrupted.is_none() {
            self.name_all("a process ended", &Unfinished::all(&self.records));
        }
    }

    fn name_all(&self, event: &str, launches: &[Unfinished]) {
        for launch in launches.iter().take(MOST_NAMED) {
            let ([done, groups], kernel) = (launch.groups(), launch.kernel(&self.records));
            let place = launch.place(&self.records).and_then(|it| it.file.zip(it.line));
            let place =
                place.map(|(file, line)| format!("\n  at {}:{line}", printable(&nearby(&file))));
            tell(format_args!(
                "{event} while kernel {} was running{}\n  {done} of {groups} work-groups were done \
                 after {:.1} s\n  in {}",
                printable(&abbreviate(&kernel, 200)),
                place.unwrap_or_default(),
                launch.age().as_secs_f64(),
                printable(&launch.command(&self.records)),
            ));
        }
        if let more @ 1.. = launches.len().saturating_sub(MOST_NAMED) {
            tell(format_args!("{more} more kernels were running"));
        }
    }

    /// Shows `text` after the cursor without moving the cursor, so that the program's own output
    /// continues in place.
    fn draw(&mut self, text: &str) {
        if std::mem::replace(&mut self.is_drawn, !text.is_empty()) || !text.is_empty() {
            let _ = io::stderr()
                .write_all(format!("\x1b7\x1b[?7l\x1b[K{text}\x1b[?7h\x1b8").as_bytes());
        }
    }
}

impl Watcher for Running {
    fn tick(&mut self) {
        let mut long = self.live();
        long.retain(|it| it.age() >= PROGRESS_DELAY);
        let text = long.first().map(|launch| {
            let ([done, groups], kernel) = (launch.groups(), launch.kernel(&self.records));
            let others = if long.len() > 1 {
                format!(", and {} more", long.len() - 1)
            } else {
                String::new()
            };
            let (kernel, age) = (printable(&abbreviate(&kernel, 32)), launch.age().as_secs());
            format!("[{kernel}: {done} of {groups} work-groups, {age} s{others}]")
        });
        self.draw(&text.unwrap_or_default());
    }

    fn interrupted(&mut self, signal: Signal, pass_on: impl FnOnce()) {
        // The launches are read first, since the program may end its kernels when it gets the
        // signal.
        let launches = self.live();
        pass_on();
        self.draw("");
        if self
            .interrupted
            .replace(Instant::now())
            .is_none_or(|last| last.elapsed() > DUPLICATE_SIGNAL_TIME)
        {
            self.name_all(&format!("{signal} came"), &launches);
        }
    }

    fn ended(&mut self) {
        self.draw("");
    }
}
