//! Kernels and their arguments, in the same terms for every version. They own their data.

use std::fmt;

use crate::{Descriptor, Map};

/// What a code object says of one kernel.
///
/// A kernel without metadata has what its descriptor gives: no arguments and no register counts.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Kernel {
    /// Its name, still mangled, without `.kd`.
    pub name: String,
    /// The symbol of its descriptor, by which HSA knows it.
    pub symbol: String,
    /// What a dispatch packet points to.
    pub descriptor: Descriptor,
    /// Its explicit and hidden arguments. GCC lists none.
    pub arguments: Vec<Argument>,
    /// The bytes of all its arguments. GCC declares zero, whatever it reads.
    pub kernarg_size: u32,
    /// Their declared alignment. HSA asks for at least 16, whatever this is.
    pub kernarg_alignment: u32,
    /// The bytes of LDS in each work-group, before any that a launch adds.
    pub group_segment_size: u32,
    /// The bytes of scratch memory in each work-item.
    pub private_segment_size: u32,
    /// Whether its stack may pass `private_segment_size`, through recursion or indirect calls.
    pub uses_dynamic_stack: bool,
    /// The work-items in a wave.
    pub wavefront_size: u32,
    /// Its scalar registers.
    pub sgpr_count: u32,
    /// Its vector registers.
    pub vgpr_count: u32,
    /// Its accumulator registers.
    pub agpr_count: u32,
    /// How often it spills a scalar register.
    pub sgpr_spill_count: u32,
    /// How often it spills a vector register.
    pub vgpr_spill_count: u32,
    /// The most work-items that a group may have.
    pub max_workgroup_size: Option<u32>,
    /// The only shape that a group may have.
    pub required_workgroup_size: Option<[u32; 3]>,
    /// The rest of its metadata, as it was written.
    pub other: Map,
}

/// One argument of a [`Kernel`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Argument {
    /// Where it lies among the arguments.
    pub offset: u32,
    /// Its bytes.
    pub size: u32,
    /// What it is for.
    pub kind: ArgumentKind,
    /// Its name in the source, if the compiler kept that.
    pub name: Option<String>,
    /// Its type in the source, likewise.
    pub type_name: Option<String>,
    /// For a `__local` pointer, the alignment of what it points to.
    pub pointee_alignment: Option<u32>,
    /// The rest of its metadata, as it was written.
    pub other: Map,
}

impl Kernel {
    /// The arguments that a caller gives.
    pub fn explicit_arguments(&self) -> impl Iterator<Item = &Argument> + Clone {
        self.arguments.iter().filter(|argument| !argument.kind.is_hidden())
    }

    /// Whether it has an argument of this kind, such as a buffer for `printf`.
    pub fn takes(&self, kind: &ArgumentKind) -> bool {
        self.arguments.iter().any(|argument| argument.kind == *kind)
    }
}

macro_rules! kinds {
    ($($variant:ident = $name:literal $(| $v2:literal)?,)*) => {
        /// What an [`Argument`] is for. It displays as version 3 and later spell it.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum ArgumentKind {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
            /// A kind that this crate does not know, as it was written.
            Other(String),
        }

        impl ArgumentKind {
            pub(crate) fn named(name: String) -> Self {
                match &*name {
                    $($name $(| $v2)? => Self::$variant,)*
                    _ => Self::Other(name),
                }
            }

            /// Its name, such as `global_buffer`.
            pub fn name(&self) -> &str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Other(name) => name,
                }
            }
        }
    };
}

kinds! {
    ByValue = "by_value" | "ByValue",
    GlobalBuffer = "global_buffer" | "GlobalBuffer",
    DynamicSharedPointer = "dynamic_shared_pointer" | "DynamicSharedPointer",
    Sampler = "sampler" | "Sampler",
    Image = "image" | "Image",
    Pipe = "pipe" | "Pipe",
    Queue = "queue" | "Queue",
    HiddenNone = "hidden_none" | "HiddenNone",
    HiddenGlobalOffsetX = "hidden_global_offset_x" | "HiddenGlobalOffsetX",
    HiddenGlobalOffsetY = "hidden_global_offset_y" | "HiddenGlobalOffsetY",
    HiddenGlobalOffsetZ = "hidden_global_offset_z" | "HiddenGlobalOffsetZ",
    HiddenPrintfBuffer = "hidden_printf_buffer" | "HiddenPrintfBuffer",
    HiddenHostcallBuffer = "hidden_hostcall_buffer" | "HiddenHostcallBuffer",
    HiddenDefaultQueue = "hidden_default_queue" | "HiddenDefaultQueue",
    HiddenCompletionAction = "hidden_completion_action" | "HiddenCompletionAction",
    HiddenMultigridSyncArg = "hidden_multigrid_sync_arg" | "HiddenMultiGridSyncArg",
    HiddenBlockCountX = "hidden_block_count_x",
    HiddenBlockCountY = "hidden_block_count_y",
    HiddenBlockCountZ = "hidden_block_count_z",
    HiddenGroupSizeX = "hidden_group_size_x",
    HiddenGroupSizeY = "hidden_group_size_y",
    HiddenGroupSizeZ = "hidden_group_size_z",
    HiddenRemainderX = "hidden_remainder_x",
    HiddenRemainderY = "hidden_remainder_y",
    HiddenRemainderZ = "hidden_remainder_z",
    HiddenGridDims = "hidden_grid_dims",
    HiddenHeapV1 = "hidden_heap_v1",
    HiddenDynamicLdsSize = "hidden_dynamic_lds_size",
    HiddenPrivateBase = "hidden_private_base",
    HiddenSharedBase = "hidden_shared_base",
    HiddenQueuePtr = "hidden_queue_ptr",
}

impl ArgumentKind {
    /// Whether the runtime supplies it, and not the caller.
    pub fn is_hidden(&self) -> bool {
        let name = self.name();
        name.starts_with("hidden_") || name.starts_with("Hidden")
    }
}

impl fmt::Display for ArgumentKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
