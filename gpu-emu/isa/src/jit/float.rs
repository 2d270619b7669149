//! Compiles the most common floating-point vector operations to nodes. Each must give the same bits
//! as its definition in `meaning`.
//!
//! x86 returns the first NaN among its sources, made quiet, and so do the meanings. Where the two
//! could differ, or where a case is rare and costly, the code bails out to the interpreter.

use offlane_arch::{Relation, Type, VectorOp};

use super::graph::{Graph, Id, Joined, Kind};
use super::integer::{Results, Sources};
use super::x86::*;
use crate::meaning::moderate_exponent;
use crate::real::Real;

/// The directions of `ROUNDPS` and `CVTPS2PH`.
pub(super) const NEAREST: u8 = 0;
const DOWN: u8 = 1;
const UP: u8 = 2;
pub(super) const TOWARD_ZERO: u8 = 3;

/// Arithmetic on rows of floats, or of doubles.
pub(super) struct Reals<'a> {
    pub(super) graph: &'a mut Graph,
    pub(super) is_double: bool,
}

impl Graph {
    pub(super) fn floats(&mut self) -> Reals<'_> {
        Reals { graph: self, is_double: false }
    }

    pub(super) fn doubles(&mut self) -> Reals<'_> {
        Reals { graph: self, is_double: true }
    }

    /// `None` if the operation is left to its handler.
    pub(super) fn float(&mut self, op: VectorOp, sources: Sources, mask: Id) -> Option<Results> {
        use VectorOp::*;
        let signature = op.signature();
        let kinds = std::array::from_fn(|index| signature.src[index]);
        let words = self.on_reals(kinds, signature.dst, sources, |it, from| it.apply(op, from))?;
        if matches!(op, v_div_fmas_f32 | v_div_fmas_f64) {
            self.bail_out_if(mask);
        }
        let flag = matches!(op, v_div_scale_f32 | v_div_scale_f64).then(|| self.constant(0));
        Some(Results { words, flag })
    }

    /// Applies `function` to sources of these `kinds`, as floats or as doubles. With doubles, an
    /// integer source is repeated in both words of each 64-bit element.
    pub(super) fn on_reals(
        &mut self,
        kinds: [Type; 3],
        result: Type,
        sources: Sources,
        function: impl Fn(&mut Reals<'_>, [Id; 3]) -> Option<Id>,
    ) -> Option<[Id; 2]> {
        if kinds[0] != Type::F64 {
            let sources = [0, 1, 2].map(|index| match (kinds[index], sources[index][0]) {
                (Type::F16, word) => self.widen_half(word),
                (_, word) => word,
            });
            let word = function(&mut self.floats(), sources)?;
            return Some(
                [if result == Type::F16 { self.round_to_half(word, NEAREST) } else { word }; 2],
            );
        }
        let sources = [0, 1, 2].map(|index| match (kinds[index], sources[index]) {
            (Type::F64, pair) => self.join(pair),
            (_, [word, _]) => self.join([word; 2]),
        });
        let earlier = self.bail_out_conditions.len();
        let [first, second] =
            [0, 1].map(|part| function(&mut self.doubles(), sources.map(|it| it[part])));
        // Both parts have added the same bail-out conditions. Combine those masks, and restore the
        // order of the lanes.
        let masks = self.bail_out_conditions.split_off(earlier);
        let (firsts, seconds) = masks.split_at(masks.len() / 2);
        let union = |masks: &[Id]| masks.iter().copied().reduce(|a, b| self.binary(POR, a, b));
        if let [Some(first), Some(second)] = [firsts, seconds].map(union) {
            let mask = self.split([first, second])[0];
            self.bail_out_if(mask);
        }
        Some(self.split([first?, second?]))
    }

    /// Converts the `f16` in each word's low bits to an `f32`. A NaN is made quiet.
    pub(super) fn widen_half(&mut self, a: Id) -> Id {
        let (bytes, words) = (
            self.pattern(|lane| 0x0504_0100 + lane % 2 * 0x0808_0808),
            self.pattern(|lane| (lane / 2 * 4 + lane % 2) % 16),
        );
        let packed = self.binary(PSHUFB, a, bytes);
        let packed = self.binary(PERMD, words, packed);
        self.pure(Kind::Widen(CVTPH2PS), &[packed])
    }

    pub(super) fn round_to_half(&mut self, a: Id, direction: u8) -> Id {
        let packed = self.pure(Kind::Narrow(CVTPS2PH, Some(direction)), &[a]);
        self.pure(Kind::Widen(PMOVZXWD), &[packed])
    }

    /// Converts words to doubles.
    pub(super) fn widen(&mut self, opcode: Opcode, a: Id) -> Joined {
        [0, 2].map(|first| {
            let lanes = self.pattern(|lane| (lane / 2 * 4 + first + lane % 2) % 16);
            let packed = self.binary(PERMD, lanes, a);
            self.pure(Kind::Widen(opcode), &[packed])
        })
    }

    /// Converts doubles to words.
    pub(super) fn narrow(&mut self, opcode: Opcode, doubles: Joined) -> Id {
        let [first, second] = doubles.map(|part| {
            let packed = self.pure(Kind::Narrow(opcode, None), &[part]);
            let lanes = self.pattern(|lane| lane / 4 * 2 + lane % 2);
            self.binary(PERMD, lanes, packed)
        });
        self.binary(UNPCKLPD, first, second)
    }
}

