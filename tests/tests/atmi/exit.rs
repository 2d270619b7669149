//! Work and failures that must not be lost, either at exit or when many later failures follow.

use std::process::Stdio;
use std::time::Duration;

use atmi::{Error, Launch, State};
use offlane_tests::{MOMENT, alone, assert_contains, assert_fails};

use crate::{MODES, PROBES, emulated, on_cpu};

#[test]
fn an_exit_finishes_the_tasks_unless_they_have_been_given_up() {
    let mut command = alone("exec timeout 100", || {
        let runtime = &*Box::leak(Box::new(emulated(MODES[0]).cpu_workers(2).start().unwrap()));
        let (group, for_ever) = (runtime.ordered_group(), || std::thread::sleep(Duration::MAX));
        match &*std::env::var("CASE").unwrap() {
            "queued" => {
                let (store, cell) =
                    (runtime.load(PROBES).unwrap(), runtime.zeros::<u32>(1).unwrap());
                // SAFETY: one item writes one cell, and the group orders the read after it.
                let call = unsafe {
                    store.kernel("store").unwrap().call(Launch::linear(1), &[&cell, &37])
                };
                group.spawn(|| std::thread::sleep(4 * MOMENT)).unwrap();
                group.spawn(call.unwrap()).unwrap();
                group.spawn(move || cell.with(|cell| eprintln!("stored {}", cell[0]))).unwrap();
            }
            "failed" => _ = group.task().name("upload").spawn(|| Err::<(), _>("disk full")),
            "panic" => {
                group.spawn(for_ever).unwrap();
                std::process::exit(101);
            }
            "from a task" => {
                _ = runtime.scope(|scope| scope.spawn(|| -> () { std::process::exit(4) }))
            }
            _ => {
                let task = group.spawn(for_ever).unwrap();
                std::thread::spawn(move || runtime.wait(task));
                std::process::exit(130);
            }
        }
    });
    let cases = [
        ("queued", 0, "stored 42\n"),
        ("failed", 0, "offlane: no wait has reported that task `upload` failed: disk full\n"),
        ("panic", 101, "offlane: cut short the unfinished tasks, since the program panicked\n"),
        ("from a task", 4, ""),
        (
            "interrupted",
            130,
            "offlane: cut short the unfinished tasks, since the program exited in the middle of a wait\n",
        ),
    ];
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    let running = cases.map(|(case, ..)| command.env("CASE", case).spawn().unwrap());
    for (host, (case, status, said)) in running.into_iter().zip(cases) {
        let output = host.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), &*String::from_utf8_lossy(&output.stderr)),
            (Some(status), said),
            "{case}"
        );
    }
}

#[test]
fn a_failure_outlasts_any_number_of_later_ones() {
    let (runtime, mut early) = (on_cpu(1), Vec::new());
    let _ = runtime.scope(|scope| {
        early.extend([scope.spawn(|| ())?, scope.spawn(|| Err::<(), _>("no download"))?]);
        Ok(())
    });
    let _ = runtime.scope(|scope| {
        let other = scope.spawn(|| Err::<(), _>("another failure"))?;
        early.push(scope.task().after([other]).spawn(|| ())?);
        runtime.wait(early[2]).unwrap_err();
        (0..66_000).try_for_each(|_| scope.task().after([other]).spawn(|| ()).map(drop))
    });
    runtime.wait(early[0]).unwrap();
    assert_fails(runtime.wait(early[1]), &["no download"]);
    assert_contains(runtime.wait(early[2]).unwrap_err(), &["too long ago to say why"]);
    assert_eq!(runtime.state(early[2]).unwrap(), State::Failed);
    let publish = runtime.group().task().after([early[2]]).spawn(|| -> () { unreachable!() });
    assert!(matches!(runtime.wait(publish.unwrap()), Err(Error::Skipped(_))));
}
