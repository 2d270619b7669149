//! Waits, callbacks, user events, and what a failed dependency does.

use std::sync::mpsc;
use std::time::Duration;

use coi::{Error, Event, Launch, UserEvent};
use offlane_tests::{MOMENT, PATIENCE, assert_fails, isolated};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{Sink, contents, mixing, number};

#[test]
fn timeouts_expire_and_waits_can_be_repeated() {
    let (mut sink, go) = (Sink::start(), UserEvent::new());
    let events = [
        sink.submit("echo", Launch::new()).event(),
        sink.submit("echo", Launch::new().after(&go.event())).event(),
    ];
    assert!(events[1].wait_timeout(MOMENT).is_none() && !events[1].is_done());
    assert!(Event::wait_all(&events, Some(MOMENT)).is_none());
    assert!(Event::wait_any(&events[1..], Some(MOMENT)).is_none());
    go.signal();
    Event::wait_all(&events, Some(Duration::MAX)).unwrap().unwrap();
    events[1].wait().unwrap();
}

#[test]
fn waiting_for_any_finds_the_one_that_finishes_in_whichever_process() {
    let (mut stuck, mut quick, never) = (Sink::start(), Sink::start(), UserEvent::new());
    let events = [
        never.event(),
        stuck.submit("sleep", number(u64::MAX)).event(),
        quick.submit("sleep", number(20_000)).event(),
    ];
    assert!(matches!(Event::wait_any(&events, None), Some((2, Ok(())))));
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| Event::wait_any(&events[..2], None));
        std::thread::sleep(MOMENT);
        stuck.process.kill().unwrap();
        assert!(matches!(waiter.join().unwrap(), Some((1, Err(Error::Crashed(_))))));
    });
}

#[test]
fn callbacks_run_once_in_order_with_nobody_waiting() {
    let (mut sink, go, (sender, heard)) = (Sink::start(), UserEvent::new(), mpsc::channel());
    let first = sink.submit("echo", Launch::new().after(&go.event())).event();
    let second = sink.submit("echo", Launch::new()).event();
    let tell = |event: &Event, name| {
        let sender = sender.clone();
        event.on_done(move |outcome| sender.send((name, outcome.is_ok())).unwrap())
    };
    tell(&second, "second");
    let panicked = first.on_done(|_| panic!("in a callback"));
    tell(&first, "first");
    go.signal();
    assert_eq!(
        [(); 2].map(|()| heard.recv_timeout(PATIENCE).unwrap()),
        [("first", true), ("second", true)]
    );
    assert!(matches!(panicked.wait(), Err(Error::Cancelled)));
    assert!(tell(&first, "late").is_done());
    assert_eq!(heard.try_iter().collect::<Vec<_>>(), [("late", true)]);
}

#[test]
fn a_callback_for_an_early_call_is_not_held_up_by_one_for_a_later_call() {
    let (mut sink, go) = (Sink::start(), UserEvent::new());
    let early = sink.submit("echo", Launch::new().after(&go.event())).event();
    let stuck = sink.submit("sleep", number(u64::MAX)).event().on_done(|_| ());
    std::thread::sleep(MOMENT);
    let called = early.on_done(|_| ());
    go.signal();
    called.wait_timeout(PATIENCE).unwrap().unwrap();
    sink.process.kill().unwrap();
    assert!(matches!(stuck.wait(), Err(Error::Crashed(_))));
}

#[test]
fn a_failed_dependency_skips_its_dependents_and_nothing_else() {
    let (mut doomed, mut sink, cancelled) = (Sink::start(), Sink::start(), UserEvent::new());
    let (buffer, mut slice) = (sink.process.buffer(1).unwrap(), [1]);
    let crash = doomed.submit("exit", number(3)).event();
    let direct = sink.submit("mix", mixing(&buffer, 1).after(&crash));
    let indirect = sink
        .process
        .pipeline()
        .unwrap()
        .submit(&sink.function("mix"), Launch::new().slice_mut(&mut slice).after(&direct.event()))
        .unwrap();
    let write = buffer.write_after(&[cancelled.event()], 0, vec![9]).unwrap();
    let unrelated = sink.submit("mix", mixing(&buffer, 5));
    drop(cancelled);
    assert_fails(direct.wait(), &["dependency failed", "exit code 3"]);
    assert_fails(indirect.wait(), &["dependency failed", "exit code 3"]);
    assert_fails(write.wait(), &["dependency failed", "cancelled"]);
    unrelated.wait().unwrap();
    assert_eq!((contents(&buffer), slice), (vec![5], [1]));
}

