//! What Rust normally gets from the C library and from `std`, for the build that has neither.

#![allow(unsafe_code)]

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::c_int;
use core::ptr::null_mut;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::process::{Process, Strings};
use crate::system;

const MMAP: usize = 9;
const MUNMAP: usize = 11;
const PROT_READ_WRITE: usize = 3;
const MAP_PRIVATE_ANONYMOUS: usize = 0x22;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, Strings, Strings) = Process::initialise;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    system::write(2, b"offlane: the audit library has failed\n");
    // SAFETY: it ends the process.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}

/// The arena is large enough for a process that loads no runtime. Its freed blocks are not reused.
const ARENA_SIZE: usize = 16 << 10;
static mut ARENA: [u8; ARENA_SIZE] = [0; ARENA_SIZE];

/// Allocates from the arena until that is full, and then maps each block separately.
struct Allocator {
    used: AtomicUsize,
}

#[global_allocator]
static ALLOCATOR: Allocator = Allocator { used: AtomicUsize::new(0) };

// SAFETY: each part of the arena is claimed once, and nothing here is aligned to more than a page.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (arena, room) = ((&raw mut ARENA).cast::<u8>(), layout.size() + layout.align());
        let claim = |used| Some(used + room).filter(|&end| end <= ARENA_SIZE);
        if let Ok(start) = self.used.fetch_update(Relaxed, Relaxed, claim) {
            return arena.map_addr(|arena| (arena + start).next_multiple_of(layout.align()));
        }
        let arguments = [0, layout.size(), PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, usize::MAX];
        // SAFETY: the kernel chooses addresses that are free.
        unsafe { system::call(MMAP, arguments) }.map_or(null_mut(), |it| it as *mut u8)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if block.addr().wrapping_sub((&raw const ARENA).addr()) >= ARENA_SIZE {
            // SAFETY: the block is a mapping of ours that is no longer used.
            unsafe { system::call(MUNMAP, [block.addr(), layout.size()]) };
        }
    }
}

core::arch::global_asm!(
    ".text",
    ".globl memcpy, memmove, memset, memcmp, bcmp, strlen, rust_eh_personality, _Unwind_Resume",
    "memmove:",
    "    cmp rdi, rsi",
    "    jbe memcpy",
    "    mov rax, rdi",
    "    mov rcx, rdx",
    "    lea rdi, [rdi + rdx - 1]",
    "    lea rsi, [rsi + rdx - 1]",
    "    std",
    "    rep movsb",
    "    cld",
    "    ret",
    "memcpy:",
    "    mov rax, rdi",
    "    mov rcx, rdx",
    "    rep movsb",
    "    ret",
    "memset:",
    "    mov r8, rdi",
    "    mov eax, esi",
    "    mov rcx, rdx",
    "    rep stosb",
    "    mov rax, r8",
    "    ret",
    "memcmp:",
    "bcmp:",
    "    xor eax, eax",
    "    xor ecx, ecx",
    "2:  cmp rcx, rdx",
    "    je 3f",
    "    movzx eax, byte ptr [rdi + rcx]",
    "    movzx r8d, byte ptr [rsi + rcx]",
    "    inc rcx",
    "    sub eax, r8d",
    "    jz 2b",
    "3:  ret",
    "strlen:",
    "    mov rax, -1",
    "4:  inc rax",
    "    cmp byte ptr [rdi + rax], 0",
    "    jne 4b",
    "    ret",
    // `alloc` names these two, and nothing unwinds.
    "rust_eh_personality:",
    "_Unwind_Resume:",
    "    ud2",
);
