//! Which system calls take pointers, and a seccomp filter that traps those whose pointers are in watched pages.
//!
//! A filter lasts for good and is inherited by the programs that a kernel starts. None of those has the
//! device's addresses, so none is ever trapped.

use std::io;
use std::ops::Range;

use libc::{
    BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_LDX, BPF_MISC,
    BPF_RET, BPF_TXA, SECCOMP_RET_ALLOW, SECCOMP_RET_TRAP, sock_filter,
};

/// What a system call does with the memory that its arguments point to.
#[derive(Clone, Copy, Debug)]
pub(in crate::check) struct Usage {
    /// A bit for each argument that is a pointer.
    pub(in crate::check) pointers: u8,
    pub(in crate::check) data: Option<Data>,
}

/// The bytes that a call moves, and counts in its result.
#[derive(Clone, Copy, Debug)]
pub(in crate::check) struct Data {
    pub(in crate::check) shape: Shape,
    pub(in crate::check) writes: bool,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::check) enum Shape {
    /// This argument points to them.
    Buffer(usize),
    /// The second argument points to an array of `iovec`, and the third counts those.
    Vectors,
    /// The second argument points to a `msghdr`.
    Message,
}

macro_rules! calls {
    ($($($call:ident)* => [$($pointer:literal),*] $($shape:expr, $writes:literal)?;)*) => {
        const CALLS: &[(&[i64], Usage)] = &[$((&[$(libc::$call),*], Usage {
            pointers: 0 $(| 1 << $pointer)*,
            data: [$(Some(Data { shape: $shape, writes: $writes }),)? None][0],
        })),*];
    };
}

calls! {
    SYS_read SYS_pread64 SYS_getdents64 => [1] Shape::Buffer(1), true;
    SYS_write SYS_pwrite64 => [1] Shape::Buffer(1), false;
    SYS_getrandom SYS_getcwd => [0] Shape::Buffer(0), true;
    SYS_recvfrom => [1, 4, 5] Shape::Buffer(1), true;
    SYS_sendto => [1, 4] Shape::Buffer(1), false;
    SYS_readlink => [0, 1] Shape::Buffer(1), true;
    SYS_readlinkat => [1, 2] Shape::Buffer(2), true;
    SYS_sched_getaffinity => [2] Shape::Buffer(2), true;
    SYS_readv SYS_preadv SYS_preadv2 => [1] Shape::Vectors, true;
    SYS_writev SYS_pwritev SYS_pwritev2 => [1] Shape::Vectors, false;
    SYS_recvmsg => [1] Shape::Message, true;
    SYS_sendmsg => [1] Shape::Message, false;
    SYS_open SYS_creat SYS_access SYS_mkdir SYS_rmdir SYS_unlink SYS_chdir SYS_chmod SYS_chown SYS_lchown
        SYS_truncate SYS_mknod SYS_memfd_create SYS_pipe SYS_pipe2 SYS_uname SYS_times SYS_sysinfo SYS_time
        SYS_poll => [0];
    SYS_openat SYS_fstat SYS_fstatfs SYS_faccessat SYS_faccessat2 SYS_mkdirat SYS_mknodat SYS_unlinkat
        SYS_fchmodat SYS_fchownat SYS_getrusage SYS_getrlimit SYS_clock_gettime SYS_clock_getres SYS_connect
        SYS_bind SYS_epoll_wait SYS_epoll_pwait => [1];
    SYS_ioctl SYS_fcntl SYS_sched_setaffinity SYS_sendfile => [2];
    SYS_socketpair SYS_setsockopt SYS_epoll_ctl => [3];
    SYS_stat SYS_lstat SYS_statfs SYS_rename SYS_link SYS_symlink SYS_gettimeofday SYS_nanosleep
        SYS_getcpu => [0, 1];
    SYS_symlinkat SYS_ppoll => [0, 2];
    SYS_newfstatat SYS_utimensat SYS_accept SYS_accept4 SYS_getsockname SYS_getpeername => [1, 2];
    SYS_renameat SYS_renameat2 SYS_linkat SYS_wait4 SYS_copy_file_range => [1, 3];
    SYS_statx => [1, 4];
    SYS_clock_nanosleep SYS_prlimit64 => [2, 3];
    SYS_getsockopt => [3, 4];
    SYS_futex => [0, 3, 4];
    SYS_select SYS_pselect6 => [1, 2, 3, 4];
}

/// The offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const POSITION: u32 = 8;
const ARGUMENTS: u32 = 16;

const X86_64: u32 = 0xc000_003e;

/// Marks a call whose pointers lie inside a structure, where a filter cannot see them. Every such call that the C
/// library makes is trapped.
const INDIRECT: u32 = 1 << 6;

