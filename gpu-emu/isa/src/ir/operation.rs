//! The operations, and what each reads and writes.

use offlane_arch::{
    Atomic, Comparison, Conversion, Omod, Properties, Register, Rounding, ScalarOp, Sel, Type,
    VectorOp,
};

use super::image::Image;
use super::product::Product;
use super::value::{Reg, Value};
use crate::fault::FaultKind;
use crate::lanes::LANES;

/// One thing that a wave does. A vector register changes only in the active lanes, unless it is
/// said otherwise.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants say what each field is")]
#[non_exhaustive]
pub enum Operation {
    /// Each lane computes `dst` and its bit of `flags`, from `src` and its bit of `mask`. Inactive
    /// lanes' bits are cleared.
    Lanewise { function: Lanewise, dst: Value, flags: Value, src: [Value; 3], mask: Value },
    /// Copies any number of words into vector registers.
    Copy { dst: Value, src: Value },
    /// A copy in which the vector registers on one `side` are offset by the index in M0, if M0 has
    /// the enable bit for `operand`. If `operand` is `None`, the whole of M0 is the offset.
    Indexed { side: Indexed, operand: Option<u8>, dst: Value, src: Value },
    /// The scalar unit computes `dst`.
    Scalar { function: Scalar, dst: Value, src: [Value; 2] },
    /// Data passes between lanes. A shuffle gives `valid` the lanes whose source is active.
    CrossLane { function: CrossLane, dst: Value, valid: Value, src: [Value; 2] },
    /// The whole wave multiplies matrices. Its sources are A, B, C, and then indices or scales.
    Matrix { product: Box<Product>, dst: Value, src: [Value; 5] },
    /// One stage of an access to an image or a formatted buffer. It may fail, but touches no
    /// memory.
    Image { function: Image, dst: Value, src: [Value; 5] },
    /// One stage of a use of the global wave sync. It may fail, but touches no memory.
    WaveSync { function: WaveSync, dst: Value, src: [Value; 3] },
    /// Memory is read or written.
    Access(Access),
    /// Earlier accesses become visible before later ones are made.
    Fence,
    /// Like `Fence`, but only for the waves of the group. It needs no work, because they all run on
    /// one thread.
    GroupFence,
    /// An instrument's [counter](crate::Hooks::COUNT). No instruction is lowered to this.
    Count,
    /// An instrument's [counter](crate::Hooks::COUNT_ACCESSES) for the access that follows. No
    /// instruction is lowered to this.
    CountAccess(Access),
    /// Reads the counter of cycles, or the clock whose rate is fixed.
    Clock { dst: Value, real_time: bool },
    /// Interrupts the host, with M0 as the message.
    Interrupt,
    /// Goes to another block of the function.
    Branch { condition: Condition, target: u64 },
    /// Jumps to any address, where the code is translated for the wave's current mode.
    Jump { target: Value },
    /// Like `Jump`, but first puts the return address `next` in `dst`.
    Call { target: Value, dst: Value, next: u64 },
    /// Sends the lanes in `taken` to `target` and the others to `next`, one side after the other.
    Fork { taken: Value, target: Value, next: u64 },
    /// Goes to the other side of the last fork, or to `next` if only `depth` forks are open.
    Join { depth: Value, next: u64 },
    /// Waits for the other waves of the group.
    Barrier,
    /// Signals the group's barrier without waiting. With `tells_first`, SCC is set if no other wave
    /// had arrived yet.
    SignalBarrier { tells_first: bool },
    /// Waits until all waves have arrived at the barrier that this one has signalled.
    WaitBarrier,
    /// Lets other waves run.
    Sleep,
    /// Ends the wave.
    End,
    /// Ends the group with a fault.
    Fail(FaultKind),
}

/// What each lane computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants say what each field is")]
#[non_exhaustive]
pub enum Lanewise {
    /// An instruction's own arithmetic. With `saturate`, an integer result does not wrap.
    Op { op: VectorOp, rounding: Rounding, saturate: bool },
    /// An instruction's own comparison.
    Compare(Comparison),
    /// An instruction's own conversion. With `saturate`, an overflow gives the greatest finite
    /// number.
    Convert { conversion: Conversion, saturate: bool },
    /// The first `f16` source, or the second if the first is infinite.
    UnlessInfinite,
    /// Some bits of the source, extended to a word.
    Extract { sel: Sel, signed: bool },
    /// The second source, with some bits replaced by the lowest of the first.
    Insert(Sel),
    /// The lower halves of two sources in one word.
    Pack,
    /// An `f16` converted to an `f32`.
    Widen,
    /// `abs` and then `neg`.
    Sign { kind: Type, abs: bool, neg: bool },
    /// Zero in place of a denormal.
    Flush(Type),
    /// A quiet NaN in place of a signalling one.
    Quiet(Type),
    /// `omod`.
    Scale(Type, Omod),
    /// `clamp`, which with `dx10` also makes a NaN zero.
    Clamp { kind: Type, dx10: bool },
    /// A pair, shifted left by 1 to 31 bits.
    ShiftPairLeft(u8),
    /// The source's lowest `bits`, plus `stride` for each lane before this one.
    LaneAddress { bits: u8, stride: u8 },
    /// The second address of a `ds_*_src2` instruction. The source has an address in its low 17
    /// bits, and above them a distance in words to add.
    SecondAddress,
    /// The address, in the form that `ds_bpermute_b32` takes, of a lane in the same row of 16
    /// lanes, or with `other` in the other row of the pair. The lane's column is in the low bits of
    /// the source. If `is_packed`, the two sources instead hold four bits for each lane of the row.
    RowAddress { other: bool, is_packed: bool },
    /// The source plus this offset, as the address of a lane in the same half of the wave.
    HalfAddress(u32),
}

