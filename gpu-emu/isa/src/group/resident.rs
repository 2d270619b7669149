//! A wave as a member of its group: its position in the code, its call stack, and the group's cache
//! of translated code.

use std::sync::Arc;

use foldhash::HashMap;
use offlane_arch::Mode;

use crate::code::Loader;
use crate::instrument::Selector;
use crate::lower::MODE_BITS;
use crate::routine::Routine;
use crate::state::{Stop, Wave};
use crate::step::detail;

/// Calls beyond this depth are left out of backtraces.
const MOST_CALLERS: usize = 256;

pub(super) struct Resident {
    pub(super) wave: Wave,
    /// The wave's next step, or `None` if it continues at the address `wave.jump`.
    pub(super) cursor: Option<Cursor>,
    /// The step at which the wave last stopped, or `None` if it has not run yet.
    pub(super) last: Option<Cursor>,
    /// The address of each active call, outermost first. `returns` has their return addresses.
    pub(super) callers: Vec<u64>,
    returns: Vec<u64>,
    /// A bit for each instrument that traces it.
    pub(super) tracing: u8,
    pub(super) has_called_hooks: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub(super) routine: usize,
    pub(super) step: usize,
}

impl Resident {
    pub(super) fn new(wave: Wave) -> Self {
        let (cursor, last, callers, returns, tracing, has_called_hooks) = Default::default();
        Self { wave, cursor, last, callers, returns, tracing, has_called_hooks }
    }

    /// Makes the wave start at the address `entry`. `cursor` is the step for that address, if it is
    /// known.
    pub(super) fn start(&mut self, entry: u64, cursor: Option<Cursor>) {
        (self.wave.jump, self.cursor, self.last) = (entry, cursor, None);
        (self.tracing, self.has_called_hooks) = (0, false);
        self.callers.clear();
        self.returns.clear();
    }

    /// Sets the wave's next position, after it has stopped at the step `at` of `routine`.
    #[inline]
    pub(super) fn advance(&mut self, stop: Stop, at: Cursor, routine: &Routine) {
        let step = &routine.steps[at.step];
        self.last = Some(at);
        self.cursor = match stop {
            Stop::Branch => Some(Cursor { step: detail!(step, Branch(target) => *target), ..at }),
            Stop::Barrier | Stop::Signal | Stop::SignalFirst | Stop::Wait | Stop::Sleep => {
                Some(Cursor { step: at.step + 1, ..at })
            }
            Stop::Yield | Stop::Halt | Stop::End | Stop::Fault => Some(at),
            Stop::Call => {
                if self.callers.len() < MOST_CALLERS {
                    self.callers.push(routine.addresses[at.step]);
                    self.returns.push(detail!(step, Next(next) => *next));
                }
                None
            }
            Stop::Jump => {
                if self.returns.pop_if(|next| *next == self.wave.jump).is_some() {
                    self.callers.pop();
                }
                None
            }
        };
    }
}

/// The routines that this group has used in the current dispatch. They are cached here so that a
/// jump takes no lock.
#[derive(Default)]
pub(super) struct Routines {
    pub(super) dispatch: u64,
    pub(super) selectors: Vec<Selector>,
    pub(super) list: Vec<Arc<Routine>>,
    entries: HashMap<(u64, Mode), Cursor>,
    /// The kernel's first step. It is set by the first group that starts after the kernel has been
    /// translated.
    pub(super) kernel: Option<Cursor>,
}

impl Routines {
    pub(super) fn reset(&mut self, dispatch: u64, selectors: impl Iterator<Item = Selector>) {
        self.dispatch = dispatch;
        self.selectors.clear();
        self.selectors.extend(selectors);
        self.list.clear();
        self.entries.clear();
        self.kernel = None;
    }

    pub(super) fn known(&self, address: u64, mode: Mode) -> Option<Cursor> {
        self.entries.get(&(address, Mode(mode.0 & MODE_BITS))).copied()
    }

    /// The step at which `wave` continues after a jump, or `None` if the target has no code.
    pub(super) fn find(&mut self, loader: &mut dyn Loader, wave: &Wave) -> Option<Cursor> {
        let (address, mode) = (wave.jump, Mode(wave.mode().0 & MODE_BITS));
        self.known(address, mode).or_else(|| {
            let entry = loader.code(address)?.entry(address, mode, wave.size(), &self.selectors);
            let cursor = Cursor { routine: self.list.len(), step: entry.step };
            self.list.push(entry.routine);
            self.entries.insert((address, mode), cursor);
            Some(cursor)
        })
    }

    /// The address of the instruction at `cursor`, or without one the address that `wave` jumps to.
    pub(super) fn address(&self, cursor: Option<Cursor>, wave: &Wave) -> u64 {
        cursor.map_or(wave.jump, |it| self.list[it.routine].addresses[it.step])
    }
}
