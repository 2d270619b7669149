//! The one loop behind every vector ALU handler.
//!
//! It computes idle lanes too, which is cheaper than leaving them out, and commits only active ones.

use crate::cpu::Cpu;
use crate::lane::{Bits, Sink, Sources};
use crate::opcode::{Traits, Type};
use crate::registers::{LANES, ROW, Vector, each_lane};
use crate::step::{Outcome, Step};
use crate::wave::Wave;

#[inline(always)]
pub(crate) fn run<S: Sources, R: Sink, const BY_LANE: bool>(
    cpu: impl Cpu,
    wave: &mut Wave,
    step: &Step,
    meaning: impl Fn(S::Values) -> R::Value,
) -> Outcome {
    let uniform = wave.read(step.scalars[0], 2);
    if const { R::TRAITS.contains(Traits::SATURATES) } && step.saturate {
        cpu.apart(
            #[inline(always)]
            move || apply::<S, R, BY_LANE>(cpu, wave, step, uniform, true, meaning),
        );
    } else if const { matches!(S::TYPES[2], Type::Mask) && R::TRAITS.contains(Traits::FLAGS) }
        && uniform == 0
    {
        // The halves of an address seldom have a carry between them.
        apply::<S, R, BY_LANE>(cpu, wave, step, 0, false, meaning);
    } else {
        apply::<S, R, BY_LANE>(cpu, wave, step, uniform, false, meaning);
    }
    Ok(())
}

/// Runs `usually`, a cheaper meaning that gives a NaN where it does not hold. If an active lane gets
/// one, nothing is changed, and `fully` runs instead.
#[inline(always)]
pub(crate) fn try_first<S: Sources, R: Sink>(
    cpu: impl Cpu,
    wave: &mut Wave,
    step: &Step,
    usually: impl Fn(S::Values) -> R::Value,
    fully: impl FnOnce(&mut Wave) -> Outcome,
) -> Outcome {
    const { assert!(matches!(R::TYPE, Type::F32 | Type::F64)) };
    let (uniform, mut flags) = (wave.read(step.scalars[0], 2), Vector::ZERO);
    let has_nan = compute::<S, R, false>(cpu, wave, step, (uniform, false), &mut flags, usually);
    if has_nan && active_nans(cpu, wave, R::TYPE) != 0 {
        return cpu.apart(
            #[inline(always)]
            move || fully(wave),
        );
    }
    commit::<R>(cpu, wave, step, &flags);
    Ok(())
}

#[inline(always)]
fn apply<S: Sources, R: Sink, const BY_LANE: bool>(
    cpu: impl Cpu,
    wave: &mut Wave,
    step: &Step,
    uniform: u64,
    saturate: bool,
    meaning: impl Fn(S::Values) -> R::Value,
) {
    let mut flags = Vector::ZERO;
    if compute::<S, R, BY_LANE>(cpu, wave, step, (uniform, saturate), &mut flags, meaning) {
        settle_nans(cpu, wave, step, &S::TYPES, R::TYPE);
    }
    commit::<R>(cpu, wave, step, &flags);
}

/// Leaves the results in the spares and in `flags`. Says whether one is a NaN.
#[inline(always)]
fn compute<S: Sources, R: Sink, const BY_LANE: bool>(
    cpu: impl Cpu,
    wave: &mut Wave,
    step: &Step,
    (uniform, saturate): (u64, bool),
    flags: &mut Vector,
    meaning: impl Fn(S::Values) -> R::Value,
) -> bool {
    let exec = wave.exec();
    let (table, [low, high, ..]) = wave.vectors.split();
    let [a, b, c] = step.sources;
    let lows = [&table[a], &table[b], &table[c]];
    let highs = [&table[a.word(1)], &table[b.word(1)], &table[c.word(1)]];
    let mask = Vector::of_mask(uniform);
    cpu.unaliased(
        low,
        high,
        #[inline(always)]
        |low, high| {
            if const { !BY_LANE && has_only_pairs(&S::TYPES, R::TYPE) && R::TRAITS.is_empty() } {
                return on_pairs::<S, R>(cpu, [lows, highs], [low, high], uniform, meaning);
            }
            let (mut has_nan, mut active) = (false, each_lane(exec));
            for lane in 0..LANES {
                let Some(lane) = (if BY_LANE { active.next() } else { Some(lane) }) else { break };
                let values = S::read(
                    #[inline(always)]
                    |index, words| {
                        let high = if words == 2 { highs[index][lane] } else { 0 };
                        join(lows[index][lane], high)
                    },
                    Bits { own: 0, uniform, flag: mask[lane], lane: lane as u32 },
                );
                let (bits, flag) = R::write(meaning(values), saturate);
                if const { R::TYPE.words() > 0 } {
                    low[lane] = bits as u32;
                }
                if const { R::TYPE.words() > 1 } {
                    high[lane] = (bits >> 32) as u32;
                }
                flags[lane] = if flag { u32::MAX } else { 0 };
                has_nan |= is_nan(bits, R::TYPE);
            }
            has_nan
        },
    )
}