/// What the scalar unit computes. Only an instruction's own arithmetic sets SCC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scalar {
    /// An instruction's own arithmetic.
    Op(ScalarOp),
    /// Some bits of the source.
    Extract(Sel),
    /// The second source, with some bits replaced by the lowest of the first.
    Insert(Sel),
    /// The bit of the first source whose index is the second source.
    Bit,
    /// Whether a mask has no lane.
    IsEmpty,
    /// `HW_REG_STATUS`, from VCC, EXEC and SCC.
    Status,
    /// Returns the old EXEC, and keeps in EXEC only the lanes that are in both sources.
    NarrowExec,
    /// The registers that lie M0 places after the source.
    ReadRelative,
    /// Writes the source to the registers that lie M0 places after the destination.
    WriteRelative,
}

/// How data passes between lanes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CrossLane {
    /// The first active lane of the source, or lane 0 if there is none.
    ReadFirst,
    /// Reads the first source in the lane whose number is the second source.
    Read,
    /// Writes the first source to the lane whose number is the second source, even if that lane is
    /// inactive.
    Write,
    /// Each lane reads the lane that is listed for it, or zero if that is inactive or out of range.
    Shuffle(Box<[u8; LANES]>),
    /// Each lane sends its second source to another lane, as `ds_permute_b32` does. The receiver's
    /// number is the first source plus this offset, divided by four.
    Permute(u32),
    /// Like `Permute`, but each lane fetches the second source from the addressed lane.
    BackPermute(u32),
    /// Transposes matrices of `bits`-bit elements. Each set of `columns` lanes holds a matrix with
    /// that many columns, row after row, and each lane receives one column. If the result is
    /// narrower than the source, only the first 32 lanes hold rows, and each column continues 32
    /// lanes later.
    #[allow(missing_docs)]
    Transpose { bits: u8, columns: u8 },
}

/// What is done for a barrier of the global wave sync, besides the accesses to its counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants say what each field is")]
#[non_exhaustive]
pub enum WaveSync {
    /// The address of the counter that M0 and this offset select.
    Counter(u8),
    /// The address `next` if the wave has passed the barrier, or else that of its own instruction.
    /// The sources are the counter at the wave's arrival and now, and one less than the waves that
    /// take part.
    Pass { next: u64 },
}

impl WaveSync {
    pub(crate) const WAITING: Value = Value::Registers { first: Reg::WAVE_SYNC, words: 1 };
}

/// Which side of a copy M0 indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Indexed {
    Src,
    Dst,
}

/// When a branch is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Condition {
    Always,
    Zero(Value),
    NotZero(Value),
}

/// One load, store or atomic update. A load of less than a word fills the rest with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// What it does.
    pub action: Action,
    /// The bytes of each lane's item.
    pub size: u8,
    /// What its address means.
    pub space: Space,
    /// Whether the access expects other waves to have written, and so bypasses the caches (`glc`).
    pub is_coherent: bool,
    /// Where the loaded or the old value goes.
    pub dst: Value,
    /// Each lane's own part of the address.
    pub addr: Value,
    /// A scalar address, or a buffer resource.
    pub base: Value,
    /// A scalar offset.
    pub soffset: Value,
    /// A constant offset.
    pub offset: i32,
    /// What is stored, and the extra operand of an update that has one.
    pub data: [Value; 2],
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Action {
    Load,
    Store,
    Update(Atomic),
}

/// What an access's address means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants say what each field is")]
#[non_exhaustive]
pub enum Space {
    /// An address in global memory.
    Global,
    /// Like `Global`, but addresses in the apertures lead to LDS and private memory.
    Flat,
    /// An offset into LDS.
    Lds,
    /// An offset into the lane's private memory.
    Scratch,
    /// An index, an offset or both into a buffer. A wide item is accessed and checked a `dword` at
    /// a time.
    Buffer { idxen: bool, offen: bool, dword: u8 },
    /// The scalar unit's address in global memory.
    ScalarGlobal,
    /// Like `ScalarGlobal`, but the scalar offset is multiplied by the number of lanes.
    ScalarScratch,
    /// The scalar unit's offset into a buffer.
    ScalarBuffer,
}

impl Space {
    /// Whether the scalar unit makes the access, once for the whole wave.
    #[inline]
    pub fn is_scalar(self) -> bool {
        matches!(self, Self::ScalarGlobal | Self::ScalarScratch | Self::ScalarBuffer)
    }
}

