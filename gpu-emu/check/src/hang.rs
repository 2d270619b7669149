//! Finds dispatches that cannot finish.
//!
//! A wave *pauses* when it sleeps or its turn is over. It is *waiting* if it pauses in a state that
//! it has been in before, and its group has changed no memory meanwhile. Anything else counts as
//! progress, and so does polling memory that the host can write. A group is *stuck* once it has
//! waited for a long time in which nothing in the process made progress.

use std::collections::VecDeque;
use std::hash::Hasher;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use foldhash::SharedSeed;
use foldhash::fast::FoldHasher;
use offlane_arch::Register;
use offlane_isa::WaveView;

use crate::checker::Checker;
use crate::problem::Location;

/// Hashing a state is costly, so it begins only after this many pauses without progress.
const PAUSES_BEFORE_HASHING: u32 = 64;
/// The states that are remembered for each wave. A cycle of more pauses than this is not detected.
const STATES: usize = 64;
/// A stuck group must have been found waiting this often, because time alone proves nothing on a
/// machine that is overloaded or was suspended.
const LEAST_WAITS: u32 = 256;

#[derive(Default)]
pub(crate) struct HangDetector {
    /// The pauses since the group last made progress.
    pauses: u32,
    waves: Vec<WaveHistory>,
    /// The checker's `progress` and the time when the group began to wait, and how often it has
    /// been found waiting since.
    waiting: Option<(u64, Instant, u32)>,
}

#[derive(Default)]
struct WaveHistory {
    location: Option<Location>,
    states: VecDeque<u64>,
}

impl HangDetector {
    /// Prepares for another group, and keeps the allocated memory.
    pub(crate) fn reset(&mut self) {
        (self.pauses, self.waiting) = (0, None);
        for wave in &mut self.waves {
            wave.location = None;
            wave.states.clear();
        }
    }

    #[inline(always)]
    pub(crate) fn progress(&mut self) {
        self.pauses = 0;
    }

    /// Notes where `wave` is. Its location is `None` once it has ended.
    pub(crate) fn set_location(&mut self, wave: u32, location: Option<Location>) {
        if self.waves.len() <= wave as usize {
            self.waves.resize_with(wave as usize + 1, WaveHistory::default);
        }
        self.waves[wave as usize].location = location;
    }

    /// Notes that a wave has paused. If the group is stuck, returns the locations of all its waves.
    pub(crate) fn pause(
        &mut self,
        checker: &Checker,
        location: Location,
        state: impl FnOnce() -> u64,
    ) -> Option<Vec<Location>> {
        let wave = location.wave;
        self.set_location(wave, Some(location));
        self.pauses = self.pauses.saturating_add(1);
        if self.pauses < PAUSES_BEFORE_HASHING || !self.waves[wave as usize].repeats(state()) {
            checker.progress.fetch_add(1, Relaxed);
            return None;
        }
        let progress = checker.progress.load(Relaxed);
        self.waiting.take_if(|waiting| waiting.0 != progress);
        let (_, since, waits) = self.waiting.get_or_insert_with(|| (progress, Instant::now(), 0));
        *waits = waits.saturating_add(1);
        let is_stuck = *waits >= LEAST_WAITS
            && since.elapsed() >= checker.hang_timeout
            && !checker.are_hangs_suspended();
        is_stuck.then(|| self.waves.iter().filter_map(|wave| wave.location.clone()).collect())
    }
}

impl WaveHistory {
    fn repeats(&mut self, state: u64) -> bool {
        let is_known = self.states.contains(&state);
        if !is_known {
            self.states.truncate(STATES - 1);
            self.states.push_front(state);
        }
        is_known
    }
}

/// A hash of the registers and private memory that decide what the wave does next. `vgprs` is the
/// number of vector registers that its GPU has.
pub(crate) fn state(wave: &WaveView<'_>, vgprs: u16) -> u64 {
    let mut hasher = FoldHasher::with_seed(wave.pc(), SharedSeed::global_fixed());
    for register in
        (0..vgprs.into()).chain(Register::VECTORS..Register::COUNT).filter_map(Register::at)
    {
        let lanes = if register.is_vector() { wave.size().lanes() as usize } else { 1 };
        hasher.write(bytemuck::cast_slice(&wave.register(register)[..lanes]));
    }
    hasher.write(&wave.private_memory());
    hasher.finish()
}
