//! Getting control back when libomp returns to the program from creating a task.
//!
//! libomp tells a tool of a task before it queues it, and of nothing afterwards. The task's creator has to
//! wait for the task to start, which it can do only once the task is queued. So the return address of the
//! program's call is replaced with that of [`detour`].

#![allow(unsafe_code)]

use std::cell::RefCell;

/// What to do on the way back, with its argument.
pub(super) type Action = (fn(u32), u32);

thread_local! {
    /// The original return addresses, the innermost last. A call may run a task that creates another.
    static PENDING: RefCell<Vec<(usize, Action)>> = const { RefCell::new(Vec::new()) };
}

/// Has `action` run when this thread returns to `address`. Does nothing if no such call is on the stack.
pub(super) fn on_return_to(address: usize, action: Action) {
    let mut slot = None;
    let visit = |frame: &backtrace::Frame| {
        // A call leaves its return address just below its caller's stack pointer.
        slot = (frame.ip().addr() == address).then(|| frame.sp().cast::<usize>().wrapping_sub(1));
        slot.is_none()
    };
    // SAFETY: libgcc's unwinder needs no synchronisation. The word is on this thread's stack, and is changed
    // only if it is the return address, to which `detour` jumps with the call's result intact.
    unsafe {
        backtrace::trace_unsynchronized(visit);
        if let Some(slot) = slot.filter(|slot| slot.read() == address)
            && PENDING.try_with(|pending| pending.borrow_mut().push((address, action))).is_ok()
        {
            slot.write(detour as *const () as usize + 1);
        }
    }
}

/// It is entered after its first byte, since an unwinder looks at the byte before a return address.
#[unsafe(naked)]
unsafe extern "C" fn detour() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "nop",
        "push rax",
        "push rax",
        "call {act}",
        "mov r11, rax",
        "pop rax",
        "pop rax",
        "jmp r11",
        ".cfi_endproc",
        act = sym act,
    )
}

/// Returns the original return address.
extern "C" fn act() -> usize {
    let pending = PENDING.with_borrow_mut(Vec::pop);
    let (address, (action, argument)) = pending.expect("each detour has an entry");
    action(argument);
    address
}
