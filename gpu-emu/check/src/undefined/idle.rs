//! Values that a shuffle takes from a lane that is idle, or that the wave does not have.
//!
//! They are undefined, but a correct reduction leaves many of them in lanes whose results it drops. So
//! they may decide which lanes run and what those load. What then comes of that is undefined too.
//!
//! Following a value is slow, so each *pattern* of a shuffle is followed only the first few times: its
//! instruction, its callers, its active lanes, and those of them that read an idle one.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use offlane_arch::{Instruction, Register};
use offlane_isa::ir::{CrossLane, Operation, Reg};
use offlane_isa::{LANES, Vector, WaveView, each_lane};
use parking_lot::Mutex;

use crate::checker::Checker;
use crate::problem::{Location, Origin};

/// How often a pattern is followed by each thread of a dispatch, and in the whole process.
const TIMES_IN_DISPATCH: u8 = 2;
const TIMES_IN_PROCESS: u8 = 64;
/// How many patterns those keep count of.
const PATTERNS_IN_DISPATCH: usize = 512;
const PATTERNS_IN_PROCESS: usize = 1 << 16;

/// How often each pattern has been followed in a process, by its hash.
pub(crate) type Followed = Mutex<HashMap<u64, u8>>;

/// The shuffles that one thread of a dispatch has met.
#[derive(Default)]
pub(crate) struct Shuffles {
    counts: HashMap<u64, u8>,
    /// The hashes of some that it has met lately, each with how often. They spare it a closer look.
    recent: Vec<(u64, u8)>,
    /// The callers of those that it has followed, by their hash.
    callers: HashMap<u64, Vec<u64>>,
}

impl Shuffles {
    /// Whether it has met this very shuffle, with the same choice of lanes, as often as it would follow it.
    pub(crate) fn is_stale(&mut self, wave: &WaveView<'_>, instruction: &Instruction) -> bool {
        // The first of two sources chooses the lanes. With only one, the instruction itself does.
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

    /// Whether to follow the shuffle at which `wave` stands, whose `lanes` read an idle one.
    pub(crate) fn follow(&mut self, checker: &Checker, wave: &WaveView<'_>, lanes: u64) -> bool {
        let follows = self.has_quota(checker, wave, lanes);
        if follows {
            self.callers.entry(hash_of_callers(wave)).or_insert_with(|| wave.callers().into());
        }
        follows
    }

    /// That of the shuffle whose result has been `used`.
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
    /// Those that read an idle lane.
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

/// Lanes that run or not as such a value has decided.
#[derive(Clone, Copy)]
pub(super) struct Steered {
    pub(super) lanes: u64,
    pub(super) origin: Origin,
    /// The branch is over when an operation has made these lanes active again.
    pub(super) exec: u64,
    pub(super) has_set_exec: bool,
}

impl Steered {
    /// What is left of it when the wave is about to run `operation`.
    pub(super) fn before(self, wave: &WaveView<'_>, operation: &Operation) -> Option<Self> {
        let is_over = self.has_set_exec && wave.exec() & self.exec == self.exec;
        let exec = Some(Reg::of(Register::ExecLo));
        let has_set_exec = operation.results().iter().any(|it| it.first() == exec);
        (!is_over).then_some(Self { has_set_exec, ..self })
    }
}
