//! Compiles a lanewise operation to nodes. Plain arithmetic is passed on to `integer` and `float`,
//! and this module compiles modifiers, comparisons and conversions.

use offlane_arch::{Comparison, Relation, Rounding, Sel, Type, VectorOp};

use super::float::{NEAREST, TOWARD_ZERO};
use super::graph::{Graph, Id, Kind};
use super::integer::{Results, Sources};
use super::x86::*;
use crate::ir::Lanewise;
use crate::meaning::modifiers::sign_bits;

const SIGN: u32 = 1 << 31;
const TWO_TO_31: f64 = SIGN as f64;

/// The word of a float that has its sign and exponent.
struct TopWord {
    /// The word without its sign. For a double, the lowest bit is also set if the lower word is
    /// nonzero.
    size: Id,
    is_negative: Id,
    /// The number of fraction bits in the word. `most` is the greatest value of the exponent field.
    fraction_bits: u8,
    most: u32,
}

impl Graph {
    /// Returns `None` if the operation is left to its handler. `mask` is the lane mask operand, if
    /// the operation takes one.
    pub(super) fn lanewise(
        &mut self,
        function: Lanewise,
        sources: Sources,
        mask: Id,
    ) -> Option<Results> {
        let [a, b, _] = sources.map(|it| it[0]);
        let only = |kind| [kind, Type::None, Type::None];
        Some(match function {
            Lanewise::Op { op, rounding: Rounding::NearestEven, saturate: false } => (self
                .integer(op, sources, mask))
            .or_else(|| self.convert(op, sources))
            .or_else(|| self.float(op, sources, mask))?,
            Lanewise::Compare(comparison) => {
                Results::flagged(a, self.comparison(comparison, sources)?)
            }
            Lanewise::Extract { sel, signed } => self.extract(a, sel, signed).into(),
            Lanewise::Insert(sel) => self.insert(a, sel, b).into(),
            Lanewise::Pack => self.insert(b, Sel::half(true), a).into(),
            // This makes a signalling NaN quiet, as any operation that uses the result would do
            // anyway.
            Lanewise::Widen => self.widen_half(a).into(),
            Lanewise::ShiftPairLeft(count) => self.shift_pair_left(sources[0], count).into(),
            Lanewise::Sign { kind, abs, neg } => {
                let bits = if kind.words() == 1 { Type::B32 } else { Type::F64 };
                self.on_reals(only(bits), Type::None, sources, |it, [a, ..]| {
                    let signs = match kind.words() {
                        1 => it.graph.constant(sign_bits(kind)),
                        _ => it.number(-0.0),
                    };
                    let a = if abs { it.graph.binary(PANDN, signs, a) } else { a };
                    Some(if neg { it.graph.binary(PXOR, a, signs) } else { a })
                })?
                .into()
            }
            Lanewise::Flush(kind @ (Type::F32 | Type::F64)) => {
                self.on_reals(only(kind), kind, sources, |it, [a, ..]| Some(it.flush(a)))?.into()
            }
            Lanewise::Clamp { kind: kind @ (Type::F16 | Type::F32 | Type::F64), dx10: true } => {
                self.on_reals(only(kind), kind, sources, |it, [a, ..]| Some(it.clamp(a)))?.into()
            }
            Lanewise::Quiet(kind @ (Type::F16 | Type::F32 | Type::F64)) => self
                .on_reals(only(kind), kind, sources, |it, [a, ..]| {
                    let one = it.number(1.0);
                    Some(it.multiply(a, one))
                })?
                .into(),
            _ => return None,
        })
    }

    fn comparison(&mut self, comparison: Comparison, sources: Sources) -> Option<Id> {
        use Comparison::*;
        use Relation::{Class, Eq, Ge, Gt, Le, Lt, Neq};
        let [a, b, _] = sources.map(|it| it[0]);
        let (kind, relation) = match comparison {
            F16(relation) => (Type::F16, relation),
            F32(relation) => (Type::F32, relation),
            F64(relation) => (Type::F64, relation),
            I32(relation @ (Lt | Eq | Le | Gt | Neq | Ge))
            | U32(relation @ (Lt | Eq | Le | Gt | Neq | Ge)) => {
                return Some(self.compare(relation, matches!(comparison, I32(_)), a, b));
            }
            I16(relation @ (Lt | Eq | Le | Gt | Neq | Ge))
            | U16(relation @ (Lt | Eq | Le | Gt | Neq | Ge)) => {
                let is_signed = matches!(comparison, I16(_));
                let [a, b] = [a, b].map(|it| self.extract(it, Sel::low(16), is_signed));
                return Some(self.compare(relation, true, a, b));
            }
            I64(relation @ (Lt | Eq | Le | Gt | Neq | Ge))
            | U64(relation @ (Lt | Eq | Le | Gt | Neq | Ge)) => {
                let is_signed = matches!(comparison, I64(_));
                return Some(self.compare_pairs(relation, is_signed, sources[0], sources[1]));
            }
            _ => return None,
        };
        if relation == Class {
            return Some(self.is_in_class(kind, sources[0], b));
        }
        let mask = self.on_reals([kind, kind, Type::None], Type::None, sources, |it, [a, b, _]| {
            Some(it.compare(relation, a, b))
        });
        Some(mask?[0])
    }

