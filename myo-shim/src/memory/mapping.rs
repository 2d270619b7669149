//! Reserving the heap's address range, mapping the heap there, and viewing it as typed parts.
//!
//! A reservation never replaces another mapping, and the heap's file replaces only our own
//! reservation. Once mapped, the heap stays for the life of the process, so references into it are
//! `'static`.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::AtomicU64;
use std::{io, slice};

use offlane_report::Size;
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};

use super::{CHUNK, Header, Local, Plan, VERSION};
use crate::allocator::Chunk;
use crate::{Error, Result};

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

fn at(address: usize) -> *mut c_void {
    with_exposed_provenance_mut(address)
}

/// A plan's address range, reserved but with no memory behind it.
pub(crate) struct Reservation(Plan);

impl Reservation {
    pub(crate) fn new(plan: Plan) -> Result<Self> {
        plan.check_version()?;
        let length = plan.end() - plan.base;
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED_NOREPLACE;
        // SAFETY: this replaces nothing. Valgrind takes the flag as a hint, and what it maps
        // elsewhere is ours to unmap.
        let obstacle = unsafe {
            match mm::mmap_anonymous(at(plan.base), length, ProtFlags::empty(), flags) {
                Ok(start) if start.expose_provenance() == plan.base => return Ok(Self(plan)),
                Ok(elsewhere) => {
                    mm::munmap(elsewhere, length).err().unwrap_or(rustix::io::Errno::EXIST)
                }
                Err(error) => error,
            }
        };
        Err(Error::Mapping(format!(
            "{} at {:#x} are not free in this device ({obstacle}); start it before the heap is \
             opened, or lower OFFLANE_MYO_HEAP",
            Size(length as u64),
            plan.base
        )))
    }

    /// Puts the heap's `file` in the range, for good.
    pub(crate) fn fill(self, file: BorrowedFd<'_>) -> Result<Map> {
        let plan = self.0;
        let map = || -> io::Result<()> {
            let (private, shared) = (MapFlags::PRIVATE, MapFlags::SHARED | MapFlags::NORESERVE);
            let (header, size) = (at(plan.header()), plan.file_size());
            // SAFETY: all of this is inside our reservation, to which nothing refers yet.
            unsafe {
                let length = plan.header() - plan.base;
                mm::mmap_anonymous(at(plan.base), length, READ_WRITE, private | MapFlags::FIXED)?;
                mm::madvise(at(plan.base), CHUNK, Advice::LinuxWipeOnFork)?;
                mm::mmap(header, size, READ_WRITE, shared | MapFlags::FIXED, file, 0)?;
                // Dumping a sparse mapping would fill it in.
                Ok(mm::madvise(header, size, Advice::LinuxDontDump)?)
            }
        };
        map().map_err(|error| Error::Mapping(error.to_string()))?;
        std::mem::forget(self);
        // SAFETY: it has just been mapped.
        let map = unsafe { Map::of(plan) }?;
        if plan.protected {
            map.set_accessible(0..plan.chunks, false);
        }
        Ok(map)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and nothing refers to it.
        let _ = unsafe { mm::munmap(at(self.0.base), self.0.end() - self.0.base) };
    }
}

impl Plan {
    fn check_version(&self) -> Result<()> {
        let mismatch = "the host and the device have different versions of Offlane; rebuild one";
        if self.version == VERSION { Ok(()) } else { Err(Error::Mapping(mismatch.into())) }
    }
}

/// The parts of a mapped heap.
pub(crate) struct Map {
    pub(crate) plan: Plan,
    pub(crate) local: &'static Local,
    pub(crate) header: &'static Header,
    /// One bit for each chunk that is in use.
    pub(crate) bitmap: &'static [AtomicU64],
    pub(crate) chunks: &'static [Chunk],
    /// The address of the first chunk.
    pub(crate) data: usize,
}

impl Map {
    /// # Safety
    /// A reservation for `plan` has been filled in this process, perhaps by another module.
    pub(crate) unsafe fn of(plan: Plan) -> Result<Self> {
        plan.check_version()?;
        // SAFETY: each part is mapped for good and starts on a chunk, and all are made of atomics.
        Ok(unsafe {
            Self {
                plan,
                local: &*at(plan.base).cast(),
                header: &*at(plan.header()).cast(),
                bitmap: slice::from_raw_parts(at(plan.bitmap()).cast(), plan.bitmap_words()),
                chunks: slice::from_raw_parts(at(plan.chunk_table()).cast(), plan.chunks),
                data: plan.data(),
            }
        })
    }

    /// The addresses of the private and the shared C area.
    pub(crate) fn c_areas(&self) -> (usize, usize) {
        (self.plan.private_c_area(), self.plan.shared_c_area())
    }

    #[inline]
    pub(crate) fn address_of(&self, chunk: usize) -> usize {
        self.data + chunk * CHUNK
    }

    /// The index of the chunk that holds `address`.
    #[inline]
    pub(crate) fn chunk_of(&self, address: usize) -> Option<usize> {
        Some(address.wrapping_sub(self.data) / CHUNK).filter(|&chunk| chunk < self.chunks.len())
    }

    /// Gives the memory of `chunks`, which hold no block, back to the system in every process.
    pub(crate) fn discard(&self, chunks: Range<usize>) {
        let start = at(self.address_of(chunks.start));
        // SAFETY: the pages stay mapped and read as zeros, and nothing refers to them.
        let _ = unsafe { mm::madvise(start, chunks.len() * CHUNK, Advice::LinuxRemove) };
    }

    /// Allows or forbids this process's accesses to `chunks`. It is async-signal-safe.
    pub(crate) fn set_accessible(&self, chunks: Range<usize>, accessible: bool) {
        let rights = MprotectFlags::READ | MprotectFlags::WRITE;
        let rights = if accessible { rights } else { MprotectFlags::empty() };
        // SAFETY: no bytes change, and a forbidden access ends the process.
        let _ = unsafe {
            mm::mprotect(at(self.address_of(chunks.start)), chunks.len() * CHUNK, rights)
        };
    }
}
