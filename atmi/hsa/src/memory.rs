//! Pools, and the buffers that come from them.
//!
//! A device may write to a buffer at any time, so the host gets copies and never references.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::{fmt, ptr};

use bytemuck::Pod;

use crate::result::{call, list, output};
use crate::sys::{self, hsa_amd_memory_pool_t};
use crate::{Agent, AgentKind, Error, Result, Signal};

/// What a pool's memory is like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grain {
    /// Agents see each other's writes while kernels run.
    Fine,
    /// Writes are seen only at the ends of kernels and copies. It is the fastest.
    Coarse,
    /// Fine-grained, and fit for a kernel's arguments.
    Kernarg,
    /// Shared by a work-group. Only a dispatch can allocate it.
    Group,
    /// Memory that cannot be allocated.
    Other,
}

impl fmt::Display for Grain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["fine-grained", "coarse-grained", "kernarg", "group", "other"][*self as usize])
    }
}

/// Memory of one kind that one agent owns.
#[derive(Clone, Debug)]
pub struct Pool {
    owner: Agent,
    raw: hsa_amd_memory_pool_t,
    grain: Grain,
    size: usize,
}

impl Pool {
    pub(crate) fn describe(owner: &Agent, raw: hsa_amd_memory_pool_t) -> Result<Self> {
        let number = |attribute| {
            // SAFETY: no attribute below has more than 64 bits, and the low bytes come first.
            output(|to: *mut usize| unsafe {
                call!(
                    owner.runtime().api(),
                    hsa_amd_memory_pool_get_info(raw, attribute, to.cast())
                )
            })
        };
        let grain = match number(sys::HSA_AMD_MEMORY_POOL_INFO_SEGMENT)? as u32 {
            sys::HSA_AMD_SEGMENT_GROUP => Grain::Group,
            _ if number(sys::HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED)? == 0 => Grain::Other,
            _ => match number(sys::HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)? as u32 {
                it if it & sys::HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT != 0 => Grain::Kernarg,
                it if it & sys::HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED != 0 => Grain::Fine,
                _ => Grain::Coarse,
            },
        };
        let size = number(sys::HSA_AMD_MEMORY_POOL_INFO_SIZE)?;
        Ok(Self { owner: owner.clone(), raw, grain, size })
    }

    /// Its handle.
    pub fn raw(&self) -> hsa_amd_memory_pool_t {
        self.raw
    }

    /// The agent that it is attached to.
    pub fn owner(&self) -> &Agent {
        &self.owner
    }

    /// What its memory is like.
    pub fn grain(&self) -> Grain {
        self.grain
    }

    /// Its capacity in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether `agent` can reach its buffers, if need be after [`Buffer::allow`].
    pub fn admits(&self, agent: &Agent) -> bool {
        let (api, attribute) = (self.api(), sys::HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS);
        // SAFETY: the attribute has 32 bits, and the runtime checks the handles.
        let access = output(|to: *mut u32| unsafe {
            call!(
                api,
                hsa_amd_agent_memory_pool_get_info(agent.raw(), self.raw, attribute, to.cast())
            )
        });
        access.is_ok_and(|access| access != sys::HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED)
    }

    /// Allocates `len` elements of no particular value. Every GPU may use a buffer of the host's.
    pub fn allocate<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = len.checked_mul(size_of::<T>()).filter(|&bytes| bytes <= self.size);
        let bytes = bytes.ok_or_else(|| {
            let (Self { grain, size, .. }, owner) = (self, self.owner.name());
            let element = size_of::<T>();
            Error::Invalid(format!(
                "{len} elements of {element} bytes do not fit in the {size} bytes of {owner}'s \
                 {grain} memory"
            ))
        })?;
        // SAFETY: the runtime writes one pointer. It refuses a size of zero.
        let start = output(|to| unsafe {
            call!(self.api(), hsa_amd_memory_pool_allocate(self.raw, bytes.max(1), 0, to))
        })?;
        let buffer = Buffer { pool: self.clone(), start, len, element: PhantomData };
        if self.is_on_host() {
            buffer.allow_raw(&self.gpus()?)?;
        }
        Ok(buffer)
    }

    /// Allocates `len` zeros.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(len)?;
        buffer.clear().map(|()| buffer)
    }

    /// Allocates a copy of `values`.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(values.len())?;
        buffer.write(0, values).map(|()| buffer)
    }

    fn gpus(&self) -> Result<Vec<sys::hsa_agent_t>> {
        let (api, attribute) = (self.api(), sys::HSA_AGENT_INFO_DEVICE);
        // SAFETY: the callback and its data belong together, and the attribute has 32 bits.
        unsafe {
            let mut agents = list(|each, data| call!(api, hsa_iterate_agents(each, data)))?;
            agents.retain(|&agent| {
                output(|to: *mut u32| call!(api, hsa_agent_get_info(agent, attribute, to.cast())))
                    .is_ok_and(|kind| kind == sys::HSA_DEVICE_TYPE_GPU)
            });
            Ok(agents)
        }
    }

    fn is_on_host(&self) -> bool {
        self.owner.kind() == AgentKind::Cpu
    }

    fn api(&self) -> &'static sys::Api {
        self.owner.runtime().api()
    }
}

/// An allocation of plain data.
#[derive(Debug)]
pub struct Buffer<T> {
    pool: Pool,
    start: *mut c_void,
    len: usize,
    element: PhantomData<T>,
}

