//! Asks Linux whether an address of this process can be read, which never faults.

#![allow(unsafe_code)]

use std::arch::asm;

/// Whether the eight bytes at `address` can be read. The answer for a null address is false.
///
/// This calls no function of the C library, so it is safe in a signal handler and unseen by sanitizers.
pub fn can_read(address: u64) -> bool {
    let result: i64;
    // SAFETY: `rt_sigprocmask` reads the word that it is given, and then refuses the unknown command
    // -1, so the call changes nothing.
    unsafe {
        asm!(
            "syscall",
            inout("rax") libc::SYS_rt_sigprocmask => result,
            in("rdi") -1_i64,
            in("rsi") address,
            in("rdx") 0_u64,
            in("r10") size_of::<u64>(),
            out("rcx") _,
            out("r11") _,
            options(nostack, readonly),
        );
    }
    result == -i64::from(libc::EINVAL)
}
