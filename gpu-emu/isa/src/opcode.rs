//! What a row of the opcode table holds, and finding a row by its number.
//!
//! A target has at most one row for each encoding and number.

use std::fmt;
use std::sync::LazyLock;

use foldhash::HashMap;

use crate::cpu::Handler;
use crate::instruction::Instruction;
use crate::ops::{self, memory::Access};
use crate::translate::Builder;

/// A GPU whose instructions are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// Vega 10.
    Gfx900,
    /// Vega 20, which adds fused mixed precision and dot products.
    Gfx906,
}

impl Target {
    const ALL: [Self; 2] = [Self::Gfx900, Self::Gfx906];

    /// The target with a processor name such as `gfx906`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|target| target.name() == name)
    }

    /// Its processor name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gfx900 => "gfx900",
            Self::Gfx906 => "gfx906",
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// The format in which an opcode has its number. Most short vector opcodes have longer forms too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Encoding {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    Smem,
    Ds,
    Flat,
    Scratch,
    Global,
    Mubuf,
}

/// What an operand holds, which decides its width and how a constant is read and printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Type {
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
    /// This many registers of plain data.
    Words(u8),
    /// A pair of scalar registers, with a bit for each lane.
    Mask,
    /// A field of the instruction itself.
    Immediate(Immediate),
}

/// What a field of a scalar instruction means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Immediate {
    Signed,
    Unsigned,
    Count,
    Label,
    HardwareRegister,
    Message,
    Counters,
    IndexMode,
    /// The word after the instruction.
    Literal,
}

impl Type {
    /// How many registers it takes.
    pub(crate) const fn words(self) -> u8 {
        match self {
            Self::None | Self::Immediate(_) => 0,
            Self::B16 | Self::B32 | Self::F16 | Self::F32 | Self::B16x2 | Self::F16x2 => 1,
            Self::B64 | Self::I64 | Self::F64 | Self::Mask => 2,
            Self::Words(count) => count,
        }
    }

    pub(crate) const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    pub(crate) const fn doubled(self) -> Self {
        match self {
            Self::B16 => Self::B16x2,
            Self::F16 => Self::F16x2,
            other => other,
        }
    }

    /// The type of each half, if it has two.
    pub(crate) const fn element(self) -> Self {
        match self {
            Self::B16x2 => Self::B16,
            Self::F16x2 => Self::F16,
            other => other,
        }
    }

    pub(crate) const fn is_half_word(self) -> bool {
        matches!(self, Self::B16 | Self::F16)
    }
}

bitflags::bitflags! {
    /// What an opcode's operand types do not say.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Traits: u32 {
        const GFX900_ONLY = 1 << 0;
        const GFX906_ONLY = 1 << 1;
        /// Its result is its source, so only the steps around it are needed.
        const COPIES = 1 << 2;
        /// Never goes on to the next instruction.
        const ENDS = 1 << 3;
        /// The next instruction is reached by its address: after a call or a change of mode.
        const RESUMES = 1 << 4;
        /// Also writes a bit for each lane, or SCC.
        const FLAGS = 1 << 5;
        /// `clamp` saturates its integer result.
        const SATURATES = 1 << 6;
        /// Too dear to compute for idle lanes, and no gain from vector instructions.
        const BY_LANE = 1 << 7;
        /// Its third source is its destination.
        const ACCUMULATES = 1 << 8;
        /// Its second source is the literal that follows it.
        const LITERAL_FACTOR = 1 << 9;
        /// Its third source is the literal that follows it.
        const LITERAL_ADDEND = 1 << 10;
        /// Reads VCC in every encoding, without naming it.
        const READS_VCC = 1 << 11;
        /// Its mask goes to EXEC too.
        const WRITES_EXEC = 1 << 12;
        /// Takes `op_sel`.
        const SELECTS = 1 << 13;
        /// A 16-bit result leaves the other half alone, where others clear it.
        const PRESERVES = 1 << 14;
        /// Its 16-bit result goes to the upper half.
        const HIGH_RESULT = 1 << 15;
        /// Applies to both halves of its registers.
        const PACKED = 1 << 16;
        /// Each source is a float or a half, as `op_sel_hi` says.
        const MIXED = 1 << 17;
        /// Sees denormal sources in every mode.
        const KEEPS_DENORMALS = 1 << 18;
        /// Gives the same result in every rounding mode.
        const EXACT = 1 << 19;
        /// Its destination is a scalar register.
        const SCALAR_RESULT = 1 << 20;
        /// Has no encoding but its own.
        const ONE_FORM = 1 << 21;
        /// Picks one of its sources. Outside IEEE mode, a signalling NaN is like any other.
        const ORDERS = 1 << 22;
        /// Its first source is no constant, but a register of its own unit.
        const NAMES_REGISTER = 1 << 23;
        /// Has room for `omod`, although its result is no float.
        const TAKES_SCALE = 1 << 24;
        /// Has room for `clamp`, although its types give that no meaning.
        const TAKES_CLAMP = 1 << 25;
        /// Its sum or product can overflow, and what `clamp` does then is not documented.
        const WRAPS = 1 << 26;
    }
}

