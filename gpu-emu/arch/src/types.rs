//! What an operand can hold, and how the fields of scalar instructions are laid out.

use crate::target::Family;

/// What an operand holds, which decides its width and how a constant is read and printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the manuals' names: B is bits, F a float, and x2 a pair")]
pub enum Type {
    /// No operand.
    #[default]
    None,
    B16,
    B32,
    B64,
    /// As `B64`, but a literal is sign-extended.
    I64,
    F16,
    F32,
    F64,
    B16x2,
    F16x2,
    Bf16,
    Bf16x2,
    B32x2,
    F32x2,
    /// This many registers of plain data.
    Words(u8),
    /// Scalar registers with a bit for each lane.
    Mask,
    /// A field of the instruction itself.
    Field(Field),
}

/// What a field of a scalar instruction means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Field {
    /// A constant of 16 bits that is sign-extended.
    Simm16,
    /// A constant of 16 bits that is zero-extended.
    Uimm16,
    /// The word after the instruction.
    Imm32,
    /// A small number.
    Count,
    /// The code of `s_endpgm`, which is usually left out.
    EndCode,
    /// A branch's distance, in words from the next instruction.
    Label,
    /// See [`HwRegField`].
    HwReg,
    /// See [`Message`].
    SendMsg,
    /// See [`Waits`](crate::Waits).
    WaitCnt,
    /// A bit for each operand that M0 indexes.
    GprIdx,
    /// The counters of results that the ALUs have yet to deliver.
    DepCtr,
    /// The earlier instructions whose results the next ones need.
    Delay,
    /// The version of the instruction set that the code is for.
    Version,
}

impl Type {
    /// How many registers it takes. A mask takes half as many in a wave of 32.
    #[inline]
    pub const fn words(self) -> u8 {
        match self {
            Self::None | Self::Field(_) => 0,
            Self::B16 | Self::B32 | Self::F16 | Self::F32 | Self::B16x2 | Self::F16x2 => 1,
            Self::Bf16 | Self::Bf16x2 => 1,
            Self::B64 | Self::I64 | Self::F64 | Self::B32x2 | Self::F32x2 | Self::Mask => 2,
            Self::Words(count) => count,
        }
    }

    /// Whether it is one float of any size that MODE applies to.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    /// Whether `abs` and `neg` apply to it.
    #[inline]
    pub const fn has_sign_bit(self) -> bool {
        self.is_float() || matches!(self, Self::Bf16)
    }

    /// Whether it has 16 bits.
    #[inline]
    pub const fn is_half_word(self) -> bool {
        matches!(self, Self::B16 | Self::F16 | Self::Bf16)
    }

    /// The type that holds two of it, if there is one.
    pub const fn packed(self) -> Self {
        match self {
            Self::B16 => Self::B16x2,
            Self::F16 => Self::F16x2,
            Self::Bf16 => Self::Bf16x2,
            Self::F32 => Self::F32x2,
            other => other,
        }
    }

    /// The type of each half, if it has two.
    pub const fn element(self) -> Self {
        match self {
            Self::B16x2 => Self::B16,
            Self::F16x2 => Self::F16,
            Self::Bf16x2 => Self::Bf16,
            Self::B32x2 => Self::B32,
            Self::F32x2 => Self::F32,
            other => other,
        }
    }
}

/// The hardware registers that mean something to a compute kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum HwReg {
    Mode,
    Status,
    HwId,
    ShMemBases,
    /// The lower word of the cycle counter, with the number of bits that are valid in it.
    Cycles(u8),
    /// The upper word of that counter.
    CyclesHigh,
    /// A register that records exceptions, or that serves a trap handler or a debugger.
    Other,
}

/// The bits that `s_getreg_b32` and `s_setreg_b32` name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HwRegField {
    /// The register's number.
    pub id: u8,
    /// The first bit.
    pub offset: u8,
    /// How many bits there are, from 1 to 32.
    pub size: u8,
}

impl HwRegField {
    /// From the instruction's field.
    pub fn new(field: u32) -> Self {
        Self {
            id: field as u8 & 63,
            offset: (field >> 6) as u8 & 31,
            size: (field >> 11 & 31) as u8 + 1,
        }
    }

    /// The register that has the bits.
    pub fn register(self, family: Family) -> HwReg {
        match self.id {
            1 => HwReg::Mode,
            2 => HwReg::Status,
            4 if !family.is_rdna() => HwReg::HwId,
            23 if family.is_rdna() => HwReg::HwId,
            15 if family < Family::Gfx12 => HwReg::ShMemBases,
            29 if family >= Family::Gfx12 => HwReg::Cycles(32),
            29 if family.is_rdna() => HwReg::Cycles(20),
            30 if family >= Family::Gfx12 => HwReg::CyclesHigh,
            _ => HwReg::Other,
        }
    }
}

/// What `s_sendmsg` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message {
    /// An interrupt of the host.
    Interrupt,
    /// The wave needs its vector registers no longer.
    DeallocVgprs,
    /// The number of the queue's doorbell.
    GetDoorbell,
    /// The clock whose rate is fixed.
    GetRealTime,
    /// A message for the graphics pipeline or for a trap handler.
    Other,
}

impl Message {
    /// From the instruction's field.
    pub fn new(field: u32, family: Family) -> Self {
        let is_wide = family >= Family::Gfx11;
        match field & if is_wide { 255 } else { 15 } {
            1 => Self::Interrupt,
            3 if is_wide => Self::DeallocVgprs,
            128 => Self::GetDoorbell,
            131 => Self::GetRealTime,
            _ => Self::Other,
        }
    }
}
