//! The loop over lanes that every vector ALU handler shares.
//!
//! It also computes the inactive lanes in each half of a wave, which is cheaper than skipping them.
//! The results go to spare registers, and only the active lanes are then committed to the
//! destination.

use offlane_arch::{Properties, Type};

use super::types::{Bits, Sink, Sources};
use crate::cpu::{Cpu, Portable};
use crate::lanes::{HALF, Half, ROW, each_lane};
use crate::state::{Outcome, Wave};
use crate::step::Step;

#[inline(always)]
pub(super) fn run<S: Sources, R: Sink>(
    cpu: impl Cpu,
    wave: &mut Wave,
    step: &Step,
    meaning: impl Fn(S::Values) -> R::Value,
) -> Outcome {
    let (uniform, exec) = (wave.read(step.scalars[0], 2), wave.exec());
    let computed = if const { R::PROPERTIES.contains(Properties::SATURATES) } && step.saturate {
        return cpu.out_of_line(
            #[inline(always)]
            move || {
                let computed = compute::<S, R>(cpu, wave, step, uniform, true, meaning);
                commit::<S, R>(cpu, wave, step, exec, computed)
            },
        );
    } else if const { matches!(S::TYPES[2], Type::Mask) && R::PROPERTIES.contains(Properties::SETS_FLAG) }
        && uniform & exec == 0
    {
        // A fast path for no carry-in. The two words of an address seldom have a carry between
        // them.
        compute::<S, R>(cpu, wave, step, 0, false, meaning)
    } else {
        compute::<S, R>(cpu, wave, step, uniform, false, meaning)
    };
    commit::<S, R>(cpu, wave, step, exec, computed)
}

/// Runs `usually`, a cheaper meaning that gives a NaN where it does not apply. If an active lane
/// gets a NaN, the results are discarded and `fully` runs instead.
#[inline(always)]
pub(super) fn try_first<S: Sources, R: Sink>(
    cpu: impl Cpu,
    wave: &mut Wave,
    step: &Step,
    usually: impl Fn(S::Values) -> R::Value,
    fully: impl FnOnce(&mut Wave) -> Outcome,
) -> Outcome {
    const { assert!(matches!(R::TYPE, Type::F32 | Type::F64)) };
    let (uniform, exec) = (wave.read(step.scalars[0], 2), wave.exec());
    let computed = compute::<S, R>(cpu, wave, step, uniform, false, usually);
    if computed.has_nan && active_nans(cpu, wave, R::TYPE) != 0 {
        return cpu.out_of_line(
            #[inline(always)]
            move || fully(wave),
        );
    }
    commit::<S, R>(cpu, wave, step, exec, Computed { has_nan: false, ..computed })
}

/// Runs a meaning on the active lanes only. This suits a meaning that is costly and gains nothing
/// from vector instructions.
pub(super) fn by_lane<S: Sources, R: Sink>(
    wave: &mut Wave,
    step: &Step,
    meaning: impl Fn(S::Values) -> R::Value,
) -> Outcome {
    let (uniform, exec) = (wave.read(step.scalars[0], 2), wave.exec());
    let (table, [low, high]) = wave.vectors.split();
    let mut computed = Computed::default();
    for lane in each_lane(exec) {
        let own = |index: usize, words| {
            let slot = step.src[index];
            join(table[slot][lane], if words == 2 { table[slot.word(1)][lane] } else { 0 })
        };
        let flag = ((uniform >> lane) as u32 & 1).wrapping_neg();
        let values = S::read(own, Bits { own: 0, uniform, flag, lane: lane as u32 });
        let (bits, flag) = R::write(meaning(values), step.saturate);
        (low[lane], high[lane]) = (bits as u32, (bits >> 32) as u32);
        computed.flags |= u64::from(flag) << lane;
        computed.has_nan |= is_nan(bits, R::TYPE);
    }
    commit::<S, R>(Portable, wave, step, exec, computed)
}

/// A summary of the results in the spare registers.
#[derive(Clone, Copy, Default)]
struct Computed {
    flags: u64,
    has_nan: bool,
}

