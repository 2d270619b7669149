//! Finds uses of values that a shuffle takes from an *idle* lane, which is one that is inactive or
//! that the wave does not have.
//!
//! Such values are undefined, but a correct reduction leaves many of them in lanes whose results it
//! drops. So it is not reported when they decide which lanes run, or what those lanes load.
//! Instead, whatever those lanes then compute or load is undefined too.
//!
//! Tracking a value is slow, so each *pattern* of a shuffle is tracked only the first few times. A
//! pattern is the instruction, its callers, the active lanes, and the lanes that read an idle one.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use offlane_arch::{Instruction, Register};
use offlane_isa::ir::{CrossLane, Operation, Reg};
use offlane_isa::{LANES, Vector, WaveView, each_lane};
use parking_lot::Mutex;

use crate::checker::Checker;
use crate::problem::{Location, Origin};

/// How often a pattern is tracked by each thread of a dispatch, and in the whole process.
const TIMES_IN_DISPATCH: u8 = 2;
const TIMES_IN_PROCESS: u8 = 64;
/// How many patterns are counted by each thread of a dispatch, and in the whole process.
const PATTERNS_IN_DISPATCH: usize = 512;
const PATTERNS_IN_PROCESS: usize = 1 << 16;

/// How often each pattern has been tracked in a process, by the pattern's hash.
pub(crate) type TrackedPatterns = Mutex<HashMap<u64, u8>>;

/// The shuffles that one thread of a dispatch has seen.
#[derive(Default)]
pub(crate) struct Shuffles {
    counts: HashMap<u64, u8>,
    /// Cheap hashes of recent shuffles, each with a count. They let a repeated shuffle be skipped
    /// without working out its pattern.
    recent: Vec<(u64, u8)>,
    /// The callers of each tracked shuffle, by a hash of those callers.
    callers: HashMap<u64, Vec<u64>>,
}

impl Shuffles {
    /// Counts this shuffle, and returns whether it has already been seen, with the same choice of
    /// lanes, as often as it would be tracked.
    pub(crate) fn is_exhausted(&mut self, wave: &WaveView<'_>, instruction: &Instruction) -> bool {
        // The first of two sources chooses the lanes. A shuffle with only one source has that
        // choice in the instruction itself.
        let [choice, data, ..] = instruction.src;
        let mut choices = Vector::ZERO;
        if let Some(register) = choice.register().filter(|_| data.is_present()) {
            choices.blend(&wave.register(register), wave.exec());
        }
        let weighted = (0..LANES).map(|lane| {
            (choices[lane] ^ lane as u32).wrapping_pow(2).wrapping_mul(2 * lane as u32 + 1)
        });
        let words = [wave.pc(), wave.exec(), weighted.fold(0, u32::wrapping_add).into()];
        let mix = |hash: u64, word: &u64| {
            (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32)
        };
        let hash = words.iter().chain(wave.callers()).fold(0, mix);
        self.recent.resize(PATTERNS_IN_DISPATCH, (0, 0));
        let (known, count) = &mut self.recent[hash as usize % PATTERNS_IN_DISPATCH];
        *count = if std::mem::replace(known, hash) == hash { count.saturating_add(1) } else { 0 };
        *count >= TIMES_IN_DISPATCH
    }

    /// Whether to track the shuffle that `wave` is about to run, in which `lanes` read an idle
    /// lane.
    pub(crate) fn should_track(
        &mut self,
        checker: &Checker,
        wave: &WaveView<'_>,
        lanes: u64,
    ) -> bool {
        let is_tracked = self.has_quota(checker, wave, lanes);
        if is_tracked {
            self.callers.entry(hash_of_callers(wave)).or_insert_with(|| wave.callers().into());
        }
        is_tracked
    }

    /// The location of the shuffle that is the `origin` of a value which was used at `used`.
    pub(crate) fn location(&self, origin: Origin, used: &Location) -> Location {
        let callers = self.callers.get(&origin.address).cloned().unwrap_or_default();
        Location { pc: origin.pc, callers, lane: None, ..*used }
    }

    fn has_quota(&mut self, checker: &Checker, wave: &WaveView<'_>, lanes: u64) -> bool {
        let pattern =
            FixedState::default().hash_one((wave.pc(), wave.callers(), wave.exec(), lanes));
        let take = |counts: &mut HashMap<u64, u8>, most| {
            let count = counts.entry(pattern).or_default();
            *count = count.saturating_add(1);
            *count <= most
        };
        if !checker.is_bounded {
            return true;
        } else if self.counts.len() >= PATTERNS_IN_DISPATCH
            || !take(&mut self.counts, TIMES_IN_DISPATCH)
        {
            return false;
        }
        let all = &mut *checker.shuffles.lock();
        if all.len() >= PATTERNS_IN_PROCESS {
            all.clear();
        }
        take(all, TIMES_IN_PROCESS)
    }
}

fn hash_of_callers(wave: &WaveView<'_>) -> u64 {
    FixedState::default().hash_one(wave.callers())
}

/// A shuffle that is about to run.
pub(super) struct Shuffle {
    pub(super) dst: Reg,
    /// The lanes that read an idle lane.
    pub(super) lanes: u64,
    pub(super) origin: Origin,
}

impl Shuffle {
    pub(super) fn of(wave: &WaveView<'_>, operation: &Operation) -> Option<Self> {
        let Operation::CrossLane { function, dst, src, .. } = operation else { return None };
        let (exec, last) = (wave.exec(), wave.size().lanes() - 1);
        let sources = match function {
            CrossLane::Shuffle(sources) => Vector::from_fn(|lane| u32::from(sources[lane]) & last),
            CrossLane::BackPermute(offset) => {
                let addresses = wave.value(src[0]);
                Vector::from_fn(|lane| (addresses[lane].wrapping_add(*offset) / 4) & last)
            }
            _ => return None,
        };
        let idle = each_lane(exec).filter(|&lane| exec >> sources[lane] & 1 == 0);
        let lanes = idle.fold(0, |lanes, lane| lanes | 1_u64 << lane);
        let idle_lane = Some(sources[lanes.trailing_zeros() as usize % LANES]);
        let origin =
            Origin { pc: wave.pc(), address: hash_of_callers(wave), is_lds: false, idle_lane };
        Some(Self { dst: dst.first()?, lanes, origin })
    }
}

/// A branch in which a value from an idle lane has decided whether `lanes` run.
#[derive(Clone, Copy)]
pub(super) struct TaintedBranch {
    pub(super) lanes: u64,
    pub(super) origin: Origin,
    /// The lanes that were active before the branch. The branch ends when an operation has made
    /// them all active again.
    pub(super) exec: u64,
    /// Whether the previous operation wrote EXEC.
    pub(super) has_set_exec: bool,
}

impl TaintedBranch {
    /// Returns the branch as it is when the wave is about to run `operation`, or `None` if it has
    /// ended.
    pub(super) fn before(self, wave: &WaveView<'_>, operation: &Operation) -> Option<Self> {
        let is_over = self.has_set_exec && wave.exec() & self.exec == self.exec;
        let exec = Some(Reg::of(Register::ExecLo));
        let has_set_exec = operation.results().iter().any(|it| it.first() == exec);
        (!is_over).then_some(Self { has_set_exec, ..self })
    }
}
