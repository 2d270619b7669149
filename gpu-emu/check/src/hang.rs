//! Dispatches that cannot finish.
//!
//! A wave *waits* when it comes back to a state that it has been in, and its group has changed no
//! memory meanwhile. All else is progress, and so is polling memory that the host can write. A group
//! is stuck when it has waited for a long time in which nothing in the process made progress.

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

/// States are costly to hash, so a group first has to be idle for this many pauses.
const GRACE: u32 = 64;
/// A cycle of more pauses than this is not seen.
const STATES: usize = 64;
/// Time alone proves nothing on a machine that is overloaded or was suspended.
const LEAST_WAITS: u32 = 256;

#[derive(Default)]
pub(crate) struct HangDetector {
    /// The pauses since the group last did something.
    idle: u32,
    waves: Vec<WaveHistory>,
    /// The checker's progress when the group began to wait, the time, and its waits since.
    waiting: Option<(u64, Instant, u32)>,
}

#[derive(Default)]
struct WaveHistory {
    location: Option<Location>,
    states: VecDeque<u64>,
}

impl HangDetector {
    /// Becomes as new, and keeps its memory.
    pub(crate) fn reset(&mut self) {
        (self.idle, self.waiting) = (0, None);
        for wave in &mut self.waves {
            wave.location = None;
            wave.states.clear();
        }
    }

    #[inline(always)]
    pub(crate) fn progress(&mut self) {
        self.idle = 0;
    }

    /// `None` once it has ended.
    pub(crate) fn set_location(&mut self, wave: u32, location: Option<Location>) {
        if self.waves.len() <= wave as usize {
            self.waves.resize_with(wave as usize + 1, WaveHistory::default);
        }
        self.waves[wave as usize].location = location;
    }

    /// Returns where all waves stand, if the group is stuck.
    pub(crate) fn pause(
        &mut self,
        checker: &Checker,
        location: Location,
        state: impl FnOnce() -> u64,
    ) -> Option<Vec<Location>> {
        let wave = location.wave;
        self.set_location(wave, Some(location));
        self.idle = self.idle.saturating_add(1);
        if self.idle < GRACE || !self.waves[wave as usize].repeats(state()) {
            checker.progress.fetch_add(1, Relaxed);
            return None;
        }
        let progress = checker.progress.load(Relaxed);
        self.waiting.take_if(|waiting| waiting.0 != progress);
        let (_, since, waits) = self.waiting.get_or_insert_with(|| (progress, Instant::now(), 0));
        *waits = waits.saturating_add(1);
        let is_stuck = *waits >= LEAST_WAITS
            && since.elapsed() >= checker.patience
            && !checker.excuses_hangs();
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

/// A hash of all that decides what the wave does next, if its GPU has this many vector registers.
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