impl Reals<'_> {
    fn apply(&mut self, op: VectorOp, [a, b, c]: [Id; 3]) -> Option<Id> {
        use VectorOp::*;
        Some(match op {
            v_cvt_f16_f32 | v_cvt_f32_f16 => a,
            v_add_f16 | v_add_f32 | v_add_f64 => self.add(a, b),
            v_sub_f16 | v_sub_f32 => self.subtract(a, b),
            v_subrev_f16 | v_subrev_f32 => {
                self.bail_out_if_nan(a, a);
                self.subtract(b, a)
            }
            v_mul_f16 | v_mul_f32 | v_mul_f64 => self.multiply(a, b),
            v_fma_f32 | v_fma_f64 | v_fma_mix_f16 | v_div_fmas_f32 | v_div_fmas_f64 => {
                self.graph.pure(Kind::Fma { is_double: self.is_double }, &[a, b, c])
            }
            v_fma_f16 => self.fused_to_odd(a, b, c),
            v_mad_f32 => {
                let [a, b, c] = [a, b, c].map(|it| self.flush(it));
                let product = self.multiply(a, b);
                let product = self.flush(product);
                let sum = self.add(product, c);
                self.bail_out_if_nan(sum, sum);
                self.flush(sum)
            }
            v_min_f16 | v_min_f32 | v_min_f64 | v_minimum_f32 => self.extreme(false, a, b),
            v_max_f16 | v_max_f32 | v_max_f64 | v_maximum_f32 => self.extreme(true, a, b),
            v_min3_f32 | v_max3_f32 | v_minmax_f32 | v_maxmin_f32 => {
                let first = self.extreme(matches!(op, v_max3_f32 | v_maxmin_f32), a, b);
                self.extreme(matches!(op, v_max3_f32 | v_minmax_f32), first, c)
            }
            v_med3_f32 => {
                let [lower, upper] = [false, true].map(|is_max| self.extreme(is_max, a, b));
                let upper = self.extreme(false, upper, c);
                self.extreme(true, lower, upper)
            }
            v_trunc_f32 | v_trunc_f64 => self.round(a, TOWARD_ZERO),
            v_ceil_f32 | v_ceil_f64 => self.round(a, UP),
            v_floor_f32 | v_floor_f64 => self.round(a, DOWN),
            v_rndne_f32 | v_rndne_f64 => self.round(a, NEAREST),
            v_fract_f32 => {
                let (whole, most) = (self.round(a, DOWN), self.number(1f32.next_down().into()));
                let fraction = self.subtract(a, whole);
                self.graph.binary(MINPS, most, fraction)
            }
            v_ldexp_f32 | v_ldexp_f64 => {
                let bias = if self.is_double { f64::BIAS } else { f32::BIAS } as u32;
                let below = self.graph.with(PADDD, b, bias - 1);
                let is_abnormal = self.graph.compare_with(Relation::Gt, below, 2 * bias - 1);
                self.graph.bail_out_if(is_abnormal);
                let field = self.graph.with(PADDD, b, bias);
                let (opcode, bits) = if self.is_double { (PSLLQ, 52) } else { (PSLLD, 23) };
                let factor = self.graph.immediate(opcode, field, bits);
                self.multiply(a, factor)
            }
            v_rcp_f16 | v_rcp_f64 => self.reciprocal(a),
            v_sqrt_f16 | v_sqrt_f64 => self.root(a),
            v_rsq_f16 | v_rsq_f64 => {
                let root = self.root(a);
                self.reciprocal(root)
            }
            v_rcp_f32 => {
                let a = self.flush(a);
                let reciprocal = self.reciprocal(a);
                self.flush(reciprocal)
            }
            v_sqrt_f32 => {
                let a = self.flush(a);
                self.root(a)
            }
            v_rsq_f32 => {
                let a = self.flush(a);
                let [low, high] = (self.graph.widen(CVTPS2PD, a))
                    .map(|it| self.graph.doubles().apply(v_rsq_f64, [it; 3]));
                self.graph.narrow(CVTPD2PS, [low?, high?])
            }
            v_div_scale_f32 | v_div_scale_f64 => {
                self.bail_out_if_extreme(a, [b, c]);
                a
            }
            v_div_fixup_f32 | v_div_fixup_f64 => {
                self.bail_out_if_extreme(a, [b, c]);
                let (signs, sign) = (self.graph.binary(PXOR, b, c), self.number(-0.0));
                let (size, sign) = (self.magnitude(a), self.graph.binary(PAND, signs, sign));
                self.graph.binary(POR, size, sign)
            }
            _ => return None,
        })
    }

    pub(super) fn number(&mut self, value: f64) -> Id {
        match self.is_double {
            true => self.graph.wide_constant(value.to_bits()),
            false => self.graph.constant((value as f32).to_bits()),
        }
    }

    fn either(&self, opcodes: [Opcode; 2]) -> Opcode {
        opcodes[usize::from(self.is_double)]
    }

    fn binary(&mut self, opcodes: [Opcode; 2], a: Id, b: Id) -> Id {
        self.graph.binary(self.either(opcodes), a, b)
    }

    pub(super) fn add(&mut self, a: Id, b: Id) -> Id {
        self.binary([ADDPS, ADDPD], a, b)
    }

    fn subtract(&mut self, a: Id, b: Id) -> Id {
        self.binary([SUBPS, SUBPD], a, b)
    }

    pub(super) fn multiply(&mut self, a: Id, b: Id) -> Id {
        self.binary([MULPS, MULPD], a, b)
    }

    fn reciprocal(&mut self, a: Id) -> Id {
        let one = self.number(1.0);
        self.binary([DIVPS, DIVPD], one, a)
    }

    fn root(&mut self, a: Id) -> Id {
        self.graph.unary(self.either([SQRTPS, SQRTPD]), a)
    }

    fn round(&mut self, a: Id, direction: u8) -> Id {
        self.graph.immediate(self.either([ROUNDPS, ROUNDPD]), a, direction)
    }

    pub(super) fn magnitude(&mut self, a: Id) -> Id {
        let sign = self.number(-0.0);
        self.graph.binary(PANDN, sign, a)
    }

    pub(super) fn compare(&mut self, relation: Relation, a: Id, b: Id) -> Id {
        use Relation::*;
        let by_predicate =
            [Eq, Lt, Le, Unordered, Neq, Nlt, Nle, Ordered, Nlg, Nge, Ngt, False, Lg, Ge, Gt, True];
        let predicate = by_predicate.iter().position(|&it| it == relation).map(|it| it as u8);
        self.graph.pure(Kind::Compare(self.either([CMPPS, CMPPD]), predicate), &[a, b])
    }

    pub(super) fn compare_with(&mut self, relation: Relation, a: Id, number: f64) -> Id {
        let b = self.number(number);
        self.compare(relation, a, b)
    }

    pub(super) fn flush(&mut self, a: Id) -> Id {
        let least = if self.is_double { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
        let size = self.magnitude(a);
        let is_tiny = self.compare_with(Relation::Lt, size, least);
        let dropped = self.graph.binary(PAND, is_tiny, size);
        self.graph.binary(PXOR, a, dropped)
    }

    /// A NaN becomes zero.
    pub(super) fn clamp(&mut self, a: Id) -> Id {
        let [zero, one] = [0.0, 1.0].map(|it| self.number(it));
        let positive = self.binary([MAXPS, MAXPD], a, zero);
        self.binary([MINPS, MINPD], positive, one)
    }

    pub(super) fn bail_out_if_nan(&mut self, a: Id, b: Id) {
        let is_nan = self.compare(Relation::Unordered, a, b);
        self.graph.bail_out_if(is_nan);
    }

    /// The minimum or the maximum. Given two zeros, x86 returns the second, so both orders are
    /// computed and their signs merged.
    fn extreme(&mut self, is_max: bool, a: Id, b: Id) -> Id {
        self.bail_out_if_nan(a, b);
        let (opcodes, merge) = if is_max { ([MAXPS, MAXPD], PAND) } else { ([MINPS, MINPD], POR) };
        let (one, other) = (self.binary(opcodes, a, b), self.binary(opcodes, b, a));
        self.graph.binary(merge, one, other)
    }

    /// Bails out of a step of a division if its operands need scaling or a fix-up.
    fn bail_out_if_extreme(&mut self, value: Id, operands: [Id; 2]) {
        let bound =
            if self.is_double { moderate_exponent::<f64>() } else { moderate_exponent::<f32>() };
        for operand in operands {
            let size = self.magnitude(operand);
            for (relation, exponent) in [(Relation::Ngt, -bound), (Relation::Nlt, bound)] {
                let is_extreme = self.compare_with(relation, size, f64::power_of_two(exponent));
                self.graph.bail_out_if(is_extreme);
            }
        }
        if !operands.contains(&value) {
            self.bail_out_if_nan(value, value);
        }
    }

    /// A fused multiply-add of `f16` values, whose product is exact as an `f32`. The sum is rounded
    /// to odd, so that the later rounding to `f16` is correct.
    fn fused_to_odd(&mut self, a: Id, b: Id, c: Id) -> Id {
        let product = self.multiply(a, b);
        let sum = self.add(product, c);
        self.bail_out_if_nan(sum, sum);
        let share = self.subtract(sum, product);
        let rest = self.subtract(sum, share);
        let errors = [(product, rest), (c, share)].map(|(a, b)| self.subtract(a, b));
        let error = self.add(errors[0], errors[1]);
        let is_inexact = self.compare_with(Relation::Lg, error, 0.0);
        let signs = self.graph.binary(PXOR, error, sum);
        let inwards = self.graph.immediate(PSRAD, signs, 31);
        let truncated = self.graph.binary(PADDD, sum, inwards);
        let odd = self.graph.with(POR, truncated, 1);
        self.graph.select(is_inexact, odd, sum)
    }
}
