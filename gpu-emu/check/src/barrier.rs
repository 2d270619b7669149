//! Barriers that part of a work-group skips.
//!
//! The hardware counts waves and does not ask where they wait, and some kernels rely on that. So
//! waves at different barriers are a problem only once the counts turn out to differ too.

use crate::problem::{Location, ProblemKind, Problems};

#[derive(Default)]
pub(crate) struct Barriers {
    /// Where the first wave of this round waits.
    first: Option<Location>,
    /// The earliest barrier that waves have disagreed about.
    suspect: Option<Location>,
    ended: u32,
}

impl Barriers {
    /// `absent` has a bit for each lane that has not come along.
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
