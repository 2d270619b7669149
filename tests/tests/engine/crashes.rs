//! Every way in which a kernel can fail, and restarting the device afterwards.

#![allow(unsafe_code)]

use std::collections::HashSet;
use std::time::Duration;

use offlane_tests::{MOMENT, PATIENCE, assert_contains, eventually, line_ending_with, signal};
use offload_engine::{Blame, Crash, Device, Error, Exit, Signal, kernel};
use rustix::process::Signal as Raw;
use tempfile::tempdir;

use crate::kernels::{add, bytes, fill, for_ever, give_up, segfault, until_exists};
use crate::{crash_of, device};

const KERNELS: &str = "tests/tests/engine/kernels.rs";

fn has_frame(crash: &Crash, function: &str) -> bool {
    crash.frames().iter().any(|frame| {
        frame.line.is_some() && frame.function.as_ref().is_some_and(|name| name.contains(function))
    })
}

#[test]
fn a_panic_has_its_message_and_line_and_changes_nothing() {
    let device = Device::builder().show_output(false).spawn().unwrap();
    let (mut scratch, long) = ([0; 4], "x".repeat(100_000));
    for reason in ["briefly", &long] {
        let Err(Error::Panicked(panic)) = device.run(give_up(&mut scratch, reason)) else {
            panic!("no panic")
        };
        assert!(panic.message() == format!("gave up: {reason}"));
        assert_eq!(
            panic.location().unwrap(),
            format!("{KERNELS}:{}:5", line_ending_with(KERNELS, "the panicking line"))
        );
    }
    assert_eq!((scratch, device.run(add(1, 2)).unwrap()), ([0; 4], 3));
}

#[test]
fn a_segfault_names_signal_address_kernel_line_and_caller() {
    let (device, other, mut scratch) = (device(), device(), [0; 4]);
    let (crash, line) = (crash_of(device.run(segfault(&mut scratch))), line!());
    assert_eq!(
        (crash.signal(), crash.address().unwrap().get()),
        (Some(Signal::new(libc::SIGSEGV)), 0xbad)
    );
    assert_eq!((crash.kernel(), crash.is_culprit()), (Some("engine::kernels::segfault"), true));
    assert_eq!(
        crash.frames().last().unwrap().line,
        Some(line_ending_with(KERNELS, "the faulting line"))
    );
    assert_contains(
        &crash,
        &[
            "SIGSEGV at address 0xbad",
            "was the culprit",
            &format!("crashes.rs:{line}"),
            "kernels.rs",
        ],
    );
    assert_eq!((scratch, other.run(add(1, 2)).unwrap()), ([0; 4], 3));
}

#[test]
fn every_kind_of_fault_has_a_backtrace_through_the_kernel() {
    fn recurse(depth: u64) -> u64 {
        if std::hint::black_box(true) {
            std::hint::black_box(recurse(depth + 1)) + 1
        } else {
            depth
        }
    }
    extern "C" fn cannot_unwind() {
        panic!("across C");
    }
    #[kernel]
    fn misbehave(how: &str) {
        match how {
            "abort" => std::process::abort(),
            "exit" => std::process::exit(0),
            "recurse" => _ = recurse(0),
            "unwind" => cannot_unwind(),
            // SAFETY: none; the fault is the purpose.
            "illegal" => unsafe { std::arch::asm!("ud2") },
            // SAFETY: as above.
            _ => unsafe {
                std::mem::transmute::<usize, extern "C" fn()>(std::hint::black_box(8))()
            },
        }
        std::hint::black_box(how);
    }
    for (how, headline, function) in [
        ("abort", "SIGABRT", "misbehave"),
        ("exit", "exited with exit code 0", "misbehave"),
        ("recurse", "stack overflow: SIGSEGV", "recurse"),
        ("unwind", "SIGABRT", "cannot_unwind"),
        ("illegal", "SIGILL", "misbehave"),
        ("jump", "SIGSEGV at address 0x8", "misbehave"),
    ] {
        let crash = crash_of(device().run(misbehave(how)));
        assert_contains(&crash, &[headline, "::misbehave`"]);
        assert!(crash.is_culprit() && has_frame(&crash, function), "{how}: {crash}");
    }
}

