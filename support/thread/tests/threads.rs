//! Threads from start to end, and under every limit near the size of their stack.

use std::panic::catch_unwind;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::thread::{current, sleep, yield_now};
use std::time::Duration;

use offlane_channel::PAGE;
use offlane_thread::{Thread, aside, share};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const STACK_BYTES: usize = 256 << 10;

#[test]
fn a_body_runs_or_is_dropped() {
    for (stack_bytes, starts) in [(0, true), (1 << 60, false), (usize::MAX, false)] {
        let (sender, receiver) = channel();
        let started = Thread::start(c"test", stack_bytes, move || sender.send(()).unwrap());
        assert_eq!((started.map(Thread::join).is_ok(), receiver.recv().is_ok()), (starts, starts));
    }
}

#[test]
fn a_thread_knows_itself_and_does_not_wait_for_itself() {
    let ((give, given), (answer, answered)) = (channel::<Thread>(), channel());
    let body = move || {
        let itself = given.recv().unwrap();
        let is_current = itself.is_current();
        itself.join();
        answer.send(is_current).unwrap();
    };
    let thread = Thread::start(c"test", STACK_BYTES, body).unwrap();
    assert!(!thread.is_current() && !thread.is_finished());
    give.send(thread).unwrap();
    assert_eq!(answered.recv(), Ok(true));
}

#[test]
fn a_panic_finishes_a_thread() {
    let thread = Thread::start(c"test", STACK_BYTES, || panic!("on purpose")).unwrap();
    while !thread.is_finished() {
        yield_now();
    }
    assert!(!thread.is_current());
}

#[test]
fn work_aside_can_borrow_and_its_panic_is_an_error() {
    let mut place = current().id();
    aside(c"test", STACK_BYTES, || place = current().id()).unwrap();
    assert_ne!(place, current().id());
    assert!(aside(c"test", STACK_BYTES, || panic!("on purpose")).is_err());
}

#[test]
fn shared_work_has_ended_everywhere_before_a_return_or_a_panic() {
    let caller = current().id();
    for (caller_fails, helpers_fail) in [(false, false), (true, false), (false, true)] {
        let ended = AtomicUsize::new(0);
        let work = || {
            let is_caller = current().id() == caller;
            sleep(Duration::from_millis(if is_caller { 0 } else { 20 }));
            ended.fetch_add(1, SeqCst);
            assert!(!if is_caller { caller_fails } else { helpers_fail }, "on purpose");
        };
        let failed = catch_unwind(|| share(c"test", 3, work)).is_err();
        assert_eq!((failed, ended.load(SeqCst)), (caller_fails || helpers_fail, 4));
    }
}

/// Starts a thread that allocates, with `pages` of address space to spare.
fn starts_within(kind: &str, pages: usize) -> bool {
    let sizes = std::fs::read_to_string("/proc/self/statm").unwrap();
    let in_use: usize = sizes.split(' ').next().unwrap().parse().unwrap();
    let (old, limit) = (getrlimit(Resource::As), ((in_use + pages) * PAGE) as u64);
    let body = || drop(std::hint::black_box((current(), vec![1u8; 1000])));
    setrlimit(Resource::As, Rlimit { current: Some(limit), ..old }).unwrap();
    let started = match kind {
        "bare" => Thread::start(c"test", STACK_BYTES, body).map(Thread::join),
        _ => Thread::start_guarded(c"test", STACK_BYTES, body).map(Thread::join),
    };
    setrlimit(Resource::As, old).unwrap();
    started.is_ok()
}

#[test]
fn under_any_limit_a_thread_runs_or_is_refused() {
    const KIND: &str = "KIND_OF_THREAD";
    if let Ok(kind) = std::env::var(KIND) {
        let least = (0..1000).find(|&pages| starts_within(&kind, pages)).unwrap();
        return println!("it needs {} KiB", (least * PAGE) >> 10);
    }
    // The limit is the whole process's, and glibc keeps a stack for reuse.
    for kind in ["bare", "guarded"] {
        let mut alone = Command::new(std::env::current_exe().unwrap());
        let output =
            alone.args(["under_any_limit", "--nocapture"]).env(KIND, kind).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && said.contains("it needs"), "{kind}: {output:?}");
    }
}
