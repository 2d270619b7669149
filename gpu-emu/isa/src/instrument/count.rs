//! Counting the waves and lanes that pass a place, without an observer.
//!
//! A counter is an ordinary step that has no marks. It reads EXEC, and no other register. Its
//! first scalar is its serial number.

use crate::cpu::Avx2;
use crate::machine::Counter;
use crate::state::ScalarSource;
use crate::step::{Detail, Step, detail, handler};
use crate::sums::fresh_serial;

/// The step of [`Hooks::COUNT`](crate::Hooks::COUNT) or [`Hooks::COUNT_AFTER`](crate::Hooks::COUNT_AFTER).
pub(crate) fn counting_step(counter: Counter, cpu: Option<Avx2>) -> Step {
    let handler = handler!(|_, wave, step, bus| {
        let counter = detail!(step, Count(counter) => counter);
        bus.count(step.scalars[0].constant as u32, counter, wave.exec().count_ones());
        Ok(())
    });
    let mut step = Step::new(handler, cpu);
    step.scalars[0] = ScalarSource::words(fresh_serial(), 0);
    step.detail = Detail::Count(counter);
    step
}
