//! A device lives exactly as long as it should, and leaves nothing behind.

#![allow(unsafe_code)]

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use offlane_tests::{alone, entries, eventually, isolated, process_state, signal};
use offload_engine::{Device, Handle, kernel};
use tempfile::tempdir;

use crate::kernels::{add, bytes, fill, for_ever, segfault};
use crate::{crash_of, device};

#[test]
fn a_device_outlives_the_thread_that_spawned_it() {
    let (device, thread) =
        std::thread::spawn(|| (device(), rustix::thread::gettid().as_raw_pid())).join().unwrap();
    eventually(|| process_state(thread.cast_unsigned()).is_none());
    assert_eq!(device.run(add(1, 2)).unwrap(), 3);
}

#[test]
fn killing_the_host_kills_busy_and_stopped_devices_even_if_it_has_forked() {
    let mut command = alone("exec", || {
        let devices = [device(), device()];
        let _stuck = devices[0].stream().unwrap().submit(for_ever()).unwrap();
        signal(devices[1].pid().unwrap(), rustix::process::Signal::STOP);
        // SAFETY: the child makes only system calls. It holds copies of the sockets until input ends.
        unsafe {
            if libc::fork() == 0 {
                libc::read(0, [0_u8].as_mut_ptr().cast(), 1);
                libc::_exit(0);
            }
        }
        println!("\ndevices {} {}", devices[0].pid().unwrap(), devices[1].pid().unwrap());
        std::io::stdin().read_line(&mut String::new()).unwrap();
    });
    let mut host = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (_input, mut lines) =
        (host.stdin.take(), BufReader::new(host.stdout.take().unwrap()).lines());
    let pids =
        lines.find_map(|line| line.unwrap().strip_prefix("devices ").map(String::from)).unwrap();
    host.kill().unwrap();
    host.wait().unwrap();
    for pid in pids.split(' ') {
        // Reaping them is now up to init, which in a container may not.
        eventually(|| matches!(process_state(pid.parse().unwrap()), None | Some('Z')));
    }
}

#[test]
fn no_descriptor_mapping_thread_or_child_is_left() {
    isolated("exec", || {
        let cycle = || {
            let device = device();
            let (stream, mut buffer) = (device.stream().unwrap(), device.zeros(1 << 20).unwrap());
            pollster::block_on(stream.submit(fill(&mut buffer, 1)).unwrap()).unwrap();
            drop(stream.submit(bytes(100_000)).unwrap());
            let stuck = stream.submit(for_ever()).unwrap();
            std::thread::scope(|scope| {
                scope.spawn(|| pollster::block_on(stuck));
                crash_of(device.run(segfault(&mut [0; 8])));
            });
            device.restart().unwrap();
            device.run(fill(&mut [0; 100_000], 1)).unwrap();
        };
        let census = || {
            let mappings =
                std::fs::read_to_string("/proc/self/maps").unwrap().matches("memfd:").count();
            (entries("/proc/self/fd"), entries("/proc/self/task"), mappings)
        };
        let before = census();
        (0..20).for_each(|_| cycle());
        eventually(|| census() == before);
        assert_eq!(
            rustix::process::wait(rustix::process::WaitOptions::NOHANG).unwrap_err(),
            rustix::io::Errno::CHILD
        );
    });
}

