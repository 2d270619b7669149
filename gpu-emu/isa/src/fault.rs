//! The faults that end a work-group.

use offlane_arch::DecodeError;

/// What ended a work-group, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind}, at instruction {pc:#x} in wave {wave} of work-group {group:?}")]
#[non_exhaustive]
pub struct Fault {
    /// What happened.
    pub kind: FaultKind,
    /// The address of the instruction.
    pub pc: u64,
    /// The calls that led there, outermost first.
    pub callers: Vec<u64>,
    /// The work-group's id in each dimension.
    pub group: [u32; 3],
    /// The wave's number within its group.
    pub wave: u32,
}

/// What went wrong in a wave. `lane` is the first lane at fault, and 0 for a scalar instruction.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what each field is")]
pub enum FaultKind {
    /// An access that does not lie wholly in one allocation, or a write to a read-only allocation.
    #[error(
        "lane {lane} {} {size} bytes at {address:#x}, {}",
        verb(*write),
        if *read_only { "which is read-only" } else { "outside every allocation" }
    )]
    Memory { address: u64, size: u32, write: bool, read_only: bool, lane: u32 },
    /// An access beyond the private segment.
    #[error(
        "lane {lane} {} outside its {limit} bytes of private memory: \
         an index is out of range, or the stack is too small",
        verb(*write)
    )]
    Scratch { write: bool, limit: u32, lane: u32 },
    /// An instrument has found a stack pointer beyond the wave's private memory.
    #[error("the wave needs {needed} bytes of stack, and has {limit}")]
    StackOverflow { needed: u64, limit: u64 },
    /// An atomic operation on an address that is not a multiple of its size.
    #[error("lane {lane} made an atomic access to {size} bytes at the unaligned {address:#x}")]
    Misaligned { address: u64, size: u32, lane: u32 },
    /// A jump to where no code is loaded.
    #[error("the wave jumped to {address:#x}, where there is no code")]
    NoCode { address: u64 },
    /// Bytes that do not decode to an instruction.
    #[error(transparent)]
    Instruction(DecodeError),
    /// A valid instruction that needs a feature which is not emulated.
    #[error("`{instruction}` needs {needs}, which is not emulated")]
    Unsupported { instruction: String, needs: &'static str },
    /// A valid descriptor that needs a feature which is not emulated.
    #[error("the descriptor of an image or a sampler asks for {needs}, which is not emulated")]
    Descriptor { needs: &'static str },
    /// The kernel used the global wave sync, but the machine provides none for this dispatch.
    #[error("a wave waits for its whole grid, which needs a cooperative launch")]
    NotCooperative,
    /// `s_trap`, which is how `abort` and a failed `assert` end.
    #[error("the kernel trapped with code {id}")]
    Trap { id: u8 },
    /// An instrument has found that the work-group can never finish.
    #[error("the work-group cannot finish")]
    Hang,
    /// The host has no room for the group's registers, LDS or private memory.
    #[error("the host could not map {size} bytes for a work-group")]
    OutOfMemory { size: usize },
}

fn verb(write: bool) -> &'static str {
    if write { "wrote" } else { "read" }
}
