//! The kernel descriptor, and the initial state of a wave that it describes.
//!
//! No other code reads a descriptor's bits. The names are those of LLVM's "User Guide for AMDGPU Backend".

use crate::mode::Mode;
use crate::target::WaveSize;

/// The block that a dispatch packet points to.
///
/// Version 2 of code objects has an `amd_kernel_code_t` instead. Its first 64 bytes have the same
/// layout, except for the sizes of the segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelDescriptor(pub [u8; 64]);

impl KernelDescriptor {
    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.0.as_chunks().0[offset / 4])
    }

    /// The bytes of LDS that the kernel declares.
    pub fn group_segment_fixed_size(&self) -> u32 {
        self.word(0)
    }

    /// The bytes of private memory that the kernel declares for each work-item.
    pub fn private_segment_fixed_size(&self) -> u32 {
        self.word(4)
    }

    /// The size in bytes of the kernel's arguments.
    pub fn kernarg_size(&self) -> u32 {
        self.word(8)
    }

    /// How far the kernel's first instruction lies from the descriptor.
    pub fn entry_offset(&self) -> i64 {
        i64::from_le_bytes(self.0.as_chunks().0[2])
    }

    /// `COMPUTE_PGM_RSRC1`: the blocks of registers, and the float modes.
    pub fn rsrc1(&self) -> u32 {
        self.word(48)
    }

    /// `COMPUTE_PGM_RSRC2`: the ids and other registers that the hardware sets up.
    pub fn rsrc2(&self) -> u32 {
        self.word(52)
    }

    /// The kernel code properties, whose low bits ask for user SGPRs.
    pub fn properties(&self) -> u16 {
        self.word(56) as u16
    }

    /// Whether the kernel may need more private memory than it declares.
    pub fn uses_dynamic_stack(&self) -> bool {
        self.properties() >> 11 & 1 != 0
    }

    /// The size of wave that the kernel was compiled for.
    pub fn wave_size(&self) -> WaveSize {
        if self.properties() >> 10 & 1 != 0 { WaveSize::Wave32 } else { WaveSize::Wave64 }
    }

    /// How each wave of the kernel begins.
    pub fn abi(&self) -> KernelAbi {
        let (rsrc1, rsrc2, properties) = (self.rsrc1(), self.rsrc2(), self.properties().into());
        let mode_bit = |position: u32, bit: u32| (rsrc1 >> position & 1) * bit;
        let mode = rsrc1 >> 12 & Mode::FLOAT_MODE
            | mode_bit(21, Mode::DX10_CLAMP)
            | mode_bit(23, Mode::IEEE)
            | mode_bit(26, Mode::FP16_OVFL);
        // The system SGPRs begin at USER_SGPR_COUNT, which may leave a gap after the user SGPRs.
        let mut user = Sgprs { enabled: properties, next: 0 };
        let mut system = Sgprs { enabled: rsrc2, next: rsrc2 as u8 >> 1 & 31 };
        let mut abi = KernelAbi {
            wave_size: self.wave_size(),
            mode: Mode(mode),
            private_segment_buffer: user.take(0, 4),
            dispatch_ptr: user.take(1, 2),
            queue_ptr: user.take(2, 2),
            kernarg_segment_ptr: user.take(3, 2),
            dispatch_id: user.take(4, 2),
            flat_scratch_init: user.take(5, 2),
            private_segment_size: user.take(6, 1),
            grid_workgroup_count: [7, 8, 9].map(|bit| user.take(bit, 1)),
            workgroup_id: [7, 8, 9].map(|bit| system.take(bit, 1)),
            workgroup_info: system.take(10, 1),
            wavefront_offset: system.take(0, 1),
            workitem_ids: (rsrc2 >> 11 & 3).min(2) as u8 + 1,
            kernarg_preload: KernargPreload::default(),
        };
        let preload = self.word(56) >> 16;
        abi.kernarg_preload = KernargPreload {
            sgpr: user.next,
            offset: (preload >> 7) as u16,
            length: (preload as u8 & 127).min(32),
        };
        abi
    }
}

/// Hands out scalar registers in order, to the values whose bits are `enabled`.
struct Sgprs {
    enabled: u32,
    next: u8,
}

impl Sgprs {
    fn take(&mut self, bit: u32, words: u8) -> Option<u8> {
        let first = (self.enabled >> bit & 1 != 0).then_some(self.next)?;
        self.next += words;
        Some(first)
    }
}

/// The state in which each wave of a kernel begins.
///
/// Each `Option` holds the number of the first SGPR of its value, if the kernel has asked for that
/// value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelAbi {
    /// The lanes of each wave.
    pub wave_size: WaveSize,
    /// The MODE register.
    pub mode: Mode,
    /// A buffer resource for private memory, in four registers.
    pub private_segment_buffer: Option<u8>,
    /// The address of the dispatch packet.
    pub dispatch_ptr: Option<u8>,
    /// The address of the queue.
    pub queue_ptr: Option<u8>,
    /// The address of the arguments.
    pub kernarg_segment_ptr: Option<u8>,
    /// The packet's index in its queue, in two registers.
    pub dispatch_id: Option<u8>,
    /// The address of private memory.
    pub flat_scratch_init: Option<u8>,
    /// The bytes of private memory that each work-item has.
    pub private_segment_size: Option<u8>,
    /// The number of work-groups in each dimension. Only version 2 of code objects can ask for it.
    pub grid_workgroup_count: [Option<u8>; 3],
    /// The work-group's id in each dimension.
    pub workgroup_id: [Option<u8>; 3],
    /// How many waves the group has, and whether this wave is the first.
    pub workgroup_info: Option<u8>,
    /// The offset of the wave's private memory from the address in `private_segment_buffer` or
    /// `flat_scratch_init`.
    pub wavefront_offset: Option<u8>,
    /// How many of a work-item's three ids the wave is given. They are in the VGPRs from v0 on,
    /// unless the GPU packs them all into v0.
    pub workitem_ids: u8,
    /// The arguments that the kernel wants in registers.
    pub kernarg_preload: KernargPreload,
}

/// Words of the arguments that a wave may be given in user SGPRs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernargPreload {
    /// The first register.
    pub sgpr: u8,
    /// The index of the first word within the arguments.
    pub offset: u16,
    /// The number of words.
    pub length: u8,
}

impl KernargPreload {
    /// The size in bytes of the kernel's prologue, which loads the same registers. A wave skips the
    /// prologue if the registers have been preloaded.
    pub const PROLOGUE_SIZE: u64 = 256;
}

/// The ABI of a kernel that asks for nothing.
impl Default for KernelAbi {
    fn default() -> Self {
        KernelDescriptor([0; 64]).abi()
    }
}
