//! Finding a counter of the global wave sync, and deciding whether a wave has passed its barrier.

use crate::fault::FaultKind;
use crate::ir::Reg;
use crate::machine::WAVE_SYNC_COUNTERS;
use crate::state::M0;
use crate::step::{Handler, detail};

/// The register with the wave's waiting state. It is 0 if the wave is not waiting, and 1 or 2 if
/// the wave arrived in the first or the second half of the counter's range.
const WAITING: u8 = Reg::WAVE_SYNC.scalar_index();

/// The bytes of `ds_gws_barrier`.
const INSTRUCTION_SIZE: u64 = 8;

pub(crate) const COUNTER: Handler = Handler::plain(|wave, step, bus| {
    let Some(first) = bus.machine().wave_sync(wave.word(WAITING) == 0) else {
        return Err(bus.fail(FaultKind::NotCooperative));
    };
    let resource = (u64::from(wave.word(M0) >> 16) + step.scalars[0].constant) % WAVE_SYNC_COUNTERS;
    wave.set_pair(step.sdst, first + 4 * resource);
    Ok(())
});

pub(crate) const PASS: Handler = Handler::plain(|wave, step, _| {
    let last = wave.read(step.scalars[0], 1) as u32;
    let [old, now] = [0, 1].map(|index| 1 + u32::from(wave.vectors[step.src[index]][0] > last));
    let arrived = if wave.word(WAITING) == 0 { old } else { wave.word(WAITING) };
    let next = detail!(step, Next(next) => *next);
    let (waiting, target) =
        if now == arrived { (arrived, next.wrapping_sub(INSTRUCTION_SIZE)) } else { (0, next) };
    wave.set_word(WAITING, waiting);
    wave.set_pair(step.sdst, target);
    Ok(())
});
