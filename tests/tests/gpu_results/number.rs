//! The types of operands, their edge values, and IEEE 754 rounding from first principles.
//!
//! Every integer is widened to `i128` and every float to `f64`, where meanings are simple to state.

use fastrand::Rng;

pub(crate) const F16: Kind = Kind::Float(16);
pub(crate) const F32: Kind = Kind::Float(32);
pub(crate) const F64: Kind = Kind::Float(64);

/// What a value is, with its width in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Unsigned(u32),
    Signed(u32),
    Float(u32),
}

/// In the order of the MODE register's field.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Rounding {
    #[default]
    Nearest,
    Up,
    Down,
    TowardZero,
}

/// The lowest `count` bits.
pub(crate) fn ones(count: u32) -> u64 {
    1_u64.unbounded_shl(count).wrapping_sub(1)
}

/// Exact for normal numbers.
pub(crate) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

pub(crate) fn is_signalling(value: f64) -> bool {
    value.is_nan() && value.to_bits() & 1 << 51 == 0
}

impl Kind {
    /// From a name as mnemonics have it, such as `b32`, `i24` or `f16`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let bits = name.get(1..)?.parse().ok()?;
        match &name[..1] {
            "b" | "u" => Some(Self::Unsigned(bits)),
            "i" => Some(Self::Signed(bits)),
            "f" => Some(Self::Float(bits)),
            _ => None,
        }
    }

    pub(crate) fn bits(self) -> u32 {
        let (Self::Unsigned(bits) | Self::Signed(bits) | Self::Float(bits)) = self;
        bits
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    /// The integer that the low bits of `value` hold.
    pub(crate) fn wrap(self, value: i128) -> i128 {
        match self {
            Self::Signed(bits) => value << (128 - bits) >> (128 - bits),
            Self::Unsigned(bits) | Self::Float(bits) => value & ((1 << bits) - 1),
        }
    }

    pub(crate) fn saturate(self, value: i128) -> i128 {
        match self {
            Self::Signed(bits) => value.clamp(-1 << (bits - 1), (1 << (bits - 1)) - 1),
            _ => value.clamp(0, ones(self.bits()).into()),
        }
    }

    /// The width of the fraction, and the exponent of the smallest normal number.
    fn format(self) -> (u32, i32) {
        match self.bits() {
            16 => (10, -14),
            32 => (23, -126),
            _ => (52, -1022),
        }
    }

    fn infinity(self) -> u64 {
        ones(self.bits() - 1) & !ones(self.format().0)
    }

    pub(crate) fn smallest_normal(self) -> f64 {
        power_of_two(self.format().1)
    }

    /// The float that the low bits of `bits` hold. A signalling NaN stays one.
    pub(crate) fn decode(self, bits: u64) -> f64 {
        if self.bits() == 64 {
            return f64::from_bits(bits);
        }
        let ((width, lowest), size) = (self.format(), bits & ones(self.bits() - 1));
        let (exponent, fraction) = ((size >> width) as i32, size & ones(width));
        let size = match exponent {
            _ if size >= self.infinity() => f64::from_bits(0x7ff << 52 | fraction << (52 - width)),
            0 => fraction as f64 * power_of_two(lowest - width as i32),
            _ => {
                (fraction | 1 << width) as f64 * power_of_two(exponent - 1 + lowest - width as i32)
            }
        };
        if bits >> (self.bits() - 1) & 1 == 1 { -size } else { size }
    }

    /// The bits of `value`, rounded. Every NaN becomes the same quiet one.
    pub(crate) fn encode(self, value: f64, rounding: Rounding) -> u64 {
        let (width, lowest) = self.format();
        if value.is_nan() {
            return self.infinity() | 1 << (width - 1);
        } else if self.bits() == 64 {
            return value.to_bits();
        }
        let (negative, exponent) = (value.is_sign_negative(), self.exponent(value).min(200));
        let units = value.abs() / power_of_two(exponent - width as i32);
        let (units, limit) = match (rounding, negative) {
            _ if value.is_infinite() => (units, self.infinity()),
            (Rounding::Nearest, _) => (units.round_ties_even(), self.infinity()),
            (Rounding::Up, false) | (Rounding::Down, true) => (units.ceil(), self.infinity()),
            _ => (units.floor(), self.infinity() - 1),
        };
        let size = (((exponent - lowest) as u64) << width).saturating_add(units as u64);
        u64::from(negative) << (self.bits() - 1) | size.min(limit)
    }

    fn exponent(self, value: f64) -> i32 {
        ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(self.format().1)
    }

    pub(crate) fn round(self, value: f64) -> f64 {
        self.decode(self.encode(value, Rounding::Nearest))
    }

    pub(crate) fn is_denormal(self, value: f64) -> bool {
        value != 0.0 && value.abs() < self.smallest_normal()
    }

    pub(crate) fn flush(self, value: f64) -> f64 {
        if self.is_denormal(value) { 0_f64.copysign(value) } else { value }
    }

    /// The distance between the floats around `value`.
    pub(crate) fn ulp(self, value: f64) -> f64 {
        power_of_two(self.exponent(value).min(1023)) / power_of_two(self.format().0 as i32)
    }

    /// The values at which arithmetic tends to go wrong.
    pub(crate) fn edges(self) -> Vec<u64> {
        let (bits, top) = (self.bits(), 1 << (self.bits() - 1));
        let mut edges = if self.is_float() {
            let (unit, one) = (1 << self.format().0, self.encode(1.0, Rounding::Nearest));
            let infinity = self.infinity();
            let special = [0, 1, unit - 1, unit, one - 1, one, one + 1, infinity - 1, infinity];
            let nans = [infinity + 1, infinity + unit / 2];
            let plain = [0.25, 0.5, 1.5, 2.5, 255.5, 32768.0, 2147483648.0, 4294967296.0];
            let plain = plain.map(|value| self.encode(value, Rounding::Nearest));
            [&special[..], &nans, &plain].concat().iter().flat_map(|&it| [it, it | top]).collect()
        } else {
            let small = [0, 1, 2, 7, 16, 31, 32, 33, 63, 64, -1, -2, 0x80, 0xff, 0x8000, 0xffff];
            let wide = [0x80_0000, 0x8000_0000, 0xffff_ffff, 0x1_0000_0000, 0x5555_5555_5555_5555];
            let all = small.into_iter().chain(wide).map(i64::cast_unsigned);
            all.chain([top - 1, top, top + 1]).map(|it| it & ones(bits)).collect::<Vec<_>>()
        };
        edges.sort_unstable();
        edges.dedup();
        edges
    }

    /// Any value, but often a moderate one, or one with few significant bits.
    pub(crate) fn sample(self, random: &mut Rng) -> u64 {
        let (any, bits) = (random.u64(..) & ones(self.bits()), self.bits());
        match (self.is_float(), random.u8(..4)) {
            (_, 0) => any,
            (true, 1) => self.encode(f64::from(random.i16(..)) / 16.0, Rounding::Nearest),
            (true, _) => {
                let scale = power_of_two(random.i32(-6..7));
                self.encode((random.f64() - 0.5) * scale, Rounding::Nearest)
            }
            (false, 1) => any >> random.u32(..bits),
            (false, 2) => !(any >> random.u32(..bits)) & ones(bits),
            (false, _) => any & random.u64(..),
        }
    }

    /// `count` triples. The first ones pair every edge of `kinds[0]` with every edge of `kinds[1]`.
    pub(crate) fn triples(kinds: [Self; 3], count: usize, random: &mut Rng) -> Vec<[u64; 3]> {
        let edges = kinds.map(Self::edges);
        let mut any = |index: usize| match random.u8(..4) {
            0 => edges[index][random.usize(..edges[index].len())],
            _ => kinds[index].sample(random),
        };
        let pairs = edges[0].iter().flat_map(|&a| edges[1].iter().map(move |&b| (a, b)));
        let mut triples: Vec<_> = pairs.map(|(a, b)| [a, b, any(2)]).collect();
        assert!(triples.len() < count, "{count} triples cannot hold the edges of {kinds:?}");
        triples.resize_with(count, || [any(0), any(1), any(2)]);
        triples
    }
}

#[test]
fn rounding_agrees_with_the_processor() {
    for [wide, narrow, half] in Kind::triples([F64, F32, F16], 20_000, &mut Rng::with_seed(1)) {
        let (wide, narrow) = (f64::from_bits(wide), f32::from_bits(narrow as u32));
        let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
        assert!(same(F32.round(wide), f64::from(wide as f32)), "{wide:e}");
        assert!(same(F32.decode(narrow.to_bits().into()), narrow.into()), "{narrow:e}");
        assert!(same(F16.round(F16.decode(half)), F16.decode(half)), "{half:#x}");
    }
}
