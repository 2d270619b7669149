//! The handler that all conversions to and from the narrow floating-point formats share.

use offlane_arch::Conversion;

use crate::cpu::Portable;
use crate::lanes::each_lane;
use crate::minifloat::{Minifloat, element};
use crate::real::Real;
use crate::step::{Handler, detail};

pub(crate) const CONVERT: Handler = Handler::plain(|wave, step, _| {
    let (exec, conversion) = (wave.exec(), detail!(step, Conversion(it) => *it));
    let Conversion { from, to, count, is_interleaved, is_stochastic, is_scaled, .. } = conversion;
    let (source_format, result_format) = (Minifloat::of(from), Minifloat::of(to));
    let (numbers, words) = (1 + u32::from(is_interleaved), usize::from(to.words(count.into())));
    let (table, mut results) = wave.vectors.split::<32>();
    for lane in each_lane(exec) {
        let mut others = step.src[numbers as usize..].iter().map(|&slot| table[slot][lane]);
        let mut seed = if is_stochastic { others.next() } else { None };
        let scale = others.next().filter(|_| is_scaled).map_or(1.0, |float| scale(float >> 23));
        let factor = if to.bits() < from.bits() { scale.recip() } else { scale };
        results[..words].iter_mut().for_each(|word| word[lane] = 0);
        for index in 0..u32::from(count) {
            let source = step.src[(index % numbers) as usize];
            let bits = element(|word| table[source.word(word)][lane], from.bits(), index / numbers);
            let value = source_format.map_or(f32::from_bits(bits).into(), |it| it.value(bits));
            // Restore the sign, which is unspecified when the product is a NaN.
            let value = (value * factor).with_sign(value.has_sign());
            let bits = match result_format {
                Some(format) => format.round(value, seed, step.saturate),
                None if value.is_nan() => (-f32::NAN).to_bits(),
                None => (value as f32).to_bits(),
            };
            let (word, shift) = ((index * to.bits() / 32) as usize, index * to.bits() % 32);
            results[word][lane] |= bits << shift;
            if shift + to.bits() > 32 {
                results[word + 1][lane] |= bits >> (32 - shift);
            }
            seed = seed.map(next_seed);
        }
    }
    wave.vectors.commit(Portable, step.dst, words, exec);
    Ok(())
});

/// The power of two that the low byte stands for, in the format E8M0.
#[inline(always)]
pub(super) fn scale(bits: u32) -> f64 {
    f64::power_of_two(i32::from(bits as u8) - 127).valid_if(bits as u8 != u8::MAX)
}

/// One step of the hardware's linear-feedback shift register.
#[inline(always)]
pub(super) fn next_seed(seed: u32) -> u32 {
    seed << 1 ^ ((seed >> 31) * 197)
}
