//! Watching processes through `/proc`: what they hold, whether that grows, and what they wait for.

use std::collections::VecDeque;
use std::fmt::Write;
use std::{array, fs};

use anyhow::{Result, ensure};

use crate::limits::CYCLE;

/// What is watched, and by how much it may pass its peak during the warm-up. Allocators and pools
/// take a while to reach their size.
pub(crate) const GAUGES: [(&str, u64); 5] = [
    ("processes", 1),
    ("descriptors", 4),
    ("threads", 4),
    ("mappings", 96),
    ("memory (KiB)", 64 << 10),
];

/// Growth must show at this many quiet points in a row, since threads and processes take time to end.
const WINDOW: usize = 3;

pub(crate) type Sample = [u64; GAUGES.len()];

/// The samples of one process together with all that it has started.
#[derive(Default)]
pub(crate) struct Watch {
    taken: u64,
    peak: Sample,
    /// The last of the warm-up.
    pub(crate) first: Sample,
    pub(crate) last: Sample,
    recent: VecDeque<Sample>,
}

impl Watch {
    /// Takes a sample at a quiet point, and fails if something has grown.
    pub(crate) fn sample(&mut self, root: u32) -> Result<()> {
        self.last = Sample::default();
        for pid in descendants(root).into_iter().chain([root]) {
            let (maps, resident) = (read(pid, "maps").lines().count(), kibibytes(pid, "VmRSS:"));
            let own = [1, entries(pid, "fd"), entries(pid, "task"), maps as u64, resident];
            self.last = array::from_fn(|gauge| self.last[gauge] + own[gauge]);
        }
        self.taken += 1;
        if self.taken <= CYCLE {
            self.peak = array::from_fn(|gauge| self.peak[gauge].max(self.last[gauge]));
            self.first = self.last;
        }
        self.recent.push_front(self.last);
        self.recent.truncate(WINDOW);
        for (gauge, (name, allowance)) in GAUGES.into_iter().enumerate() {
            let least = self.recent.iter().map(|sample| sample[gauge]).min().unwrap_or(0);
            let peak = self.peak[gauge];
            ensure!(least <= peak + allowance, "a leak: {name} grew from {peak} to {least}");
        }
        Ok(())
    }
}

/// Empty once the process has gone.
fn read(pid: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
}

fn numbers_in(folder: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub(crate) fn entries(pid: u32, folder: &str) -> u64 {
    numbers_in(&format!("/proc/{pid}/{folder}")).count() as u64
}

/// The number after `label` in the process's status.
pub(crate) fn kibibytes(pid: u32, label: &str) -> u64 {
    let number = |line: &str| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok();
    read(pid, "status").lines().find_map(number).unwrap_or(0)
}

/// Every process below `root`, zombies included.
pub(crate) fn descendants(root: u32) -> Vec<u32> {
    let parent = |pid| read(pid, "stat").rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok();
    let all: Vec<(u32, Option<u32>)> = numbers_in("/proc").map(|pid| (pid, parent(pid))).collect();
    let (mut found, mut next) = (vec![root], 0);
    while let Some(&parent) = found.get(next) {
        found.extend(all.iter().filter(|it| it.1 == Some(parent)).map(|it| it.0));
        next += 1;
    }
    found.split_off(1)
}

/// A line for each thread of `pids`, with its state and where in the kernel it sleeps.
pub(crate) fn describe(pids: impl IntoIterator<Item = u32>) -> String {
    let mut text = String::new();
    for pid in pids {
        for thread in numbers_in(&format!("/proc/{pid}/task")) {
            let [name, place] =
                ["comm", "wchan"].map(|it| read(pid, &format!("task/{thread}/{it}")));
            let state = offlane_tests::process_state(thread).unwrap_or('?');
            let _ = write!(
                text,
                "\n  process {pid}, thread {thread} ({}): {state} {place}",
                name.trim()
            );
        }
    }
    text
}
