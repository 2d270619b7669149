//! Reading the program's memory, which it may have freed or be writing, and the host's view of a device's.
//!
//! No reference is formed into either. The C library's functions are avoided too, since a sanitizer would
//! blame the program for what we read through them.
//!
//! By default, Linux is asked whether an address can be read. Simply trying the address is much faster, but is safe
//! only while the program has neither replaced our fault handler nor blocked its signals.

#![allow(unsafe_code)]

use std::arch::{asm, naked_asm};
use std::cell::Cell;
use std::ops::Range;

use offlane_os::probe::can_read;

use super::fault;
use crate::check::protocol::{PAGE, by_page};
use crate::check::x86_64::Thread;

thread_local! {
    /// Whether this thread may just try an address. `None` in a [`Probing`] that has not asked yet.
    static MAY_FAULT: Cell<Option<bool>> = const { Cell::new(Some(false)) };
}

/// While this lasts, the thread runs none of the program's code, so the fault handler need be checked only once.
pub(crate) struct Probing(());

impl Probing {
    pub(crate) fn begin() -> Self {
        MAY_FAULT.set(None);
        Self(())
    }
}

impl Drop for Probing {
    fn drop(&mut self) {
        MAY_FAULT.set(Some(false));
    }
}

/// The word at `address`, if it can be read.
pub(in crate::check) fn word(address: u64) -> Option<u64> {
    let (mut value, may_fault) = (0, MAY_FAULT.get().unwrap_or_else(fault::is_watching));
    MAY_FAULT.set(Some(may_fault));
    // SAFETY: it only reads `address`. That has just been read, or the handler turns a fault into a return.
    ((may_fault || can_read(address)) && unsafe { load(address, &mut value) }).then_some(value)
}

pub(in crate::check) fn is_readable(address: u64) -> bool {
    word(address & !7).is_some()
}

/// If `thread` has faulted in [`word`], makes that return `None`, and says so.
pub(super) fn recover(thread: &mut Thread<'_>) -> bool {
    let is_loading = thread.position() == load as *const () as u64;
    if is_loading {
        thread.jump(fail as *const () as u64);
    }
    is_loading
}

#[unsafe(naked)]
unsafe extern "C" fn load(address: u64, value: &mut u64) -> bool {
    naked_asm!("mov rax, [rdi]", "mov [rsi], rax", "mov eax, 1", "ret")
}

#[unsafe(naked)]
extern "C" fn fail() -> bool {
    naked_asm!("xor eax, eax", "ret")
}

/// Fills `bytes` from `address`. Returns whether all could be read; the others are left as they were.
pub(in crate::check) fn read(address: u64, bytes: &mut [u8]) -> bool {
    let mut is_whole = true;
    for part in by_page(address..address + bytes.len() as u64) {
        let to = &mut bytes[(part.start - address) as usize..(part.end - address) as usize];
        if is_readable(part.start) {
            // SAFETY: the page has just been read, and `to` is ours.
            unsafe { copy(part.start, to.as_mut_ptr().expose_provenance() as u64, to.len()) };
        } else {
            is_whole = false;
        }
    }
    is_whole
}

/// Whether the memory at `address`, within one page, can be read and is not `bytes`.
pub(in crate::check) fn differs(address: u64, bytes: &[u8]) -> bool {
    const LINE: usize = 64;
    if !is_readable(address) {
        return false;
    }
    let (lines, mut rest) = (bytes.len() / LINE * LINE, [0; LINE]);
    let mut equal = 0xffff_u32;
    if lines > 0 {
        // SAFETY: it reads `lines` bytes of each side, and the page has just been read.
        unsafe {
            asm!(
                "pcmpeqb xmm0, xmm0",
                "2:",
                ".irp at, 0, 16, 32, 48",
                "movdqu xmm1, [{theirs} + {index} + \\at]",
                "movdqu xmm2, [{ours} + {index} + \\at]",
                "pcmpeqb xmm1, xmm2",
                "pand xmm0, xmm1",
                ".endr",
                "add {index}, 64",
                "cmp {index}, {lines}",
                "jb 2b",
                "pmovmskb {equal:e}, xmm0",
                theirs = in(reg) address,
                ours = in(reg) bytes.as_ptr(),
                lines = in(reg) lines,
                index = inout(reg) 0_usize => _,
                equal = out(reg) equal,
                out("xmm0") _,
                out("xmm1") _,
                out("xmm2") _,
                options(nostack, readonly),
            );
        }
    }
    let rest = &mut rest[..bytes.len() - lines];
    equal != 0xffff || read(address + lines as u64, rest) && *rest != bytes[lines..]
}

/// Part of the host's view of a device's memory.
#[derive(Clone, Copy, Debug)]
pub(in crate::check) struct View {
    /// From a device address to the host's.
    distance: u64,
}

impl View {
    /// The view in which the device's `address` is at `pointer`.
    pub(in crate::check) fn new(address: u64, pointer: *mut u8) -> Self {
        Self { distance: (pointer.expose_provenance() as u64).wrapping_sub(address) }
    }

    /// Where the host sees the device's `address`.
    pub(in crate::check) fn of(self, address: u64) -> u64 {
        address.wrapping_add(self.distance)
    }

    /// Fills `bytes` from the device's `address`. They must be in the view, so nothing need be asked.
    pub(in crate::check) fn read(self, address: u64, bytes: &mut [u8]) {
        // SAFETY: the view is mapped as long as its device is known, and `bytes` are ours.
        unsafe {
            copy(self.of(address), bytes.as_mut_ptr().expose_provenance() as u64, bytes.len())
        };
    }

    /// Fills `bytes`, which must be in the view, as if all memory repeated `pattern`.
    pub(in crate::check) fn fill(self, bytes: &Range<u64>, pattern: [u8; 4]) {
        let pattern = u32::from_le_bytes(pattern).rotate_right(8 * (bytes.start % 4) as u32);
        let (start, size) = (self.of(bytes.start), (bytes.end - bytes.start) as usize);
        // SAFETY: the view is mapped as long as its device is known, and no Rust object lives in it.
        unsafe {
            asm!(
                "rep stosd",
                inout("rdi") start => _,
                inout("rcx") size / 4 => _,
                in("eax") pattern,
                options(nostack, preserves_flags),
            );
            let rest = (&raw const pattern).expose_provenance() as u64;
            copy(rest, start + (size / 4 * 4) as u64, size % 4);
        }
    }

    /// Gives the memory of `pages` back to the system.
    pub(in crate::check) fn discard(self, pages: &Range<u64>) {
        let start = std::ptr::with_exposed_provenance_mut(self.of(pages.start) as usize);
        debug_assert_eq!(pages.start % PAGE, 0);
        // SAFETY: as in `fill`. A failure only keeps the memory.
        unsafe { libc::madvise(start, (pages.end - pages.start) as usize, libc::MADV_REMOVE) };
    }
}

/// # Safety
/// `from` must be readable and `to` writable, for `size` bytes.
unsafe fn copy(from: u64, to: u64, size: usize) {
    // SAFETY: passed on to the caller.
    unsafe {
        asm!(
            "rep movsb",
            inout("rsi") from => _,
            inout("rdi") to => _,
            inout("rcx") size => _,
            options(nostack, preserves_flags),
        );
    }
}
