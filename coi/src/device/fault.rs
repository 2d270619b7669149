//! Recording a crash or an early exit in the fault file, from inside the dying process.
//!
//! Handlers here allocate nothing and take no lock of ours; the host does the symbolising. The
//! unwinder reads a stack that may be wrecked, so it runs last and under an alarm.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, Ordering};
use std::time::Duration;

use super::x86_64;
use crate::wire::fault::{Fault, MAPS_AT, STACK_AT, STACK_FRAMES};
use crate::{descendants, signals};

const SIGNAL_STACK_BYTES: usize = 64 << 10;
const RECORDING_SECONDS: u32 = 2;

/// The fault file, and this process's id. A forked child inherits the file, but must not write to
/// it.
static FILE: OnceLock<(File, u32)> = OnceLock::new();
/// The memory map, in a process that will not be able to open it.
static MAPS: OnceLock<File> = OnceLock::new();
/// The thread of the first fault.
static RECORDER: AtomicI32 = AtomicI32::new(0);
static EXIT_EXPECTED: AtomicBool = AtomicBool::new(false);

/// Never freed. It is kept in reach, or LeakSanitizer would fail the sink at its exit.
#[used]
static MAIN_STACK: AtomicPtr<SignalStack> = AtomicPtr::new(null_mut());

thread_local! {
    static PIPELINE: Cell<u64> = const { Cell::new(0) };
}

unsafe extern "C" {
    #[link_name = "on_exit"]
    fn register_on_exit(
        function: extern "C" fn(c_int, *mut c_void),
        argument: *mut c_void,
    ) -> c_int;
}

pub(super) fn install(file: File) {
    FILE.get_or_init(|| (file, std::process::id()));
    MAIN_STACK
        .store(Box::into_raw(Box::new(enter_pipeline(Fault::MAIN_THREAD))), Ordering::Relaxed);
    for &signal in signals::FAULTS {
        handle(signal, on_signal as *const () as usize);
    }
    // SAFETY: the function is in the executable or in a library that stays loaded while it serves.
    unsafe { register_on_exit(on_exit, null_mut()) };
}

pub(super) fn keep_maps_open() -> std::io::Result<()> {
    File::open("/proc/self/maps").map(|file| _ = MAPS.set(file))
}

/// Attributes this thread's faults to `pipeline`, and gives it a signal stack so that it can report
/// an overflow.
pub(super) fn enter_pipeline(pipeline: u64) -> SignalStack {
    PIPELINE.set(pipeline);
    SignalStack::new()
}

/// From now on, an exit needs no backtrace.
pub(super) fn expect_exit() {
    EXIT_EXPECTED.store(true, Ordering::Relaxed);
}

/// Ends the process, because its shared memory is corrupt.
#[cold]
pub(super) fn corrupt() -> ! {
    end_corrupted(false)
}

/// Like [`corrupt`], when the damage was done while a call ran.
#[cold]
pub(super) fn corrupted_by_call() -> ! {
    end_corrupted(true)
}

fn end_corrupted(by_call: bool) -> ! {
    let (status, pipeline) = (by_call.into(), PIPELINE.get());
    record(Fault { kind: Fault::CORRUPTION, status, pipeline, ..Fault::default() }, |_| {
        descendants::kill_own()
    });
    // SAFETY: ends the process without running any more of its code.
    unsafe { libc::_exit(1) }
}

/// `handler` is `SIG_DFL`, or an async-signal-safe function that takes three arguments.
pub(super) fn handle(signal: c_int, handler: libc::sighandler_t) {
    let mut sa_mask = signals::all();
    let sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
    // SAFETY: the set is initialised, and each handler is fit to run at any moment.
    unsafe {
        libc::sigdelset(&mut sa_mask, libc::SIGALRM);
        libc::sigaction(
            signal,
            &libc::sigaction { sa_sigaction: handler, sa_mask, sa_flags, sa_restorer: None },
            null_mut(),
        );
    }
}