/// All of the C library's code is this near to any of its functions.
const LIBRARY_REACH: u64 = 4 << 20;

pub(in crate::check) fn usage(call: i64) -> Option<Usage> {
    CALLS.iter().find(|(calls, _)| calls.contains(&call)).map(|&(_, usage)| usage)
}

/// Makes a system call that no filter traps. The result is as the system gives it.
///
/// # Safety
/// The call must be sound with these arguments.
#[unsafe(naked)]
pub(in crate::check) unsafe extern "C" fn call(number: i64, arguments: &[u64; 6]) -> i64 {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "mov rax, rdi",
        "mov rdi, [rsi]",
        "mov rdx, [rsi + 16]",
        "mov r10, [rsi + 24]",
        "mov r8, [rsi + 32]",
        "mov r9, [rsi + 40]",
        "mov rsi, [rsi + 8]",
        "syscall",
        "ret",
        ".cfi_endproc",
    )
}

/// The size of [`call`]'s code.
const CALL_BYTES: u64 = 29;

fn jump(code: u32, k: u32, jt: usize, jf: usize) -> sock_filter {
    sock_filter { code: (BPF_JMP | code) as u16, jt: jt as u8, jf: jf as u8, k }
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_ABS, offset)
}

/// Ends with `verdict` if the word at `offset` is in `range`, and otherwise goes on. BPF compares halves.
fn if_within(offset: u32, range: &Range<u64>, verdict: u32) -> [sock_filter; 11] {
    let [(start_high, start_low), (end_high, end_low)] =
        [range.start, range.end].map(|it| ((it >> 32) as u32, it as u32));
    [
        load(offset + 4),
        jump(BPF_JGT, start_high, 3, 0),
        jump(BPF_JEQ, start_high, 0, 8),
        load(offset),
        jump(BPF_JGE, start_low, 0, 6),
        load(offset + 4),
        jump(BPF_JGT, end_high, 4, 0),
        jump(BPF_JEQ, end_high, 0, 2),
        load(offset),
        jump(BPF_JGE, end_low, 1, 0),
        statement(BPF_RET, verdict),
    ]
}

fn program(pages: &Range<u64>) -> Vec<sock_filter> {
    let allow = statement(BPF_RET, SECCOMP_RET_ALLOW);
    let mut program = vec![load(ARCHITECTURE), jump(BPF_JEQ, X86_64, 1, 0), allow, load(NUMBER)];
    let calls =
        CALLS.iter().flat_map(|(calls, usage)| calls.iter().map(move |call| (*call, usage)));
    for (following, (number, usage)) in Vec::from_iter(calls).into_iter().enumerate().rev() {
        let is_indirect = usage.data.is_some_and(|it| !matches!(it.shape, Shape::Buffer(_)));
        let bits = u32::from(usage.pointers) | if is_indirect { INDIRECT } else { 0 };
        let to_tests = jump(BPF_JA, 3 * following as u32 + 1, 0, 0);
        program.extend([jump(BPF_JEQ, number as u32, 0, 2), statement(BPF_LDX, bits), to_tests]);
    }
    program.push(allow);

    let (own, library) = (call as *const () as u64, libc::gnu_get_libc_version as *const () as u64);
    program.extend(if_within(POSITION, &(own..own + CALL_BYTES), SECCOMP_RET_ALLOW));
    let library = library.saturating_sub(LIBRARY_REACH)..library + LIBRARY_REACH;
    let pointers = (0..6).map(|index| (1 << index, ARGUMENTS + 8 * index, pages));
    for (bit, offset, range) in pointers.chain([(INDIRECT, POSITION, &library)]) {
        let test = if_within(offset, range, SECCOMP_RET_TRAP);
        program.extend([statement(BPF_MISC | BPF_TXA, 0), jump(BPF_JSET, bit, 0, test.len())]);
        program.extend(test);
    }
    program.push(allow);
    program
}

/// From now on, every thread gets `SIGSYS` in place of a call that may point into `pages`.
pub(in crate::check) fn trap(pages: &Range<u64>) -> io::Result<()> {
    let mut program = program(pages);
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true)?;
    // Before Linux 5.16 a filter also slows speculation, unless it says not to. Before 4.17 it cannot say.
    let install = |flags: libc::c_ulong| {
        let (mode, flags) =
            (libc::SECCOMP_SET_MODE_FILTER, flags | libc::SECCOMP_FILTER_FLAG_TSYNC);
        // SAFETY: the program is as long as it says, and the system copies it.
        unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) == 0 }
    };
    let is_installed = install(libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW) || install(0);
    if is_installed { Ok(()) } else { Err(io::Error::last_os_error()) }
}
