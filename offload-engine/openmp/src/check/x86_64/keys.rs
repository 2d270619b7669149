//! Memory protection keys, which deny one thread access to pages that all other threads can still use.
//!
//! A page carries a key, and each thread's PKRU register says what that thread may do with each key.
//! Changing the register takes no system call. A new thread inherits it, a signal handler starts with
//! every key denied, and the return from a handler restores the value in the signal's context.

#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::__cpuid_count;
use std::sync::OnceLock;

use super::Thread;

/// The number of PKRU among the parts of the state that `xsave` stores.
const PKRU_PART: u32 = 9;

/// The offset in that state of the bits that say which parts are stored.
const STORED_PARTS: usize = 512;

/// `SEGV_PKUERR`: a protection key has denied the access.
const DENIED_BY_KEY: i32 = 4;

/// The offset of `si_pkey` in a `siginfo_t`.
const KEY_IN_INFO: usize = 32;

static KEYS: OnceLock<Keys> = OnceLock::new();

/// Which accesses to a page fault, in a thread that has called [`Keys::deny`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::check) enum Trap {
    Writes,
    All,
}

/// The checker's two keys, one for each kind of [`Trap`].
pub(in crate::check) struct Keys {
    numbers: [u32; 2],
    /// Where a signal's context has PKRU.
    offset: usize,
}

impl Keys {
    /// Allocates the keys, unless the machine has none. Only this thread, and the threads that it starts
    /// from now on, have access to them.
    pub(in crate::check) fn allocate() -> Option<&'static Self> {
        // SAFETY: the call takes no pointer, and changes only this thread's access to an unused key.
        let allocate = || u32::try_from(unsafe { libc::syscall(libc::SYS_pkey_alloc, 0, 0) }).ok();
        let numbers = [allocate()?, allocate()?];
        let offset = __cpuid_count(0xd, PKRU_PART).ebx as usize;
        Some(KEYS.get_or_init(|| Self { numbers, offset }))
    }

    #[inline]
    pub(in crate::check) fn get() -> Option<&'static Self> {
        KEYS.get()
    }

    pub(in crate::check) fn number(&self, trap: Trap) -> u32 {
        self.numbers[trap as usize]
    }

    /// Whether one of these keys has caused the `SIGSEGV` that `info` describes.
    pub(in crate::check) fn have_caused(&self, info: &libc::siginfo_t) -> bool {
        // SAFETY: the offset lies within the structure, and any bits are a valid number.
        let key = unsafe { std::ptr::from_ref(info).byte_add(KEY_IN_INFO).cast::<u32>().read() };
        (info.si_signo, info.si_code) == (libc::SIGSEGV, DENIED_BY_KEY)
            && self.numbers.contains(&key)
    }

    /// Gives this thread access to the pages that have these keys.
    #[inline]
    pub(in crate::check) fn allow(&self) {
        self.write(self.allowing(self.read()));
    }

    /// Makes this thread fault on those pages.
    #[inline]
    pub(in crate::check) fn deny(&self) {
        self.write(self.denying(self.read()));
    }

    /// Gives an interrupted thread access for when it resumes. Returns the value of PKRU that denies it again.
    pub(in crate::check) fn allow_in(&self, thread: &mut Thread<'_>) -> u32 {
        let state = thread.0.uc_mcontext.fpregs;
        // SAFETY: where there are keys, Linux stores the whole `xsave` state in a signal's context. A part
        // that is marked as not stored is zero.
        unsafe {
            let (parts, register) = (
                state.byte_add(STORED_PARTS).cast::<u64>(),
                state.byte_add(self.offset).cast::<u32>(),
            );
            let value = if *parts >> PKRU_PART & 1 == 0 { 0 } else { *register };
            *parts |= 1 << PKRU_PART;
            *register = self.allowing(value);
            self.denying(value)
        }
    }

    /// PKRU has two bits for each key. The lower one denies all access, and the higher one denies writes.
    #[inline]
    fn allowing(&self, value: u32) -> u32 {
        value & !(3 << (2 * self.numbers[0]) | 3 << (2 * self.numbers[1]))
    }

    #[inline]
    fn denying(&self, value: u32) -> u32 {
        self.allowing(value)
            | 2 << (2 * self.number(Trap::Writes))
            | 1 << (2 * self.number(Trap::All))
    }

    #[inline]
    fn read(&self) -> u32 {
        let value;
        // SAFETY: keys have been allocated, so the CPU has the instruction.
        unsafe {
            asm!("rdpkru", out("eax") value, in("ecx") 0, out("edx") _, options(nostack, nomem))
        };
        value
    }

    #[inline]
    fn write(&self, value: u32) {
        // SAFETY: as above. The monitor's handler completes any access that is denied from now on.
        unsafe { asm!("wrpkru", in("eax") value, in("ecx") 0, in("edx") 0, options(nostack)) };
    }
}