const M0: Value = Value::of(Register::M0, 1);
const MODE: Value = Value::of(Register::Mode, 1);
const SCC: Value = Value::of(Register::Scc, 1);
const EXEC: Value = Value::of(Register::ExecLo, 2);

fn list<const N: usize>(values: &[Value]) -> [Value; N] {
    std::array::from_fn(|index| values.get(index).copied().unwrap_or_default())
}

/// Returns SCC if `op` has the property `scc`, and EXEC if it has the property `exec`.
fn implied(op: ScalarOp, scc: Properties, exec: Properties) -> [Value; 2] {
    let signature = op.signature();
    let only_with = |property, value| match signature.properties.contains(property) {
        true => value,
        false => Value::None,
    };
    [only_with(scc, SCC), only_with(exec, EXEC.part(0, signature.dst.words()))]
}

impl Operation {
    /// Everything that the operation reads, explicit sources first. EXEC is left out where it only
    /// says which lanes are active.
    pub fn sources(&self) -> [Value; 5] {
        use Condition::{NotZero, Zero};
        match *self {
            Self::Lanewise { src: [a, b, c], mask, .. } => list(&[a, b, c, mask]),
            Self::Copy { src, .. } => list(&[src]),
            Self::Indexed { src, .. } => list(&[src, M0]),
            Self::Scalar { function, src: [a, b], .. } => {
                let [c, d] = match function {
                    Scalar::Op(op) => implied(op, Properties::READS_SCC, Properties::READS_EXEC),
                    Scalar::Status => list(&[SCC]),
                    Scalar::NarrowExec => list(&[EXEC]),
                    Scalar::ReadRelative | Scalar::WriteRelative => list(&[M0]),
                    _ => list(&[]),
                };
                list(&[a, b, c, d])
            }
            Self::CrossLane { src, .. } => list(&src),
            Self::Matrix { src, .. } | Self::Image { src, .. } => src,
            Self::WaveSync { src: [a, b, c], .. } => list(&[a, b, c, WaveSync::WAITING]),
            Self::Access(Access { addr, base, soffset, data: [data, extra], .. }) => {
                [addr, base, soffset, data, extra]
            }
            Self::Interrupt => list(&[M0]),
            Self::Count => list(&[EXEC]),
            Self::CountAccess(Access { addr, base, soffset, .. }) => {
                list(&[addr, base, soffset, EXEC])
            }
            Self::Branch { condition: Zero(value) | NotZero(value), .. } => list(&[value]),
            Self::Jump { target } | Self::Call { target, .. } => list(&[target]),
            Self::Fork { taken, target, .. } => list(&[taken, target, EXEC, MODE]),
            Self::Join { depth, .. } => list(&[depth, MODE]),
            _ => list(&[]),
        }
    }

    /// Everything that the operation writes, its explicit destination first.
    pub fn results(&self) -> [Value; 3] {
        match *self {
            Self::Lanewise { dst, flags: mask, .. } | Self::CrossLane { dst, valid: mask, .. } => {
                list(&[dst, mask])
            }
            Self::Scalar { function: Scalar::Op(op), dst, .. } => {
                let [scc, exec] = implied(op, Properties::SETS_FLAG, Properties::WRITES_EXEC);
                [dst, scc, exec]
            }
            Self::Scalar { function: Scalar::NarrowExec, dst, .. } => list(&[dst, EXEC]),
            Self::WaveSync { function: WaveSync::Pass { .. }, dst, .. } => {
                list(&[dst, WaveSync::WAITING])
            }
            Self::Copy { dst, .. }
            | Self::Image { dst, .. }
            | Self::WaveSync { dst, .. }
            | Self::Matrix { dst, .. }
            | Self::Indexed { dst, .. }
            | Self::Scalar { dst, .. }
            | Self::Access(Access { dst, .. })
            | Self::Clock { dst, .. }
            | Self::Call { dst, .. } => list(&[dst]),
            Self::Fork { .. } | Self::Join { .. } => list(&[EXEC, MODE]),
            Self::SignalBarrier { tells_first: true } => list(&[SCC]),
            _ => list(&[]),
        }
    }

    /// Whether the operation also accesses registers that are chosen at run time.
    pub fn is_indirect(&self) -> bool {
        matches!(
            self,
            Self::Indexed { .. }
                | Self::Fork { .. }
                | Self::Join { .. }
                | Self::Scalar { function: Scalar::ReadRelative | Scalar::WriteRelative, .. }
        )
    }

    /// Whether it only copies, selects or rearranges bits, as a compiler does to copy a structure.
    pub fn only_moves(&self) -> bool {
        let signature = match *self {
            Self::Lanewise { function: Lanewise::Op { op, .. }, .. } => op.signature(),
            Self::Lanewise { function: Lanewise::Compare(op), .. } => op.signature(),
            Self::Scalar { function: Scalar::Op(op), .. } => op.signature(),
            Self::Lanewise { function: Lanewise::Convert { .. }, .. } | Self::Matrix { .. } => {
                return false;
            }
            _ => return true,
        };
        signature.properties.contains(Properties::MOVES)
    }
}
