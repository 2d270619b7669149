//! The state of a wave before and after a case, laid out as harness.s reads and writes it.
//!
//! Sources lie in registers 0, 2 and 4, scalar and vector alike, and results go to register 6.

use std::fmt::Write;

use bytemuck::{Pod, Zeroable};
use fastrand::Rng;

use crate::number::{Kind, ones};

pub(super) const RESULT: usize = 6;
pub(super) const VCC: usize = 16;
pub(super) const EXEC: usize = 18;
pub(super) const M0: usize = 20;
pub(super) const SCC: usize = 21;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Wave {
    pub(super) v: [[u32; 64]; 10],
    /// Sixteen registers, and then the special ones.
    pub(super) s: [u32; 64],
    pub(super) memory: [u8; 2048],
}

impl Wave {
    /// Noise in every register and in memory. Half of such waves have all their lanes on.
    pub(super) fn noise(random: &mut Rng) -> Self {
        let mut wave = Self::zeroed();
        random.fill(bytemuck::bytes_of_mut(&mut wave));
        wave.s[SCC] &= 1;
        let exec = match random.u8(..16) {
            0..8 => u64::MAX,
            8 => 0,
            9 => 1 << random.u32(..64),
            10 | 11 => ones(random.u32(1..64)),
            _ => random.u64(..),
        };
        wave.set_scalar(EXEC, 64, exec);
        wave
    }

    /// Waves whose lanes go through [`Kind::triples`], with noise above narrow operands.
    pub(super) fn for_vectors(kinds: [Kind; 3], random: &mut Rng) -> Vec<Self> {
        let triples = Kind::triples(kinds, 36 * 64, random);
        let waves = triples.chunks(64).enumerate().map(|(index, lanes)| {
            let mut wave = Self::noise(random);
            if index * 64 < kinds[0].edges().len() * kinds[1].edges().len() {
                wave.set_scalar(EXEC, 64, u64::MAX);
            }
            wave.put_scalars(kinds, lanes[random.usize(..64)]);
            for (lane, triple) in lanes.iter().enumerate() {
                for (source, kind) in kinds.into_iter().enumerate() {
                    // The upper half gets the neighbour's value, for packed operands.
                    let upper = if kind.bits() == 16 { lanes[lane ^ 1][source] << 16 } else { 0 };
                    let bits = if kind.bits() == 16 { 32 } else { kind.bits() };
                    let noise = wave.vector(2 * source, lane) & !ones(bits);
                    wave.set_vector(2 * source, lane, 64, noise | upper | triple[source]);
                }
                let sum = if random.bool() { triple[2] } else { kinds[2].sample(random) };
                let noise = wave.vector(RESULT, lane) & !ones(kinds[2].bits());
                wave.set_vector(RESULT, lane, 64, noise | sum);
            }
            wave
        });
        waves.collect()
    }

    /// One wave for each of [`Kind::triples`].
    pub(super) fn for_scalars(kinds: [Kind; 3], random: &mut Rng) -> Vec<Self> {
        let count = kinds[0].edges().len() * kinds[1].edges().len() + 100;
        let mut wave = Self::noise(random);
        let waves = Kind::triples(kinds, count, random).into_iter().map(|triple| {
            wave.put_scalars(kinds, triple);
            wave.set_scalar(RESULT, 64, triple[2]);
            wave.s[SCC] = random.u32(..2);
            wave
        });
        waves.collect()
    }

    fn put_scalars(&mut self, kinds: [Kind; 3], values: [u64; 3]) {
        for (source, kind) in kinds.into_iter().enumerate() {
            let noise = self.scalar(2 * source) & !ones(kind.bits());
            self.set_scalar(2 * source, 64, noise | values[source]);
        }
    }

    /// A register and the one after it.
    pub(super) fn scalar(&self, register: usize) -> u64 {
        u64::from(self.s[register]) | u64::from(self.s[register + 1]) << 32
    }

    pub(super) fn set_scalar(&mut self, register: usize, bits: u32, value: u64) {
        self.s[register] = value as u32;
        if bits > 32 {
            self.s[register + 1] = (value >> 32) as u32;
        }
    }

    /// A lane of a register and of the one after it.
    pub(super) fn vector(&self, register: usize, lane: usize) -> u64 {
        u64::from(self.v[register][lane]) | u64::from(self.v[register + 1][lane]) << 32
    }

    pub(super) fn set_vector(&mut self, register: usize, lane: usize, bits: u32, value: u64) {
        self.v[register][lane] = value as u32;
        if bits > 32 {
            self.v[register + 1][lane] = (value >> 32) as u32;
        }
    }

    pub(super) fn is_on(&self, lane: usize) -> bool {
        self.s[EXEC + lane / 32] >> (lane % 32) & 1 == 1
    }

    /// The lanes that are on.
    pub(super) fn lanes(&self) -> Vec<usize> {
        (0..64).filter(|&lane| self.is_on(lane)).collect()
    }

    /// The first way in which `actual` is not `expected`, with the operands that `self` gave it.
    pub(super) fn difference(&self, expected: &Self, actual: &Self) -> Option<String> {
        if bytemuck::bytes_of(expected) == bytemuck::bytes_of(actual) {
            return None;
        }
        let words =
            [expected, actual].map(|it| bytemuck::cast_slice::<_, u32>(bytemuck::bytes_of(it)));
        let at = (0..).find(|&at| words[0][at] != words[1][at])?;
        let (register, mut lane) = (at / 64, at % 64);
        let place = match (register, lane) {
            (..10, _) => format!("v{register}"),
            (10, VCC..EXEC | 8..10) => {
                lane = lane % 2 * 32 + (words[0][at] ^ words[1][at]).trailing_zeros() as usize;
                format!("{} (a mask?)", if at % 64 < VCC { "s[8:9]" } else { "vcc" })
            }
            (10, EXEC..M0) => "exec".into(),
            (10, M0) => "m0".into(),
            (10, SCC) => "scc".into(),
            (10, _) => format!("s{lane}"),
            _ => format!("memory[{}]", 4 * (at - 11 * 64)),
        };
        let mut text =
            format!("{place} is {:#x}, not {:#x}; lane {lane} had", words[1][at], words[0][at]);
        for register in [0, 2, 4, RESULT] {
            let (vector, scalar) = (self.vector(register, lane), self.scalar(register));
            let pair = format!("[{register}:{}]", register + 1);
            write!(text, " v{pair}={vector:#018x} s{pair}={scalar:#018x}").unwrap();
        }
        let (vcc, exec, scc) = (self.scalar(VCC), self.scalar(EXEC), self.s[SCC]);
        Some(format!("{text} vcc={vcc:#x} exec={exec:#x} scc={scc}"))
    }
}
