//! A decoded instruction: its opcode, its operands and its modifiers.
//!
//! The decoder has checked that every operand's registers exist, and that no modifier would be ignored.

use crate::image::TexelFormat;
use crate::number::NumberFormat;
use crate::op::{Dimension, Half, ImageOp, Level, MatrixOp, Op};
use crate::opcode::{Opcode, Traits};
use crate::operand::{Operand, Source};
use crate::target::{Family, Target, WaveSize};

/// One instruction. It displays as `llvm-objdump` prints it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Instruction {
    /// Its row of the table.
    pub opcode: &'static Opcode,
    /// The target that it was decoded for.
    pub target: &'static Target,
    /// The size of wave that it was decoded for, which is the width of its masks.
    pub wave_size: WaveSize,
    /// How it was encoded.
    pub encoding: Encoding,
    /// Where its result goes.
    pub dst: Operand,
    /// The scalar destination of a vector instruction, which gets a bit for each lane.
    pub sdst: Operand,
    /// Its sources, with those that its encoding implies. For memory, see [`Self::memory_operands`].
    pub src: [Operand; 4],
    /// Whether its result is clamped.
    pub clamp: bool,
    /// What its result is multiplied by.
    pub omod: Option<Omod>,
    /// The instruction that VOPD issues with it. Both read their sources before either writes.
    pub dual: Option<Box<Instruction>>,
    /// The DPP word that follows VOP3 or VOP3P, if there is one.
    pub(crate) e64_dpp: Option<Dpp>,
    pub(crate) size: u8,
}

impl Instruction {
    /// What it does.
    #[inline]
    pub fn op(&self) -> Op {
        self.opcode.op
    }

    /// Its length in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.size.into()
    }

    /// Its name, without the suffix of its encoding.
    pub fn mnemonic(&self) -> &'static str {
        self.opcode.mnemonic
    }

    /// How its first source comes from another lane, in whichever encoding.
    pub fn dpp(&self) -> Option<Dpp> {
        if let Encoding::Dpp(dpp) = self.encoding { Some(dpp) } else { self.e64_dpp }
    }

    /// The fields of a memory instruction. For any other instruction, they are all clear.
    pub fn memory_fields(&self) -> MemoryFields {
        match self.encoding {
            Encoding::Memory(memory) | Encoding::Image(ImageFields { memory, .. }) => memory,
            _ => MemoryFields::default(),
        }
    }

    /// What it does to an image, with the fields of its encoding.
    pub fn image(&self) -> Option<(ImageOp, ImageFields)> {
        let (Op::Image(mut op), Encoding::Image(fields)) = (self.op(), self.encoding) else {
            return None;
        };
        // On gfx9, `a16` also halves the gradients. Later families have separate opcodes for that.
        if op.level == Level::Gradients && fields.a16 && self.target.family == Family::Gfx9 {
            op.level = Level::HalfGradients;
        }
        Some((op, fields))
    }

    /// The sources of a memory instruction, by their names.
    pub fn memory_operands(&self) -> MemoryOperands {
        let [addr, data, base, extra] = self.src;
        MemoryOperands { addr, data, base, extra }
    }

    /// The matrix product that the instruction computes, with the formats that its GPU and its
    /// fields choose.
    pub fn matrix(&self) -> Option<MatrixOp> {
        use NumberFormat::*;
        let Op::Matrix(mut op) = self.op() else { return None };
        if let Encoding::Matrix(MatrixFields { cbsz, blgp, .. }) = self.encoding
            && self.opcode.has(Traits::CHOOSES_FORMATS)
        {
            let format = |code: u8| [Fp8, Bf8, Fp6, Bf6, Fp4].get(usize::from(code)).copied();
            (op.a, op.b) = (format(cbsz)?, format(blgp)?);
        }
        if let Encoding::Vop3p(Vop3p { neg_lo, .. }) = self.encoding {
            op = op.in_wave(self.wave_size, [1, 2].map(|bit| neg_lo & bit != 0));
        }
        Some(MatrixOp { a: op.a.on(self.target), b: op.b.on(self.target), ..op })
    }

    /// The bits that VOP3's `op_sel` selects of the source with this `index`.
    pub fn src_sel(&self, index: usize) -> Sel {
        let Encoding::Vop3 { op_sel } = self.encoding else { return Sel::DWORD };
        let is_half = match self.op() {
            Op::Convert(op) if index == 0 && op.source_bits() == 8 => {
                // RDNA has the two bits in the other order.
                return Sel::byte(if self.target.family.is_rdna() {
                    op_sel.reverse_bits() >> 6
                } else {
                    op_sel & 3
                });
            }
            Op::Convert(op) => index == 0 && op.source_bits() == 16,
            _ => self.src[index].kind.is_half_word(),
        };
        if is_half && op_sel >> index & 1 != 0 { Sel::half(true) } else { Sel::DWORD }
    }

    /// The bits of the destination that an ALU instruction's result goes to, and what happens to
    /// the other bits.
    pub fn dst_sel(&self) -> (Sel, DstUnused) {
        let preserving = |is_high| (Sel::half(is_high), DstUnused::Preserve);
        let converted = if let Op::Convert(op) = self.op() { op.result_bits() } else { 0 };
        match self.encoding {
            Encoding::Vop3 { op_sel } if converted == 8 => {
                (Sel::byte(op_sel >> 2), DstUnused::Preserve)
            }
            Encoding::Vop3 { op_sel } if converted == 16 => preserving(op_sel & 8 != 0),
            Encoding::Sdwa(sdwa) => (sdwa.dst_sel, sdwa.dst_unused),
            _ if let Some(half) = self.dst.half => preserving(half == Half::High),
            _ if !self.dst.kind.is_half_word() || !self.dst.is_vector() => {
                (Sel::DWORD, DstUnused::Pad)
            }
            Encoding::Vop3 { op_sel } if self.opcode.has(Traits::OP_SEL) => {
                preserving(op_sel & 8 != 0)
            }
            _ if self.opcode.has(Traits::WRITES_HIGH) => preserving(true),
            _ if self.opcode.has(Traits::PRESERVES_HIGH) || self.target.family.is_rdna() => {
                preserving(false)
            }
            _ => (Sel::DWORD, DstUnused::Pad),
        }
    }
}

