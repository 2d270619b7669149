//! Matrix instructions, which compute `D = A * B + C` with the whole wave, and where their elements lie.
//!
//! In every layout, neighbouring lanes hold neighbouring rows of A, and neighbouring columns of B, C and D.

mod wmma;

use super::signature::{Properties, Signature};
use crate::number::NumberFormat;
use crate::types::Type;

/// The shape and the formats of one product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MatrixOp {
    /// The number of rows of A and D, which is also the number of columns of B and D.
    pub size: u8,
    /// The columns of A, and the rows of B.
    pub k: u8,
    /// How many such products it computes side by side.
    pub blocks: u8,
    /// The format of A.
    pub a: NumberFormat,
    /// The format of B.
    pub b: NumberFormat,
    /// The format of C and D.
    pub result: NumberFormat,
    /// Whether A is sparse. It then holds only two of each four columns, a register of indices says
    /// which, and C is the same operand as D.
    pub is_sparse: bool,
    /// How its elements are spread over the wave.
    pub layout: Layout,
    /// The number of lanes in the wave.
    pub lanes: u8,
}

/// The ways in which families spread matrices over a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// CDNA's layout.
    Mfma,
    /// gfx11's layout. Every 16 lanes hold all of A and B, and each element of the result has its
    /// own register, even if it has only 16 bits.
    WmmaGfx11,
    /// gfx12's layout, in which no element is held twice.
    WmmaGfx12,
}

/// Where a row or a column of a matrix begins. Its other elements are in the following lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The index of the element among those that each lane holds.
    pub element: u32,
    /// The first lane.
    pub lane: u32,
}

const LANES: u32 = 64;

impl MatrixOp {
    /// The number of columns of A that are stored in registers.
    pub const fn stored_k(self) -> u32 {
        self.k as u32 / if self.is_sparse { 2 } else { 1 }
    }

    /// How many elements of A, of B and of D each lane holds.
    pub const fn elements(self) -> [u32; 3] {
        if !matches!(self.layout, Layout::Mfma) {
            return self.wmma_elements();
        }
        let rows = self.size as u32 * self.blocks as u32;
        [
            rows * self.stored_k() / LANES,
            rows * self.k as u32 / LANES,
            rows * self.size as u32 / LANES,
        ]
    }

    /// Where a stored column of A lies.
    pub fn column_of_a(self, block: u32, k: u32) -> Place {
        match self.layout {
            Layout::Mfma => self.source_place(self.a, self.elements()[0], block, k),
            _ => self.wmma_source_place(self.stored_k(), k),
        }
    }

    /// Where a row of B lies.
    pub fn row_of_b(self, block: u32, k: u32) -> Place {
        match self.layout {
            Layout::Mfma => self.source_place(self.b, self.elements()[1], block, k),
            _ => self.wmma_source_place(self.k.into(), k),
        }
    }

    /// Where column `k` of A, or row `k` of B, lies. Each group of lanes holds a run of consecutive
    /// values of `k`. A source of eight registers is laid out as two sources of four, one after the
    /// other.
    fn source_place(self, format: NumberFormat, elements: u32, block: u32, k: u32) -> Place {
        let (size, blocks) = (u32::from(self.size), u32::from(self.blocks));
        let run = if format.words(elements) == 8 { elements / 2 } else { elements };
        let groups = LANES / (size * blocks);
        Place {
            element: k / (run * groups) * run + k % run,
            lane: (k / run % groups * blocks + block) * size,
        }
    }

    /// Where a row of C and D lies.
    pub fn row_of_result(self, block: u32, row: u32) -> Place {
        if self.layout != Layout::Mfma {
            return self.wmma_result_place(row);
        }
        let (size, blocks) = (u32::from(self.size), u32::from(self.blocks));
        let (height, groups) = (if self.result == NumberFormat::F64 { 1 } else { 4 }, LANES / size);
        // Bands of `height` rows fill the groups of lanes in turn. Blocks of 4 by 4 take turns band
        // by band, and larger blocks follow one another.
        let band =
            if size == 4 { row / height * blocks + block } else { (block * size + row) / height };
        Place { element: band / groups * height + row % height, lane: band % groups * size }
    }

    /// Its operands.
    pub const fn signature(self) -> Signature {
        let [a, b, result] = self.elements();
        let (a, b) = (Type::Words(self.a.words(a)), Type::Words(self.b.words(b)));
        let result = Type::Words(self.result.words(result));
        let indices = if self.is_sparse { Type::B32 } else { Type::None };
        Signature::new(&[a, b, result, indices], &[result], Properties::empty())
    }

    /// A dense product, whose result has the usual format for its sources.
    pub(crate) const fn new(size: u8, k: u8, a: NumberFormat, b: NumberFormat) -> Self {
        let result = match a {
            NumberFormat::F64 => NumberFormat::F64,
            NumberFormat::I8 => NumberFormat::I32,
            _ => NumberFormat::F32,
        };
        Self {
            size,
            k,
            blocks: 1,
            a,
            b,
            result,
            is_sparse: false,
            layout: Layout::Mfma,
            lanes: LANES as u8,
        }
    }

    pub(crate) const fn blocks(self, blocks: u8) -> Self {
        Self { blocks, ..self }
    }

    pub(crate) const fn sparse(self) -> Self {
        Self { is_sparse: true, ..self }
    }
}
