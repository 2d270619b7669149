//! The system calls that a sandboxed device may make. Any other fails with `EPERM`.
//!
//! A call is listed only if it reaches nothing but this process, the descriptors that it has, and
//! paths on which Landlock decides. Landlock has no say in a file's mode, owner, times or attributes,
//! so the calls that change those are left out.

use std::collections::BTreeMap;

#[allow(clippy::wildcard_imports, reason = "the lists name some two hundred constants")]
use libc::*;
use seccompiler::SeccompCmpOp::{self, Eq, Le, MaskedEq};
use seccompiler::{
    BpfProgram, Result, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch,
};

#[rustfmt::skip]
const ALWAYS: &[c_long] = &[
    // Memory.
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_msync, SYS_mincore, SYS_membarrier,
    // Threads. The second filter refuses `clone3`.
    SYS_futex, SYS_futex_waitv, SYS_set_robust_list, SYS_set_tid_address, SYS_rseq, SYS_arch_prctl,
    SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_getparam, SYS_sched_getscheduler, SYS_getcpu,
    SYS_sched_get_priority_min, SYS_sched_get_priority_max, SYS_clone3, SYS_exit, SYS_exit_group,
    // Its own signals, and time.
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigsuspend,
    SYS_rt_sigtimedwait, SYS_sigaltstack, SYS_restart_syscall, SYS_pause, SYS_alarm, SYS_getitimer,
    SYS_setitimer, SYS_nanosleep, SYS_clock_nanosleep, SYS_clock_gettime, SYS_clock_getres,
    SYS_gettimeofday, SYS_time, SYS_times, SYS_timerfd_create, SYS_timerfd_settime, SYS_timerfd_gettime,
    // Facts about itself and the machine.
    SYS_getpid, SYS_gettid, SYS_getppid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getrlimit,
    SYS_getrusage, SYS_getrandom, SYS_uname, SYS_sysinfo,
    // Descriptors that it has.
    SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev,
    SYS_lseek, SYS_close, SYS_dup, SYS_dup2, SYS_dup3, SYS_fstat, SYS_fstatfs, SYS_getdents64,
    SYS_ftruncate, SYS_fallocate, SYS_fsync, SYS_fdatasync, SYS_fadvise64, SYS_flock,
    SYS_copy_file_range, SYS_sendmsg, SYS_recvmsg, SYS_sendto, SYS_recvfrom, SYS_shutdown,
    // Waiting, within the process.
    SYS_pipe, SYS_pipe2, SYS_eventfd2, SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6,
    SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_wait, SYS_epoll_pwait,
    // Paths on which Landlock decides.
    SYS_open, SYS_openat, SYS_creat, SYS_truncate, SYS_mkdir, SYS_mkdirat, SYS_rmdir, SYS_unlink,
    SYS_unlinkat, SYS_rename, SYS_renameat, SYS_renameat2,
    // Looking a path up, which Landlock does not restrict and most libraries cannot do without.
    SYS_stat, SYS_lstat, SYS_newfstatat, SYS_statx, SYS_access, SYS_faccessat, SYS_faccessat2,
    SYS_readlink, SYS_readlinkat, SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_umask,
];

/// `F_SETOWN` and related commands are left out, because they can send signals to another process.
#[rustfmt::skip]
const FILE_COMMANDS: &[c_int] = &[
    F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_GET_SEALS,
    F_GETLK, F_SETLK, F_SETLKW, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW,
];

const IO_COMMANDS: &[c_ulong] = &[TCGETS, TIOCGWINSZ, FIONREAD, FIONBIO, FIOCLEX, FIONCLEX];

/// The advice up to `MADV_COLLAPSE`. What lies above includes the poisoning of pages.
const LAST_ADVICE: u64 = 25;

/// The low bits of a socket's type, without its flags.
const SOCKET_TYPE: u64 = 0xf;

/// The call is allowed if its argument number `index`, as 32 bits, passes `test` against one of `values`.
fn when(
    index: u8,
    test: &SeccompCmpOp,
    values: impl IntoIterator<Item = u64>,
) -> Result<Vec<SeccompRule>> {
    let rule = |value| {
        let condition = SeccompCondition::new(index, SeccompCmpArgLen::Dword, test.clone(), value)?;
        Ok(SeccompRule::new(vec![condition])?)
    };
    values.into_iter().map(rule).collect()
}

fn words(values: &[c_int]) -> impl Iterator<Item = u64> {
    values.iter().map(|&value| value.cast_unsigned().into())
}

fn allowed() -> Result<BTreeMap<c_long, Vec<SeccompRule>>> {
    let own = u64::from(std::process::id());
    let thread = u64::from(CLONE_THREAD.cast_unsigned());
    let namespaces = CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWCGROUP;
    // A pair of datagram sockets could still send to any address.
    let pair = |kind| {
        let argument =
            |index, test, value| SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value);
        let family = argument(0, Eq, AF_UNIX.cast_unsigned().into())?;
        SeccompRule::new(vec![family, argument(1, MaskedEq(SOCKET_TYPE), kind)?])
    };
    let conditional = [
        (SYS_clone, when(0, &MaskedEq(thread | u64::from(namespaces.cast_unsigned())), [thread])?),
        (SYS_kill, when(0, &Eq, [own])?),
        (SYS_tgkill, when(0, &Eq, [own])?),
        (SYS_process_vm_readv, when(0, &Eq, [own])?),
        (SYS_sched_setaffinity, when(0, &Eq, [0, own])?),
        (SYS_prlimit64, when(0, &Eq, [0, own])?),
        (SYS_prctl, when(0, &Eq, words(&[PR_SET_NAME, PR_GET_NAME, PR_SET_VMA]))?),
        (SYS_madvise, when(2, &Le, [LAST_ADVICE])?),
        (SYS_fcntl, when(1, &Eq, words(FILE_COMMANDS))?),
        (SYS_ioctl, when(1, &Eq, IO_COMMANDS.iter().copied())?),
        (
            SYS_socketpair,
            words(&[SOCK_STREAM, SOCK_SEQPACKET])
                .map(pair)
                .collect::<std::result::Result<_, _>>()?,
        ),
    ];
    Ok(ALWAYS.iter().map(|&call| (call, Vec::new())).chain(conditional).collect())
}

/// Applies the filters to every thread.
pub(super) fn restrict() -> Result<()> {
    let refuse = |error: c_int| SeccompAction::Errno(error.cast_unsigned());
    // A filter cannot read the flags of `clone3`. Told that there is no such call, glibc uses `clone`.
    let without_clone3 = ([(SYS_clone3, Vec::new())].into(), SeccompAction::Allow, refuse(ENOSYS));
    for (calls, others, listed) in
        [without_clone3, (allowed()?, refuse(EPERM), SeccompAction::Allow)]
    {
        let filter = SeccompFilter::new(calls, others, listed, TargetArch::x86_64)?;
        seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)?;
    }
    Ok(())
}
