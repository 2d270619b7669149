//! Kernels that launch tasks, through `include/atmi_enqueue.h`.
//!
//! A kernel writes requests to its queue's mailbox. When the kernel has ended, a CPU task checks
//! all the requests and launches them into a new group. The kernel's own task then waits for that
//! group. So nothing polls or blocks, and the device never waits for the host. The mailbox's bytes
//! are treated as untrusted input.

mod mailbox;
mod request;

use offlane_code_object::CodeObject;
use parking_lot::RwLock;

pub(crate) use self::mailbox::{Mailbox, Requests};
use crate::{Error, Kernel, Result};

/// The text of `atmi_enqueue.h`, with which OpenCL C launches the kernels that were given to
/// [`Runtime::add_kernel_type`](crate::Runtime::add_kernel_type).
pub const ENQUEUE_HEADER: &str = include_str!("../../include/atmi_enqueue.h");

/// The variable that the header defines.
const MARK: &str = "atmi_enqueue_version_1";

/// Where the header looks for the mailbox's address, from the first hidden argument.
const HIDDEN_OFFSET: usize = 32;

/// For each kernel of `object`, where its arguments hold the address of a mailbox, if it may use one.
pub(crate) fn mailbox_arguments(
    object: &CodeObject<'_>,
) -> impl Fn(&offlane_code_object::Kernel) -> Option<usize> + use<> {
    let is_marked = object.variables().any(|variable| variable.name == MARK);
    move |kernel| {
        let hidden = kernel.arguments.iter().find(|it| is_marked && it.kind.is_hidden())?;
        let offset = hidden.offset as usize + HIDDEN_OFFSET;
        (offset + size_of::<u64>() <= kernel.block_size()).then_some(offset)
    }
}

/// The kernels that device code can launch, by number.
pub(crate) struct KernelTypes {
    kernels: RwLock<Vec<Kernel>>,
    limit: usize,
}

impl KernelTypes {
    pub(crate) fn new(limit: usize) -> Self {
        Self { kernels: RwLock::default(), limit }
    }

    pub(crate) fn add(&self, kernel: &Kernel) -> Result<u32> {
        let (mut kernels, limit) = (self.kernels.write(), self.limit);
        if kernels.len() == limit {
            return Err(Error::Invalid(format!(
                "device code cannot launch kernel `{}`, as it has {limit} kernel types already; \
                 raise ATMI_MAX_KERNEL_TYPES",
                kernel.name()
            )));
        }
        kernels.push(kernel.clone());
        Ok(kernels.len() as u32 - 1)
    }
}