#[test]
fn a_death_with_no_last_words_still_has_its_culprit() {
    #[kernel]
    fn vanish() {
        // SAFETY: ends the process.
        unsafe { libc::_exit(9) }
    }
    let crash = crash_of(device().run(vanish()));
    assert!(
        crash.exit() == Exit::Code(9)
            && crash.is_culprit()
            && crash.kernel().unwrap().ends_with("vanish")
    );
}

#[test]
fn a_stack_overflow_on_a_rayon_thread_is_a_crash_of_its_kernel() {
    fn descend(depth: u64) -> u64 {
        if depth == u64::MAX { 0 } else { std::hint::black_box(descend(depth + 1)) + 1 }
    }
    #[kernel]
    fn delegate() {
        rayon::join(|| descend(0), || ());
    }
    assert_contains(crash_of(device().run(delegate())), &["SIGSEGV", "delegate"]);
}

#[test]
fn a_fault_on_a_rayon_thread_is_its_kernels() {
    #[kernel]
    fn delegate() {
        rayon::join(|| crate::kernels::segfault_body(&mut []), || ());
    }
    let crash = crash_of(device().run(delegate()));
    assert!(
        crash.is_culprit()
            && crash.kernel().unwrap().ends_with("delegate")
            && has_frame(&crash, "segfault"),
        "{crash}"
    );
}

#[test]
fn where_the_culprit_is_unknown_every_running_call_is_a_suspect() {
    #[kernel]
    fn wait_here(marker: std::path::PathBuf) {
        std::fs::write(marker, "").unwrap();
        crate::kernels::for_ever_body();
    }
    #[kernel]
    fn die_untraceably(on_a_thread: bool) {
        if on_a_thread {
            std::thread::spawn(|| crate::kernels::segfault_body(&mut [])).join().unwrap();
        }
        // SAFETY: ends the process.
        unsafe { libc::_exit(9) }
    }
    for on_a_thread in [true, false] {
        let (device, folder) = (device(), tempdir().unwrap());
        let (stream, marker) = (device.stream().unwrap(), folder.path().join("running"));
        let running = stream.submit(wait_here(marker.clone())).unwrap();
        let queued = stream.submit(add(1, 2)).unwrap();
        eventually(|| marker.exists());
        let guilty = crash_of(device.run(die_untraceably(on_a_thread)));
        assert_contains(&guilty, &["not known to be the culprit, but may be"]);
        let verdicts = [guilty, crash_of(running.wait()), crash_of(queued.wait())]
            .map(|crash| (crash.is_culprit(), crash.blame()));
        assert_eq!(
            verdicts,
            [(true, Blame::Suspect), (true, Blame::Suspect), (false, Blame::Innocent)]
        );
    }
}

#[test]
fn only_the_culprit_is_blamed_and_finished_calls_keep_their_results() {
    let (device, folder) = (device(), tempdir().unwrap());
    let ([stream, other], file) =
        ([(); 2].map(|()| device.stream().unwrap()), folder.path().join("go"));
    let buffer = device.zeros::<u8>(1).unwrap();
    let bystander = other.submit(for_ever()).unwrap();
    let finished = stream.submit(bytes(1 << 20)).unwrap();
    drop(stream.submit(until_exists(file.clone())).unwrap());
    let (culprit, queued) =
        (stream.submit(segfault(&mut [])).unwrap(), stream.submit(add(1, 2)).unwrap());
    std::fs::write(file, "").unwrap();

    let innocent = [
        crash_of(pollster::block_on(bystander)),
        crash_of(queued.wait()),
        crash_of(device.run(add(1, 2))),
        crash_of(stream.submit(add(1, 2))),
        crash_of(buffer.read(&mut [0])),
        crash_of(device.zeros::<u8>(1)),
        crash_of(device.stream()),
    ];
    for crash in innocent {
        assert!(!crash.is_culprit());
        assert_contains(crash, &["segfault", "was not the culprit"]);
    }
    assert!(crash_of(culprit.wait()).is_culprit());
    assert_eq!(finished.wait().unwrap().len(), 1 << 20);
}

