//! Floating-point formats of 16 bits or fewer. A few parameters describe each format, so that the
//! same code decodes and rounds all of them.

use offlane_arch::NumberFormat;

use crate::real::Real;

#[derive(Clone, Copy)]
pub(crate) struct Minifloat {
    exponent_bits: u32,
    fraction_bits: u32,
    bias: i32,
    specials: Specials,
}

/// How a format encodes infinities and NaNs.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The greatest exponent is for infinities and NaNs.
    Ieee,
    /// Only the greatest magnitude is a NaN.
    TopNan,
    /// Only the negative zero is a NaN.
    ZeroNan,
    None,
}

impl Minifloat {
    pub(crate) const F16: Self = Self::new(5, 10, 15, Specials::Ieee);
    pub(crate) const BF16: Self = Self::new(8, 7, 127, Specials::Ieee);

    const fn new(exponent_bits: u32, fraction_bits: u32, bias: i32, specials: Specials) -> Self {
        Self { exponent_bits, fraction_bits, bias, specials }
    }

    pub(crate) fn of(format: NumberFormat) -> Option<Self> {
        Some(match format {
            NumberFormat::F16 => Self::F16,
            NumberFormat::Bf16 => Self::BF16,
            NumberFormat::Fp8 => Self::new(4, 3, 7, Specials::TopNan),
            NumberFormat::Bf8 => Self::new(5, 2, 15, Specials::Ieee),
            NumberFormat::Fp8Fnuz => Self::new(4, 3, 8, Specials::ZeroNan),
            NumberFormat::Bf8Fnuz => Self::new(5, 2, 16, Specials::ZeroNan),
            NumberFormat::Fp6 => Self::new(2, 3, 1, Specials::None),
            NumberFormat::Bf6 => Self::new(3, 2, 3, Specials::None),
            NumberFormat::Fp4 => Self::new(2, 1, 1, Specials::None),
            _ => return None,
        })
    }

    #[inline(always)]
    fn sign_bit(self) -> u32 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// The bits of the greatest finite number.
    #[inline(always)]
    fn greatest(self) -> u32 {
        match self.specials {
            Specials::Ieee => self.sign_bit() - 1 - (1 << self.fraction_bits),
            Specials::TopNan => self.sign_bit() - 2,
            Specials::ZeroNan | Specials::None => self.sign_bit() - 1,
        }
    }

    /// Decodes the number in the low bits of `bits`.
    #[inline(always)]
    pub(crate) fn value(self, bits: u32) -> f64 {
        let (size, is_negative) = (bits & (self.sign_bit() - 1), bits & self.sign_bit() != 0);
        let field = (size >> self.fraction_bits).max(1);
        let steps = size - ((field - 1) << self.fraction_bits);
        let number = f64::from(steps as i32)
            * f64::power_of_two(field as i32 - self.bias - self.fraction_bits as i32);
        let is_infinite = (self.specials == Specials::Ieee) & (size == self.greatest() + 1);
        let is_nan = (size > self.greatest())
            | (self.specials == Specials::ZeroNan) & is_negative & (size == 0);
        if is_infinite {
            f64::INFINITY
        } else if is_nan {
            f64::NAN
        } else {
            number
        }
        .with_sign(is_negative)
    }

    /// Rounds `value` to the nearest number of this format. With a `seed`, rounding is stochastic:
    /// either neighbour can be chosen, with a probability that grows with its nearness. An overflow
    /// gives the greatest finite number if `saturates` is set, or if the format has no infinity and
    /// no NaN.
    pub(crate) fn round(self, value: f64, seed: Option<u32>, saturates: bool) -> u32 {
        let sign = if value.has_sign() { self.sign_bit() } else { 0 };
        let exponent = (value.exponent() - f64::BIAS).clamp(1 - self.bias, 256);
        let steps = value.abs() * f64::power_of_two(self.fraction_bits as i32 - exponent);
        let steps = match seed {
            Some(seed) => (steps + f64::from(seed) * f64::power_of_two(-32)).floor(),
            None => steps.round_ties_even(),
        };
        let size = (((exponent + self.bias - 1) as u32) << self.fraction_bits)
            .saturating_add(steps as u32);
        // Formats of 16 bits keep their infinities in every mode.
        let saturates = saturates && !(value.is_infinite() && self.sign_bit() > 0x80);
        match self.specials {
            Specials::ZeroNan if value.is_nan() || size > self.greatest() && !saturates => {
                self.sign_bit()
            }
            Specials::ZeroNan if size == 0 => 0,
            _ if value.is_nan() => sign | (self.sign_bit() - 1),
            _ if size <= self.greatest() => sign | size,
            Specials::Ieee | Specials::TopNan if !saturates => sign | (self.greatest() + 1),
            _ => sign | self.greatest(),
        }
    }
}

/// The bf16 in the low bits of `bits`.
#[inline(always)]
pub(crate) fn widen_bf16(bits: u32) -> f32 {
    f32::from_bits(bits << 16)
}

/// Rounds to the nearest bf16, with ties to even.
#[inline(always)]
pub(crate) fn narrow_bf16(a: f32) -> u32 {
    let bits = a.to_bits();
    if a.is_nan() { bits >> 16 | 0x40 } else { bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16 }
}

/// Extracts element `index` from a packed array of `bits`-bit elements. `word` returns the array's
/// words.
#[inline(always)]
pub(crate) fn element(word: impl Fn(usize) -> u32, bits: u32, index: u32) -> u32 {
    let (first, shift) = ((index * bits / 32) as usize, index * bits % 32);
    let rest = if shift + bits > 32 { word(first + 1) << (32 - shift) } else { 0 };
    (word(first) >> shift | rest) & u32::MAX >> (32 - bits)
}

#[test]
fn numbers_are_read_and_rounded_as_llvm_does() {
    use rustc_apfloat::ieee::{BFloat, Double, Float8E4M3FN, Float8E5M2, Half};
    use rustc_apfloat::{Float, FloatConvert};

    fn compare<F: Float + FloatConvert<Double>>(format: NumberFormat)
    where
        Double: FloatConvert<F>,
    {
        let ours = Minifloat::of(format).unwrap();
        for bits in 0..1 << format.bits() {
            let theirs: Double = F::from_bits(bits.into()).convert(&mut false).value;
            let (value, next) = (ours.value(bits), ours.value(bits + 1));
            assert!(
                theirs.is_nan() && value.is_nan() || theirs.to_bits() == value.to_bits().into()
            );
            let middle = if next.is_finite() { value.midpoint(next) } else { value * 1.2 };
            for number in [value, middle, middle.next_up(), middle.next_down()] {
                let theirs: F =
                    Double::from_bits(number.to_bits().into()).convert(&mut false).value;
                let rounded = ours.round(number, None, false);
                let both_are_nans = theirs.is_nan() && ours.value(rounded).is_nan();
                assert!(
                    both_are_nans || theirs.to_bits() == rounded.into(),
                    "{number} as {format:?}"
                );
            }
        }
    }
    compare::<Half>(NumberFormat::F16);
    compare::<BFloat>(NumberFormat::Bf16);
    compare::<Float8E4M3FN>(NumberFormat::Fp8);
    compare::<Float8E5M2>(NumberFormat::Bf8);
}