#[test]
fn work_that_no_thread_can_follow_is_refused_and_not_skipped() {
    isolated("", || {
        let (mut sink, go) = (Sink::start(), UserEvent::new());
        let (mix, buffer) = (sink.function("mix"), sink.process.buffer(1).unwrap());
        let first = sink.submit("mix", mixing(&buffer, 1).after(&go.event())).event();
        let sizes = std::fs::read_to_string("/proc/self/statm").unwrap();
        let pages: u64 = sizes.split(' ').next().unwrap().parse().unwrap();
        let old = getrlimit(Resource::As);
        setrlimit(Resource::As, Rlimit { current: Some((pages << 12) + (4 << 20)), ..old })
            .unwrap();
        let call = sink.pipeline.submit(&mix, mixing(&buffer, 2).after(&first));
        let write = buffer.write_after(&[], 0, vec![9]);
        setrlimit(Resource::As, old).unwrap();
        assert_fails(call, &["a thread", "ulimit -v"]);
        assert_fails(write, &["a thread", "ulimit -v"]);
        let again = sink.submit("mix", mixing(&buffer, 2).after(&first));
        go.signal();
        again.wait().unwrap();
        assert_eq!(contents(&buffer), [5]);
    });
}

#[test]
fn a_long_chain_of_events_needs_no_deep_stack() {
    let (go, (sender, heard)) = (UserEvent::new(), mpsc::channel());
    let last = (0..100_000).fold(go.event(), |event, index| {
        let sender = sender.clone();
        event.on_done(move |_| sender.send(index).unwrap())
    });
    go.signal();
    pollster::block_on(last).unwrap();
    assert!(heard.try_iter().eq(0..100_000));
}

#[test]
fn a_drop_cuts_short_only_calls_that_cannot_end_or_whose_event_has_timed_out() {
    let output = offlane_tests::alone("exec timeout 100", || {
        let [mut gated, mut patient, mut other, mut stuck] = [(); 4].map(|()| Sink::start());
        let never = UserEvent::new();
        let unreached = gated.submit("echo", Launch::new().after(&never.event()));
        let slow = other.submit("sleep", number(3_000_000));
        let follower = patient.submit("echo", Launch::new().after(&slow.event()));
        let endless = stuck.submit("sleep", number(u64::MAX));
        assert!(Event::all(&[endless.event()]).on_done(|_| ()).wait_timeout(MOMENT).is_none());
        std::thread::scope(|scope| [gated, patient, stuck].map(|it| _ = scope.spawn(|| drop(it))));
        assert!(follower.wait().is_ok());
        assert!(matches!(
            [unreached, endless].map(|it| it.wait()),
            [Err(Error::Stopped), Err(Error::Stopped)]
        ));
    })
    .output()
    .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.matches("cut short 1 call").count() == 2, "{said}");
    offlane_tests::assert_contains(
        said,
        &["never signalled", "`sleep`, since a wait had timed out"],
    );
}

#[test]
fn with_no_thread_to_be_had_a_callback_still_comes_after_its_event() {
    isolated("exec timeout 60", || {
        let (mut sink, go) = (Sink::start(), UserEvent::new());
        let plain = sink.submit("sleep", number(200_000));
        let gated = sink.submit("sleep", number(200_000).after(&go.event()));
        // The gate holds these back too, each through the pipeline before it.
        let behind = sink.submit("sleep", number(1));
        let sleep = sink.function("sleep");
        let [mut second, mut third] = [(); 2].map(|()| sink.process.pipeline().unwrap());
        let near = second.submit(&sleep, number(1).after(&behind.event())).unwrap();
        let far = third.submit(&sleep, number(1).after(&near.event())).unwrap();
        let sizes = std::fs::read_to_string("/proc/self/statm").unwrap();
        let in_use = 4096 * sizes.split(' ').next().unwrap().parse::<u64>().unwrap();
        // Too little for a helper's stack.
        let limit = Rlimit { current: Some(in_use + (4 << 20)), ..getrlimit(Resource::As) };
        setrlimit(Resource::As, limit).unwrap();
        let heard = [&far, &near, &gated, &plain].map(|call| {
            let event = call.event();
            call.event().then(move |outcome| outcome.map(|()| assert!(event.is_done())))
        });
        assert!(Event::wait_any(&[gated.event()], Some(MOMENT)).is_none() && !heard[0].is_done());
        go.signal();
        Event::wait_all(&heard, None).unwrap().unwrap();
    });
}
