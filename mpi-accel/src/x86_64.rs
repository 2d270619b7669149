//! The code that is specific to x86-64: a clock that is cheap enough to read in every call, and the
//! instruction for a system call.

#![allow(unsafe_code)]

/// A reading of the CPU's time-stamp counter. Its rate is only roughly known, so it is used only to
/// tune speed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ticks(pub(crate) u64);

/// About a microsecond, in ticks.
pub(crate) const MICROSECOND: u64 = 3000;

impl Ticks {
    #[inline]
    pub(crate) fn now() -> Self {
        // SAFETY: every x86-64 CPU has the instruction.
        Self(unsafe { std::arch::x86_64::_rdtsc() })
    }

    /// The ticks from `earlier` to this. A clock that went backwards makes it a long time.
    #[inline]
    pub(crate) fn since(self, earlier: Self) -> u64 {
        self.0.wrapping_sub(earlier.0)
    }
}

/// Makes the system call that `libc` names, with up to six arguments. The C library's `syscall` is
/// among the functions that the preloaded library replaces.
macro_rules! syscall {
    ($name:ident $(, $argument:expr)*) => {
        $crate::x86_64::enter_kernel(libc::$name, [$($argument as usize),*])
    };
}
pub(crate) use syscall;

/// # Safety
/// The arguments are as the system call needs them.
#[inline]
pub(crate) unsafe fn enter_kernel<const COUNT: usize>(
    number: libc::c_long,
    arguments: [usize; COUNT],
) -> rustix::io::Result<usize> {
    let word = |index| arguments.get(index).copied().unwrap_or(0_usize);
    let result: isize;
    // SAFETY: the caller's promise. The kernel changes only the registers that are named.
    unsafe {
        std::arch::asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") word(0), in("rsi") word(1), in("rdx") word(2),
            in("r10") word(3), in("r8") word(4), in("r9") word(5),
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    usize::try_from(result).map_err(|_| rustix::io::Errno::from_raw_os_error(-result as i32))
}