#[test]
fn a_signal_from_outside_is_nobodys_fault() {
    #[kernel]
    fn stay(marker: std::path::PathBuf) {
        std::fs::write(marker, "").unwrap();
        crate::kernels::for_ever_body();
    }
    for (sent, name) in [(Raw::KILL, "SIGKILL"), (Raw::TERM, "SIGTERM"), (Raw::SEGV, "SIGSEGV")] {
        let (device, folder) = (device(), tempdir().unwrap());
        let marker = folder.path().join("running");
        let pending = device.stream().unwrap().submit(stay(marker.clone())).unwrap();
        eventually(|| marker.exists());
        signal(device.pid().unwrap(), sent);
        let crash = crash_of(pending.wait());
        assert_contains(&crash, &["from outside", name, "::stay`"]);
        assert!(!crash.is_culprit() && crash.address().is_none());
    }
}

#[test]
fn a_stuck_or_stopped_device_times_out_and_can_be_killed() {
    let device = device();
    let stream = device.stream().unwrap();
    let stuck = stream.submit(for_ever()).unwrap().wait_timeout(MOMENT).unwrap_err();
    let pid = device.pid().unwrap();
    signal(pid, Raw::STOP);
    eventually(|| offlane_tests::process_state(pid) == Some('T'));
    std::thread::scope(|scope| {
        let blocked = scope.spawn(|| device.run(add(1, 2)));
        std::thread::sleep(MOMENT);
        device.kill().unwrap();
        crash_of(blocked.join().unwrap());
    });
    assert_contains(crash_of(stuck.wait()), &["killed by the host"]);
    device.restart().unwrap();
    assert_eq!(stream.submit(add(1, 2)).unwrap().wait().unwrap(), 3);
}

#[test]
fn racing_restarts_start_one_process_and_old_buffers_are_refused() {
    let device = device();
    let (mut old, first) = (device.zeros::<u8>(1).unwrap(), device.pid().unwrap());
    crash_of(device.run(segfault(&mut [])));
    let recover = || {
        device.restart().unwrap();
        assert_eq!(device.run(add(1, 2)).unwrap(), 3);
        device.pid().unwrap()
    };
    let pids: HashSet<_> = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(recover)).map(|it| it.join().unwrap()).into()
    });
    assert!(pids.len() == 1 && !pids.contains(&first));
    assert!(matches!(device.run(fill(&mut old, 1)), Err(Error::Foreign)));
    assert!(matches!(old.read(&mut [0]), Err(Error::Foreign)));
}

#[test]
fn kills_at_random_moments_give_right_answers_or_crashes() {
    let (device, mut random) = (device(), fastrand::Rng::with_seed(3));
    // Each goes on until it fails, checking every result on the way.
    let workloads: [&(dyn Fn(u8) -> offload_engine::Result<()> + Sync); 4] = [
        &|step| device.run(add(step.into(), 1)).map(|sum| assert_eq!(sum, u64::from(step) + 1)),
        &|step| {
            device
                .run(bytes(usize::from(step) * 100))
                .map(|all| assert_eq!(all, vec![7; usize::from(step) * 100]))
        },
        &|step| {
            let mut values = vec![!step; 100_000];
            let result = device.run(fill(&mut values, step));
            assert!(values == vec![if result.is_ok() { step } else { !step }; 100_000]);
            result
        },
        &|step| {
            let (streams, mut buffer, mut values) =
                ([device.stream()?, device.stream()?], device.zeros(64)?, [0; 64]);
            let calls =
                [0, 1].map(|index| streams[index].submit(fill(&mut buffer, step ^ index as u8)));
            calls.into_iter().try_for_each(|call| call?.wait_timeout(PATIENCE).unwrap())?;
            buffer.read(&mut values).map(|()| assert_eq!(values, [step ^ 1; 64]))
        },
    ];
    for _ in 0..150 {
        let pid = device.pid().unwrap();
        std::thread::scope(|scope| {
            for workload in workloads {
                scope.spawn(move || crash_of((0..=u8::MAX).cycle().try_for_each(workload)));
            }
            std::thread::sleep(Duration::from_micros(random.u64(..5000)));
            signal(pid, Raw::KILL);
        });
        device.restart().unwrap();
    }
}
