//! Limits and settings that a host may find itself under.

#![allow(unsafe_code)]

use offlane_tests::{assert_contains, assert_fails, eventually, isolated, process_state};
use offload_engine::{Device, kernel};
use tempfile::tempdir;

use crate::kernels::{add, bytes, fill, for_ever, segfault};
use crate::{crash_of, device};

/// Calls, crashes, a kill, and no process left after any of them.
fn works_and_reports_crashes() {
    #[kernel]
    fn leave() {
        std::process::exit(5);
    }
    let (device, mut values) = (device(), [0; 100]);
    device.run(fill(&mut values, 1)).unwrap();
    assert_eq!(values, [1; 100]);
    for (call, report) in [(segfault(&mut values), "SIGSEGV"), (leave(), "exit code 5")] {
        let pid = device.pid().unwrap();
        assert_contains(crash_of(device.run(call)), &[report, "was the culprit"]);
        eventually(|| process_state(pid).is_none());
        device.restart().unwrap();
    }
    let stuck = device.stream().unwrap().submit(for_ever()).unwrap();
    device.kill().unwrap();
    assert_contains(crash_of(stuck.wait()), &["killed by the host"]);
}

#[test]
fn a_file_size_limit_allows_what_fits() {
    // The shell counts blocks of 512 bytes or of 1024.
    isolated("ulimit -f 256 && exec", || {
        works_and_reports_crashes();
        let device = device();
        assert_fails(device.zeros::<u8>(1 << 20), &["ulimit -f"]);
        assert_fails(device.run(bytes(1 << 20)), &["ulimit -f"]);
        assert_eq!(device.run(bytes(10_000)).unwrap().len(), 10_000);
    });
}

#[test]
fn a_file_size_limit_of_nothing_is_a_clear_refusal() {
    isolated("ulimit -f 0 && exec", || {
        assert_fails(Device::spawn().and_then(|it| it.run(add(1, 2))), &["ulimit -f"]);
    });
}

#[test]
fn an_address_space_limit_allows_what_fits() {
    isolated("ulimit -v 600000 && exec", || {
        works_and_reports_crashes();
        let device = device();
        assert_fails(device.zeros::<u8>(700 << 20), &["ulimit -v"]);
        // The second fits only if the pool lets go of the first.
        for mebibytes in [200, 220] {
            device.zeros::<u8>(mebibytes << 20).unwrap();
        }
    });
}

#[test]
fn running_out_of_descriptors_is_a_clear_refusal() {
    isolated("ulimit -n 40 && exec", || {
        let mut devices = Vec::new();
        let exhausted =
            (0..40).try_for_each(|_| Device::spawn().map(|device| devices.push(device)));
        assert_fails(exhausted, &["ulimit -n"]);
        devices.truncate(1);
        assert_eq!(devices[0].run(add(1, 2)).unwrap(), 3);
    });
}

fn ignore_sigchld() {
    // SAFETY: installs no code.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// Makes `pidfd_open` fail as on an old kernel, for this thread and all that it starts.
fn forbid_pidfd() {
    let instruction = |code: u32, k, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let mut filter = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ, libc::SYS_pidfd_open as u32, 0, 1),
        instruction(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0, 0),
        instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    // SAFETY: the program is valid for the call, which copies it.
    unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) };
    assert!(
        rustix::process::pidfd_open(
            rustix::process::getpid(),
            rustix::process::PidfdFlags::empty()
        )
        .is_err()
    );
}

#[test]
fn sigchld_may_be_ignored() {
    isolated("exec", || {
        ignore_sigchld();
        works_and_reports_crashes();
    });
}

#[test]
fn pidfd_may_be_missing_with_or_without_sigchld() {
    isolated("exec", || {
        forbid_pidfd();
        works_and_reports_crashes();
        ignore_sigchld();
        works_and_reports_crashes();
    });
}

#[test]
fn core_dumps_leave_shared_memory_out() {
    let folder = tempdir().unwrap();
    isolated(
        &format!("cd '{}' && ulimit -c \"$(ulimit -H -c)\" && exec", folder.path().display()),
        || {
            let device = device();
            let _sparse = device.zeros::<u8>(512 << 20).unwrap();
            let smaps =
                std::fs::read_to_string(format!("/proc/{}/smaps", device.pid().unwrap())).unwrap();
            let arena = smaps
                .lines()
                .skip_while(|line| !line.contains("offlane-arena"))
                .find(|line| line.starts_with("VmFlags"));
            assert_contains(arena.unwrap(), &[" dd"]);
            assert_contains(crash_of(device.run(segfault(&mut []))), &["SIGSEGV", "kernels.rs"]);
        },
    );
}

#[test]
fn one_core_is_enough() {
    isolated("exec", || {
        let mut one = rustix::thread::CpuSet::new();
        one.set(rustix::thread::sched_getcpu());
        rustix::thread::sched_setaffinity(None, &one).unwrap();
        works_and_reports_crashes();
    });
}
