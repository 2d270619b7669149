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

    /// This product in a wave of `size`. For integers, `signed` says whether A and B are signed.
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
            Layout::WmmaGfx11 => [self.k as u32, self.k as u32, rows * 32 / self.result.bits()],
            _ => [
                self.elements_per_lane(self.stored_k()),
                self.elements_per_lane(self.k as u32),
                rows,
            ],
        }
    }

    /// How many of `count` elements each lane holds. If an even split would not fill a register,
    /// only half of the wave holds elements.
    const fn elements_per_lane(self, count: u32) -> u32 {
        if count * self.a.bits() < 32 * self.groups() { count / 2 } else { count / self.groups() }
    }

    /// Where one of the `count` columns of A, or rows of B, lies.
    pub(super) fn wmma_source_place(self, count: u32, k: u32) -> Place {
        let elements = self.elements_per_lane(count);
        let (element, group) = match self.layout {
            Layout::WmmaGfx11 => (k, 0),
            // 16-bit elements go to the groups in turn, in runs of the length that they have in a
            // wave of 64.
            _ if self.a.bits() == 16 => {
                let run = count / 4;
                (k / run / self.groups() * run + k % run, k / run % self.groups())
            }
            _ => (k % elements, group_of_run(k / elements, count / elements)),
        };
        Place { element, lane: 16 * group }
    }

    pub(super) fn wmma_result_place(self, row: u32) -> Place {
        let (groups, rows) = (self.groups(), 16 / self.groups());
        let (element, group) = match self.layout {
            Layout::WmmaGfx11 => (row / groups * 32 / self.result.bits(), row % groups),
            _ => (row % rows, group_of_run(row / rows, groups)),
        };
        Place { element, lane: 16 * group }
    }
}

/// The group that holds the run with this `index`, out of `runs` in all. A wave of 64 halves each
/// run of a wave of 32, and gives the second half to its upper lanes.
fn group_of_run(index: u32, runs: u32) -> u32 {
    if runs == 4 { index % 2 * 2 + index / 2 } else { index }
}
