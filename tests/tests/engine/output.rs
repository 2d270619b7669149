//! The order of the host's and the device's output.

#![allow(unsafe_code)]

use std::io::Write;

use offlane_tests::{assert_contains, isolated};
use offload_engine::kernel;

use crate::device;
use crate::kernels::add;

#[kernel]
fn say(text: &str, in_c: bool) {
    if in_c {
        // SAFETY: the precision keeps `printf` inside the text.
        unsafe { libc::printf(c"%.*s".as_ptr(), text.len() as libc::c_int, text.as_ptr()) };
    } else {
        print!("{text}");
    }
}

#[test]
fn partial_lines_from_rust_and_c_on_both_sides_stay_in_order() {
    let output = isolated("exec", || {
        let device = device();
        for (host_in_c, device_in_c) in [(false, false), (false, true), (true, false), (true, true)]
        {
            say_body("<", host_in_c);
            device.run(say("run", device_in_c)).unwrap();
            say_body("|", host_in_c);
            device.stream().unwrap().submit(say("submit", device_in_c)).unwrap().wait().unwrap();
            print!(">");
            std::io::stdout().flush().unwrap();
        }
    });
    assert_contains(output, &[&"<run|submit>".repeat(4)]);
}

#[test]
fn every_thread_flushes() {
    let output = isolated("exec", || {
        let device = device();
        let speak = || {
            print!("host, ");
            device.run(say("device", false)).unwrap();
        };
        std::thread::scope(|scope| scope.spawn(speak).join().unwrap());
    });
    assert_contains(output, &["host, device"]);
}

#[test]
fn a_launch_never_waits_for_a_lock_on_the_hosts_output() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        fn flockfile(stream: *mut libc::FILE);
        fn funlockfile(stream: *mut libc::FILE);
    }
    let output = isolated("exec timeout 60", || {
        let device = device();
        let launch = || {
            let work = || (0..100).for_each(|n| assert_eq!(device.run(add(n, 1)).unwrap(), n + 1));
            std::thread::scope(|scope| scope.spawn(work).join().unwrap());
        };
        launch();
        let (mut locked, _errors) = (std::io::stdout().lock(), std::io::stderr().lock());
        launch();
        write!(locked, "<partial ").unwrap();
        launch();
        // The thread that has the lock still gets its output in order.
        device.run(say("line>", false)).unwrap();
        // SAFETY: the stream is the C library's own, and is unlocked by the same thread.
        unsafe {
            flockfile(stdout);
            say_body("in C", true);
            launch();
            funlockfile(stdout);
        }
    });
    assert_contains(output, &["<partial line>", "in C"]);
}

#[test]
fn a_call_never_waits_for_a_lock_on_the_devices_output() {
    #[kernel]
    fn keep_locked() {
        let mut locked = std::io::stdout().lock();
        write!(locked, "kept").unwrap();
        std::mem::forget(locked);
    }
    let output = isolated("exec timeout 60", || {
        let device = device();
        device.run(keep_locked()).unwrap();
        assert_eq!(device.stream().unwrap().submit(add(1, 2)).unwrap().wait().unwrap(), 3);
    });
    assert_contains(output, &["kept"]);
}

#[test]
fn the_test_harness_captures_a_kernels_output_for_the_test_that_called_it() {
    let mut harness = std::process::Command::new(std::env::current_exe().unwrap());
    harness.args(["output::captured::", "--ignored", "--test-threads=2"]);
    let output = harness.env_remove("RUST_TEST_NOCAPTURE").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert_contains(&text, &["1 passed; 1 failed", "captured::fails stdout ----\n<Rust><C><pool>"]);
    assert_contains(&text, &["kernels.rs:", "gave up: on purpose"]);
    assert!(output.stderr.is_empty() && !text.contains("unseen"), "{output:?}");
}

/// What the test above runs.
mod captured {
    use std::sync::LazyLock;

    use offload_engine::{Device, Pool};

    use super::say;
    use crate::kernels::give_up;

    static SHARED: LazyLock<Device> = LazyLock::new(crate::device);
    static TURN: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

    #[test]
    #[ignore = "another test runs it"]
    fn passes() {
        let _turn = TURN.lock();
        SHARED.run(say(&"unseen".repeat(100_000), false)).unwrap();
    }

    #[test]
    #[ignore = "another test runs it, and it fails"]
    fn fails() {
        let _turn = TURN.lock();
        SHARED.run(say("<Rust>", false)).unwrap();
        SHARED.stream().unwrap().submit(say("<C>", true)).unwrap().wait().unwrap();
        pollster::block_on(Pool::spawn().unwrap().run_async(say("<pool>", false))).unwrap();
        SHARED.run(give_up(&mut [], "on purpose")).unwrap();
    }
}
