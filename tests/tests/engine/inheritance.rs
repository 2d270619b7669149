//! What a device shares with its host, and what it must not: descriptors, streams and signals.

#![allow(unsafe_code)]

use std::ffi::{CString, c_int};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use offlane_tests::{
    MOMENT, alone, assert_contains, eventually, isolated, output_of, process_state,
};
use offload_engine::{Device, Signal, kernel};
use rustix::fs::{FlockOperation, flock};
use rustix::io::{FdFlags, fcntl_setfd};
use tempfile::tempdir;

use crate::kernels::{add, for_ever, until_exists};
use crate::{crash_of, device};

#[kernel]
fn say(text: &str) {
    print!("{text}");
    eprint!("[{text}]");
}

fn pipes_end_and_locks_are_freed() {
    let (folder, (mut reader, writer)) = (tempdir().unwrap(), std::io::pipe().unwrap());
    let open = || File::create(folder.path().join("lock")).unwrap();
    // One is below the control socket, and one above.
    let lock = rustix::io::fcntl_dupfd_cloexec(open(), 200).unwrap();
    flock(&lock, FlockOperation::LockExclusive).unwrap();
    for inherited in [lock.as_fd(), writer.as_fd()] {
        fcntl_setfd(inherited, FdFlags::empty()).unwrap();
    }
    let device = device();
    drop((lock, writer));
    flock(open(), FlockOperation::NonBlockingLockExclusive).unwrap();
    assert_eq!((reader.read(&mut [0]).unwrap(), device.run(add(1, 2)).unwrap()), (0, 3));
}

#[test]
fn a_device_keeps_none_of_the_hosts_descriptors() {
    // The last has the descriptors listed one by one, as an old C library does.
    for wrapper in ["", "env", "env NOT=valgrind"] {
        isolated(&format!("OFFLOAD_EMUL_RUN='{wrapper}' exec timeout 60"), || {
            pipes_end_and_locks_are_freed()
        });
    }
}

#[test]
fn a_descriptor_that_the_command_names_is_passed_on() {
    #[kernel]
    fn open_ones() -> [bool; 3] {
        [7, 8, 9].map(|it| std::fs::read_link(format!("/dev/fd/{it}")).is_ok_and(|to| to == *"/"))
    }
    isolated("exec 7</ 8</ 9</; OFFLOAD_EMUL_RUN='env LOG=9' INPUT=/dev/fd/7 exec", || {
        assert_eq!(device().run(open_ones()).unwrap(), [true, false, true]);
    });
}

#[test]
fn output_follows_the_hosts_redirections() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    isolated("exec timeout 60", || {
        let (folder, silent) = (tempdir().unwrap(), Device::builder().show_output(false));
        let (device, silent) = (device(), silent.spawn().unwrap());
        let (log, errors) = (folder.path().join("log"), folder.path().join("errors"));
        std::io::stdout().flush().unwrap();
        let saved = [1, 2].map(|stream| {
            // SAFETY: the standard streams are open.
            unsafe { libc::fcntl(stream, libc::F_DUPFD_CLOEXEC, 3) }
        });
        // SAFETY: only the standard streams are replaced.
        let redirect = |from: c_int, to: c_int| assert_eq!(unsafe { libc::dup2(from, to) }, to);
        redirect(File::create(&errors).unwrap().as_raw_fd(), 2);
        let path = CString::new(log.to_str().unwrap()).unwrap();
        for text in ["overwritten", "kept"] {
            // Enough that launches have stopped asking the system.
            (0..300).for_each(|_| _ = device.run(add(1, 2)).unwrap());
            // SAFETY: both are C strings, and no other thread uses the stream.
            assert!(!unsafe { libc::freopen(path.as_ptr(), c"w".as_ptr(), stdout) }.is_null());
            device.run(say(text)).unwrap();
            silent.run(say("unheard")).unwrap();
        }
        let (mut reader, writer) = std::io::pipe().unwrap();
        redirect(writer.as_raw_fd(), 1);
        device.run(say("piped")).unwrap();
        redirect(saved[0], 1);
        redirect(saved[1], 2);
        drop(writer);
        // It ends though nothing more is launched.
        assert_eq!(std::io::read_to_string(&mut reader).unwrap(), "piped");
        let files = [log, errors].map(|path| std::fs::read_to_string(path).unwrap());
        assert_eq!(files, ["kept", "[overwritten][kept][piped]"]);
    });
}

static HANDLED: AtomicUsize = AtomicUsize::new(0);

