//! Compiles the most common integer vector operations to nodes. Each must give the same bits as its
//! definition in `meaning`.

use offlane_arch::{Relation, Sel, VectorOp};

use super::graph::{Graph, Id, Joined};
use super::x86::*;

/// The lower and the upper word of each source.
pub(super) type Sources = [[Id; 2]; 3];

/// The results of an operation. Only as many of `words` are used as its destination has.
pub(super) struct Results {
    pub(super) words: [Id; 2],
    pub(super) flag: Option<Id>,
}

impl From<Id> for Results {
    fn from(word: Id) -> Self {
        [word; 2].into()
    }
}

impl From<[Id; 2]> for Results {
    fn from(words: [Id; 2]) -> Self {
        Self { words, flag: None }
    }
}

impl Results {
    pub(super) fn flagged(words: impl Into<Self>, flag: Id) -> Self {
        Self { flag: Some(flag), ..words.into() }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Shift {
    Left,
    Right,
    /// To the right, keeping the sign.
    Signed,
}

impl Graph {
    /// `None` if the operation is left to its handler.
    pub(super) fn integer(&mut self, op: VectorOp, sources: Sources, mask: Id) -> Option<Results> {
        use VectorOp::*;
        let ([a, b, c], zero) = (sources.map(|it| it[0]), self.constant(0));
        Some(match op {
            v_mov_b64 => sources[0].into(),
            v_pk_mov_b32 => [a, b].into(),
            v_add_co_u32 => self.add(a, b, zero),
            v_addc_co_u32 => self.add(a, b, mask),
            v_sub_co_u32 => self.subtract(a, b, zero),
            v_subrev_co_u32 => self.subtract(b, a, zero),
            v_subb_co_u32 => self.subtract(a, b, mask),
            v_subbrev_co_u32 => self.subtract(b, a, mask),
            v_lshlrev_b64 => self.shift_pair(Shift::Left, sources[1], a).into(),
            v_lshrrev_b64 => self.shift_pair(Shift::Right, sources[1], a).into(),
            v_ashrrev_i64 => self.shift_pair(Shift::Signed, sources[1], a).into(),
            v_lshl_add_u64 => {
                let count = self.with(PAND, b, 7);
                let [low, high] = self.shift_pair(Shift::Left, sources[0], count);
                let low = self.add(low, c, zero);
                [low.words[0], self.add(high, sources[2][1], low.flag?).words[0]].into()
            }
            v_mad_u64_u32 | v_mad_i64_i32 => {
                let product = self.product(op == v_mad_i64_i32, a, b);
                let addend = self.join(sources[2]);
                let sum = [0, 1].map(|part| self.binary(PADDQ, product[part], addend[part]));
                // The lower word is often all that is wanted, and then needs nothing wider.
                let low = self.binary(PMULLD, a, b);
                let sum = [self.binary(PADDD, low, c), self.split(sum)[1]];
                let product = self.split(product);
                let flag = if op == v_mad_u64_u32 {
                    self.compare_pairs(Relation::Lt, false, sum, sources[2])
                } else {
                    let differing = self.binary(PXOR, product[1], sources[2][1]);
                    let sign = self.choose_bits(differing, sum[1], product[1]);
                    self.immediate(PSRAD, sign, 31)
                };
                Results::flagged(sum, flag)
            }
            _ => self
                .word(op, [a, b, c], mask)
                .or_else(|| self.half_word(op, [a, b, c], mask))?
                .into(),
        })
    }

    fn word(&mut self, op: VectorOp, [a, b, c]: [Id; 3], mask: Id) -> Option<Id> {
        use VectorOp::*;
        let chain = |graph: &mut Self, first, second| {
            let partial = graph.binary(first, a, b);
            graph.binary(second, partial, c)
        };
        Some(match op {
            v_mov_b32 => a,
            v_cndmask_b32 => self.select(mask, b, a),
            v_add_u32 | v_add_i32 => self.binary(PADDD, a, b),
            v_sub_u32 | v_sub_i32 => self.binary(PSUBD, a, b),
            v_subrev_u32 => self.binary(PSUBD, b, a),
            v_mul_lo_u32 => self.binary(PMULLD, a, b),
            v_min_i32 => self.binary(PMINSD, a, b),
            v_max_i32 => self.binary(PMAXSD, a, b),
            v_min_u32 => self.binary(PMINUD, a, b),
            v_max_u32 => self.binary(PMAXUD, a, b),
            v_and_b32 => self.binary(PAND, a, b),
            v_or_b32 => self.binary(POR, a, b),
            v_xor_b32 => self.binary(PXOR, a, b),
            v_not_b32 => self.not(a),
            v_add3_u32 => chain(self, PADDD, PADDD),
            v_xad_u32 => chain(self, PXOR, PADDD),
            v_xor3_b32 => chain(self, PXOR, PXOR),
            v_and_or_b32 => chain(self, PAND, POR),
            v_or3_b32 => chain(self, POR, POR),
            v_min3_i32 => chain(self, PMINSD, PMINSD),
            v_min3_u32 => chain(self, PMINUD, PMINUD),
            v_max3_i32 => chain(self, PMAXSD, PMAXSD),
            v_max3_u32 => chain(self, PMAXUD, PMAXUD),
            v_maxmin_i32 => chain(self, PMAXSD, PMINSD),
            v_maxmin_u32 => chain(self, PMAXUD, PMINUD),
            v_minmax_i32 => chain(self, PMINSD, PMAXSD),
            v_minmax_u32 => chain(self, PMINUD, PMAXUD),
            v_med3_i32 | v_med3_u32 => {
                let [min, max] = if op == v_med3_i32 { [PMINSD, PMAXSD] } else { [PMINUD, PMAXUD] };
                let (lower, upper) = (self.binary(min, a, b), chain(self, max, min));
                self.binary(max, lower, upper)
            }
            v_bfi_b32 => self.choose_bits(a, b, c),
            v_lshlrev_b32 => self.shift(Shift::Left, b, a),
            v_lshrrev_b32 => self.shift(Shift::Right, b, a),
            v_ashrrev_i32 => self.shift(Shift::Signed, b, a),
            v_lshl_add_u32 | v_lshl_or_b32 => {
                let shifted = self.shift(Shift::Left, a, b);
                self.binary(if op == v_lshl_or_b32 { POR } else { PADDD }, shifted, c)
            }
            v_add_lshl_u32 => {
                let sum = self.binary(PADDD, a, b);
                self.shift(Shift::Left, sum, c)
            }
            v_alignbit_b32 => {
                let count = self.with(PAND, c, 31);
                self.shift_pair(Shift::Right, [b, a], count)[0]
            }
            v_bfe_u32 | v_bfe_i32 => {
                let width = (self.as_constant(c)? & 31) as u8;
                let shift = if op == v_bfe_i32 { Shift::Signed } else { Shift::Right };
                let shifted = self.shift(shift, a, b);
                (width != 0).then(|| self.extract(shifted, Sel::low(width), op == v_bfe_i32))?
            }
            v_mul_hi_u32 | v_mul_hi_i32 => {
                let product = self.product(op == v_mul_hi_i32, a, b);
                self.split(product)[1]
            }
            v_mul_u32_u24 => self.narrow_product(a, b, Sel::low(24), false),
            v_mul_i32_i24 => self.narrow_product(a, b, Sel::low(24), true),
            v_mad_u32_u24 | v_mad_i32_i24 | v_mad_u32_u16 | v_mad_i32_i16 => {
                let width = if matches!(op, v_mad_u32_u24 | v_mad_i32_i24) { 24 } else { 16 };
                let is_signed = matches!(op, v_mad_i32_i24 | v_mad_i32_i16);
                let product = self.narrow_product(a, b, Sel::low(width), is_signed);
                self.binary(PADDD, product, c)
            }
            v_dot4_i32_i8 | v_dot4_u32_u8 => [0, 8, 16, 24].into_iter().fold(c, |sum, shift| {
                let product =
                    self.narrow_product(a, b, Sel { shift, width: 8 }, op == v_dot4_i32_i8);
                self.binary(PADDD, sum, product)
            }),
            v_perm_b32 => self.permute_bytes([b, a], self.as_constant(c)?)?,
            // This is how a kernel finds its lane's number.
            v_mbcnt_lo_u32_b32 | v_mbcnt_hi_u32_b32 if self.as_constant(a) == Some(u32::MAX) => {
                let lane = self.lane_numbers();
                let low = self.with(PMINUD, lane, 32);
                let count =
                    if op == v_mbcnt_lo_u32_b32 { low } else { self.binary(PSUBD, lane, low) };
                self.binary(PADDD, count, b)
            }
            _ => return None,
        })
    }

    /// Compiles a 16-bit operation as the 32-bit one, by extending its sources and truncating its
    /// result.
    fn half_word(&mut self, op: VectorOp, sources: [Id; 3], mask: Id) -> Option<Id> {
        use VectorOp::*;
        let (on_words, is_signed) = match op {
            v_mov_b16 => (v_mov_b32, None),
            v_cndmask_b16 => (v_cndmask_b32, None),
            v_add_u16 | v_add_i16 => (v_add_u32, None),
            v_sub_u16 | v_sub_i16 => (v_sub_u32, None),
            v_subrev_u16 => (v_subrev_u32, None),
            v_mul_lo_u16 => (v_mul_lo_u32, None),
            v_mad_u16 | v_mad_i16 => (v_mad_u32_u16, None),
            v_and_b16 => (v_and_b32, None),
            v_or_b16 => (v_or_b32, None),
            v_xor_b16 => (v_xor_b32, None),
            v_lshlrev_b16 => (v_lshlrev_b32, None),
            v_lshrrev_b16 => (v_lshrrev_b32, Some(false)),
            v_ashrrev_i16 => (v_ashrrev_i32, Some(true)),
            v_min_u16 => (v_min_u32, Some(false)),
            v_max_u16 => (v_max_u32, Some(false)),
            v_min_i16 => (v_min_i32, Some(true)),
            v_max_i16 => (v_max_i32, Some(true)),
            v_min3_u16 => (v_min3_u32, Some(false)),
            v_max3_u16 => (v_max3_u32, Some(false)),
            v_med3_u16 => (v_med3_u32, Some(false)),
            v_med3_i16 => (v_med3_i32, Some(true)),
            _ => return None,
        };
        let mut sources =
            sources.map(|it| is_signed.map_or(it, |signed| self.extract(it, Sel::low(16), signed)));
        if matches!(op, v_lshlrev_b16 | v_lshrrev_b16 | v_ashrrev_i16) {
            sources[0] = self.with(PAND, sources[0], 15);
        }
        let word = self.word(on_words, sources, mask)?;
        Some(self.with(PAND, word, 0xffff))
    }

    /// Some bits of `a`, extended to a word.
    pub(super) fn extract(&mut self, a: Id, sel: Sel, is_signed: bool) -> Id {
        if is_signed {
            let top = self.immediate(PSLLD, a, 32 - sel.width - sel.shift);
            return self.immediate(PSRAD, top, 32 - sel.width);
        }
        let shifted = self.immediate(PSRLD, a, sel.shift);
        let is_topmost = sel.width + sel.shift == 32;
        if is_topmost { shifted } else { self.with(PAND, shifted, Sel::low(sel.width).mask()) }
    }

    /// `old`, with some bits replaced by the lowest of `new`.
    pub(super) fn insert(&mut self, new: Id, sel: Sel, old: Id) -> Id {
        let shifted = self.immediate(PSLLD, new, sel.shift);
        let (new, old) = (self.with(PAND, shifted, sel.mask()), self.with(PAND, old, !sel.mask()));
        self.binary(POR, new, old)
    }

    pub(super) fn compare_pairs(
        &mut self,
        relation: Relation,
        is_signed: bool,
        a: [Id; 2],
        b: [Id; 2],
    ) -> Id {
        let is_tied = self.compare(Relation::Eq, false, a[1], b[1]);
        let low = self.compare(relation, false, a[0], b[0]);
        let high = self.compare(relation, is_signed, a[1], b[1]);
        self.select(is_tied, low, high)
    }

    pub(super) fn shift_pair_left(&mut self, pair: [Id; 2], count: u8) -> [Id; 2] {
        let count = self.constant(count.into());
        self.shift_pair(Shift::Left, pair, count)
    }

    fn add(&mut self, a: Id, b: Id, carry: Id) -> Results {
        let sum = self.binary(PADDD, a, b);
        let (wraps, is_full) =
            (self.compare(Relation::Lt, false, sum, a), self.compare_with(Relation::Eq, sum, !0));
        let passes_on = self.binary(PAND, is_full, carry);
        Results::flagged(self.binary(PSUBD, sum, carry), self.binary(POR, wraps, passes_on))
    }

    fn subtract(&mut self, a: Id, b: Id, borrow: Id) -> Results {
        let rest = self.binary(PSUBD, a, b);
        let [wraps, is_empty] =
            [Relation::Lt, Relation::Eq].map(|it| self.compare(it, false, a, b));
        let passes_on = self.binary(PAND, is_empty, borrow);
        Results::flagged(self.binary(PADDD, rest, borrow), self.binary(POR, wraps, passes_on))
    }

    fn product(&mut self, is_signed: bool, a: Id, b: Id) -> Joined {
        let (a, b) = (self.join([a; 2]), self.join([b; 2]));
        [0, 1].map(|part| self.binary(if is_signed { PMULDQ } else { PMULUDQ }, a[part], b[part]))
    }

    fn narrow_product(&mut self, a: Id, b: Id, sel: Sel, is_signed: bool) -> Id {
        let [a, b] = [a, b].map(|it| self.extract(it, sel, is_signed));
        self.binary(PMULLD, a, b)
    }

    /// Takes each bit from `set` where the bit of `by` is set, and otherwise from `clear`.
    fn choose_bits(&mut self, by: Id, set: Id, clear: Id) -> Id {
        let (set, clear) = (self.binary(PAND, by, set), self.binary(PANDN, by, clear));
        self.binary(POR, set, clear)
    }

    fn shift(&mut self, shift: Shift, a: Id, count: Id) -> Id {
        let [fixed, varying] = [[PSLLD, PSLLVD], [PSRLD, PSRLVD], [PSRAD, PSRAVD]][shift as usize];
        let count = self.with(PAND, count, 31);
        match self.as_constant(count) {
            Some(count) => self.immediate(fixed, a, count as u8),
            None => self.binary(varying, a, count),
        }
    }

    fn shift_pair(&mut self, shift: Shift, [low, high]: [Id; 2], count: Id) -> [Id; 2] {
        let (count, zero) = (self.with(PAND, count, 63), self.constant(0));
        let filler = if shift == Shift::Signed { self.immediate(PSRAD, high, 31) } else { zero };
        match (self.as_constant(count), shift) {
            (Some(0), _) => [low, high],
            (Some(32..), Shift::Left) => [zero, self.shift(shift, low, count)],
            (Some(32..), _) => [self.shift(shift, high, count), filler],
            (Some(bits), _) => {
                let left = (if shift == Shift::Left { bits } else { 32 - bits }) as u8;
                let (upper, lower) =
                    (self.immediate(PSLLD, high, left), self.immediate(PSRLD, low, 32 - left));
                let middle = self.binary(POR, upper, lower);
                match shift {
                    Shift::Left => [self.shift(shift, low, count), middle],
                    _ => [middle, self.shift(shift, high, count)],
                }
            }
            // AVX2 has no arithmetic shift of 64 bits, so a negative number is complemented,
            // shifted, and complemented again.
            (None, _) => {
                let pair = [low, high].map(|it| self.binary(PXOR, it, filler));
                let (pair, counts) = (self.join(pair), self.join([count, zero]));
                let opcode = if shift == Shift::Left { PSLLVQ } else { PSRLVQ };
                let shifted = [0, 1].map(|part| self.binary(opcode, pair[part], counts[part]));
                self.split(shifted).map(|it| self.binary(PXOR, it, filler))
            }
        }
    }

    /// Compiles `v_perm_b32`. Returns `None` unless every selector picks a byte of the pair or the
    /// constant zero.
    fn permute_bytes(&mut self, pair: [Id; 2], selectors: u32) -> Option<Id> {
        const ZERO: u8 = 12;
        let selectors = selectors.to_le_bytes();
        selectors.iter().all(|&it| it < 8 || it == ZERO).then(|| {
            let [low, high] = [0, 1].map(|word| {
                let control = self.pattern(|lane| {
                    let byte =
                        |it: u8| if it / 4 == word { lane as u8 % 4 * 4 + it % 4 } else { 0x80 };
                    u32::from_le_bytes(selectors.map(byte))
                });
                self.binary(PSHUFB, pair[usize::from(word)], control)
            });
            self.binary(POR, low, high)
        })
    }
}
