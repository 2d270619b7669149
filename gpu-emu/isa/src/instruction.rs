//! A decoded instruction: its opcode, what it reads and writes, and its modifiers.
//!
//! The decoder has checked that every operand's registers exist.

use crate::opcode::{Immediate, Opcode, Type};
use crate::wave::DISCARDED;

/// One instruction. It displays as `llvm-objdump` prints it.
#[derive(Clone, Debug)]
pub struct Instruction {
    pub(crate) opcode: &'static Opcode,
    pub(crate) size: u8,
    pub(crate) result: Operand,
    /// Where a vector instruction's bit for each lane goes.
    pub(crate) flags: Operand,
    /// For a memory access, see [`MemoryOperands`].
    pub(crate) sources: [Operand; 4],
    pub(crate) form: Form,
    pub(crate) clamp: bool,
    /// 1, 2 and 3 multiply the result by 2, 4 and one half.
    pub(crate) output_scale: u8,
}

impl Instruction {
    pub(crate) fn new(opcode: &'static Opcode, form: Form) -> Self {
        let none = Operand::default();
        let (result, flags, sources) = (none, none, [none; 4]);
        Self { opcode, size: 0, result, flags, sources, form, clamp: false, output_scale: 0 }
    }

    /// Its length in bytes: 4 or 8.
    pub fn size(&self) -> usize {
        self.size.into()
    }

    /// Its name, without the suffix of its encoding.
    pub fn mnemonic(&self) -> &'static str {
        self.opcode.name
    }

    /// Where it may branch to, if it lies at `address` and names its target.
    pub fn branch_target(&self, address: u64) -> Option<u64> {
        self.sources.iter().find_map(|source| match (source.kind, source.place) {
            (Type::Immediate(Immediate::Label), Place::Literal(words)) => {
                Some(address.wrapping_add_signed(4 + 4 * i64::from(words as i16)))
            }
            _ => None,
        })
    }

    /// The offset of a memory access.
    pub(crate) fn offset(&self) -> u32 {
        if let Form::Memory(fields) = self.form { fields.offset as u32 } else { 0 }
    }

    pub(crate) fn memory_operands(&self) -> MemoryOperands {
        let [address, data, base, extra] = self.sources;
        MemoryOperands { address, data, base, extra }
    }
}

/// The sources of a memory access, in their order. Any may be absent.
pub(crate) struct MemoryOperands {
    /// Each lane's address, index or offset.
    pub(crate) address: Operand,
    pub(crate) data: Operand,
    /// A scalar address or a buffer's descriptor.
    pub(crate) base: Operand,
    /// A scalar offset, or the second datum of an LDS operation.
    pub(crate) extra: Operand,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Operand {
    pub(crate) place: Place,
    pub(crate) kind: Type,
    pub(crate) absolute: bool,
    pub(crate) negated: bool,
    pub(crate) sign_extended: bool,
}

/// Where an operand is. Codes are those of the encoding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Place {
    #[default]
    None,
    Vector(u8),
    Scalar(u8),
    /// An aperture, or a condition such as `src_scc`.
    Special(u8),
    Integer(i8),
    /// An index into [`INLINE_FLOATS`].
    Float(u8),
    Literal(u32),
}

/// Each inline float: its text, and its bits as a half, a float and a double.
pub(crate) const INLINE_FLOATS: [(&str, u16, u32, u64); 9] = [
    ("0.5", 0x3800, 0.5f32.to_bits(), 0.5f64.to_bits()),
    ("-0.5", 0xb800, (-0.5f32).to_bits(), (-0.5f64).to_bits()),
    ("1.0", 0x3c00, 1f32.to_bits(), 1f64.to_bits()),
    ("-1.0", 0xbc00, (-1f32).to_bits(), (-1f64).to_bits()),
    ("2.0", 0x4000, 2f32.to_bits(), 2f64.to_bits()),
    ("-2.0", 0xc000, (-2f32).to_bits(), (-2f64).to_bits()),
    ("4.0", 0x4400, 4f32.to_bits(), 4f64.to_bits()),
    ("-4.0", 0xc400, (-4f32).to_bits(), (-4f64).to_bits()),
    ("0.15915494", 0x3118, 0x3e22_f983, 0x3fc4_5f30_6dc9_c882),
];

