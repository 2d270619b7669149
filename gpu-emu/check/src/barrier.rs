//! Finds barriers that part of a work-group skips.
//!
//! The hardware only counts the waves that have arrived, whichever barrier instruction each waits
//! at, and some kernels rely on that. So waves that wait at different barriers are reported only if
//! some wave also passes fewer barriers than the others.

use crate::problem::{Location, ProblemKind, Problems};

#[derive(Default)]
pub(crate) struct Barriers {
    /// Where the first wave to arrive since the last release waits.
    first: Option<Location>,
    /// Set when waves first wait at different barriers, to the one that comes earlier in the code.
    suspect: Option<Location>,
    /// How many waves have ended.
    ended: u32,
}

impl Barriers {
    /// Notes that a wave has arrived at a barrier. `absent` has a bit for each of its work-items
    /// that is inactive there.
    pub(crate) fn arrive(&mut self, location: &Location, absent: u64, problems: &mut Problems) {
        if absent != 0 {
            let kind = ProblemKind::SkippedBarrier { lanes: absent.count_ones(), waves: 0 };
            problems
                .add(kind, Location { lane: Some(absent.trailing_zeros()), ..location.clone() });
        }
        let first = self.first.get_or_insert_with(|| location.clone());
        if self.suspect.is_none() && path(first) != path(location) {
            self.suspect =
                Some(if path(first) < path(location) { first } else { location }.clone());
        }
    }

    pub(crate) fn end_wave(&mut self) {
        self.ended += 1;
    }

    /// Notes that the waves pass the barrier. Any wave that has already ended has skipped it.
    pub(crate) fn release(&mut self, problems: &mut Problems) {
        if let Some(first) = self.first.take().filter(|_| self.ended > 0) {
            let kind = ProblemKind::SkippedBarrier { lanes: 0, waves: self.ended };
            problems.add(kind, self.suspect.clone().unwrap_or(first));
        }
    }
}

fn path(location: &Location) -> (&[u64], u64) {
    (&location.callers, location.pc)
}