#[inline(always)]
fn commit<R: Sink>(cpu: impl Cpu, wave: &mut Wave, step: &Step, flags: &Vector) {
    let exec = wave.exec();
    if const { R::TRAITS.contains(Traits::FLAGS) } {
        wave.set_pair(step.scalar_result, cpu.top_bits(flags) & exec);
    }
    if const { R::TYPE.words() > 0 } {
        wave.vectors.commit(cpu, step.result, R::TYPE.words().into(), exec);
    }
}

const fn has_only_pairs(sources: &[Type; 4], result: Type) -> bool {
    matches!(
        (sources, result),
        ([Type::F64, Type::F64 | Type::None, Type::F64 | Type::None, Type::None], Type::F64)
    )
}

/// Doubles are joined and split in whichever order of lanes is cheapest. Says whether one is a NaN.
#[inline(always)]
fn on_pairs<S: Sources, R: Sink>(
    cpu: impl Cpu,
    [lows, highs]: [[&Vector; 3]; 2],
    [low, high]: [&mut Vector; 2],
    uniform: u64,
    meaning: impl Fn(S::Values) -> R::Value,
) -> bool {
    let mut nans = [0; ROW];
    for row in 0..LANES / ROW {
        let source = |index: usize| cpu.join(lows[index].rows()[row], highs[index].rows()[row]);
        let (sources, mut results) = ([source(0), source(1), source(2)], [0; ROW]);
        for lane in 0..ROW {
            let values = S::read(
                #[inline(always)]
                |index, _| sources[index][lane],
                Bits { own: 0, uniform, flag: 0, lane: 0 },
            );
            results[lane] = R::write(meaning(values), false).0;
            nans[lane] |= if is_nan(results[lane], R::TYPE) { u64::MAX } else { 0 };
        }
        [low.rows_mut()[row], high.rows_mut()[row]] = cpu.split(results);
    }
    nans != [0; ROW]
}

#[inline(always)]
fn is_nan(bits: u64, kind: Type) -> bool {
    match kind {
        Type::F16 => bits as u32 & 0x7fff > 0x7c00,
        Type::F32 => f32::from_bits(bits as u32).is_nan(),
        Type::F64 => f64::from_bits(bits).is_nan(),
        _ => false,
    }
}

#[inline(always)]
fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// The lanes whose result is a NaN. Idle lanes often hold NaNs, and those need nothing.
#[cold]
fn active_nans(cpu: impl Cpu, wave: &mut Wave, result: Type) -> u64 {
    let exec = wave.exec();
    let (_, [low, high, ..]) = wave.vectors.split();
    exec & cpu.apart(
        #[inline(always)]
        || match result {
            Type::F16 => cpu.lanes_where(
                #[inline(always)]
                |lane| is_nan(low[lane].into(), Type::F16),
            ),
            Type::F32 => cpu.lanes_where(
                #[inline(always)]
                |lane| is_nan(low[lane].into(), Type::F32),
            ),
            _ => cpu.lanes_where(
                #[inline(always)]
                |lane| is_nan(join(low[lane], high[lane]), Type::F64),
            ),
        },
    )
}

/// Rust leaves the bits of a NaN open. Here it is the first NaN among the sources, made quiet, or
/// else the negative quiet NaN with no payload.
#[cold]
fn settle_nans(cpu: impl Cpu, wave: &mut Wave, step: &Step, sources: &[Type; 4], result: Type) {
    // The bits in all, and in the fraction.
    let format = |kind| match kind {
        Type::F16 => (16, 10),
        Type::F32 => (32, 23),
        _ => (64, 52),
    };
    let nans = active_nans(cpu, wave, result);
    let (table, [low, high, ..]) = wave.vectors.split();
    for lane in each_lane(nans) {
        let first = step.sources.iter().zip(sources).find_map(|(&slot, &kind)| {
            let bits = join(table[slot][lane], table[slot.word(1)][lane]);
            let (width, fraction) = format(kind);
            is_nan(bits, kind).then(|| (bits >> (width - 1) & 1, bits << (64 - fraction)))
        });
        let ((sign, payload), (width, fraction)) = (first.unwrap_or((1, 0)), format(result));
        let quiet = (1 << (width - 1)) - (1 << (fraction - 1));
        let bits = sign << (width - 1) | quiet | payload >> (64 - fraction);
        (low[lane], high[lane]) = (bits as u32, (bits >> 32) as u32);
    }
}
