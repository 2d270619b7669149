//! Engines, and the start and end of processes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use coi::raw::{ProcessExt, ProgramExt};
use coi::{DeviceAddress, Engine, Error, Exit, Launch, Program, Signal};
use offlane_os::maps::Mapping;
use offlane_tests::{MOMENT, PATIENCE, assert_fails, isolated, output_of, process_state, signal};

use crate::{SINK, Sink, number};

fn spawn(program: Program) -> coi::Result<coi::Process> {
    program.spawn(Engine::get(0).unwrap())
}

#[test]
fn an_engine_agrees_with_the_system_about_the_machine() {
    let ask =
        |script| output_of(Command::new("sh").args(["-c", script])).trim().parse::<u64>().unwrap();
    let info = Engine::get(0).unwrap().info().unwrap();
    assert_eq!(info.cpus.iter().count() as u64, ask("env -u OMP_NUM_THREADS nproc"));
    let mut by_core: Vec<_> = info.cores.iter().flat_map(|core| core.iter()).collect();
    by_core.sort_unstable();
    assert_eq!(by_core, info.cpus.iter().collect::<Vec<_>>());
    assert!(0 < info.free_memory && info.free_memory <= info.memory);
    assert!(info.memory <= ask("getconf _PHYS_PAGES") * 4096);
}

#[test]
fn the_number_of_engines_is_a_setting() {
    isolated("OFFLOAD_EMUL_NUM=' 3 ' exec", || {
        assert_eq!(Engine::count().unwrap(), 3);
        assert_fails(Engine::get(3), &["no engine 3", "OFFLOAD_EMUL_NUM to at least 4"]);
        let process = Program::file(SINK).spawn(Engine::get(2).unwrap()).unwrap();
        let mut sink = Sink { pipeline: process.pipeline().unwrap(), process };
        assert_eq!(sink.text("variable", "OFFLOAD_MIC_INDEX"), r#"Some("2")"#);
    });
}

#[test]
fn a_bad_number_of_engines_is_named() {
    isolated("OFFLOAD_EMUL_NUM=many exec", || {
        assert_fails(Engine::get(0), &["OFFLOAD_EMUL_NUM", "many", "0 to 128"])
    });
}

#[test]
fn a_missing_wrapper_is_named() {
    isolated("OFFLOAD_EMUL_RUN=no-such-debugger exec", || {
        assert_fails(spawn(Program::file(SINK)), &["OFFLOAD_EMUL_RUN", "No such file"]);
    });
}

#[test]
fn arguments_and_environment_arrive_as_they_are() {
    let image = std::fs::read(SINK).unwrap();
    for program in [Program::file(SINK), Program::memory("sink", image)] {
        let mut sink = Sink::of(program.clone().arg("a b").arg("$c; 'd'").env("GREETING", "x=y"));
        assert_eq!(sink.text("arguments", ""), r#"["a b", "$c; 'd'"]"#);
        assert_eq!(sink.text("variable", "GREETING"), r#"Some("x=y")"#);
        assert_ne!(sink.text("variable", "PATH"), "None");
        assert_eq!(Sink::of(program.clean_env()).text("variable", "PATH"), "None");
    }
}

#[test]
fn shutting_down_finishes_the_queue_and_gives_the_exit_code() {
    let mut sink = Sink::of(Program::file(SINK).arg("42"));
    let queued = [20_000, 1].map(|micros| sink.submit("sleep", number(micros)));
    assert_eq!(sink.process.wait_timeout(MOMENT).unwrap(), None);
    let late = sink.submit("sleep", number(20_000));
    assert_eq!(sink.process.shutdown(PATIENCE).unwrap(), Exit::Code(42));
    assert_eq!(process_state(sink.process.id()), None);
    assert!(queued.into_iter().chain([late]).all(|call| call.wait().is_ok()));
    assert!(matches!(sink.process.buffer(1), Err(Error::Stopped)));
}

#[test]
fn shutting_down_kills_what_outlasts_the_grace() {
    let mut sink = Sink::start();
    let stuck = sink.submit("sleep", number(u64::MAX));
    // More than a socket holds, as from a host that polls with `COIProcessDestroy`.
    (0..100_000).for_each(|_| sink.process.request_shutdown().unwrap());
    assert_eq!(sink.process.shutdown(MOMENT).unwrap(), Exit::Signal(Signal::new(libc::SIGKILL)));
    assert!(matches!(stuck.wait(), Err(Error::Stopped)));
}

#[test]
fn codes_and_signals_are_the_true_ones() {
    let mut sink = Sink::start();
    assert_fails(sink.run("exit", number(7)), &["exit code 7", "`exit`"]);
    assert_eq!(sink.process.wait_timeout(PATIENCE).unwrap(), Some(Exit::Code(7)));

    let sink = Sink::start();
    signal(sink.process.id(), rustix::process::Signal::USR1);
    assert_eq!(
        sink.process.wait_timeout(PATIENCE).unwrap(),
        Some(Exit::Signal(Signal::new(libc::SIGUSR1)))
    );
}

#[test]
fn what_is_no_device_is_refused_and_does_not_hang() {
    assert_fails(spawn(Program::file("/no/such/program")), &["/no/such/program", "No such file"]);
    assert_fails(spawn(Program::file("/etc/passwd")), &["Permission denied"]);
    assert_fails(spawn(Program::file("/bin/false")), &["exit code 1", "before it served"]);
    assert_fails(
        spawn(Program::file("/bin/sleep").arg("1000").start_timeout(MOMENT)),
        &["within 50ms"],
    );
    assert_fails(spawn(Program::memory("junk", *b"junk")), &["junk", "not an ELF file"]);
    assert_fails(spawn(Program::file(SINK).arg("a\0b")), &["NUL"]);
    assert_fails(spawn(Program::file(SINK).env("A=B", "C")), &["\"A=B\" cannot name"]);
}

#[test]
fn processes_fail_independently() {
    let (mut doomed, mut other) = (Sink::start(), Sink::start());
    let (stuck, waiting) =
        (doomed.submit("sleep", number(u64::MAX)), other.submit("sleep", number(20_000)));
    doomed.process.kill().unwrap();
    assert_fails(stuck.wait(), &["killed by the host"]);
    assert!(waiting.wait().is_ok());
    assert!(matches!(
        other.pipeline.run(&Sink::start().function("echo"), Launch::new()),
        Err(Error::Foreign(_))
    ));
}

#[test]
fn a_device_whose_path_is_not_utf_8_still_gets_addresses_of_its_own() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join(OsStr::from_bytes(b"caf\xe9"));
    std::fs::hard_link(SINK, &path).unwrap();
    let process = Program::file(&path).spawn_apart(Engine::get(0).unwrap()).unwrap();
    let maps = offlane_os::maps::read(process.id()).unwrap();
    let mapping =
        |wanted: &dyn Fn(&Mapping<'_>) -> bool| offlane_os::maps::parse(&maps).find(wanted);
    let executable = mapping(&|it| it.path() == Some(&path)).unwrap();
    assert!(process.owns(DeviceAddress::new(executable.addresses.start)));
    let of_host = SINK.as_ptr().addr() as u64;
    assert!(!mapping(&|it| it.addresses.contains(&of_host)).unwrap().is_readable);
}
