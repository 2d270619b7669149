//! Devices under gdb and valgrind.

#![allow(unsafe_code)]

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use coi::{Convention, Engine, Launch, Program};
use offlane_tests::{alone, assert_contains, assert_fails, isolated, output_of};
use offload_engine::{Device, kernel};

#[kernel]
fn read_past_the_end() -> u8 {
    let block = Box::new([1_u8; 16]);
    // SAFETY: none; valgrind is to find it.
    unsafe { block.as_ptr().add(17).read_volatile() }
}

#[kernel]
fn triple(number: u32) -> u32 {
    3 * number
}

#[kernel]
fn abort() {
    std::process::abort();
}

#[test]
fn valgrind_finds_a_kernels_bug_and_none_of_ours() {
    let output = isolated("OFFLOAD_EMUL_RUN='valgrind --log-fd=1' exec", || {
        Device::spawn().unwrap().run(read_past_the_end()).unwrap();
    });
    assert_contains(
        output,
        &["Invalid read of size 1", "read_past_the_end", "ERROR SUMMARY: 1 errors"],
    );
}

#[test]
fn the_shared_heap_is_small_where_valgrind_would_read_all_of_it() {
    for prefix in ["exec valgrind -q", "OFFLOAD_EMUL_RUN='valgrind -q' exec"] {
        isolated(prefix, || {
            // SAFETY: there are no devices.
            assert_eq!(unsafe { myo_shim::Heap::open() }.unwrap().capacity(), 512 << 20);
        });
    }
}

#[test]
fn gdb_stops_at_a_kernels_fault_and_the_host_still_gets_its_report() {
    let output = isolated(
        "OFFLOAD_EMUL_RUN='gdb -nx -batch -ex run -ex backtrace -ex continue -ex continue --args' exec",
        || {
            assert_fails(Device::spawn().unwrap().run(abort()), &["SIGABRT", "was the culprit"]);
        },
    );
    assert_contains(output, &["received signal SIGABRT", "debuggers.rs"]);
}

#[test]
fn a_held_device_waits_for_gdb_which_then_breaks_in_a_kernel() {
    let mut command = alone("OFFLANE_WAIT_FOR_DEBUGGER=yes exec", || {
        assert_eq!(Device::spawn().unwrap().run(triple(14)).unwrap(), 42);
    });
    let mut host = command.stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut notice = String::new();
    BufReader::new(host.stderr.as_mut().unwrap()).read_line(&mut notice).unwrap();
    let (_, pid) = notice.trim().split_once("gdb -p ").expect(&notice);
    let steps = ["break toolchains::debuggers::triple_body", "continue", "detach"];
    let mut gdb = Command::new("gdb");
    gdb.args(["-nx", "-batch", "-p", pid]).args(steps.iter().flat_map(|step| ["-ex", step]));
    assert_contains(output_of(&mut gdb), &["triple_body (number=14)"]);
    assert!(host.wait().unwrap().success());
}

#[test]
fn a_program_from_memory_runs_under_a_wrapper_and_can_be_killed() {
    isolated("OFFLOAD_EMUL_RUN='gdb -nx -batch -ex run --args' exec", || {
        let image = std::fs::read(env!("CARGO_BIN_EXE_sink")).unwrap();
        let process = Program::memory("sink", image).spawn(Engine::get(0).unwrap()).unwrap();
        let echo = process.function("echo", Convention::Run).unwrap();
        assert_eq!(
            process.pipeline().unwrap().run(&echo, Launch::new().data(b"hi")).unwrap(),
            b"hi"
        );
        process.kill().unwrap();
        offlane_tests::eventually(|| {
            matches!(offlane_tests::process_state(process.id()), None | Some('Z'))
        });
    });
}
