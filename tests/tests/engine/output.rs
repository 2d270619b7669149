//! The order of the host's and the device's output.

#![allow(unsafe_code)]

use std::io::Write;

use offlane_tests::{assert_contains, isolated};
use offload_engine::{Device, kernel};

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
            say::body("<", host_in_c);
            device.run(say("run", device_in_c)).unwrap();
            say::body("|", host_in_c);
            device.stream().unwrap().submit(say("submit", device_in_c)).unwrap().wait().unwrap();
            print!(">");
            std::io::stdout().flush().unwrap();
        }
    });
    assert_contains(output, &[&"<run|submit>".repeat(4)]);
}

#[test]
fn every_thread_flushes_on_request() {
    let output = isolated("exec", || {
        let device = Device::builder().ordered_output(true).spawn().unwrap();
        let speak = || {
            print!("host, ");
            device.run(say("device", false)).unwrap();
        };
        std::thread::scope(|scope| scope.spawn(speak).join().unwrap());
    });
    assert_contains(output, &["host, device"]);
}

#[test]
fn workers_can_launch_while_another_thread_keeps_stdout_locked() {
    isolated("exec timeout 60", || {
        let (device, _locked) = (device(), std::io::stdout().lock());
        assert_eq!(
            std::thread::scope(|scope| scope.spawn(|| device.run(add(1, 2))).join())
                .unwrap()
                .unwrap(),
            3
        );
    });
}
