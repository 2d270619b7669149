//! Killing the programs that a device has started.
//!
//! They cannot be killed as a group, since a device stays in the host's. So each parent is stopped,
//! which keeps it from starting another child, and from reaping one whose number could then be reused.
//! A program whose parent has ended is no longer a descendant, and is left alone.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

pub(super) fn has_children(parent: Pid) -> bool {
    !children(parent).is_empty()
}

/// Kills every descendant of `root`, which the caller has not reaped and is about to kill.
pub(super) fn kill(root: Pid) {
    let _ = kill_process(root, Signal::STOP);
    // Parents come before their children. A stop takes a moment, so this looks until it finds no more.
    let (mut stopped, mut known) = (vec![root], std::collections::HashSet::new());
    loop {
        let all = stopped.iter().flat_map(|&parent| children(parent));
        let new: Vec<_> = all.filter(|&child| known.insert(child)).collect();
        if new.is_empty() {
            break;
        }
        // One that cannot be stopped, such as `sudo`, cannot be killed either.
        stopped.extend(new.into_iter().filter(|&child| kill_process(child, Signal::STOP).is_ok()));
    }
    stopped[1..].iter().rev().for_each(|&child| _ = kill_process(child, Signal::KILL));
}

fn children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{}/task", parent.as_raw_pid())).into_iter().flatten();
    let lists = threads.filter_map(|it| fs::read_to_string(it.ok()?.path().join("children")).ok());
    let numbers: String = lists.collect();
    numbers.split_whitespace().filter_map(|number| Pid::from_raw(number.parse().ok()?)).collect()
}
