//! The handlers for copies between registers, including those indexed by M0, and for bit fields of
//! scalar registers.

use offlane_arch::Register;

use super::row::lanewise;
use super::types::Uniform;
use crate::cpu::Cpu;
use crate::ir::Reg;
use crate::lanes::{LANES, Vector};
use crate::state::{EXEC, M0, Outcome, SCC, Slot, Wave};
use crate::step::{Handler, Step, detail, handler};

pub(crate) const COPY: Handler = lanewise!((a: u32) -> u32 { a });
pub(crate) const SPLAT: Handler = lanewise!(([low, _]: Uniform) -> u32 { low });

/// Like `SPLAT`, for slots that always hold one value in all lanes, and so are rewritten only if
/// that value changes.
pub(crate) const REFRESH: Handler = handler!(|_, wave, step, _| refresh::<1>(wave, step));
pub(crate) const REFRESH_PAIR: Handler = handler!(|_, wave, step, _| refresh::<2>(wave, step));

#[inline(always)]
fn refresh<const WORDS: usize>(wave: &mut Wave, step: &Step) -> Outcome {
    let words = wave.read(step.scalars[0], WORDS as u8);
    for index in 0..WORDS {
        let (word, splat) =
            ((words >> (32 * index)) as u32, wave.vectors.get_mut(step.dst.word(index)));
        if splat[0] != word {
            *splat = Vector([word; LANES]);
        }
    }
    Ok(())
}

/// If the index is out of range, this reads v0.
pub(crate) const READ_INDEXED: Handler = handler!(|cpu, wave, step, _| {
    let source = indexed(wave, step, step.src[0]).unwrap_or(Slot::of(Reg::of(Register::Vgpr(0))));
    copy(cpu, wave, step, source, step.dst);
    Ok(())
});

pub(crate) const WRITE_INDEXED: Handler = handler!(|cpu, wave, step, _| {
    if let Some(dst) = indexed(wave, step, step.dst) {
        copy(cpu, wave, step, step.src[0], dst);
    }
    Ok(())
});

/// Adds the index in M0 to `first`, if M0 enables indexing for the step's operand. Returns `None`
/// if the result is out of range.
fn indexed(wave: &Wave, step: &Step, first: Slot) -> Option<Slot> {
    let (m0, (words, operand)) =
        (wave.word(M0), detail!(step, Indexed { words, operand } => (*words, *operand)));
    let index = operand.map_or(m0, |operand| (m0 >> (12 + operand) & 1) * (m0 & 255)) as usize;
    (first.index() % 256 + index + usize::from(words) <= 256).then(|| first.word(index))
}

#[inline(always)]
fn copy(cpu: impl Cpu, wave: &mut Wave, step: &Step, from: Slot, to: Slot) {
    let (exec, words) = (wave.exec(), detail!(step, Indexed { words, .. } => usize::from(*words)));
    let (table, spares) = wave.vectors.split::<4>();
    for (word, spare) in spares.into_iter().enumerate().take(words) {
        *spare = table[from.word(word)];
    }
    wave.vectors.commit(cpu, to, words, exec);
}

/// If the index is out of range, this reads s0.
pub(crate) const READ_RELATIVE: Handler = Handler::plain(|wave, step, _| {
    let words = detail!(step, Indexed { words, .. } => *words);
    let source = relative(wave, step.scalars[0].register, words).unwrap_or(0);
    wave.write(step.sdst, words, wave.pair(source));
    Ok(())
});

pub(crate) const WRITE_RELATIVE: Handler = Handler::plain(|wave, step, _| {
    let words = detail!(step, Indexed { words, .. } => *words);
    if let Some(dst) = relative(wave, step.sdst, words) {
        wave.write(dst, words, wave.read(step.scalars[0], words));
    }
    Ok(())
});

/// The scalar register M0 places after `register`, if an instruction could name that.
fn relative(wave: &Wave, register: u8, words: u8) -> Option<u8> {
    let register = u8::try_from(wave.word(M0)).ok()?.checked_add(register)?;
    (register <= M0 + 1 - words).then_some(register)
}

pub(crate) const EXTRACT_BITS: Handler = Handler::plain(|wave, step, _| {
    let (shift, mask) = detail!(step, Bits { shift, mask } => (*shift, *mask));
    wave.set_word(step.sdst, (wave.read(step.scalars[0], 1) as u32 & mask) >> shift);
    Ok(())
});

pub(crate) const INSERT_BITS: Handler = Handler::plain(|wave, step, _| {
    let (shift, mask) = detail!(step, Bits { shift, mask } => (*shift, *mask));
    let [new, old] = step.scalars.map(|source| wave.read(source, 1) as u32);
    wave.set_word(step.sdst, new << shift & mask | old & !mask);
    Ok(())
});

pub(crate) const BIT: Handler = Handler::plain(|wave, step, _| {
    let [word, index] = step.scalars.map(|source| wave.read(source, 1) as u32);
    wave.set_word(step.sdst, word.wrapping_shr(index) & 1);
    Ok(())
});

pub(crate) const IS_EMPTY: Handler = Handler::plain(|wave, step, _| {
    wave.set_pair(step.sdst, (wave.mask(step.scalars[0]) == 0).into());
    Ok(())
});

pub(crate) const STATUS: Handler = Handler::plain(|wave, step, _| {
    const VALID: u32 = 1 << 16;
    let [vccz, execz] = step.scalars.map(|mask| u32::from(wave.mask(mask) == 0));
    wave.set_word(step.sdst, VALID | vccz << 10 | execz << 9 | wave.word(SCC));
    Ok(())
});

pub(crate) const NARROW_EXEC: Handler = Handler::plain(|wave, step, _| {
    let (exec, [a, b]) = (wave.pair(EXEC), step.scalars.map(|source| wave.read(source, 2)));
    wave.set_pair(step.sdst, exec);
    wave.set_pair(EXEC, exec & a & b);
    Ok(())
});