impl Operand {
    pub(crate) fn new(place: Place, kind: Type) -> Self {
        Self { place, kind, ..Self::default() }
    }

    pub(crate) fn is_present(self) -> bool {
        self.place != Place::None
    }

    pub(crate) fn is_vector(self) -> bool {
        matches!(self.place, Place::Vector(_))
    }

    /// Whether a vector instruction has to copy it to every lane.
    pub(crate) fn is_splatted(self) -> bool {
        self.kind != Type::Mask
            && matches!(self.place, Place::Scalar(_) | Place::Special(_) | Place::Literal(_))
    }

    /// Where a scalar result goes.
    pub(crate) fn scalar_register(self) -> u8 {
        if let Place::Scalar(code) = self.place { code } else { DISCARDED }
    }

    /// Its bits if it is a constant, as wide as its registers would be.
    pub(crate) fn constant(self) -> Option<u64> {
        let bits = match (self.place, self.kind) {
            (Place::Integer(value), _) => i64::from(value) as u64,
            (Place::Float(index), kind) => {
                let (_, half, float, double) = INLINE_FLOATS[usize::from(index)];
                match kind {
                    Type::F16 | Type::F16x2 => half.into(),
                    _ if kind.words() == 1 => float.into(),
                    _ => double,
                }
            }
            (Place::Literal(word), Type::F64) => u64::from(word) << 32,
            (Place::Literal(word), Type::I64) => word as i32 as u64,
            (Place::Literal(word), _) => word.into(),
            _ => return None,
        };
        Some(if self.kind.words() == 1 { bits & 0xffff_ffff } else { bits })
    }
}

/// The encoding that an instruction came in, with the fields that only it has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Form {
    Scalar,
    Short,
    /// `select` has a bit for the upper half of each source, and bit 3 for the result.
    Long {
        select: u8,
    },
    /// Each field has a bit for each source.
    Packed {
        select_low: u8,
        select_high: u8,
        negate_low: u8,
        negate_high: u8,
    },
    Sdwa {
        sources: [Part; 2],
        result: Part,
        unused: Unused,
    },
    Dpp(Dpp),
    Memory(MemoryFields),
}

/// Bits of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub(crate) shift: u8,
    pub(crate) width: u8,
}

impl Part {
    pub(crate) const WHOLE: Self = Self { shift: 0, width: 32 };

    pub(crate) const fn half(high: bool) -> Self {
        Self { shift: if high { 16 } else { 0 }, width: 16 }
    }

    pub(crate) const fn byte(index: u8) -> Self {
        Self { shift: 8 * index, width: 8 }
    }
}

/// What becomes of the bits outside the part that a result goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unused {
    Cleared,
    SignExtended,
    Preserved,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dpp {
    pub(crate) shuffle: Shuffle,
    pub(crate) rows: u8,
    pub(crate) banks: u8,
    /// A lane with no valid source reads zero, instead of being left out.
    pub(crate) zero_fill: bool,
}

/// Which lane's first source each lane reads. Left is towards lane 0.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shuffle {
    Quad(u8),
    RowLeft(u8),
    RowRight(u8),
    RowRotate(u8),
    WaveLeft,
    WaveRotateLeft,
    WaveRight,
    WaveRotateRight,
    RowMirror,
    HalfRowMirror,
    Broadcast15,
    Broadcast31,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MemoryFields {
    pub(crate) offset: i32,
    /// Whether a scalar access has `offset` at all.
    pub(crate) has_offset: bool,
    /// `glc`: a load sees other waves' stores, and an atomic returns the old value.
    pub(crate) coherent: bool,
    /// `slc`.
    pub(crate) streaming: bool,
    /// `idxen`.
    pub(crate) indexed: bool,
    /// `offen`.
    pub(crate) lane_offsets: bool,
    /// The data go to or come from LDS instead of registers.
    pub(crate) lds: bool,
    pub(crate) gds: bool,
}
