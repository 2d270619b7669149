//! The layouts of RDNA's matrix instructions, whose results have 16 rows and 16 columns.
//!
//! A wave has two or four *groups* of 16 lanes.

use super::{Layout, MatrixOp, Place};
use crate::number::NumberFormat::{self, I4, I8, U4, U8};
use crate::target::WaveSize;

impl MatrixOp {
    pub(crate) const fn wmma(
        layout: Layout,
        k: u8,
        a: NumberFormat,
        b: NumberFormat,
        result: NumberFormat,
    ) -> Self {
        Self { result, layout, lanes: 32, ..Self::new(16, k, a, b) }
    }

    /// The product in a wave of this size. `signed` says which of its factors are, if they are integers.
    pub(crate) fn in_wave(self, size: WaveSize, signed: [bool; 2]) -> Self {
        let [a, b] = [(self.a, signed[0]), (self.b, signed[1])].map(|factor| match factor {
            (I8, false) => U8,
            (I4, false) => U4,
            (format, _) => format,
        });
        Self { a, b, lanes: size.lanes() as u8, ..self }
    }

    const fn groups(self) -> u32 {
        self.lanes as u32 / 16
    }

    pub(super) const fn wmma_elements(self) -> [u32; 3] {
        let rows = 16 / self.groups();
        match self.layout {
            Layout::Repeated => [self.k as u32, self.k as u32, rows * 32 / self.result.bits()],
            _ => [self.share(self.stored_k()), self.share(self.k as u32), rows],
        }
    }

    /// How many of `count` elements each lane has. Where that would not fill a register, half of the wave has none.
    const fn share(self, count: u32) -> u32 {
        if count * self.a.bits() < 32 * self.groups() { count / 2 } else { count / self.groups() }
    }

    /// Where one of the `count` columns of A, or rows of B, lies.
    pub(super) fn wmma_source_place(self, count: u32, k: u32) -> Place {
        let elements = self.share(count);
        let (element, group) = match self.layout {
            Layout::Repeated => (k, 0),
            // Halves are dealt to the groups in turn, in the runs that a wave of 64 would have.
            _ if self.a.bits() == 16 => {
                let run = count / 4;
                (k / run / self.groups() * run + k % run, k / run % self.groups())
            }
            _ => (k % elements, in_turn(k / elements, count / elements)),
        };
        Place { element, lane: 16 * group }
    }

    pub(super) fn wmma_result_place(self, row: u32) -> Place {
        let (groups, rows) = (self.groups(), 16 / self.groups());
        let (element, group) = match self.layout {
            Layout::Repeated => (row / groups * 32 / self.result.bits(), row % groups),
            _ => (row % rows, in_turn(row / rows, groups)),
        };
        Place { element, lane: 16 * group }
    }
}

/// The group that has the run with this index, of `runs` in all. A wave of 64 halves each run of a wave of
/// 32, and gives the second half to its upper lanes.
fn in_turn(index: u32, runs: u32) -> u32 {
    if runs == 4 { index % 2 * 2 + index / 2 } else { index }
}
