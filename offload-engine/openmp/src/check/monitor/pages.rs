//! Which of the host's pages carry one of the checker's protection keys.

#![allow(unsafe_code)]

use std::ops::Range;

use offlane_os::maps;

use crate::check::protocol::{length, overlap};
use crate::check::x86_64::keys::{Keys, Trap};

/// Runs of whole pages, each with the accesses that are to fault there. They may overlap.
pub(super) type Runs = Vec<(Range<u64>, Trap)>;

pub(super) struct KeyedPages(Runs);

fn trap_at(runs: &Runs, address: u64) -> Option<Trap> {
    runs.iter().filter(|(pages, _)| pages.contains(&address)).map(|(_, trap)| *trap).max()
}

/// The stretches in which `new` differs from `old`, in order, with what each of the two has there.
fn differences(old: &Runs, new: &Runs) -> Vec<(Range<u64>, Option<Trap>, Option<Trap>)> {
    let mut edges = Vec::from_iter(old.iter().chain(new).flat_map(|(it, _)| [it.start, it.end]));
    edges.sort_unstable();
    edges.dedup();
    let stretches =
        edges.windows(2).map(|it| (it[0]..it[1], trap_at(old, it[0]), trap_at(new, it[0])));
    stretches.filter(|(_, old, new)| old != new).collect()
}

impl KeyedPages {
    pub(super) const fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn overlaps(&self, bytes: &Range<u64>) -> bool {
        self.0.iter().any(|(pages, _)| !overlap(pages, bytes).is_empty())
    }

    /// Whether every access that `wanted` names faults already.
    pub(super) fn covers(&self, wanted: &Runs) -> bool {
        self.0 == *wanted || differences(&self.0, wanted).iter().all(|(_, old, new)| old > new)
    }

    /// Gives keys to the pages in `wanted`, and takes them from all others. Returns how many bytes have changed.
    ///
    /// The system call also sets a page's protection, so that is looked up and kept. Pages that the program
    /// has unmapped are passed over.
    pub(super) fn set(&mut self, keys: &Keys, wanted: Runs) -> u64 {
        let changes = differences(&self.0, &wanted);
        self.0 = wanted;
        if changes.is_empty() {
            return 0;
        }
        for mapping in maps::parse(&maps::read_own().unwrap_or_default()) {
            let protection = i32::from(mapping.is_readable) * libc::PROT_READ
                + i32::from(mapping.is_writable) * libc::PROT_WRITE
                + i32::from(mapping.is_executable) * libc::PROT_EXEC;
            for (pages, _, trap) in &changes {
                let pages = overlap(pages, &mapping.addresses);
                let key = trap.filter(|_| mapping.is_writable).map_or(0, |trap| keys.number(trap));
                if !pages.is_empty() {
                    // SAFETY: the protection stays as it is, and the key denies nothing to a thread that
                    // is not monitored. If the call fails, accesses only go unseen or cost a step.
                    unsafe {
                        libc::syscall(
                            libc::SYS_pkey_mprotect,
                            pages.start,
                            length(&pages),
                            protection,
                            key,
                        )
                    };
                }
            }
        }
        changes.iter().map(|(pages, ..)| length(pages)).sum()
    }
}

#[test]
fn where_runs_overlap_the_stronger_trap_counts() {
    let keyed = KeyedPages(vec![(0..3, Trap::Writes), (2..4, Trap::All)]);
    assert!(keyed.covers(&vec![(1..4, Trap::Writes), (2..3, Trap::All)]));
    assert!(!keyed.covers(&vec![(1..3, Trap::All)]));
    assert!(!keyed.covers(&vec![(3..5, Trap::Writes)]));
}