    fn top_word(&mut self, kind: Type, [low, high]: [Id; 2]) -> TopWord {
        let (word, fraction_bits, most) = match kind {
            Type::F16 => (self.immediate(PSLLD, low, 16), 26, 31),
            Type::F32 => (low, 23, 255),
            _ => {
                let any = self.with(PMINUD, low, 1);
                (self.binary(POR, high, any), 20, 2047)
            }
        };
        let (size, is_negative) = (self.with(PAND, word, !SIGN), self.immediate(PSRAD, word, 31));
        TopWord { size, is_negative, fraction_bits, most }
    }

    /// The set has a bit for each kind of NaN, then one for each class from -∞ to +∞.
    fn is_in_class(&mut self, kind: Type, float: [Id; 2], set: Id) -> Id {
        let TopWord { size, is_negative, fraction_bits, most } = self.top_word(kind, float);
        let [is_not_zero, is_normal, is_infinite, is_nan] =
            [0, (1 << fraction_bits) - 1, (most << fraction_bits) - 1, most << fraction_bits].map(
                |bound| {
                    let bound = self.constant(bound);
                    self.compare(Relation::Gt, true, size, bound)
                },
            );
        let zero = self.constant(0);
        let rank = [is_not_zero, is_normal, is_infinite]
            .into_iter()
            .fold(zero, |rank, it| self.binary(PSUBD, rank, it));
        let from_zero = self.binary(PXOR, rank, is_negative);
        let number = self.with(PADDD, from_zero, 6);
        let is_quiet = self.extract(size, Sel { shift: fraction_bits - 1, width: 1 }, false);
        let bit = self.select(is_nan, is_quiet, number);
        let shifted = self.binary(PSRLVD, set, bit);
        self.extract(shifted, Sel::low(1), true)
    }

    /// Like C's `frexp`. It bails out for anything but zero and normal numbers.
    fn mantissa_and_exponent(&mut self, kind: Type, mut float: [Id; 2]) -> ([Id; 2], Id) {
        let TopWord { size, fraction_bits, most, .. } = self.top_word(kind, float);
        let (field, is_zero) =
            (self.immediate(PSRLD, size, fraction_bits), self.compare_with(Relation::Eq, size, 0));
        let below = self.with(PSUBD, field, 1);
        let is_abnormal = self.compare_with(Relation::Gt, below, most - 2);
        let is_unusual = self.binary(PANDN, is_zero, is_abnormal);
        self.bail_out_if(is_unusual);
        let exponent = self.with(PSUBD, field, most / 2 - 1);
        let exponent = self.binary(PANDN, is_zero, exponent);
        let (excess, top) =
            (self.immediate(PSLLD, exponent, fraction_bits), usize::from(kind.words() - 1));
        float[top] = self.binary(PSUBD, float[top], excess);
        (float, exponent)
    }