// SAFETY: a buffer owns its memory, as a `Vec` does, and is written only through `&mut`.
unsafe impl<T: Send> Send for Buffer<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Buffer<T> {}

impl<T: Pod> Buffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Its address, for a kernel's arguments.
    pub fn address(&self) -> u64 {
        self.start as u64
    }

    /// Its address, which the host can follow only if a CPU owns the pool.
    pub fn as_ptr(&self) -> *mut T {
        self.start.cast()
    }

    /// The pool that it came from.
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// Lets `agents` use it, besides the owner of its pool.
    pub fn allow(&self, agents: &[Agent]) -> Result<()> {
        self.allow_raw(&agents.iter().map(Agent::raw).collect::<Vec<_>>())
    }

    fn allow_raw(&self, agents: &[sys::hsa_agent_t]) -> Result<()> {
        let (api, count) = (self.pool.api(), agents.len() as u32);
        if count == 0 {
            return Ok(());
        }
        // SAFETY: the count is that of the array, and the flags are reserved.
        unsafe {
            call!(api, hsa_amd_agents_allow_access(count, agents.as_ptr(), ptr::null(), self.start))
        }
    }

    /// Sets every byte to zero.
    pub fn clear(&mut self) -> Result<()> {
        let bytes = self.len * size_of::<T>();
        let words = bytes / 4;
        // SAFETY: both parts lie in the allocation, which is aligned to a page.
        unsafe {
            if words > 0 {
                call!(self.pool.api(), hsa_amd_memory_fill(self.start, 0, words))?;
            }
            self.copy(self.start.wrapping_byte_add(4 * words), [0_u8; 4].as_ptr().cast(), bytes % 4)
        }
    }

    /// Copies `values` in, from element `offset` on.
    #[inline]
    pub fn write(&mut self, offset: usize, values: &[T]) -> Result<()> {
        let to = self.range(offset, values.len())?;
        // SAFETY: both ranges are valid, and no reference points into a buffer.
        unsafe { self.copy(to, values.as_ptr().cast(), size_of_val(values)) }
    }

    /// Copies elements out, from `offset` on.
    pub fn read(&self, offset: usize, values: &mut [T]) -> Result<()> {
        let from = self.range(offset, values.len())?;
        // SAFETY: as in `write`, and any bytes are a valid `T`.
        unsafe { self.copy(values.as_mut_ptr().cast(), from, size_of_val(values)) }
    }

    /// Copies every element out.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(self.len);
        self.read(0, &mut values).map(|()| values)
    }

    /// Copies all of `source` to the start of this buffer.
    pub fn copy_from(&mut self, source: &Self) -> Result<()> {
        // An HSA runtime treats an address that it does not know as the host's.
        let are_on_devices = !self.pool.is_on_host() && !source.pool.is_on_host();
        if are_on_devices && !ptr::eq(self.pool.api(), source.pool.api()) {
            let reason = "the buffers are on devices of two HSA runtimes; copy through the host";
            return Err(Error::Invalid(reason.into()));
        }
        let (to, bytes) = (self.range(0, source.len)?, source.len * size_of::<T>());
        let through = if self.pool.is_on_host() { source } else { &*self };
        // SAFETY: both ranges are valid, and the borrows show that the buffers differ.
        unsafe { through.copy(to, source.start, bytes) }
    }

    /// Starts to copy all of `source` to the start of this buffer once each of `after` is zero, and
    /// then subtracts one from `done`.
    ///
    /// # Safety
    /// Until then, the buffers and the signals must live, and the buffers be left alone.
    pub unsafe fn start_copy_from(
        &self,
        source: &Self,
        after: &[&Signal],
        done: &Signal,
    ) -> Result<()> {
        let (to, bytes) = (self.range(0, source.len)?, source.len * size_of::<T>());
        let after: Vec<_> = after.iter().map(|signal| signal.raw()).collect();
        let first = if after.is_empty() { ptr::null() } else { after.as_ptr() };
        // SAFETY: the ranges are valid, and the caller keeps them so.
        unsafe {
            call!(
                self.pool.api(),
                hsa_amd_memory_async_copy(
                    to,
                    self.pool.owner.raw(),
                    source.start,
                    source.pool.owner.raw(),
                    bytes,
                    after.len() as u32,
                    first,
                    done.raw(),
                )
            )
        }
    }

    #[inline]
    fn range(&self, offset: usize, count: usize) -> Result<*mut c_void> {
        match offset.checked_add(count) {
            Some(end) if end <= self.len => Ok(self.as_ptr().wrapping_add(offset).cast()),
            _ => Err(Error::Invalid(format!(
                "{count} elements at {offset} do not fit in a buffer of {}",
                self.len
            ))),
        }
    }

    /// # Safety
    /// The ranges must be valid and apart. If this buffer is on the host, both must be.
    #[inline]
    unsafe fn copy(&self, to: *mut c_void, from: *const c_void, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the ranges.
        unsafe {
            if self.pool.is_on_host() || bytes == 0 {
                ptr::copy_nonoverlapping(from.cast::<u8>(), to.cast(), bytes);
                return Ok(());
            }
            call!(self.pool.api(), hsa_memory_copy(to, from, bytes))
        }
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and whoever gave it to a device promised to wait.
        unsafe { (self.pool.api().hsa_amd_memory_pool_free)(self.start) };
    }
}
