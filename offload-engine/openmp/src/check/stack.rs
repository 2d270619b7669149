//! Stacks: taking them, and cutting them down to the program's own frames.

#![allow(unsafe_code)]

use coi::raw::ProcessExt;
use offlane_report::findings::LoadedFile;
use offlane_report::{AddressSpace, Frame, symbolise};

use crate::target::Target;

/// The most frames of a stack. In an unoptimised build, half of them may be this library's.
const MAX_FRAMES: usize = 64;

/// In a signal handler: the instruction that was interrupted at `position`, and its callers.
pub(super) fn below(position: u64) -> Vec<u64> {
    let mut callers = walk(|address| address == position);
    callers.insert(0, position);
    callers
}

/// As [`below`], in the device, and only as far as the program's own code goes. It starts in ours if
/// that is making a system call for the kernel.
pub(super) fn of_kernel(position: u64) -> Vec<u64> {
    let is_foreign = is_foreign();
    below(position).into_iter().skip_while(|it| !is_foreign(it)).take_while(&is_foreign).collect()
}

/// Whether an address is outside the file that this code is in.
fn is_foreign() -> impl Fn(&u64) -> bool {
    let ours = LoadedFile::holding(callers as *const () as u64);
    move |&address| LoadedFile::holding(address) != ours
}

/// The calls that have led from the program into this library.
pub(super) fn callers() -> Vec<u64> {
    walk(|_| true)
}

/// The frames of this process at `addresses`, without those of this library and of the start-up code.
pub(super) fn in_host(addresses: &[u64]) -> Vec<Frame> {
    let addresses: Vec<_> = addresses.iter().copied().filter(is_foreign()).collect();
    let maps = offlane_os::maps::read_own().unwrap_or_default();
    trim(symbolise(&AddressSpace::parse(&maps, Vec::new()), &addresses))
}

pub(super) fn in_device(target: &Target, addresses: &[u64]) -> Vec<Frame> {
    trim(target.process.symbolise(addresses))
}

/// Drops what lies outside `main`, a target region or a thread's share of one.
pub(super) fn trim(mut frames: Vec<Frame>) -> Vec<Frame> {
    let is_outermost = |frame: &Frame| {
        let name = frame.function.as_deref().unwrap_or_default();
        name == "main" || name.starts_with("__omp_offloading_") || name.contains("omp_outlined")
    };
    let last = frames.iter().position(is_outermost);
    let last = last.or_else(|| frames.iter().rposition(|frame| frame.line.is_some()));
    frames.truncate(last.map_or(usize::MAX, |last| last + 1));
    frames
}

/// An address within each call on this thread's stack, after the first frame that `is_last_skipped`.
fn walk(is_last_skipped: impl Fn(u64) -> bool) -> Vec<u64> {
    let (mut addresses, mut is_skipping) = (Vec::new(), true);
    let visit = |frame: &backtrace::Frame| {
        let address = frame.ip().addr() as u64;
        if is_skipping {
            is_skipping = !is_last_skipped(address);
        } else {
            addresses.extend(address.checked_sub(1));
        }
        addresses.len() < MAX_FRAMES
    };
    // SAFETY: libgcc's unwinder needs no synchronisation.
    unsafe { backtrace::trace_unsynchronized(visit) };
    addresses
}