    fn convert(&mut self, op: VectorOp, sources: Sources) -> Option<Results> {
        use VectorOp::*;
        let ([a, b, c], kind) = (sources.map(|it| it[0]), op.signature().src[0]);
        let part_to_float = |graph: &mut Self, shift, width, is_signed| {
            let part = graph.extract(a, Sel { shift, width }, is_signed);
            graph.unary(CVTDQ2PS, part)
        };
        let word = match op {
            v_frexp_mant_f32 | v_frexp_mant_f64 => {
                return Some(self.mantissa_and_exponent(kind, sources[0]).0.into());
            }
            v_frexp_exp_i32_f32 | v_frexp_exp_i32_f64 => {
                self.mantissa_and_exponent(kind, sources[0]).1
            }
            v_cvt_f64_f32 | v_cvt_f64_i32 => {
                let doubles = self.widen(if op == v_cvt_f64_f32 { CVTPS2PD } else { CVTDQ2PD }, a);
                return Some(self.split(doubles).into());
            }
            v_cvt_f64_u32 => {
                let (signed, offset) = (self.with(PXOR, a, SIGN), self.doubles().number(TWO_TO_31));
                let doubles = self.widen(CVTDQ2PD, signed).map(|it| self.doubles().add(it, offset));
                return Some(self.split(doubles).into());
            }
            v_cvt_f32_f64 => {
                let doubles = self.join(sources[0]);
                self.narrow(CVTPD2PS, doubles)
            }
            // x86 returns `i32::MIN` for every value that does not fit.
            v_cvt_i32_f64 | v_cvt_u32_f64 => {
                let doubles = self.join(sources[0]);
                let integer = self.narrow(CVTTPD2DQ, doubles);
                let is_unusual = match op {
                    v_cvt_i32_f64 => self.compare_with(Relation::Eq, integer, SIGN),
                    _ => self.with(PAND, integer, SIGN),
                };
                self.bail_out_if(is_unusual);
                integer
            }
            v_cvt_i32_f32 => {
                let is_great = self.floats().compare_with(Relation::Ge, a, TWO_TO_31);
                let is_number = self.floats().compare(Relation::Ordered, a, a);
                let integer = self.unary(CVTTPS2DQ, a);
                let saturated = self.binary(PXOR, integer, is_great);
                self.binary(PAND, saturated, is_number)
            }
            v_cvt_u32_f32 => {
                let (a, offset) = (self.with(MAXPS, a, 0), self.floats().number(TWO_TO_31));
                let is_great = self.floats().compare_with(Relation::Ge, a, 2.0 * TWO_TO_31);
                let excess = self.binary(SUBPS, a, offset);
                let [integer, excess] = [a, excess].map(|it| self.unary(CVTTPS2DQ, it));
                let has_excess = self.immediate(PSRAD, integer, 31);
                let excess = self.binary(PAND, excess, has_excess);
                let integer = self.binary(POR, integer, excess);
                self.binary(POR, integer, is_great)
            }
            v_cvt_f32_i32 => self.unary(CVTDQ2PS, a),
            v_cvt_f32_u32 => {
                let [low, high] = [0, 16].map(|shift| part_to_float(self, shift, 16, false));
                let factor = self.floats().number(65536.0);
                self.pure(Kind::Fma { is_double: false }, &[high, factor, low])
            }
            v_cvt_f32_ubyte0 => part_to_float(self, 0, 8, false),
            v_cvt_f32_ubyte1 => part_to_float(self, 8, 8, false),
            v_cvt_f32_ubyte2 => part_to_float(self, 16, 8, false),
            v_cvt_f32_ubyte3 => part_to_float(self, 24, 8, false),
            v_cvt_f16_u16 | v_cvt_f16_i16 => {
                let float = part_to_float(self, 0, 16, op == v_cvt_f16_i16);
                self.round_to_half(float, NEAREST)
            }
            v_cvt_i32_i16 | v_cvt_u32_u16 => self.extract(a, Sel::low(16), op == v_cvt_i32_i16),
            v_pack_b32_f16 => self.insert(b, Sel::half(true), a),
            v_cvt_pkrtz_f16_f32 | v_cvt_pk_f16_f32 => {
                let direction = if op == v_cvt_pk_f16_f32 { NEAREST } else { TOWARD_ZERO };
                let [low, high] = [a, b].map(|it| self.round_to_half(it, direction));
                self.insert(high, Sel::half(true), low)
            }
            v_dot2_f32_f16 => self.dot_of_halves(a, b, c),
            _ => return None,
        };
        Some(word.into())
    }

    fn dot_of_halves(&mut self, a: Id, b: Id, c: Id) -> Id {
        let [low, high] = [0, 16].map(|shift| {
            let [a, b] = [a, b].map(|it| {
                let half = self.immediate(PSRLD, it, shift);
                self.widen_half(half)
            });
            self.floats().multiply(a, b)
        });
        let terms = [low, high, self.floats().flush(c)].map(|it| self.widen(CVTPS2PD, it));
        let sums = [0, 1].map(|part| {
            let products = self.doubles().add(terms[0][part], terms[1][part]);
            self.doubles().add(products, terms[2][part])
        });
        let sum = self.narrow(CVTPD2PS, sums);
        self.floats().bail_out_if_nan(sum, sum);
        self.floats().flush(sum)
    }
}
