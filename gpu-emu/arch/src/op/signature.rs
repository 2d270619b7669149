//! What an operation takes and gives, and the macro in which operations are listed.

use crate::types::Type;

bitflags::bitflags! {
    /// Facts about an operation that its operand types do not show. They hold on every GPU.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Properties: u32 {
        /// It also gives one bit: SCC, or each lane's bit of a mask.
        const SETS_FLAG = 1 << 0;
        /// It reads SCC.
        const READS_SCC = 1 << 1;
        /// It reads VCC implicitly, in every encoding.
        const READS_VCC = 1 << 2;
        /// It reads EXEC as a value.
        const READS_EXEC = 1 << 3;
        /// It writes EXEC.
        const WRITES_EXEC = 1 << 4;
        /// It reads M0.
        const READS_M0 = 1 << 5;
        /// It writes M0.
        const WRITES_M0 = 1 << 6;
        /// It reads MODE as a value.
        const READS_MODE = 1 << 7;
        /// It writes MODE.
        const WRITES_MODE = 1 << 8;
        /// It accesses registers that are chosen at run time.
        const INDIRECT = 1 << 9;

        /// Compilers use it to copy data, or to pack and unpack data that they copy.
        const MOVES = 1 << 10;
        /// `clamp` saturates its integer result.
        const SATURATES = 1 << 11;
        /// Its sum or product can overflow, and what `clamp` does then is not documented.
        const WRAPS = 1 << 12;
        /// It sees denormal sources in every mode.
        const KEEPS_DENORMALS = 1 << 13;
        /// It gives the same result in every rounding mode.
        const EXACT = 1 << 14;
        /// It is a minimum, a maximum or a median. Outside IEEE mode, it treats a signalling NaN
        /// like a quiet one.
        const ORDERS = 1 << 15;

        /// Its encoding allows `omod`, although its result is not a float.
        const TAKES_OMOD = 1 << 16;
        /// Its encoding allows `clamp`, although its types give that no meaning.
        const TAKES_CLAMP = 1 << 17;
        /// Its first source must be a register of its own unit, and cannot be a constant.
        const SRC0_IS_REGISTER = 1 << 18;
        /// Its destination is a scalar register, although it is a vector instruction.
        const SCALAR_DST = 1 << 19;
        /// It works only on the global data share.
        const GDS_ONLY = 1 << 20;

        /// It never goes on to the next instruction.
        const ENDS = 1 << 21;
        /// The wave reaches the next instruction by a jump to its address, as after a call or a
        /// change of mode.
        const RESUMES = 1 << 22;
        /// It affects only timing, caches or a debugger.
        const HINT = 1 << 23;

        /// Its modifiers' bits hold a truth table, which becomes a fourth source.
        const TRUTH_TABLE = 1 << 24;
        /// It also writes its first source.
        const SWAPS = 1 << 25;
        /// Its 16-bit result can overflow, and it has no form that rounds towards zero, which the
        /// mode FP16_OVFL would need.
        const APPROXIMATES = 1 << 26;
        /// It only waits for counters to fall.
        const WAITS = 1 << 31;
    }
}

/// The operands and properties of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    /// What it writes.
    pub dst: Type,
    /// What it reads.
    pub src: [Type; 4],
    /// Its other properties.
    pub properties: Properties,
}

impl Signature {
    pub(crate) const NONE: Self = Self::new(&[], &[], Properties::empty());

    pub(crate) const fn new(sources: &[Type], results: &[Type], properties: Properties) -> Self {
        let mut src = [Type::None; 4];
        src.split_at_mut(sources.len()).0.copy_from_slice(sources);
        Self { dst: if let [dst] = results { *dst } else { Type::None }, src, properties }
    }
}

/// Lists the operations of one enum. A row reads `name(sources) -> result [properties];`.
macro_rules! operations {
    ($(#[$doc:meta])* $enum:ident: $(
        $name:ident($($src:expr),*) $(-> $dst:ident)? $([$($property:ident)*])?;
    )*) => {
        $(#[$doc])*
        ///
        /// Each is named after the first instruction that had it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(missing_docs, non_camel_case_types)]
        #[non_exhaustive]
        pub enum $enum {
            $($name),*
        }

        impl $enum {
            /// All of them, in the order of their discriminants.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// Its operands and properties.
            #[allow(unused, reason = "no list needs every type")]
            pub const fn signature(self) -> $crate::op::signature::Signature {
                use $crate::op::signature::{Properties, Signature};
                use $crate::types::{Field::*, Type, Type::*};
                const B128: Type = Words(4);
                const SIGNATURES: &[Signature] = &[$(Signature::new(
                    &[$($src),*],
                    &[$($dst)?],
                    Properties::empty()$($(.union(Properties::$property))*)?,
                )),*];
                SIGNATURES[self as usize]
            }
        }
    };
}
pub(super) use operations;