#[test]
fn a_forked_child_is_refused_and_its_drops_do_nothing() {
    #[kernel]
    fn keep() -> Handle<u8> {
        Handle::new(5)
    }
    #[kernel]
    fn get(value: &u8) -> u8 {
        *value
    }
    isolated("exec", || {
        let device = device();
        let (stream, buffer, handle) = (
            device.stream().unwrap(),
            device.upload(&vec![1_u8; 1 << 20]).unwrap(),
            device.run(keep()).unwrap(),
        );
        let pending = stream.submit(add(1, 2)).unwrap();
        // SAFETY: no other thread holds a lock of the standard library's, and glibc's are fork-safe.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let results = [
                device.run(add(1, 2)).map(drop),
                stream.submit(add(1, 2)).map(drop),
                pending.wait().map(drop),
                buffer.write_at(0, &[2]),
                device.zeros::<u8>(1).map(drop),
                device.kill(),
                device.restart(),
            ];
            let refused = results.iter().all(|result| {
                result.as_ref().is_err_and(|error| error.to_string().contains("forked"))
            });
            drop((handle, buffer, stream, device));
            let own = Device::spawn().and_then(|own| own.run(add(1, 2)));
            // SAFETY: ends the child without returning into the test harness.
            unsafe { libc::_exit(i32::from(!refused) + 2 * i32::from(own.is_err())) }
        }
        let (_, status) = rustix::process::waitpid(
            rustix::process::Pid::from_raw(child),
            rustix::process::WaitOptions::empty(),
        )
        .unwrap()
        .unwrap();
        assert_eq!(status.exit_status(), Some(0));
        let mut first = [0];
        buffer.read_at(0, &mut first).unwrap();
        assert_eq!(
            (first, pending.wait().unwrap(), device.run(get(&handle)).unwrap()),
            ([1], 3, 5)
        );
    });
}

#[test]
fn a_kernels_own_children_are_ordinary_programs_or_devices() {
    #[kernel]
    fn start_children() -> (String, u64) {
        let listing =
            offlane_tests::output_of(Command::new(std::env::current_exe().unwrap()).arg("--list"));
        (listing, device().run(add(1, 2)).unwrap())
    }
    let (listing, sum) = device().run(start_children()).unwrap();
    assert!(listing.contains("a_kernels_own_children") && sum == 3);
}

#[test]
fn a_device_starts_after_the_executable_has_been_deleted() {
    let folder = tempdir().unwrap();
    let copy = folder.path().join("copy");
    isolated(&format!("cp \"$1\" '{0}' && shift && exec '{0}'", copy.display()), || {
        std::fs::remove_file(std::env::current_exe().unwrap()).unwrap();
        offlane_tests::assert_contains(crash_of(device().run(segfault(&mut []))), &["kernels.rs"]);
    });
}

/// Starts a shell that runs `script`, and returns its pid and the pid that the script prints.
#[offload_engine::kernel]
fn start_programs(script: &str) -> [u32; 2] {
    use std::io::BufRead;
    use std::process::{Command, Stdio};
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let shell = Box::leak(Box::new(shell.spawn().unwrap()));
    let line = std::io::BufReader::new(shell.stdout.take().unwrap()).lines().next();
    [shell.id(), line.unwrap().unwrap().parse().unwrap()]
}

#[test]
fn the_programs_that_a_device_has_started_end_with_it() {
    #[offload_engine::kernel]
    fn end_abruptly(by_exit: bool) {
        if by_exit { std::process::exit(3) } else { std::process::abort() }
    }
    let start = |device: &Device| device.run(start_programs("sleep 100 & echo $!; wait")).unwrap();
    let has_ended = |pid| matches!(offlane_tests::process_state(pid), None | Some('Z'));
    let endings: [fn(Device); 4] = [
        |device| device.kill().unwrap(),
        |device| drop(device.run(end_abruptly(false)).unwrap_err()),
        |device| drop(device.run(end_abruptly(true)).unwrap_err()),
        drop,
    ];
    let other = device();
    let theirs = start(&other);
    for end in endings {
        let device = device();
        let ours = start(&device);
        end(device);
        offlane_tests::eventually(|| ours.into_iter().all(has_ended));
        assert!(!theirs.into_iter().any(has_ended));
    }
    other.kill().unwrap();
}

#[test]
fn a_program_that_finishes_when_its_device_has_gone_is_waited_for() {
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    let file = folder.path().join("result");
    let script = format!("echo $$; read line; echo whole > '{}'", file.display());
    device.run(start_programs(&script)).unwrap();
    drop(device);
    assert_eq!(std::fs::read_to_string(file).unwrap(), "whole\n");
}
