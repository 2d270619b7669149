//! Threads straight from `pthread_create`. Each is joined or detached once, by the process that started it.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::io;
use std::mem::{MaybeUninit, transmute};
use std::os::unix::thread::JoinHandleExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::thread::Builder;

use offlane_channel::fork_count;
use rustix::process::{Resource, getrlimit};

use crate::OWN_STACK_BYTES;
use crate::room::Room;

type Body<'a> = Box<dyn FnOnce() + Send + 'a>;

const RUNNING: u8 = 0;
const RETURNED: u8 = 1;
const PANICKED: u8 = 2;

/// A thread, which goes on by itself if this is dropped. A panic ends only that thread.
#[derive(Debug)]
pub struct Thread {
    /// Missing once it has been joined.
    id: Option<libc::pthread_t>,
    forks: u32,
    state: Arc<AtomicU8>,
}

impl Thread {
    /// Runs `body` on a new thread, which has at least `stack_bytes` for it.
    pub fn start(
        name: &'static CStr,
        stack_bytes: usize,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        // SAFETY: the body borrows nothing.
        unsafe { Self::start_borrowing(name, stack_bytes, body) }
    }

    /// Like [`start`](Self::start), for a thread that runs the user's code, which may overflow its
    /// stack.
    ///
    /// Only a thread of the standard library reports a stack overflow. But such a thread aborts the
    /// process if it finds no memory as it starts, so it is not used if memory is limited.
    pub fn start_guarded(
        name: &'static CStr,
        stack_bytes: usize,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        if [Resource::As, Resource::Data].into_iter().any(|it| getrlimit(it).current.is_some()) {
            return Self::start(name, stack_bytes, body);
        }
        Room::beside(stack_bytes)?;
        let state = Arc::new(AtomicU8::new(RUNNING));
        let outcome = state.clone();
        let builder = Builder::new().name(name.to_string_lossy().into()).stack_size(stack_bytes);
        let id = builder.spawn(move || run_and_record(body, &outcome))?.into_pthread_t();
        Ok(Self { id: Some(id), forks: fork_count(), state })
    }

    /// # Safety
    /// The thread is joined before anything that `body` borrows is gone.
    unsafe fn start_borrowing(
        name: &'static CStr,
        stack_bytes: usize,
        body: impl FnOnce() + Send,
    ) -> io::Result<Self> {
        let (room, state) = (Room::beside(0)?, Arc::new(AtomicU8::new(RUNNING)));
        let outcome = state.clone();
        let whole: Body<'_> = Box::new(move || {
            drop(room);
            let _ = rustix::thread::set_name(name);
            run_and_record(body, &outcome);
        });
        // SAFETY: the caller vouches for the borrows.
        let id = create(stack_bytes, unsafe { transmute::<Body<'_>, Body<'static>>(whole) })?;
        Ok(Self { id: Some(id), forks: fork_count(), state })
    }

    /// Whether its body has ended, so that [`join`](Self::join) would be quick.
    pub fn is_finished(&self) -> bool {
        self.state.load(Relaxed) != RUNNING
    }

    /// Whether it is the caller.
    pub fn is_current(&self) -> bool {
        // SAFETY: this has no preconditions.
        self.id == Some(unsafe { libc::pthread_self() }) && self.forks == fork_count()
    }

    /// Waits for it to end, unless it is the caller or a fork has left it behind.
    pub fn join(mut self) {
        self.wait();
    }

    fn wait(&mut self) {
        if !self.is_current()
            && let Some(id) = self.take()
        {
            // SAFETY: the thread is joinable, and its id has been taken. Borrows last until it has
            // ended, so a refusal because it is joining this one is no reason to return.
            while unsafe { libc::pthread_join(id, null_mut()) } == libc::EDEADLK {
                std::thread::yield_now();
            }
        }
    }

    fn has_panicked(&self) -> bool {
        self.state.load(Relaxed) == PANICKED
    }

    fn take(&mut self) -> Option<libc::pthread_t> {
        self.id.take().filter(|_| self.forks == fork_count())
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        if let Some(id) = self.take() {
            // SAFETY: the thread is joinable, and its id has been taken.
            unsafe { libc::pthread_detach(id) };
        }
    }
}