/// The sources of a memory instruction. Any may be absent.
#[derive(Clone, Copy, Debug)]
pub struct MemoryOperands {
    /// `vaddr`: each lane's address, or for a buffer its index, its offset, or both in that order.
    pub addr: Operand,
    /// `vdata`, `sdata` or `data0`.
    pub data: Operand,
    /// `saddr`, `sbase` or `srsrc`: a scalar address, or the descriptor of a buffer or an image.
    pub base: Operand,
    /// `soffset`, or `data1` for LDS, or the sampler for an image.
    pub extra: Operand,
}

/// The encoding that an instruction came in, with the fields that only it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Encoding {
    /// SOP1, SOP2, SOPC, SOPK or SOPP.
    Scalar,
    /// VOP1, VOP2 or VOPC in one word.
    E32,
    /// `op_sel` has a bit for the upper half of each source, and bit 3 for the result.
    Vop3 {
        op_sel: u8,
    },
    Vop3p(Vop3p),
    Sdwa(Sdwa),
    Dpp(Dpp),
    Matrix(MatrixFields),
    Memory(MemoryFields),
    Image(ImageFields),
}

/// The fields of VOP3P-MAI. Some instructions use `cbsz`, `abid` and `blgp` for formats, signs or indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MatrixFields {
    /// The base-2 logarithm of the number of blocks that share one matrix A.
    pub cbsz: u8,
    /// Which of those blocks supplies A.
    pub abid: u8,
    /// The pattern in which B's lanes are read.
    pub blgp: u8,
    /// The scales of A and B, if the instruction has a prefix that gives them.
    pub scales: Option<[Scale; 2]>,
}

/// The operand, and the byte of it, in which each lane has a power of two that scales a part of a
/// matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Scale {
    pub source: Source,
    pub byte: u8,
}

/// The output modifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Omod {
    Mul2,
    Mul4,
    Div2,
}

/// The modifiers of packed arithmetic. Each has a bit for each source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vop3p {
    /// The lower result takes the source's upper half.
    pub op_sel: u8,
    /// The upper result takes the source's upper half.
    pub op_sel_hi: u8,
    /// The lower result takes the source negated.
    pub neg_lo: u8,
    /// The upper result takes the source negated.
    pub neg_hi: u8,
}

impl Vop3p {
    /// Each half of the result takes the same half of each source.
    pub const PLAIN: Self = Self { op_sel: 0, op_sel_hi: 7, neg_lo: 0, neg_hi: 0 };
}

/// Sub-dword addressing: the bytes or halves that an instruction reads and writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Sdwa {
    pub src_sel: [Sel; 2],
    pub dst_sel: Sel,
    pub dst_unused: DstUnused,
}

/// A range of a register's bits, as SDWA and `op_sel` select it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sel {
    /// The index of the lowest bit.
    pub shift: u8,
    /// The number of bits, from 1 to 32.
    pub width: u8,
}

impl Sel {
    /// All 32 bits.
    pub const DWORD: Self = Self::low(32);

    /// The lowest `width` bits.
    pub const fn low(width: u8) -> Self {
        Self { shift: 0, width }
    }