/// Records `signal`, and has the process die of it when the handler returns.
pub(super) extern "C" fn on_signal(
    signal: c_int,
    info: &libc::siginfo_t,
    context: &mut libc::ucontext_t,
) {
    let position @ (instruction, stack_pointer) = x86_64::position(context);
    // SAFETY: both fields are plain integers, and each is used only for the codes that set it.
    let (address, sender) = unsafe { (info.si_addr().addr() as u64, info.si_pid()) };
    let kind = match (signal, info.si_code) {
        (libc::SIGSEGV | libc::SIGBUS, 1..libc::SI_KERNEL) => Fault::ACCESS,
        (_, libc::SI_USER | libc::SI_QUEUE | libc::SI_TKILL)
            if sender.cast_unsigned() != std::process::id() =>
        {
            Fault::SENT
        }
        _ => Fault::RAISED,
    };
    // A signal for the whole process, such as a timer's, goes to any thread, so that thread's stack
    // means nothing.
    let is_this_threads = kind != Fault::SENT
        && (signals::FAULTS.contains(&signal) || info.si_code == libc::SI_TKILL);
    let pipeline = if is_this_threads { PIPELINE.get() } else { 0 };
    handle(libc::SIGALRM, libc::SIG_DFL);
    // SAFETY: async-signal-safe, and the process is ending anyway.
    unsafe { libc::alarm(RECORDING_SECONDS) };
    record(Fault { kind, status: signal, address, stack_pointer, pipeline }, |file| {
        if !is_this_threads {
            return;
        }
        descendants::kill_own();
        let mut stack = StackWriter::new(file);
        stack.push(instruction.wrapping_add(1));
        if kind == Fault::ACCESS && address == instruction {
            // There is no code here to unwind from, so pretend to be back in the caller.
            // SAFETY: a fault now only cuts the record short.
            let caller = unsafe { x86_64::caller_position(stack_pointer) };
            x86_64::set_position(context, caller);
            stack.push(caller.0.wrapping_add(1));
        }
        stack.unwind(Some(x86_64::position(std::hint::black_box(context)).0));
    });
    x86_64::set_position(context, position);
    handle(signal, libc::SIG_DFL);
    // SAFETY: async-signal-safe. The signal is delivered on return, where the thread was stopped.
    unsafe {
        libc::alarm(0);
        libc::raise(signal);
    }
}

extern "C" fn on_exit(code: c_int, _: *mut c_void) {
    let fault = Fault { kind: Fault::EXIT, status: code & 0xff, ..Fault::default() };
    let blocked = signals::mask(&signals::set(&[libc::SIGXFSZ]));
    if !EXIT_EXPECTED.load(Ordering::Relaxed) {
        record(Fault { pipeline: PIPELINE.get(), ..fault }, |file| {
            descendants::kill_own();
            StackWriter::new(file).unwind(None);
        });
    } else if let Some(file) = own_file() {
        let _ = file.write_all_at(bytemuck::bytes_of(&fault), 0);
    }
    signals::mask(&blocked);
}

fn own_file() -> Option<&'static File> {
    FILE.get().filter(|(_, pid)| *pid == std::process::id()).map(|(file, _)| file)
}

/// Records the first fault in the process. Other threads then wait for that one to end it, so that
/// the record is whole and the status belongs to it.
fn record(fault: Fault, details: impl FnOnce(&File)) {
    let Some(file) = own_file() else { return };
    let own = rustix::thread::gettid().as_raw_pid();
    if let Err(first) = RECORDER.compare_exchange(0, own, Ordering::Relaxed, Ordering::Relaxed) {
        if first != own {
            std::thread::sleep(Duration::from_secs(1));
        }
        return;
    }
    let _ = file.write_all_at(bytemuck::bytes_of(&fault), 0);
    details(file);
}

struct StackWriter<'a> {
    file: &'a File,
    frames: usize,
}

impl<'a> StackWriter<'a> {
    /// Starts by copying the memory map, without which the addresses mean nothing.
    fn new(file: &'a File) -> Self {
        use rustix::fs::{Mode, OFlags, open};
        let opened = open(c"/proc/self/maps", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
        if let Some(maps) = opened.ok().map(File::from).as_ref().or(MAPS.get()) {
            let (mut chunk, mut at) = ([0; 1024], 0);
            while let Ok(length @ 1..) = maps.read_at(&mut chunk, at)
                && file.write_all_at(&chunk[..length], MAPS_AT + at).is_ok()
            {
                at += length as u64;
            }
        }
        Self { file, frames: 0 }
    }

    fn push(&mut self, address: u64) {
        let _ = self.file.write_all_at(&address.to_ne_bytes(), STACK_AT + 8 * self.frames as u64);
        self.frames += 1;
    }

    /// Pushes this thread's frames, or only the callers of the one that is at `below`.
    fn unwind(&mut self, mut below: Option<u64>) {
        let visit = |frame: &backtrace::Frame| {
            let address = frame.ip().addr() as u64;
            match below {
                None => self.push(address),
                Some(wanted) if wanted == address => below = None,
                Some(_) => {}
            }
            self.frames < STACK_FRAMES
        };
        // SAFETY: libgcc's unwinder needs no synchronisation.
        unsafe { backtrace::trace_unsynchronized(visit) }
    }
}

/// The stack that this thread's signal handlers run on, until this is dropped.
pub(super) struct SignalStack {
    _memory: Vec<u8>,
    previous: libc::stack_t,
}

impl SignalStack {
    fn new() -> Self {
        let mut memory = Vec::<u8>::with_capacity(SIGNAL_STACK_BYTES);
        let stack = libc::stack_t {
            ss_sp: memory.as_mut_ptr().cast(),
            ss_flags: 0,
            ss_size: SIGNAL_STACK_BYTES,
        };
        let mut previous =
            libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        // SAFETY: the memory is used for nothing else, and is given up before it is freed.
        unsafe { libc::sigaltstack(&stack, &mut previous) };
        Self { _memory: memory, previous }
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        // SAFETY: puts back what this thread had before; the raw pointer keeps us on that thread.
        unsafe { libc::sigaltstack(&self.previous, null_mut()) };
    }
}
