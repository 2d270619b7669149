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

#[test]
fn a_writer_thread_may_keep_stdout_locked() {
    isolated("exec timeout 60", || {
        let (device, (sender, results)) = (device(), std::sync::mpsc::sync_channel(0));
        let writer = std::thread::spawn(move || {
            let mut out = std::io::stdout().lock();
            results.iter().for_each(|sum: u64| writeln!(out, "{sum}").unwrap());
        });
        sender.send(0).unwrap();
        (0..3).for_each(|index| sender.send(device.run(add(index, 1)).unwrap()).unwrap());
        drop(sender);
        writer.join().unwrap();
    });
}
