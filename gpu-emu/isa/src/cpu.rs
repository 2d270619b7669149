//! All that is particular to the host's CPU.
//!
//! A vector handler is written once, over a [`Cpu`], and compiled twice: for any x86-64, and for AVX2
//! with FMA. Both give the same bits. An [`Avx2`] exists only on a CPU that has those instructions.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::must_cast;

use crate::memory::Bus;
use crate::registers::{ROW, Vector};
use crate::step::{Outcome, Step};
use crate::wave::Wave;

/// The instructions that a handler may use.
pub(crate) trait Cpu: Copy {
    /// The top bit of each lane.
    fn top_bits(self, lanes: &Vector) -> u64;

    /// Runs `work` with these instructions, but out of line, to keep a rare case from a hot path.
    fn apart<R>(self, work: impl FnOnce() -> R) -> R;

    /// Whether, within every row, each word exceeds the one before it by `stride`.
    fn is_stepped(self, words: &Vector, stride: u32) -> bool;

    /// The word that every lane has, if there is one.
    fn uniform(self, words: &Vector) -> Option<u32>;

    /// The pairs of a row, in an order that only `split` knows.
    fn join(self, lows: [u32; ROW], highs: [u32; ROW]) -> [u64; ROW];
    fn split(self, pairs: [u64; ROW]) -> [[u32; ROW]; 2];

    /// Runs `work`. As arguments of a real function, the two are known to overlap nothing that it
    /// reads, and the compiler remembers that after inlining.
    fn unaliased<R>(
        self,
        a: &mut Vector,
        b: &mut Vector,
        work: impl FnOnce(&mut Vector, &mut Vector) -> R,
    ) -> R;

    /// A bit for each lane that passes `test`.
    #[inline(always)]
    fn lanes_where(self, test: impl Fn(usize) -> bool) -> u64 {
        self.top_bits(&Vector::from_fn(
            #[inline(always)]
            |lane| if test(lane) { u32::MAX } else { 0 },
        ))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Portable;

impl Cpu for Portable {
    fn top_bits(self, lanes: &Vector) -> u64 {
        lanes.iter().rev().fold(0, |bits, lane| bits << 1 | u64::from(lane >> 31))
    }

    #[inline(never)]
    fn apart<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    fn is_stepped(self, words: &Vector, stride: u32) -> bool {
        words
            .rows()
            .iter()
            .flat_map(|row| row.windows(2))
            .all(|pair| pair[1].wrapping_sub(pair[0]) == stride)
    }

    fn uniform(self, words: &Vector) -> Option<u32> {
        words.iter().all(|&word| word == words[0]).then_some(words[0])
    }

    fn join(self, lows: [u32; ROW], highs: [u32; ROW]) -> [u64; ROW] {
        std::array::from_fn(|lane| u64::from(highs[lane]) << 32 | u64::from(lows[lane]))
    }

    fn split(self, pairs: [u64; ROW]) -> [[u32; ROW]; 2] {
        [pairs.map(|pair| pair as u32), pairs.map(|pair| (pair >> 32) as u32)]
    }

    fn unaliased<R>(
        self,
        a: &mut Vector,
        b: &mut Vector,
        work: impl FnOnce(&mut Vector, &mut Vector) -> R,
    ) -> R {
        work(a, b)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(crate) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
    }
}

impl Cpu for Avx2 {
    #[inline(always)]
    fn top_bits(self, lanes: &Vector) -> u64 {
        let rows: &[__m256i; 8] = bytemuck::must_cast_ref(lanes);
        let mut bits = 0;
        for half in 0..2 {
            let row = |index: usize| rows[4 * half + index];
            // SAFETY: `self` proves that the CPU has AVX2.
            let word = unsafe {
                let words =
                    (_mm256_packs_epi32(row(0), row(1)), _mm256_packs_epi32(row(2), row(3)));
                let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
                let bytes = _mm256_packs_epi16(words.0, words.1);
                _mm256_movemask_epi8(_mm256_permutevar8x32_epi32(bytes, order))
            };
            bits |= u64::from(word as u32) << (32 * half);
        }
        bits
    }

    #[inline(always)]
    fn apart<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        fn call<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { call(work) }
    }

    #[inline(always)]
    fn is_stepped(self, words: &Vector, stride: u32) -> bool {
        let steps: [u32; ROW] = std::array::from_fn(|lane| lane as u32 * stride);
        // SAFETY: `self` proves that the CPU has AVX2, and the pointer is made from a reference.
        unsafe {
            let mut difference = _mm256_setzero_si256();
            for row in words.rows() {
                // Volatile, or the compiler would take each first word through a scalar register.
                let first = _mm256_set1_epi32((&raw const row[0]).read_volatile() as i32);
                let expected = _mm256_add_epi32(first, must_cast(steps));
                difference =
                    _mm256_or_si256(difference, _mm256_xor_si256(expected, must_cast(*row)));
            }
            _mm256_testz_si256(difference, difference) != 0
        }
    }

    #[inline(always)]
    fn uniform(self, words: &Vector) -> Option<u32> {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            let (first, mut difference) =
                (_mm256_set1_epi32(words[0] as i32), _mm256_setzero_si256());
            for row in words.rows() {
                difference = _mm256_or_si256(difference, _mm256_xor_si256(first, must_cast(*row)));
            }
            (_mm256_testz_si256(difference, difference) != 0).then_some(words[0])
        }
    }

