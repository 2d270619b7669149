//! Mapping a file at a chosen address, without ever replacing another mapping.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ptr::with_exposed_provenance_mut;

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};

/// A shared mapping of a whole file, known only by its address.
#[derive(Debug)]
pub(crate) struct Fixed {
    address: usize,
    size: usize,
}

impl Fixed {
    /// Maps `file` at `hint` if that is free, and otherwise wherever there is room.
    pub(crate) fn near(file: &File, hint: u64) -> io::Result<Self> {
        let (hint, size) = (with_exposed_provenance_mut(hint as usize), file.metadata()?.len());
        let (size, access) = (size as usize, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: without `MAP_FIXED` the mapping replaces nothing, and the advice changes no bytes.
        let start = unsafe {
            let start = mmap(hint, size, access, MapFlags::SHARED, file, 0)?;
            let _ = madvise(start, size, Advice::LinuxDontDump);
            start
        };
        Ok(Self { address: start.expose_provenance(), size })
    }

    /// Maps `file` at `address` or not at all.
    pub(crate) fn at(file: &File, address: u64) -> io::Result<Self> {
        let mapping = Self::near(file, address)?;
        if mapping.address() == address {
            Ok(mapping)
        } else {
            Err(io::ErrorKind::AddrInUse.into())
        }
    }

    pub(crate) fn address(&self) -> u64 {
        self.address as u64
    }
}

impl Drop for Fixed {
    fn drop(&mut self) {
        // SAFETY: this is the whole of our own mapping, to which only raw pointers were given out.
        let _ = unsafe { munmap(with_exposed_provenance_mut(self.address), self.size) };
    }
}

#[test]
fn an_address_in_use_is_refused() {
    let (memory, file) = offlane_channel::SharedMemory::create("test", 1).unwrap();
    assert_eq!(Fixed::at(&file, memory.address()).unwrap_err().kind(), io::ErrorKind::AddrInUse);
}
