//! Memory that two processes map.
//!
//! Invariants:
//! - The file is sealed against resizing, so no access inside the mapping raises SIGBUS.
//! - The only references into the mapping are to atomics. Bytes are copied through raw pointers.
//! - An inaccessible page follows the mapping, so running off its end faults at once.
//!
//! A named file or a device lacks the first of these: see [`SharedMemory::map_unsealed`].

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::mm::{Advice, MapFlags, MprotectFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use crate::{Doorbell, PAGE};

/// A type that may be referred to while a peer overwrites it.
///
/// # Safety
/// Every field is an atomic integer, or a type with this trait, and the alignment is at most a page.
pub unsafe trait Atomics: Sync {}

// SAFETY: an atomic integer.
unsafe impl Atomics for AtomicU64 {}
// SAFETY: nothing but its elements.
unsafe impl<T: Atomics, const N: usize> Atomics for [T; N] {}
// SAFETY: two `AtomicU32`.
unsafe impl Atomics for Doorbell {}

/// Creates an empty file with no path. `name` shows in `/proc/PID/maps`.
pub fn memory_file(name: &str) -> io::Result<File> {
    Ok(rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?.into())
}

/// Refuses a file size that `ulimit -f` forbids. The kernel's own refusal is a fatal SIGXFSZ.
pub fn check_file_size(size: u64) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if size > limit => Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("{size} bytes exceed the file size limit of {limit}; raise `ulimit -f`"),
        )),
        _ => Ok(()),
    }
}

/// One process's mapping of shared memory. It starts as zeros and is left out of core dumps.
#[derive(Debug)]
pub struct SharedMemory {
    start: *mut u8,
    size: usize,
}

// SAFETY: the pointer is to a mapping that this owns, whose bytes any thread or process may change.
unsafe impl Send for SharedMemory {}
// SAFETY: as above.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    /// Creates at least `size` bytes, and the file that lets a peer [`map`](Self::map) them.
    pub fn create(name: &str, size: usize) -> io::Result<(Self, File)> {
        Self::create_near(name, size, 0)
    }

    /// Like [`create`](Self::create), at the address `hint` if that is free.
    pub fn create_near(name: &str, size: usize, hint: usize) -> io::Result<(Self, File)> {
        let size = size.max(1).checked_next_multiple_of(PAGE).ok_or(io::ErrorKind::OutOfMemory)?;
        check_file_size(size as u64)?;
        let file = memory_file(name)?;
        file.set_len(size as u64)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((Self::map_near(&file, hint)?, file))
    }

    /// Maps a file that [`create`](Self::create) made.
    pub fn map(file: &File) -> io::Result<Self> {
        Self::map_near(file, 0)
    }

    fn map_near(file: &File, hint: usize) -> io::Result<Self> {
        let sealed = rustix::fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        let size = file.metadata()?.len() as usize;
        if !sealed || !size.is_multiple_of(PAGE) {
            return Err(io::Error::other(
                "shared memory must be whole pages, sealed against shrinking",
            ));
        }
        let (hint, access) =
            (std::ptr::without_provenance_mut(hint), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: without `MAP_FIXED` the mapping replaces nothing.
        let start =
            unsafe { rustix::mm::mmap(hint, size + PAGE, access, MapFlags::SHARED, file, 0) }?;
        let memory = Self { start: start.cast(), size };
        // SAFETY: the advice changes no bytes. The last page is ours, and nothing refers to it.
        unsafe {
            // Dumping a sparse mapping fills it in, which delays a crash report by seconds.
            rustix::mm::madvise(start, size + PAGE, Advice::LinuxDontDump)?;
            rustix::mm::mprotect(start.byte_add(size), PAGE, MprotectFlags::empty())?;
        }
        Ok(memory)
    }

    /// Maps the first `size` bytes, rounded down to pages, of a named file or a device.
    ///
    /// An access raises SIGBUS if the file has shrunk, or if the page is a hole that cannot be filled.
    pub fn map_unsealed(file: &File, size: usize) -> io::Result<Self> {
        let (size, anywhere) = (size - size % PAGE, std::ptr::null_mut());
        // SAFETY: the first mapping replaces nothing, and the second only most of the first, which
        // nothing refers to. A device refuses a mapping that includes the page after its end.
        unsafe {
            let (none, access) = (ProtFlags::empty(), ProtFlags::READ | ProtFlags::WRITE);
            let start = rustix::mm::mmap_anonymous(anywhere, size + PAGE, none, MapFlags::PRIVATE)?;
            let memory = Self { start: start.cast(), size };
            rustix::mm::mmap(start, size, access, MapFlags::SHARED | MapFlags::FIXED, file, 0)?;
            rustix::mm::madvise(start, size, Advice::LinuxDontDump)?;
            Ok(memory)
        }
    }

    /// The size in bytes: a whole number of pages.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The address of the first byte in this process.
    pub fn address(&self) -> u64 {
        self.start.expose_provenance() as u64
    }

    /// A pointer to `length` bytes at `offset`.
    ///
    /// # Panics
    /// If they are not inside the mapping. So do the methods below: offsets come from the caller's
    /// own bookkeeping, never from the peer.
    #[inline]
    pub fn pointer(&self, offset: usize, length: usize) -> *mut u8 {
        assert!(offset <= self.size && length <= self.size - offset, "outside shared memory");
        self.start.wrapping_add(offset)
    }

    /// The atomics at `offset`, which must be aligned for them.
    #[inline]
    pub fn get<T: Atomics>(&self, offset: usize) -> &T {
        assert!(offset.is_multiple_of(align_of::<T>()), "misaligned in shared memory");
        // SAFETY: in bounds and aligned, since the mapping starts on a page. Any bytes are a valid
        // `T`, and may change under a shared reference to it.
        unsafe { &*self.pointer(offset, size_of::<T>()).cast() }
    }

    /// Copies `bytes` in at `offset`.
    #[inline]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: in bounds, and no reference to plain bytes of the mapping exists to be upset.
        unsafe { bytes.as_ptr().copy_to(self.pointer(offset, bytes.len()), bytes.len()) }
    }

    /// Copies the bytes at `offset` out. If the peer writes meanwhile, they are a mix of old and new.
    #[inline]
    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        // SAFETY: in bounds, and whatever is read is a valid `u8`.
        unsafe { bytes.as_mut_ptr().copy_from(self.pointer(offset, bytes.len()), bytes.len()) }
    }

    /// Zeroes `length` bytes at `offset`.
    pub fn zero(&self, offset: usize, length: usize) {
        // SAFETY: as for `write`.
        unsafe { self.pointer(offset, length).write_bytes(0, length) }
    }

    /// Backs a range with pages in one step, which is cheaper than a fault for each.
    pub fn populate(&self, offset: usize, length: usize) {
        let skew = offset % PAGE;
        let start = self.pointer(offset - skew, length + skew).cast();
        // SAFETY: no byte changes. Kernels before 5.14 refuse, and then the faults do the same work.
        let _ = unsafe { rustix::mm::madvise(start, length + skew, Advice::LinuxPopulateWrite) };
    }

    /// Gives every page back to the system now, whether or not the peer still maps it.
    pub fn discard(&self) {
        self.discard_pages(0, self.size);
    }

    /// Like [`discard`](Self::discard), for the whole pages at `offset`.
    pub fn discard_pages(&self, offset: usize, length: usize) {
        let start = self.pointer(offset, length).cast();
        // SAFETY: the mapping stays valid, and reads as zeros: as if the peer had written them.
        let _ = unsafe { rustix::mm::madvise(start, length, Advice::LinuxRemove) };
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: this is the whole of our own mapping, and references into it borrow `self`.
        let _ = unsafe { rustix::mm::munmap(self.start.cast(), self.size + PAGE) };
    }
}