    /// One byte.
    pub const fn byte(index: u8) -> Self {
        Self { shift: 8 * index, width: 8 }
    }

    /// One half.
    pub const fn half(is_high: bool) -> Self {
        Self { shift: if is_high { 16 } else { 0 }, width: 16 }
    }

    /// A mask of the selected bits.
    pub const fn mask(self) -> u32 {
        u32::MAX >> (32 - self.width) << self.shift
    }
}

impl From<Half> for Sel {
    fn from(half: Half) -> Self {
        Self::half(half == Half::High)
    }
}

/// What happens to the bits of a destination that a result does not go to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DstUnused {
    /// They are cleared.
    Pad,
    /// The higher ones get the result's sign, and the lower ones are cleared.
    Sext,
    /// They stay as they are.
    Preserve,
}

/// Data-parallel primitives: the first source comes from another lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dpp {
    /// Which lane that is.
    pub ctrl: DppCtrl,
    /// A bit for each row of 16 lanes that takes part.
    pub row_mask: u8,
    /// A bit for each bank of 4 lanes, within every row, that takes part.
    pub bank_mask: u8,
    /// A lane with no valid source reads zero, instead of being left out.
    pub bound_ctrl: bool,
    /// Fetch inactive: an idle lane is a valid source.
    pub fi: bool,
}

/// Which lane each lane reads. Left is towards lane 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these are the assembler's names")]
pub enum DppCtrl {
    QuadPerm(u8),
    RowShl(u8),
    RowShr(u8),
    RowRor(u8),
    WaveShl,
    WaveRol,
    WaveShr,
    WaveRor,
    RowMirror,
    RowHalfMirror,
    RowBcast15,
    RowBcast31,
    RowNewBcast(u8),
    RowShare(u8),
    RowXmask(u8),
    /// Three bits for each of eight lanes.
    Dpp8(u32),
}

/// The fields of the memory formats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryFields {
    /// Added to the address. A pair of accesses to LDS has one offset in each of its two bytes.
    pub offset: i32,
    /// Whether a scalar access has `offset` at all.
    pub imm: bool,
    /// Globally coherent: a load sees other waves' stores, and an atomic returns the old value. It
    /// is called `sc0` from CDNA 3 on.
    pub glc: bool,
    /// System-level coherent. It is called `nt` from CDNA 3 on.
    pub slc: bool,
    /// System cache coherent. From CDNA 3 on it is called `sc1`, and widens the scope beyond the
    /// work-group.
    pub scc: bool,
    /// Device-level coherent.
    pub dlc: bool,
    /// gfx12's temporal hint, which says how soon the data are needed again. On gfx12, the decoder
    /// derives `glc` from `th` and `scope`.
    pub th: u8,
    /// gfx12's scope of coherence, from 0 for a compute unit to 3 for the system.
    pub scope: u8,
    /// Each lane has an index into the buffer.
    pub idxen: bool,
    /// Each lane has an offset into the buffer.
    pub offen: bool,
    /// The data go to or come from LDS instead of registers.
    pub lds: bool,
    /// The access goes to the global data share instead of LDS.
    pub gds: bool,
    /// The format that a typed buffer instruction names, which overrides the descriptor's.
    pub format: Option<TexelFormat>,
}

/// The fields of the image formats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImageFields {
    /// The fields that control caching.
    pub memory: MemoryFields,
    /// A bit for each component that is loaded or stored. A gather has exactly one.
    pub dmask: u8,
    /// The shape of image that the coordinates are for. gfx9 takes that from the descriptor
    /// instead.
    pub dim: Option<Dimension>,
    /// On gfx9, whether the coordinates have a layer.
    pub da: bool,
    /// The coordinates count texels, whatever the sampler says.
    pub unorm: bool,
    /// Each coordinate is half a register.
    pub a16: bool,
    /// Each component of the data is half a register.
    pub d16: bool,
    address: [u8; 10],
    address_words: u8,
    /// How many operands name the address's registers. The last operand is a tuple of all that
    /// remain.
    pub(crate) address_operands: u8,
}

impl ImageFields {
    /// The numbers of the VGPRs that hold the address. On gfx9, where the descriptor decides how
    /// many are read, these are all that could be read.
    pub fn address(&self) -> &[u8] {
        &self.address[..self.address_words.into()]
    }

    pub(crate) fn set_address(
        &mut self,
        registers: impl Iterator<Item = u8>,
        address_operands: u8,
    ) {
        let filled = self.address.iter_mut().zip(registers).map(|(slot, number)| *slot = number);
        (self.address_words, self.address_operands) = (filled.count() as u8, address_operands);
    }
}