fn run_and_record(body: impl FnOnce(), state: &AtomicU8) {
    let result = catch_unwind(AssertUnwindSafe(body));
    state.store(if result.is_ok() { RETURNED } else { PANICKED }, Relaxed);
}

/// Runs `body` on a new thread, and waits for it. A panic there is an error.
pub fn aside(
    name: &'static CStr,
    stack_bytes: usize,
    body: impl FnOnce() + Send,
) -> io::Result<()> {
    // SAFETY: the thread is joined at once.
    let mut thread = unsafe { Thread::start_borrowing(name, stack_bytes, body) }?;
    thread.wait();
    if thread.has_panicked() { Err(io::Error::other("it has panicked")) } else { Ok(()) }
}

/// Runs `work` on this thread, and at the same time on as many of `helpers` others as can be started.
///
/// # Panics
/// If `work` does, on any of them. All have ended by then.
pub fn share(name: &'static CStr, helpers: usize, work: impl Fn() + Sync) {
    struct Workers(Vec<Thread>);
    impl Drop for Workers {
        fn drop(&mut self) {
            self.0.iter_mut().for_each(Thread::wait);
        }
    }
    let mut workers = Workers(Vec::with_capacity(helpers));
    // SAFETY: the crew is dropped before `work`, in a panic too, and joins each thread.
    let start = |_| unsafe { Thread::start_borrowing(name, OWN_STACK_BYTES, &work) }.ok();
    workers.0.extend((0..helpers).map_while(start));
    work();
    for thread in &mut workers.0 {
        thread.wait();
        assert!(!thread.has_panicked(), "a thread named {name:?} has panicked");
    }
}

fn create(stack_bytes: usize, body: Body<'static>) -> io::Result<libc::pthread_t> {
    extern "C" fn run(body: *mut c_void) -> *mut c_void {
        // SAFETY: this is the box from below, which only this thread has.
        (unsafe { Box::from_raw(body.cast::<Body<'static>>()) })();
        null_mut()
    }
    let body = Box::into_raw(Box::new(body));
    let (mut attributes, mut id) = (MaybeUninit::uninit(), 0);
    let attributes = attributes.as_mut_ptr();
    // SAFETY: the attributes are initialised first and destroyed last. The box goes to the new
    // thread, or is freed if there is none.
    unsafe {
        libc::pthread_attr_init(attributes);
        libc::pthread_attr_setstacksize(
            attributes,
            stack_bytes.saturating_add(overhead(attributes)),
        );
        let failure = libc::pthread_create(&mut id, attributes, run, body.cast());
        libc::pthread_attr_destroy(attributes);
        if failure != 0 {
            drop(Box::from_raw(body));
            return Err(io::Error::from_raw_os_error(failure));
        }
    }
    Ok(id)
}

/// What glibc takes from a thread's stack, for the program's thread-local variables.
///
/// # Safety
/// `attributes` have been initialised.
unsafe fn overhead(attributes: *const libc::pthread_attr_t) -> usize {
    type Least = unsafe extern "C" fn(*const libc::pthread_attr_t) -> usize;
    // The result is cached because `dlsym` takes the dynamic linker's lock. A `Once` could deadlock
    // with that lock.
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    if KNOWN.load(Relaxed) == 0 {
        // SAFETY: where glibc has this function, that is its type.
        let bytes = unsafe {
            let function = libc::dlsym(libc::RTLD_DEFAULT, c"__pthread_get_minstack".as_ptr());
            transmute::<*mut c_void, Option<Least>>(function)
                .map_or(libc::PTHREAD_STACK_MIN, |least| least(attributes))
        };
        KNOWN.store(bytes, Relaxed);
    }
    KNOWN.load(Relaxed)
}