/// A run of words in [`SharedMemory`] that keeps it mapped: memory for a ring.
#[derive(Debug)]
pub struct SharedWords {
    words: NonNull<[AtomicU64]>,
    _memory: Arc<SharedMemory>,
}

// SAFETY: acts as a `&[AtomicU64]` beside an `Arc` of a `Send + Sync` value.
unsafe impl Send for SharedWords {}
// SAFETY: as above.
unsafe impl Sync for SharedWords {}

impl SharedWords {
    /// The words in the byte range `bytes`, if that is aligned and inside `memory`.
    pub fn new(memory: Arc<SharedMemory>, bytes: Range<usize>) -> Option<Self> {
        let word = size_of::<AtomicU64>();
        if bytes.is_empty() || bytes.end > memory.size() || !bytes.start.is_multiple_of(word) {
            return None;
        }
        let first = NonNull::new(memory.pointer(bytes.start, bytes.len()))?.cast();
        Some(Self {
            words: NonNull::slice_from_raw_parts(first, bytes.len() / word),
            _memory: memory,
        })
    }
}

impl AsRef<[AtomicU64]> for SharedWords {
    #[inline]
    fn as_ref(&self) -> &[AtomicU64] {
        // SAFETY: `new` checked bounds and alignment, and `_memory` keeps the words mapped.
        unsafe { self.words.as_ref() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_mappings_see_the_same_bytes_and_neither_can_shrink_them() {
        let (first, file) = SharedMemory::create("test", 100).unwrap();
        let second = SharedMemory::map(&file).unwrap();
        first.write(PAGE - 3, b"end");
        let mut bytes = [0; 3];
        second.read(PAGE - 3, &mut bytes);
        assert_eq!(&bytes, b"end");
        assert!(file.set_len(0).is_err());
    }

    #[test]
    fn a_file_that_could_shrink_is_refused() {
        let file = memory_file("test").unwrap();
        file.set_len(PAGE as u64).unwrap();
        assert!(SharedMemory::map(&file).unwrap_err().to_string().contains("sealed"));
    }
}