#[inline(always)]
fn compute<S: Sources, R: Sink>(
    cpu: impl Cpu,
    wave: &mut Wave,
    step: &Step,
    uniform: u64,
    saturate: bool,
    meaning: impl Fn(S::Values) -> R::Value,
) -> Computed {
    let (exec, mut computed) = (wave.exec(), Computed::default());
    let (table, [low, high]) = wave.vectors.split();
    let [a, b, c] = step.src;
    let sources = [
        [&table[a], &table[b], &table[c]],
        [&table[a.word(1)], &table[b.word(1)], &table[c.word(1)]],
    ];
    for half in 0..2 {
        let of_half = |word: usize| {
            let [a, b, c] = sources[word];
            [&a.halves()[half], &b.halves()[half], &c.halves()[half]]
        };
        let (lows, highs) = (of_half(0), of_half(1));
        let (mask, mut flags) = (Half::of_mask((uniform >> (HALF * half)) as u32), Half::ZERO);
        computed.has_nan |= cpu.unaliased(
            &mut low.halves_mut()[half],
            &mut high.halves_mut()[half],
            #[inline(always)]
            |low, high| {
                if const { has_only_pairs(&S::TYPES, R::TYPE) && R::PROPERTIES.is_empty() } {
                    return on_pairs::<S, R>(cpu, [lows, highs], [low, high], uniform, &meaning);
                }
                // A plain `bool` would be gathered with many shuffles.
                let mut nans = Half::ZERO;
                for lane in 0..HALF {
                    let values = S::read(
                        #[inline(always)]
                        |index, words| {
                            join(
                                lows[index].0[lane],
                                if words == 2 { highs[index].0[lane] } else { 0 },
                            )
                        },
                        Bits {
                            own: 0,
                            uniform,
                            flag: mask.0[lane],
                            lane: (HALF * half + lane) as u32,
                        },
                    );
                    let (bits, flag) = R::write(meaning(values), saturate);
                    if const { R::TYPE.words() > 0 } {
                        low.0[lane] = bits as u32;
                    }
                    if const { R::TYPE.words() > 1 } {
                        high.0[lane] = (bits >> 32) as u32;
                    }
                    flags.0[lane] = if flag { u32::MAX } else { 0 };
                    nans.0[lane] = if is_nan(bits, R::TYPE) { u32::MAX } else { 0 };
                }
                R::TYPE.is_float() && cpu.any(&nans)
            },
        );
        if const { R::PROPERTIES.contains(Properties::SETS_FLAG) } {
            computed.flags |= u64::from(cpu.top_bits(&flags)) << (HALF * half);
        }
        if exec >> HALF == 0 {
            break;
        }
    }
    computed
}

#[inline(always)]
fn commit<S: Sources, R: Sink>(
    cpu: impl Cpu,
    wave: &mut Wave,
    step: &Step,
    exec: u64,
    computed: Computed,
) -> Outcome {
    if computed.has_nan {
        propagate_nans(cpu, wave, step, &S::TYPES, R::TYPE);
    }
    if const { R::PROPERTIES.contains(Properties::SETS_FLAG) } {
        wave.set_mask(step.sdst, computed.flags & exec);
    }
    if const { R::TYPE.words() > 0 } {
        wave.vectors.commit(cpu, step.dst, R::TYPE.words().into(), exec);
    }
    Ok(())
}

const fn has_only_pairs(sources: &[Type; 4], result: Type) -> bool {
    matches!(
        (sources, result),
        ([Type::F64, Type::F64 | Type::None, Type::F64 | Type::None, Type::None], Type::F64)
    )
}

/// The loop for operations on doubles only, which may process the lanes in whichever order is
/// cheapest to join and split. Returns whether any result is a NaN.
#[inline(always)]
fn on_pairs<S: Sources, R: Sink>(
    cpu: impl Cpu,
    [lows, highs]: [[&Half; 3]; 2],
    [low, high]: [&mut Half; 2],
    uniform: u64,
    meaning: &impl Fn(S::Values) -> R::Value,
) -> bool {
    let mut nans = [0; ROW];
    for row in 0..HALF / ROW {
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

/// The active lanes whose result is a NaN. Inactive lanes often hold NaNs, which do not matter.
#[cold]
fn active_nans(cpu: impl Cpu, wave: &mut Wave, result: Type) -> u64 {
    let exec = wave.exec();
    let (_, [low, high]) = wave.vectors.split();
    exec & cpu.out_of_line(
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

/// Gives each NaN result definite bits, since Rust leaves them unspecified. The result is the first
/// NaN among the sources, made quiet, or else the negative quiet NaN with no payload.
#[cold]
fn propagate_nans(cpu: impl Cpu, wave: &mut Wave, step: &Step, sources: &[Type; 4], result: Type) {
    // A format's total bits, and the bits of its fraction.
    let format = |kind| match kind {
        Type::F16 => (16, 10),
        Type::F32 => (32, 23),
        _ => (64, 52),
    };
    let nans = active_nans(cpu, wave, result);
    let (table, [low, high]) = wave.vectors.split();
    for lane in each_lane(nans) {
        let first = step.src.iter().zip(sources).find_map(|(&slot, &kind)| {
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
