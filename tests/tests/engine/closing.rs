//! What a drop or an exit waits for, and what it cuts short.
//!
//! Most of these take seconds in which nothing runs, so the cases of each test run side by side.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::task::{Context, Waker};
use std::time::Duration;

use offlane_tests::{MOMENT, alone, assert_contains, assert_fails, eventually, process_state};
use offload_engine::{Device, Devices, Handle, kernel};
use tempfile::tempdir;

use crate::device;
use crate::kernels::{add, for_ever, segfault};

/// Longer than the grace of work that has been given up.
const SLOW: Duration = Duration::from_millis(3500);

/// Nothing reaches its file until it is dropped.
struct Encoder(BufWriter<File>, Duration);

impl Drop for Encoder {
    fn drop(&mut self) {
        std::thread::sleep(self.1);
    }
}

#[kernel]
fn create(drop_time: Duration) -> Handle<Encoder> {
    Handle::new(Encoder(BufWriter::new(File::create("out").unwrap()), drop_time))
}

#[kernel]
fn encode(encoder: &mut Encoder, time: Duration) {
    std::thread::sleep(time);
    write!(encoder.0, "result").unwrap();
}

/// Leaves a call queued, with the handle kept.
fn leave_work(device: &Device, call_time: Duration, drop_time: Duration) {
    let mut encoder = device.run(create(drop_time)).unwrap();
    drop(device.stream().unwrap().submit(encode(&mut encoder, call_time)).unwrap());
    std::mem::forget(encoder);
}

/// As in a static.
fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

fn case() -> String {
    std::env::var("CASE").unwrap()
}

/// Runs `command` once for each case. Gives each one's status, its file and its standard error.
fn outcomes<const N: usize>(mut command: Command, cases: [&str; N]) -> [(i32, String, String); N] {
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    let running = cases.map(|case| {
        let folder = tempdir().unwrap();
        (command.env("CASE", case).current_dir(&folder).spawn().unwrap(), folder)
    });
    running.map(|(host, folder)| {
        let output = host.wait_with_output().unwrap();
        let file = std::fs::read_to_string(folder.path().join("out")).unwrap_or_default();
        (output.status.code().unwrap(), file, String::from_utf8(output.stderr).unwrap())
    })
}

#[test]
fn slow_calls_and_destructors_finish_at_a_drop_and_at_exit() {
    let command = alone("exec timeout 100", || match &*case() {
        "call" => leave_work(&device(), SLOW, Duration::ZERO),
        "destructor" => leave_work(&device(), Duration::ZERO, SLOW),
        "handle" => {
            let device = device();
            device.run(encode(&mut device.run(create(SLOW)).unwrap(), Duration::ZERO)).unwrap();
        }
        "static" => leave_work(leak(device()), SLOW, MOMENT),
        "single" => {
            leave_work(leak(Device::builder().single_threaded().spawn().unwrap()), MOMENT, SLOW)
        }
        "set" => {
            let devices = leak(Devices::builder().count(2).build().unwrap());
            devices.run(0, add(1, 2)).unwrap();
            leave_work(devices.get(1).unwrap(), SLOW, MOMENT);
        }
        "polled" => {
            let device = device();
            let mut encoder = device.run(create(MOMENT)).unwrap();
            device.stream().unwrap().submit(encode(&mut encoder, SLOW)).unwrap().is_done();
        }
        "threads" => {
            // They must neither keep the process alive nor see their device end.
            let device = leak(device());
            leave_work(device, MOMENT, 10 * MOMENT);
            let stream = device.stream().unwrap();
            std::thread::spawn(move || {
                loop {
                    drop(stream.submit(add(1, 2)).unwrap());
                    std::thread::sleep(Duration::from_millis(1));
                }
            });
        }
        _ => {
            let device = device();
            leave_work(&device, SLOW, MOMENT);
            std::process::exit(3);
        }
    });
    let cases =
        ["call", "destructor", "handle", "static", "single", "set", "polled", "threads", "exit"];
    for (case, (status, file, said)) in cases.into_iter().zip(outcomes(command, cases)) {
        assert_eq!((status, &*file), (if case == "exit" { 3 } else { 0 }, "result"), "{case}");
        assert!(!said.contains("cut short") && !said.contains("panicked"), "{case}: {said}");
    }
}

#[test]
fn only_what_was_given_up_is_cut_short_and_that_is_said() {
    #[kernel]
    fn stay(marker: PathBuf) {
        std::fs::write(marker, "").unwrap();
        crate::kernels::for_ever_body();
    }
    let command = alone("exec timeout 100", || {
        let device = device();
        let (stream, pid) = (device.stream().unwrap(), device.pid().unwrap());
        match &*case() {
            "timeout" => {
                leave_work(&device, SLOW, MOMENT);
                let stuck = stream.submit(for_ever()).unwrap().wait_timeout(MOMENT).unwrap_err();
                let (behind, buffer) = (stream.submit(add(1, 2)).unwrap(), device.zeros::<u8>(1));
                drop(device);
                assert_eq!(process_state(pid), None);
                assert_fails(stuck.wait(), &["shut down"]);
                assert_fails(behind.wait(), &["shut down"]);
                assert_fails(buffer.unwrap().read(&mut [0]), &["shut down"]);
                assert_fails(stream.submit(add(1, 2)), &["shut down"]);
            }
            "future" => {
                leave_work(&device, Duration::ZERO, MOMENT);
                let future = std::pin::pin!(stream.submit(for_ever()).unwrap());
                assert!(future.poll(&mut Context::from_waker(Waker::noop())).is_pending());
            }
            "panic" => {
                drop(stream.submit(for_ever()).unwrap());
                panic!("on purpose");
            }
            "panic in main" => {
                drop(stream.submit(for_ever()).unwrap());
                std::process::exit(101);
            }
            _ => {
                let device = leak(device);
                leave_work(device, Duration::ZERO, MOMENT);
                std::thread::spawn(|| device.run(stay("running".into())).unwrap());
                eventually(|| Path::new("running").exists());
                std::thread::sleep(MOMENT);
                std::process::exit(130);
            }
        }
    });
    let cases = ["timeout", "future", "panic", "panic in main", "interrupted"];
    let expected = [
        (0, "result", ["2 calls", "::for_ever`, since a wait had timed out"]),
        (0, "result", ["1 call", "a wait had timed out"]),
        (101, "", ["1 call", "the program panicked"]),
        (101, "", ["1 call", "the program panicked"]),
        (130, "result", ["1 call", "::stay`, since the program exited in the middle of a wait"]),
    ];
    for ((status, file, said), expected) in outcomes(command, cases).into_iter().zip(expected) {
        assert_eq!((status, &*file), (expected.0, expected.1), "{said}");
        assert_contains(said, &[&format!("offlane: cut short {}", expected.2[0]), expected.2[1]]);
    }
}

#[test]
fn a_crash_that_no_result_has_carried_is_printed() {
    let command = alone("exec timeout 100", || {
        let device = device();
        let pid = device.pid().unwrap();
        let pending = device.stream().unwrap().submit(segfault(&mut [])).unwrap();
        match &*case() {
            "heard" => drop(pending.wait()),
            "early" => eventually(|| process_state(pid).is_none()),
            _ => {}
        }
    });
    let said = outcomes(command, ["heard", "early", "late"]).map(|it| it.2.contains("SIGSEGV"));
    assert_eq!(said, [false, true, true]);
}
