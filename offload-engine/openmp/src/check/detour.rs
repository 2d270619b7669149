//! Getting control back when another library returns to the program, by replacing the call's return address.
//!
//! libomp tells a tool of a task before it queues it, and of nothing afterwards, but the task's creator can wait
//! for the task only once it is queued. Likewise, the monitor pauses within `pthread_create`, and nothing else
//! would tell it when to resume. Nothing here allocates, so a signal handler may use it.

#![allow(unsafe_code)]

use std::cell::Cell;

use super::host::memory;

/// What to do on the way back, with its argument.
pub(super) type Action = (fn(u32), u32);

thread_local! {
    /// There may be several, since a call may run a task that creates another.
    static PENDING: [Cell<Option<Pending>>; 8] = const { [const { Cell::new(None) }; _] };
}

#[derive(Clone, Copy)]
struct Pending {
    /// The address of the word on the stack that has been replaced.
    slot: usize,
    original: usize,
    action: Action,
}

/// Has `action` run when this thread returns to the first address on its stack that `is_wanted`. The call must
/// have its result in integer registers. Does nothing if there is no such call, or if too many are pending.
pub(super) fn on_return_to(mut is_wanted: impl FnMut(usize) -> bool, action: Action) {
    let mut found = None;
    let visit = |frame: &backtrace::Frame| {
        // A call leaves its return address just below its caller's stack pointer.
        let (address, slot) = (frame.ip().addr(), frame.sp().cast::<usize>().wrapping_sub(1));
        found = is_wanted(address).then_some((address, slot));
        found.is_none()
    };
    // SAFETY: libgcc's unwinder needs no synchronisation.
    unsafe { backtrace::trace_unsynchronized(visit) };
    let entry = detour as *const () as usize + 1;
    let holds = |slot: usize, value: usize| memory::word(slot as u64) == Some(value as u64);
    let Some((original, slot)) = found.filter(|&(it, slot)| it != entry && holds(slot.addr(), it))
    else {
        return;
    };
    PENDING.with(|all| {
        // A call that was left by `longjmp` has never returned, and its word has been reused.
        all.iter().for_each(|it| it.set(it.get().filter(|it| holds(it.slot, entry))));
        if let Some(free) = all.iter().find(|it| it.get().is_none()) {
            free.set(Some(Pending { slot: slot.addr(), original, action }));
            // SAFETY: the word is a return address on this thread's stack, and `detour` goes on to it.
            unsafe { slot.write(entry) };
        }
    });
}

/// It is entered after its first byte, since an unwinder looks at the byte before a return address.
#[unsafe(naked)]
unsafe extern "C" fn detour() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "nop",
        "push rax",
        "push rdx",
        "lea rdi, [rsp + 8]",
        "call {act}",
        "mov r11, rax",
        "pop rdx",
        "pop rax",
        "jmp r11",
        ".cfi_endproc",
        act = sym act,
    )
}

/// Runs the action for the word at `slot`, and returns the original return address.
extern "C" fn act(slot: usize) -> usize {
    let take = |all: &[Cell<Option<Pending>>; 8]| {
        all.iter().find(|it| it.get().is_some_and(|it| it.slot == slot))?.take()
    };
    let Pending { original, action: (action, argument), .. } =
        PENDING.with(take).expect("each detour is pending");
    keeping_errno(|| action(argument));
    original
}

/// Runs `work`, and puts `errno` back as the program had it.
pub(super) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the variable is this thread's.
    let errno = unsafe { *libc::__errno_location() };
    let result = work();
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
    result
}
