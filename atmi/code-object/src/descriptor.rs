//! The block that a dispatch packet points to, which tells the GPU how to start a kernel.
//!
//! From version 3 it has 64 bytes. Version 2 has an `amd_kernel_code_t` of 256, with the entry, the
//! resource words and the properties at the same offsets.

use offlane_arch::{KernelAbi, KernelDescriptor};

use crate::error::Result;
use crate::input::little_endian;
use crate::{Kernel, Symbol};

const SIZE: usize = 64;
pub(crate) const V2_SIZE: u64 = 256;

/// A kernel descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Descriptor {
    /// Where it lies in the image. Once loaded, this is HSA's kernel object.
    pub address: u64,
    /// The descriptor's bytes. For version 2, these are only the start of its larger header.
    pub bytes: [u8; SIZE],
}

impl Descriptor {
    /// Where the kernel's first instruction lies in the image, once the object is linked.
    pub fn entry(&self) -> u64 {
        self.address.wrapping_add_signed(KernelDescriptor(self.bytes).entry_offset())
    }

    /// `COMPUTE_PGM_RSRC1`: the blocks of registers, and the float modes.
    pub fn rsrc1(&self) -> u32 {
        KernelDescriptor(self.bytes).rsrc1()
    }

    /// `COMPUTE_PGM_RSRC2`: the ids and other registers that the hardware sets up.
    pub fn rsrc2(&self) -> u32 {
        KernelDescriptor(self.bytes).rsrc2()
    }

    /// The kernel code properties, whose low bits ask for user registers.
    pub fn properties(&self) -> u16 {
        KernelDescriptor(self.bytes).properties()
    }

    /// The state in which each wave of the kernel begins.
    pub fn abi(&self) -> KernelAbi {
        KernelDescriptor(self.bytes).abi()
    }
}

/// Describes the kernel at `symbol` from its descriptor alone, without metadata.
pub(crate) fn kernel(symbol: &Symbol<'_>, version: u8) -> Result<Kernel> {
    let size = if version == 2 { V2_SIZE } else { SIZE as u64 };
    let what = format_args!("the descriptor {:?}", symbol.name);
    if symbol.contents.bytes.is_empty() {
        let message = format_args!("{what} has no contents; this may be only debug information");
        return Err(symbol.contents.damaged(message));
    }
    let block = symbol.contents.part(0, size, what)?.bytes;
    let descriptor =
        Descriptor { address: symbol.address, bytes: std::array::from_fn(|index| block[index]) };
    let fields = KernelDescriptor(descriptor.bytes);
    let [group, private, kernarg] = match version {
        2 => [64, 60, 72].map(|offset| little_endian(&block[offset..][..4]) as u32),
        _ => [
            fields.group_segment_fixed_size(),
            fields.private_segment_fixed_size(),
            fields.kernarg_size(),
        ],
    };
    Ok(Kernel {
        name: symbol.name.strip_suffix(".kd").unwrap_or(symbol.name).into(),
        symbol: symbol.name.into(),
        descriptor,
        arguments: Vec::new(),
        kernarg_size: kernarg,
        kernarg_alignment: 16,
        group_segment_size: group,
        private_segment_size: private,
        uses_dynamic_stack: version > 2 && fields.uses_dynamic_stack(),
        wavefront_size: fields.wave_size().lanes(),
        sgpr_count: 0,
        vgpr_count: 0,
        agpr_count: 0,
        sgpr_spill_count: 0,
        vgpr_spill_count: 0,
        max_workgroup_size: None,
        required_workgroup_size: None,
        other: crate::Map::default(),
    })
}
