//! Flushing and writing the standard streams without waiting for Rust's locks on them.
//!
//! One of the program's threads may keep [`Stdout`] locked for ever, and that lock has no
//! `try_lock`. So a caller never takes it unless it already holds it. A helper thread takes it
//! instead, and is abandoned if it does not get the lock in time.
//!
//! That is too slow for every launch, and is needed only when a partial line is buffered, so the
//! buffer is inspected first. Its layout is private to the standard library. It is only read, and
//! if it is not as expected, every flush goes to the helper thread.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io::{Stdout, Write, stdout};
use std::mem::{ManuallyDrop, transmute};
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread::{ThreadId, current};
use std::time::Duration;

use crate::Thread;

/// If another thread holds the lock at this many checks in a row, it is assumed to be keeping it.
const LOOKS: u32 = 20;
const LOOK_PERIOD: Duration = Duration::from_millis(1);

const HELPER_STACK_BYTES: usize = 64 << 10;

/// Whether a helper has been left waiting for the lock.
static IS_KEPT: AtomicBool = AtomicBool::new(false);

/// The start of what a [`Stdout`] refers to: a reentrant lock around a `RefCell` with the buffer.
#[repr(C)]
struct State {
    /// The id of the thread that has the lock, or zero.
    owner: AtomicU64,
    _lock: AtomicU64,
    borrows: AtomicUsize,
    capacity: AtomicUsize,
    _bytes: AtomicUsize,
    length: AtomicUsize,
}

impl State {
    #[inline]
    fn get() -> Option<&'static Self> {
        static STATE: OnceLock<Option<&'static State>> = OnceLock::new();
        *STATE.get_or_init(Self::find)
    }

    fn find() -> Option<&'static Self> {
        const CAPACITY: usize = 1024;
        let sample = Vec::<u8>::with_capacity(CAPACITY);
        // SAFETY: a `Stdout` is a reference to a static, which holds at least a lock, a `RefCell` and
        // a `Vec`, and so these words. They are only loaded, and no value of theirs is trusted.
        let (state, [capacity, _, length]) = unsafe {
            let words = std::mem::transmute_copy::<Vec<u8>, [*const u8; 3]>(&sample);
            (transmute::<Stdout, &'static Self>(stdout()), words.map(<*const u8>::addr))
        };
        let is_as_expected = (capacity, length) == (CAPACITY, 0)
            && state.capacity.load(Relaxed) == CAPACITY
            && state.length.load(Relaxed) <= CAPACITY
            && matches!(state.borrows.load(Relaxed), 0 | usize::MAX);
        is_as_expected.then_some(state)
    }

    fn is_locked_here(&self) -> bool {
        // SAFETY: an id is a number.
        self.owner.load(Relaxed) == unsafe { transmute::<ThreadId, u64>(current().id()) }
    }
}

/// Writes out what Rust's standard output has buffered, unless another thread is keeping it locked.
///
/// Each library has a buffer of its own, so this must be called from the one that printed.
#[inline]
pub fn flush_stdout() {
    let state = State::get();
    if state.is_none_or(|state| state.length.load(Relaxed) > 0) {
        flush_partial_line(state);
    }
}

/// An error is left for the next print, which meets it too and can report it.
#[cold]
fn flush_partial_line(state: Option<&State>) {
    if state.is_some_and(State::is_locked_here) {
        return drop(stdout().flush());
    }
    struct Kept;
    impl Drop for Kept {
        fn drop(&mut self) {
            IS_KEPT.store(false, Relaxed);
        }
    }
    let ((got_through, news), (leave, left)) = (channel(), channel::<Kept>());
    let flush = move || {
        let mut stdout = stdout().lock();
        let _ = got_through.send(());
        drop((stdout.flush(), stdout, left));
    };
    if IS_KEPT.load(Relaxed) {
        return;
    }
    let Ok(helper) = Thread::start(c"offlane-flush", HELPER_STACK_BYTES, flush) else { return };
    let mut looks = 0;
    while news.recv_timeout(LOOK_PERIOD) == Err(RecvTimeoutError::Timeout) {
        // While the lock is free, the helper is only waiting for a CPU.
        looks = if state.is_some_and(|it| it.owner.load(Relaxed) == 0) { 0 } else { looks + 1 };
        if looks == LOOKS {
            IS_KEPT.store(true, Relaxed);
            // It is dropped with the helper's end of the channel, or here if that is gone.
            return drop(leave.send(Kept));
        }
    }
    helper.join();
}

/// Whether Rust's test harness is capturing what this thread prints.
///
/// Stable Rust has no way to ask. But `print!` holds the lock of `Stdout` while it formats its
/// arguments only if it is not captured. So this prints an empty argument, which checks the lock.
pub fn is_captured() -> bool {
    struct Probe(&'static State, Cell<bool>);
    impl fmt::Display for Probe {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            self.1.set(!self.0.is_locked_here());
            Ok(())
        }
    }
    // Cargo ends the name of a test executable with a hash. Other programs skip the test, which
    // might wait for the lock.
    let is_hash = |part: &str| part.len() == 16 && part.bytes().all(|it| it.is_ascii_hexdigit());
    let program = std::env::args_os().next().unwrap_or_default();
    let is_test = program.to_string_lossy().rsplit_once('-').is_some_and(|(_, end)| is_hash(end));
    let Some(state) = State::get().filter(|_| is_test) else { return false };
    let probe = Probe(state, false.into());
    // The harness itself has the lock while it reports a result.
    for _ in 0..10 * LOOKS {
        if state.owner.load(Relaxed) == 0 || state.is_locked_here() {
            print!("{probe}");
            break;
        }
        std::thread::sleep(LOOK_PERIOD);
    }
    probe.1.get()
}

/// Writes `bytes` straight to a standard stream, past its lock and its buffer.
pub fn write_unlocked(stream: impl AsFd, bytes: &[u8]) -> std::io::Result<()> {
    // SAFETY: the descriptor is borrowed for the call, and the file never closes it.
    ManuallyDrop::new(unsafe { File::from_raw_fd(stream.as_fd().as_raw_fd()) }).write_all(bytes)
}

#[test]
fn this_standard_library_has_the_expected_layout() {
    let (state, mut stdout) = (State::get().unwrap(), stdout().lock());
    stdout.flush().and_then(|()| stdout.write_all(b"   ")).unwrap();
    assert!(state.is_locked_here() && state.length.load(Relaxed) == 3);
    assert!(!std::thread::spawn(|| state.is_locked_here()).join().unwrap());
    flush_stdout();
    assert_eq!(state.length.load(Relaxed), 0);
    drop(stdout);
    assert!(!state.is_locked_here());
}
