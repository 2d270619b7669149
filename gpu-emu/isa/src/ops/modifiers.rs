//! The steps that translation puts around an opcode's own, for its encoding, modifiers and mode.

use super::real::{Real, limit};
use super::{half, lanewise};
use crate::cpu::{Handler, handler};
use crate::lane::{Float, LaneId, Uniform, Wide, f16};
use crate::opcode::Type;
use crate::registers::{LANES, Slot, Vector};
use crate::step::{Outcome, Rare, Step};
use crate::wave::{EXEC, M0, SAVED_EXEC, Wave};

pub(crate) const COPY: Handler = lanewise!((a: u32) -> u32 { a });
pub(crate) const SPLAT: Handler = lanewise!(([low, _]: Uniform) -> u32 { low });
pub(crate) const SPLAT_PAIR: Handler = lanewise!((words: Uniform) -> Wide { words });

/// As `SPLAT` and `SPLAT_PAIR`, for slots that hold nothing else and need filling only on a change.
pub(crate) const REFRESH: Handler = handler!(|_, wave, step, _| refresh::<1>(wave, step));
pub(crate) const REFRESH_PAIR: Handler = handler!(|_, wave, step, _| refresh::<2>(wave, step));

#[inline(always)]
fn refresh<const WORDS: usize>(wave: &mut Wave, step: &Step) -> Outcome {
    let words = wave.read(step.scalars[0], WORDS as u8);
    for index in 0..WORDS {
        let (word, splat) =
            ((words >> (32 * index)) as u32, wave.vectors.get_mut(step.result.word(index)));
        if splat[0] != word {
            *splat = Vector([word; LANES]);
        }
    }
    Ok(())
}

/// A shift of a pair by 1 to 31 bits, as in most addresses, needs no 64-bit lanes.
pub(crate) const SHIFT_PAIR_LEFT: Handler = lanewise!(([low, high]: Wide, [left, right]: Uniform) -> Wide {
    [low.wrapping_shl(left), high.wrapping_shl(left) | low.wrapping_shr(right)]
});

pub(crate) const WIDEN: Handler = lanewise!((a: f16) -> u32 { a.to_bits() });
pub(crate) const PACK: Handler = lanewise!((low: u16, high: u16) -> [u16; 2] { [low, high] });

/// Shifts left, then right.
pub(crate) const EXTRACT: Handler =
    lanewise!((a: u32, [left, right]: Uniform) -> u32 { a.wrapping_shl(left).wrapping_shr(right) });
pub(crate) const EXTRACT_SIGNED: Handler =
    lanewise!((a: i32, [left, right]: Uniform) -> i32 { a.wrapping_shl(left).wrapping_shr(right) });
pub(crate) const INSERT: Handler = lanewise!((new: u32, old: u32, [shift, mask]: Uniform) -> u32 {
    new.wrapping_shl(shift) & mask | old & !mask
});

/// `abs` and `neg`.
pub(crate) const SIGN: Handler =
    lanewise!((a: u32, [keep, flip]: Uniform) -> u32 { a & keep ^ flip });
pub(crate) const SIGN_PAIR: Handler =
    lanewise!(([low, high]: Wide, [keep, flip]: Uniform) -> Wide { [low, high & keep ^ flip] });

/// A word for each lane, from the low half of M0.
pub(crate) const LANE_ADDRESS: Handler =
    lanewise!(([base, _]: Uniform, lane: LaneId) -> u32 { (base & 0xffff) + 4 * lane });

/// The source of a `src2` operation: its distance in words is above the 17 bits of the address.
pub(crate) const SECOND_ADDRESS: Handler =
    lanewise!((a: i32) -> i32 { (a & 0x1_ffff).wrapping_add(a >> 17 << 2) });

/// A handler for each float format.
pub(crate) struct ByFormat([Handler; 3]);

impl ByFormat {
    pub(crate) fn of(&self, kind: Type) -> Handler {
        self.0[match kind {
            Type::F16 => 0,
            Type::F32 => 1,
            _ => 2,
        }]
    }
}

macro_rules! by_format {
    (|$a:ident $(, $uniform:tt)?| $meaning:block) => {
        ByFormat([
            lanewise!(($a: f16 $(, $uniform: Uniform)?) -> f16 $meaning),
            lanewise!(($a: f32 $(, $uniform: Uniform)?) -> f32 $meaning),
            lanewise!(($a: f64 $(, $uniform: Uniform)?) -> f64 $meaning),
        ])
    };
}