    #[inline(always)]
    fn join(self, lows: [u32; ROW], highs: [u32; ROW]) -> [u64; ROW] {
        let (lows, highs) = (must_cast(lows), must_cast(highs));
        // SAFETY: `self` proves that the CPU has AVX2.
        must_cast(unsafe { [_mm256_unpacklo_ps(lows, highs), _mm256_unpackhi_ps(lows, highs)] })
    }

    #[inline(always)]
    fn split(self, pairs: [u64; ROW]) -> [[u32; ROW]; 2] {
        let [a, b]: [__m256; 2] = must_cast(pairs);
        // SAFETY: `self` proves that the CPU has AVX2.
        must_cast(unsafe { [_mm256_shuffle_ps::<0x88>(a, b), _mm256_shuffle_ps::<0xdd>(a, b)] })
    }

    #[inline(always)]
    fn unaliased<R>(
        self,
        a: &mut Vector,
        b: &mut Vector,
        work: impl FnOnce(&mut Vector, &mut Vector) -> R,
    ) -> R {
        #[inline]
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        fn call<R>(
            a: &mut Vector,
            b: &mut Vector,
            work: impl FnOnce(&mut Vector, &mut Vector) -> R,
        ) -> R {
            work(a, b)
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { call(a, b, work) }
    }
}

/// Swaps rows and columns, which the compiler by itself does a word at a time.
#[inline(always)]
pub(crate) fn transposed(words: [[u32; 4]; 4]) -> [[u32; 4]; 4] {
    let [mut a, mut b, mut c, mut d]: [__m128; 4] = must_cast(words);
    // SAFETY: every x86-64 has SSE.
    unsafe { _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d) };
    must_cast([a, b, c, d])
}

/// The body of a handler that gains from vector instructions. It must be inlined to get them.
pub(crate) trait Operation {
    fn run(cpu: impl Cpu, wave: &mut Wave, step: &Step, bus: &mut Bus<'_>) -> Outcome;
}

type Function = unsafe fn(&mut Wave, &Step, &mut Bus<'_>) -> Outcome;

/// What a step does, for each kind of CPU.
#[derive(Clone, Copy)]
pub(crate) struct Handler {
    portable: Function,
    avx2: Function,
}

impl Handler {
    pub(crate) const fn plain(function: fn(&mut Wave, &Step, &mut Bus<'_>) -> Outcome) -> Self {
        Self { portable: function, avx2: function }
    }

    pub(crate) const fn of<O: Operation>() -> Self {
        fn portable<O: Operation>(wave: &mut Wave, step: &Step, bus: &mut Bus<'_>) -> Outcome {
            O::run(Portable, wave, step, bus)
        }
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        fn avx2<O: Operation>(wave: &mut Wave, step: &Step, bus: &mut Bus<'_>) -> Outcome {
            O::run(Avx2(()), wave, step, bus)
        }
        Self { portable: portable::<O>, avx2: avx2::<O> }
    }

    pub(crate) fn choose(self, cpu: Option<Avx2>) -> Chosen {
        Chosen(if cpu.is_some() { self.avx2 } else { self.portable })
    }
}

/// A handler that this CPU can run.
#[derive(Clone, Copy)]
pub(crate) struct Chosen(Function);

impl Chosen {
    #[inline(always)]
    pub(crate) fn call(self, wave: &mut Wave, step: &Step, bus: &mut Bus<'_>) -> Outcome {
        // SAFETY: the function needs only CPU features, and was chosen for the features present.
        unsafe { (self.0)(wave, step, bus) }
    }
}

/// A [`Handler`] from the body of an [`Operation`].
macro_rules! handler {
    (|$cpu:pat_param, $wave:pat_param, $step:pat_param, $bus:pat_param| $body:expr) => {{
        struct This;
        impl $crate::cpu::Operation for This {
            #[inline(always)]
            fn run(
                $cpu: impl $crate::cpu::Cpu,
                $wave: &mut $crate::wave::Wave,
                $step: &$crate::step::Step,
                $bus: &mut $crate::memory::Bus<'_>,
            ) -> $crate::step::Outcome {
                $body
            }
        }
        $crate::cpu::Handler::of::<This>()
    }};
}
pub(crate) use handler;
