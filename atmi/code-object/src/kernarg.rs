//! Packing a launch's arguments into the block that its kernel reads. Only an error allocates.

use crate::{Argument, ArgumentKind, Kernel};

/// What a caller gives for one explicit argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Explicit<'a> {
    /// The bytes of a value or a pointer.
    Bytes(&'a [u8]),
    /// For a `__local` pointer, how many bytes of LDS it points to.
    Local(u32),
}

/// The launch, as hidden arguments describe it. An address that is not wanted stays zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hidden {
    /// The work-items in each dimension.
    pub grid: [u32; 3],
    /// The work-items of a full group in each dimension.
    pub group: [u16; 3],
    /// How many of the dimensions count.
    pub dimensions: u16,
    /// The global id of the first work-item.
    pub global_offset: [u64; 3],
    /// The bytes of LDS behind HIP's `extern __shared__`.
    pub dynamic_lds: u32,
    /// The buffer of OpenCL's `printf`.
    pub printf_buffer: u64,
    /// The buffer for calls to the host, such as HIP's `printf`.
    pub hostcall_buffer: u64,
    /// The heap of the device's `malloc`.
    pub heap: u64,
    /// The queue for kernels that launch kernels.
    pub default_queue: u64,
    /// What links such kernels to their parent.
    pub completion_action: u64,
    /// What synchronises a launch over several GPUs.
    pub multigrid_sync: u64,
    /// The `amd_queue_t` that runs the launch.
    pub queue: u64,
    /// The high half of the flat address of scratch memory.
    pub private_base: u32,
    /// The high half of the flat address of LDS.
    pub shared_base: u32,
}

/// The values of a launch do not fit its kernel. `argument` describes one, with its index from zero.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum PackError {
    #[error(
        "kernel `{kernel}` takes {expected} arguments but was given {given}; {argument} is missing"
    )]
    TooFew { kernel: String, expected: usize, given: usize, argument: String },
    #[error("kernel `{kernel}` takes {expected} arguments but was given {given}")]
    TooMany { kernel: String, expected: usize, given: usize },
    #[error("{argument} of kernel `{kernel}` has {expected} bytes but was given {given}")]
    Size { kernel: String, argument: String, expected: u32, given: usize },
    #[error("{argument} of kernel `{kernel}` is a `__local` pointer; give it a size, not a value")]
    NeedsLocal { kernel: String, argument: String },
    #[error("{argument} of kernel `{kernel}` is no `__local` pointer; give it a value, not a size")]
    NeedsBytes { kernel: String, argument: String },
    #[error("kernel `{kernel}` was given {bytes} bytes of local memory, which is more than 4 GiB")]
    TooMuchLocal { kernel: String, bytes: u64 },
    #[error("the arguments of kernel `{kernel}` need a block of {needed} bytes, not {given}")]
    SmallBlock { kernel: String, needed: usize, given: usize },
}

impl Hidden {
    /// A launch of `grid` work-items in groups of `group`, with as few dimensions as that takes.
    pub fn new(grid: [u32; 3], group: [u16; 3]) -> Self {
        let dimensions = grid.iter().rposition(|&size| size > 1).unwrap_or(0) as u16 + 1;
        Self { grid, group, dimensions, ..Self::default() }
    }

    fn value(&self, kind: &ArgumentKind, added_lds: u32) -> u64 {
        use ArgumentKind::*;
        // A partial group is not counted; the remainder is its size.
        let count = |axis: usize| self.grid[axis].checked_div(self.group[axis].into()).unwrap_or(0);
        let rest = |axis: usize| self.grid[axis].checked_rem(self.group[axis].into()).unwrap_or(0);
        match kind {
            HiddenGlobalOffsetX => self.global_offset[0],
            HiddenGlobalOffsetY => self.global_offset[1],
            HiddenGlobalOffsetZ => self.global_offset[2],
            HiddenBlockCountX => count(0).into(),
            HiddenBlockCountY => count(1).into(),
            HiddenBlockCountZ => count(2).into(),
            HiddenGroupSizeX => self.group[0].into(),
            HiddenGroupSizeY => self.group[1].into(),
            HiddenGroupSizeZ => self.group[2].into(),
            HiddenRemainderX => rest(0).into(),
            HiddenRemainderY => rest(1).into(),
            HiddenRemainderZ => rest(2).into(),
            HiddenGridDims => self.dimensions.into(),
            HiddenPrintfBuffer => self.printf_buffer,
            HiddenHostcallBuffer => self.hostcall_buffer,
            HiddenHeapV1 => self.heap,
            HiddenDefaultQueue => self.default_queue,
            HiddenCompletionAction => self.completion_action,
            HiddenMultigridSyncArg => self.multigrid_sync,
            HiddenDynamicLdsSize => added_lds.into(),
            HiddenPrivateBase => self.private_base.into(),
            HiddenSharedBase => self.shared_base.into(),
            HiddenQueuePtr => self.queue,
            _ => 0,
        }
    }
}