/// Whatever computes a NaN makes it quiet.
pub(crate) const QUIET: ByFormat = by_format!(|a| { a });
pub(crate) const CLAMP: ByFormat = by_format!(|a| { limit(a, 0.0, 1.0) });
pub(crate) const CLAMP_NAN: ByFormat =
    by_format!(|a| { if a > 0.0 { limit(a, 0.0, 1.0) } else { 0.0 } });
/// `omod`, which also makes a negative zero positive.
pub(crate) const SCALE: ByFormat = by_format!(|a, [exponent, _]| { scaled(a, exponent as i32) });

/// These leave a signalling NaN as it is.
pub(crate) const FLUSH: ByFormat = ByFormat([
    lanewise!((a: Float<u16>) -> u16 { if half::widen(a.into()).abs() < half::LEAST_NORMAL { a & 0x8000 } else { a } }),
    lanewise!((a: f32) -> u32 { a.flushed().to_bits() }),
    lanewise!((a: f64) -> u64 { a.flushed().to_bits() }),
]);

#[inline(always)]
fn scaled<T: Real>(a: T, exponent: i32) -> T {
    a * T::power_of_two(exponent) + T::ZERO
}

/// Each lane reads the one that the step names, or zero if that is idle or none. The step's scalar
/// result gets the lanes that read a real one.
pub(crate) const SHUFFLE: Handler = handler!(|cpu, wave, step, _| {
    let Some(Rare::Shuffle(sources)) = step.rare.as_deref() else { return Ok(()) };
    let exec = wave.exec();
    let (table, [result, ..]) = wave.vectors.split();
    let valid = cpu.lanes_where(
        #[inline(always)]
        |lane| exec.unbounded_shr(sources[lane].into()) & 1 != 0,
    );
    let source = &table[step.sources[0]];
    let gathered = Vector::from_fn(|lane| source[usize::from(sources[lane]) % LANES]);
    *result = Vector::ZERO;
    result.blend(&gathered, valid);
    wave.set_pair(step.scalar_result, valid);
    wave.vectors.commit(cpu, step.result, 1, exec);
    Ok(())
});

/// Saves EXEC, and leaves it the lanes that are in both scalars.
pub(crate) const NARROW_EXEC: Handler = Handler::plain(|wave, step, _| {
    let [a, b] = step.scalars.map(|scalar| wave.read(scalar, 2));
    wave.set_pair(SAVED_EXEC, wave.exec());
    wave.set_pair(EXEC, wave.exec() & a & b);
    Ok(())
});

pub(crate) const MOVE_PAIR: Handler = Handler::plain(|wave, step, _| {
    wave.set_pair(step.scalar_result, wave.read(step.scalars[0], 2));
    Ok(())
});

/// Reads lane 0 if none is active.
pub(crate) const READ_FIRST: Handler = Handler::plain(|wave, step, _| {
    let lane = wave.exec().trailing_zeros() as usize % LANES;
    wave.set_word(step.scalar_result, wave.vectors[step.sources[0]][lane]);
    Ok(())
});

/// `src_vccz` and `src_execz`.
pub(crate) const IS_EMPTY: Handler = Handler::plain(|wave, step, _| {
    wave.set_pair(step.scalar_result, (wave.read(step.scalars[0], 2) == 0).into());
    Ok(())
});

/// `register` moved by the index in M0, if M0 asks that for the operand that `immediate` numbers.
fn indexed(wave: &Wave, step: &Step, register: Slot) -> Option<Slot> {
    let m0 = wave.word(M0);
    let index = if m0 >> (12 + step.immediate) & 1 != 0 { m0 as u8 } else { 0 };
    let first = register.number()?.checked_add(index)?;
    first.checked_add(step.size - 1).and(Some(Slot::register(first)))
}

#[inline(always)]
fn copy(cpu: impl crate::cpu::Cpu, wave: &mut Wave, words: u8, from: Slot, to: Slot) {
    let exec = wave.exec();
    let (table, spares) = wave.vectors.split();
    for (word, spare) in spares.into_iter().enumerate().take(words.into()) {
        *spare = table[from.word(word)];
    }
    wave.vectors.commit(cpu, to, words.into(), exec);
}

/// Beyond the last register, this reads the first.
pub(crate) const READ_INDEXED: Handler = handler!(|cpu, wave, step, _| {
    let source = indexed(wave, step, step.sources[0]).unwrap_or(Slot::register(0));
    copy(cpu, wave, step.size, source, step.result);
    Ok(())
});

pub(crate) const WRITE_INDEXED: Handler = handler!(|cpu, wave, step, _| {
    if let Some(result) = indexed(wave, step, step.result) {
        copy(cpu, wave, step.size, step.sources[0], result);
    }
    Ok(())
});
