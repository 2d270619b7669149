//! Branches, calls and barriers, and what a wave asks of its machine.

use std::sync::atomic::{Ordering, fence};

use offlane_arch::Mode;

use crate::state::{EXEC, M0, MODE, Outcome, Stop, Wave};
use crate::step::{Handler, detail};

pub(crate) const NOTHING: Handler = Handler::plain(|_, _, _| Ok(()));
pub(crate) const BARRIER: Handler = Handler::plain(|_, _, _| Err(Stop::Barrier));
pub(crate) const SIGNAL: Handler = Handler::plain(|_, _, _| Err(Stop::Signal));
pub(crate) const SIGNAL_FIRST: Handler = Handler::plain(|_, _, _| Err(Stop::SignalFirst));
pub(crate) const WAIT: Handler = Handler::plain(|_, _, _| Err(Stop::Wait));
pub(crate) const SLEEP: Handler = Handler::plain(|_, _, _| Err(Stop::Sleep));
pub(crate) const END: Handler = Handler::plain(|_, _, _| Err(Stop::End));
pub(crate) const FAIL: Handler =
    Handler::plain(|_, step, bus| Err(bus.fail(detail!(step, Fault(fault) => (**fault).clone()))));

pub(crate) const BRANCH: Handler = Handler::plain(|_, _, _| Err(Stop::Branch));

/// A branch on a scalar of one or two words. With `is_zero` it is taken if the scalar is zero, and
/// otherwise if it is nonzero.
pub(crate) fn branch_if(is_zero: bool, words: u8) -> Handler {
    fn branch(is_taken: bool) -> Outcome {
        if is_taken { Err(Stop::Branch) } else { Ok(()) }
    }
    Handler::plain(match (is_zero, words) {
        (true, 1) => |wave, step, _| branch(wave.word(step.scalars[0].register) == 0),
        (true, _) => |wave, step, _| branch(wave.pair(step.scalars[0].register) == 0),
        (false, 1) => |wave, step, _| branch(wave.word(step.scalars[0].register) != 0),
        (false, _) => |wave, step, _| branch(wave.pair(step.scalars[0].register) != 0),
    })
}

pub(crate) const JUMP: Handler =
    Handler::plain(|wave, step, _| jump(wave, wave.read(step.scalars[0], 2)));

pub(crate) const CALL: Handler = Handler::plain(|wave, step, _| {
    wave.jump = wave.read(step.scalars[0], 2);
    wave.set_pair(step.sdst, detail!(step, Next(next) => *next));
    Err(Stop::Call)
});

fn jump(wave: &mut Wave, target: u64) -> Outcome {
    wave.jump = target;
    Err(Stop::Jump)
}

/// Runs the side with fewer lanes first, and pushes the other on the branch stack in the first
/// scalar registers.
pub(crate) const FORK: Handler = Handler::plain(|wave, step, _| {
    let [taken, target] = step.scalars.map(|source| wave.read(source, 2));
    let next = detail!(step, Next(next) => *next);
    let (passed, failed) = ((taken & wave.exec(), target), (!taken & wave.exec(), next));
    if failed.0 == 0 || passed.0 == 0 {
        return jump(wave, if failed.0 == 0 { target } else { next });
    }
    let fails_first = failed.0.count_ones() < passed.0.count_ones();
    let (now, later) = if fails_first { (failed, passed) } else { (passed, failed) };
    let entry = 4 * open_forks(wave);
    wave.set_pair(entry, later.0);
    wave.set_pair(entry + 2, later.1);
    wave.set_word(MODE, wave.word(MODE).wrapping_add(1 << Mode::CSP_SHIFT));
    wave.set_pair(EXEC, now.0);
    jump(wave, now.1)
});

pub(crate) const JOIN: Handler = Handler::plain(|wave, step, _| {
    if wave.read(step.scalars[0], 1) == open_forks(wave).into() {
        return jump(wave, detail!(step, Next(next) => *next));
    }
    wave.set_word(MODE, wave.word(MODE).wrapping_sub(1 << Mode::CSP_SHIFT));
    let entry = 4 * open_forks(wave);
    wave.set_pair(EXEC, wave.pair(entry));
    jump(wave, wave.pair(entry + 2))
});

fn open_forks(wave: &Wave) -> u8 {
    (wave.word(MODE) >> Mode::CSP_SHIFT) as u8
}

pub(crate) const FENCE: Handler = Handler::plain(|_, _, _| {
    fence(Ordering::SeqCst);
    Ok(())
});

pub(crate) const INTERRUPT: Handler = Handler::plain(|wave, _, bus| {
    bus.machine().interrupt(wave.word(M0));
    Ok(())
});

pub(crate) const CLOCK: Handler = Handler::plain(|wave, step, bus| {
    wave.set_pair(step.sdst, bus.machine().clock());
    Ok(())
});

pub(crate) const REAL_TIME: Handler = Handler::plain(|wave, step, bus| {
    wave.set_pair(step.sdst, bus.machine().real_time());
    Ok(())
});