impl Kernel {
    /// The bytes that [`pack`](Self::pack) writes: `kernarg_size`, unless an argument lies beyond.
    pub fn block_size(&self) -> usize {
        let ends = self.arguments.iter().map(|it| it.offset as usize + it.size as usize);
        ends.fold(self.kernarg_size as usize, usize::max)
    }

    /// Checks `values` as [`pack`](Self::pack) would, for a launch that is packed later.
    pub fn check<'v>(
        &self,
        values: impl IntoIterator<Item = Explicit<'v>>,
    ) -> Result<(), PackError> {
        self.place(values, 0, |_, _| ()).map(drop)
    }

    /// Writes `values` and the hidden arguments to the start of `block`, with zeros between them.
    ///
    /// Returns the packet's `group_segment_size`: the kernel's own LDS, then `hidden.dynamic_lds`,
    /// then what each `__local` pointer was given.
    pub fn pack<'v>(
        &self,
        values: impl IntoIterator<Item = Explicit<'v>>,
        hidden: &Hidden,
        block: &mut [u8],
    ) -> Result<u32, PackError> {
        let (needed, given) = (self.block_size(), block.len());
        let small = || PackError::SmallBlock { kernel: self.name.clone(), needed, given };
        let block = block.get_mut(..needed).ok_or_else(small)?;
        block.fill(0);
        let mut write = |argument: &Argument, bytes: &[u8]| {
            let size = bytes.len().min(argument.size as usize);
            block[argument.offset as usize..][..size].copy_from_slice(&bytes[..size]);
        };
        let lds = self.place(values, hidden.dynamic_lds, &mut write)?;
        for argument in &self.arguments {
            match hidden.value(&argument.kind, lds - self.group_segment_size) {
                0 => {}
                value => write(argument, &value.to_le_bytes()),
            }
        }
        Ok(lds)
    }

    /// Hands each explicit argument to `write` with its bytes, and returns the end of LDS.
    fn place<'v>(
        &self,
        values: impl IntoIterator<Item = Explicit<'v>>,
        dynamic_lds: u32,
        mut write: impl FnMut(&Argument, &[u8]),
    ) -> Result<u32, PackError> {
        let kernel = || self.name.clone();
        let mut values = values.into_iter();
        let mut lds = u64::from(self.group_segment_size) + u64::from(dynamic_lds);
        for (index, argument) in self.explicit_arguments().enumerate() {
            match (values.next(), argument.kind == ArgumentKind::DynamicSharedPointer) {
                (Some(Explicit::Bytes(bytes)), false) if bytes.len() == argument.size as usize => {
                    write(argument, bytes);
                }
                (Some(Explicit::Local(size)), true) => {
                    lds =
                        lds.next_multiple_of(argument.pointee_alignment.unwrap_or(1).max(1).into());
                    write(argument, &lds.to_le_bytes());
                    lds += u64::from(size);
                }
                (value, _) => return Err(self.misfit(index, argument, value)),
            }
        }
        if values.next().is_some() {
            let expected = self.explicit_arguments().count();
            let given = expected + 1 + values.count();
            return Err(PackError::TooMany { kernel: kernel(), expected, given });
        }
        u32::try_from(lds).map_err(|_| PackError::TooMuchLocal { kernel: kernel(), bytes: lds })
    }

    #[cold]
    fn misfit(&self, index: usize, wanted: &Argument, value: Option<Explicit<'_>>) -> PackError {
        let declared: Vec<_> =
            [&wanted.type_name, &wanted.name].into_iter().filter_map(Option::as_deref).collect();
        let argument = match declared[..] {
            [] => format!("argument {index} ({})", wanted.kind),
            _ => format!("argument {index} (`{}`)", declared.join(" ")),
        };
        let kernel = self.name.clone();
        match value {
            None => {
                let expected = self.explicit_arguments().count();
                PackError::TooFew { kernel, expected, given: index, argument }
            }
            Some(Explicit::Local(_)) => PackError::NeedsBytes { kernel, argument },
            Some(_) if wanted.kind == ArgumentKind::DynamicSharedPointer => {
                PackError::NeedsLocal { kernel, argument }
            }
            Some(Explicit::Bytes(bytes)) => {
                PackError::Size { kernel, argument, expected: wanted.size, given: bytes.len() }
            }
        }
    }
}