fn handle(signal: c_int, flags: c_int) {
    extern "C" fn count(_: c_int) {
        HANDLED.fetch_add(1, Relaxed);
    }
    // SAFETY: zeros are a valid action, and the handler only adds to an atomic.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (count as *const () as usize, flags);
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

fn signal_own_group(signal: c_int) {
    assert_eq!(rustix::process::getpgrp(), rustix::process::getpid());
    // SAFETY: the group is this test's own.
    unsafe { libc::kill(0, signal) };
}

#[test]
fn a_signal_to_the_group_is_left_to_a_host_that_takes_it() {
    let mut host = alone("trap '' PWR; exec", || {
        handle(libc::SIGUSR2, libc::SA_RESETHAND);
        let (device, folder) = (device(), tempdir().unwrap());
        let file = folder.path().join("go");
        let running = device.stream().unwrap().submit(until_exists(file.clone())).unwrap();
        let later = [
            libc::SIGINT,
            libc::SIGHUP,
            libc::SIGTERM,
            libc::SIGUSR1,
            libc::SIGALRM,
            libc::SIGXCPU,
            libc::SIGRTMIN() + 3,
            libc::SIGRTMAX(),
        ];
        later.iter().for_each(|&signal| handle(signal, 0));
        later.into_iter().chain([libc::SIGUSR2, libc::SIGPWR]).for_each(signal_own_group);
        eventually(|| HANDLED.load(Relaxed) == later.len() + 1);
        std::thread::sleep(3 * MOMENT);
        // The device's main thread answers this, after it has dealt with the signals.
        device.stream().unwrap();
        std::fs::write(file, "").unwrap();
        running.wait().unwrap();
        println!("sum {}", device.run(add(1, 2)).unwrap());
    });
    assert_contains(output_of(host.process_group(0)), &["sum 3"]);
}

#[test]
fn job_control_reaches_the_device_and_so_does_the_hosts_death() {
    let mut command = alone("exec", || {
        let device = device();
        std::fs::write("pid", format!("{}\n", device.pid().unwrap())).unwrap();
        let _ = device.run(for_ever());
    });
    let folder = tempdir().unwrap();
    let mut host = command.process_group(0).current_dir(&folder).spawn().unwrap();
    let read = || std::fs::read_to_string(folder.path().join("pid")).unwrap_or_default();
    eventually(|| read().ends_with('\n'));
    let device = read().trim().parse().unwrap();
    let group = rustix::process::Pid::from_child(&host);
    let send = |signal| rustix::process::kill_process_group(group, signal).unwrap();
    send(rustix::process::Signal::STOP);
    eventually(|| process_state(device) == Some('T'));
    send(rustix::process::Signal::CONT);
    eventually(|| process_state(device) != Some('T'));
    send(rustix::process::Signal::TERM);
    assert_eq!(host.wait().unwrap().signal(), Some(libc::SIGTERM));
    eventually(|| matches!(process_state(device), None | Some('Z')));
}

#[test]
fn a_kernels_own_signals_end_it_whatever_the_host_handles() {
    #[kernel]
    fn signal_itself(how: &str) {
        let (zero, soon) =
            (libc::timeval { tv_sec: 0, tv_usec: 0 }, libc::timeval { tv_sec: 0, tv_usec: 1000 });
        let timer = libc::itimerval { it_interval: zero, it_value: soon };
        // SAFETY: each only has a signal sent to this process.
        unsafe {
            match how {
                "raise" => libc::raise(libc::SIGTERM),
                "kill" => libc::kill(libc::getpid(), libc::SIGTERM),
                _ => libc::setitimer(libc::ITIMER_REAL, &timer, std::ptr::null_mut()),
            }
        };
        crate::kernels::for_ever_body();
    }
    isolated("exec timeout 60", || {
        for (how, signal) in
            [("raise", libc::SIGTERM), ("kill", libc::SIGTERM), ("alarm", libc::SIGALRM)]
        {
            handle(signal, 0);
            let crash = crash_of(device().run(signal_itself(how)));
            assert!(crash.signal() == Some(Signal::new(signal)) && crash.is_culprit(), "{crash}");
        }
    });
}

#[test]
fn what_a_kernel_starts_dies_of_signals_as_usual() {
    #[kernel]
    fn start_children() -> (String, Option<i32>) {
        let masks = output_of(Command::new("cat").arg("/proc/self/status"));
        let mut status = 0;
        // SAFETY: the child makes only system calls.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::sleep(60);
                libc::_exit(0);
            }
            libc::kill(child, libc::SIGTERM);
            libc::waitpid(child, &mut status, 0);
        }
        (masks, std::process::ExitStatus::from_raw(status).signal())
    }
    isolated("exec", || {
        handle(libc::SIGTERM, 0);
        let (status, signal) = device().run(start_children()).unwrap();
        for name in ["SigBlk:\t", "SigIgn:\t"] {
            let digits = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            // The C library keeps signals 32 and 33 for itself.
            assert_eq!(u64::from_str_radix(digits, 16).unwrap() & !(3 << 31), 0, "{name}");
        }
        assert_eq!(signal, Some(libc::SIGTERM));
    });
}
