//! The steps that count waves, lanes and memory accesses for an instrument, without calling an
//! observer.
//!
//! A counter is an ordinary step that has no marks, so compiled code does not stop at it. It writes
//! no register.

use crate::addresses::Addresses;
use crate::cpu::Avx2;
use crate::ir::Access;
use crate::machine::Counter;
use crate::memory::AccessSpec;
use crate::state::ScalarSource;
use crate::step::{Detail, Step, detail, handler};
use crate::sums::fresh_serial;

/// The step of [`Hooks::COUNT`](crate::Hooks::COUNT) or
/// [`Hooks::COUNT_AFTER`](crate::Hooks::COUNT_AFTER). Its first scalar is its serial number.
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

/// The step of [`Hooks::COUNT_ACCESSES`](crate::Hooks::COUNT_ACCESSES), for the `access` that has
/// this `spec`.
pub(crate) fn access_counting_step(
    counter: Counter,
    access: Access,
    spec: AccessSpec,
    cpu: Option<Avx2>,
) -> Step {
    let handler = handler!(|cpu, wave, step, bus| {
        let (counter, access, spec) = &**detail!(step, CountAccess(operands) => operands);
        let mut addresses = Addresses::none();
        addresses.locate(cpu, wave, spec, bus);
        bus.machine().count_access(counter, access, &addresses);
        Ok(())
    });
    let mut step = Step::new(handler, cpu);
    step.detail = Detail::CountAccess((counter, access, spec).into());
    step
}