/// How an opcode becomes steps.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    /// One handler, with the steps that its encoding and modifiers put around it.
    Run(Handler),
    /// Steps of the opcode's own choosing.
    Translate(fn(&mut Builder, &Instruction)),
    Access(Access),
}

/// One row of the table.
#[derive(Clone, Copy)]
pub(crate) struct Opcode {
    pub(crate) encoding: Encoding,
    pub(crate) number: u16,
    pub(crate) name: &'static str,
    pub(crate) traits: Traits,
    /// What it writes. That of a memory opcode follows from its access and its encoding.
    pub(crate) result: Type,
    /// What it reads, likewise.
    pub(crate) sources: [Type; 4],
    pub(crate) action: Action,
}

impl Opcode {
    pub(crate) fn find(target: Target, encoding: Encoding, number: u32) -> Option<&'static Self> {
        static INDEX: LazyLock<HashMap<(Target, Encoding, u32), &Opcode>> = LazyLock::new(|| {
            let rows =
                Target::ALL.into_iter().flat_map(|it| Opcode::of(it).map(move |row| (it, row)));
            rows.map(|(target, row)| ((target, row.encoding, row.number.into()), row)).collect()
        });
        INDEX.get(&(target, encoding, number)).copied()
    }

    /// Every opcode that `target` has.
    pub(crate) fn of(target: Target) -> impl Iterator<Item = &'static Self> {
        let foreign = match target {
            Target::Gfx900 => Traits::GFX906_ONLY,
            Target::Gfx906 => Traits::GFX900_ONLY,
        };
        ops::rows().filter(move |row| !row.has(foreign))
    }

    /// A `PACKED` row is written for one half, but its operands hold two.
    pub(crate) const fn with_packed_types(mut self) -> Self {
        if self.has(Traits::PACKED) {
            let [a, b, c, d] = self.sources;
            (self.result, self.sources) =
                (self.result.doubled(), [a.doubled(), b.doubled(), c.doubled(), d]);
        }
        self
    }

    /// Whether it has any of `traits`.
    pub(crate) const fn has(&self, traits: Traits) -> bool {
        self.traits.intersects(traits)
    }

    /// Whether compilers use it to copy data, and to take it apart and put it together on the way.
    pub(crate) fn only_moves(&self) -> bool {
        #[rustfmt::skip]
        const VERBS: &[&str] = &[
            "mov", "cmov", "cndmask", "cselect", "swap", "readlane", "readfirstlane", "writelane", "and",
            "andn2", "or", "or3", "lshl", "lshlrev", "lshr", "lshrrev", "ashr", "ashrrev", "bfe", "bfi",
            "sext", "bitset0", "bitset1", "perm", "pack", "alignbit", "alignbyte",
        ];
        let verb = self.name.split('_').nth(1).unwrap_or_default();
        let is_arithmetic = self.name.starts_with("v_") || self.name.starts_with("s_");
        !is_arithmetic
            || self.encoding == Encoding::Smem
            || VERBS.contains(&verb) && !self.name.contains("_add")
    }

    pub(crate) fn source_count(&self) -> usize {
        self.sources.iter().filter(|&&source| source != Type::None).count()
    }
}

impl fmt::Debug for Opcode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name)
    }
}
