//! A kernel's system calls on mapped data, which would fail with `EFAULT` on a closed page.
//!
//! A [filter](crate::check::x86_64::filter) traps each such call, and the handler repeats it through the second view.
//! The bytes that it has moved are then checked like any other access.

use std::ffi::c_int;
use std::ops::Range;
use std::ptr::{null_mut, with_exposed_provenance, with_exposed_provenance_mut};

use libc::{iovec, msghdr};
use offlane_os::signal::Chain;

use super::WATCHER;
use crate::check::x86_64::filter::{self, Data, Shape, Usage};
use crate::check::x86_64::{Thread, Touch};

/// `SYS_SECCOMP`: a filter has raised the signal.
const FILTERED: c_int = 1;

/// The most that a call writes behind a pointer other than to its data, as for `utsname`.
const RECORD_BYTES: u64 = 512;

static TRAPS: Chain = Chain::new(libc::SIGSYS, on_trap);

pub(super) fn intercept(pages: &Range<u64>) -> std::io::Result<()> {
    TRAPS.install();
    filter::trap(pages)
}

extern "C" fn on_trap(_: c_int, info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    let mask = context.uc_sigmask;
    let mut thread = Thread(context);
    let (number, arguments) = thread.system_call();
    let Some(usage) = filter::usage(number).filter(|_| info.si_code == FILTERED) else {
        return TRAPS.pass_on(info, context);
    };
    // SAFETY: `errno` and the mask are this thread's, and the call is the one that it has asked for.
    unsafe {
        let errno = *libc::__errno_location();
        // The call may block, and reading its vectors may fault.
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
        let result = make(&thread, number, arguments, usage);
        thread.finish_system_call(result);
        *libc::__errno_location() = errno;
    }
}

/// Where a system call can reach the byte at `address`.
fn alias_for_call(address: u64) -> u64 {
    WATCHER.lock().as_mut().map_or(address, |watcher| watcher.alias_for_call(address))
}

fn aliased<T>(pointer: *mut T) -> *mut T {
    with_exposed_provenance_mut(alias_for_call(pointer.addr() as u64) as usize)
}

/// # Safety
/// The kernel has made this call.
unsafe fn make(thread: &Thread<'_>, number: i64, given: [u64; 6], usage: Usage) -> i64 {
    let pointers = (0..given.len()).filter(|index| usage.pointers >> index & 1 != 0);
    let mut aliased_arguments = given;
    pointers.clone().for_each(|index| aliased_arguments[index] = alias_for_call(given[index]));
    let shape = usage.data.map(|it| it.shape);
    let original = with_exposed_provenance_mut::<msghdr>(given[1] as usize);
    // SAFETY: the kernel vouches for its header, its vectors and all that they point to. Our copies differ
    // only in naming the same bytes by other addresses.
    let (result, vectors) = unsafe {
        let mut header =
            matches!(shape, Some(Shape::Message)).then(|| original.as_ref().copied()).flatten();
        let vectors = match (shape, &header) {
            (Some(Shape::Vectors), _) => read_vectors(given[1], given[2] as u32 as usize),
            (_, Some(header)) => read_vectors(header.msg_iov.addr() as u64, header.msg_iovlen),
            _ => Vec::new(),
        };
        let mut copies = vectors.clone();
        copies.iter_mut().for_each(|it| it.iov_base = aliased(it.iov_base));
        if let Some(header) = &mut header {
            header.msg_name = aliased(header.msg_name);
            header.msg_control = aliased(header.msg_control);
            header.msg_iov = if copies.is_empty() { header.msg_iov } else { copies.as_mut_ptr() };
            aliased_arguments[1] = std::ptr::from_mut(header).expose_provenance() as u64;
        } else if !copies.is_empty() {
            aliased_arguments[1] = copies.as_ptr().expose_provenance() as u64;
        }
        let result = filter::call(number, &aliased_arguments);
        if let Some(header) = header.filter(|_| number == libc::SYS_recvmsg) {
            (*original).msg_namelen = header.msg_namelen;
            (*original).msg_controllen = header.msg_controllen;
            (*original).msg_flags = header.msg_flags;
        }
        (result, vectors)
    };

    let mut buffers =
        Vec::from_iter(vectors.iter().map(|it| (it.iov_base.addr() as u64, it.iov_len as u64)));
    if let Some(Shape::Buffer(index)) = shape {
        // The length is the next argument. `sched_getaffinity` is the exception, but its result is the length that it
        // wrote.
        let length =
            if number == libc::SYS_sched_getaffinity { u64::MAX } else { given[index + 1] };
        buffers.push((given[index], length));
    }
    if result == -i64::from(libc::EFAULT) {
        let starts =
            pointers.clone().map(|index| given[index]).chain(buffers.iter().map(|it| it.0));
        starts.for_each(fault_if_gone);
    }
    let mut watcher = WATCHER.lock();
    let Some((watcher, mut left)) = watcher.as_mut().zip(u64::try_from(result).ok()) else {
        return result;
    };
    for (start, length) in buffers {
        let (size, writes) =
            (length.min(left), matches!(usage.data, Some(Data { writes: true, .. })));
        left -= size;
        if size > 0 {
            // A correct program may write uninitialised bytes to a file, such as padding, so reads are not checked.
            watcher.record_call(
                thread,
                &Touch { bytes: start..start + size, reads: false, writes, is_exact: true },
            );
        }
    }
    for index in pointers.filter(|&it| !matches!(shape, Some(Shape::Buffer(data)) if data == it)) {
        watcher.mark_written(&(given[index]..given[index].saturating_add(RECORD_BYTES)));
    }
    result
}

/// Returns no vectors if `address` is null, or if the system would refuse so many.
///
/// # Safety
/// Otherwise, `address` has `count` vectors.
unsafe fn read_vectors(address: u64, count: usize) -> Vec<iovec> {
    let count = if address == 0 || count > libc::UIO_MAXIOV as usize { 0 } else { count };
    let first = with_exposed_provenance::<iovec>(address as usize);
    // SAFETY: passed on to the caller. A fault on a closed page is stepped through.
    (0..count).map(|index| unsafe { first.add(index).read_unaligned() }).collect()
}

/// If `address` is beside a block or in a freed one, ends the device as an instruction's access there would.
fn fault_if_gone(address: u64) {
    if WATCHER.lock().as_ref().is_some_and(|watcher| watcher.is_between_blocks(address)) {
        // SAFETY: the heap is mapped, and the fault is the kernel's own.
        unsafe { with_exposed_provenance::<u8>(address as usize).read_volatile() };
    }
}
