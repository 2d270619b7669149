//! What the checker's two sides say to each other.
//!
//! The host sends a batch of [`Command`]s, and the device answers with a [`Reply`]. The device also writes violations
//! to a *crash log* in its heap, in case it dies before it replies. A block is identified by the device address of
//! its first byte.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(super) const PAGE: u64 = 4096;

/// The name of the device's service that executes commands.
pub(super) const SERVICE: &str = "offlane-check";

/// The offset in the heap of a byte that says whether a thread has faulted since the last reply.
pub(super) const FAULT_FLAG: u64 = 0;

/// The offsets of the crash log in the heap. It holds the [`Event`]s that the device has not yet sent.
pub(super) const CRASH_LOG: Range<u64> = 64..1 << 20;

/// The value of each aligned word that nothing has written. It is a NaN both as a `float` and within a `double`, and
/// is no valid address.
pub(super) const POISON: [u8; 4] = 0xfff5_a5c3_u32.to_le_bytes();

/// A kernel, as numbered by the host.
pub(super) type KernelId = u32;

/// One item of one directive's clauses, as numbered by the host. Its blocks share their budgets.
pub(super) type ItemId = u32;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Command {
    /// The first command, with the heap's addresses and the steps in reserve. `None` means that there is no limit.
    Start {
        heap: Range<u64>,
        reserve: Option<u64>,
    },
    /// From now on, kernels may make system calls on their data.
    Intercept,
    /// There is a new block, on pages of its own.
    Add {
        bytes: Range<u64>,
        item_id: ItemId,
        follow_writes: bool,
        /// Where the same data started, when it was mapped before.
        former: Option<u64>,
    },
    /// These pages of an image hold variables, and count as a block.
    Adopt {
        pages: Range<u64>,
        item_id: ItemId,
    },
    /// These pages are for blocks that are never watched.
    Open(Range<u64>),
    Remove(u64),
    /// These bytes hold poison.
    Unwritten(Range<u64>),
    /// These bytes have just been copied, in or out.
    Transferred {
        bytes: Range<u64>,
        is_in: bool,
    },
    /// The host has changed its copy of some bytes of a page, and of those some now differ from the
    /// device's. Each has a bit.
    Changed {
        page: u64,
        changed: Vec<u64>,
        stale: Vec<u64>,
    },
    StopFollowingWrites(u64),
    Begin {
        launch: u64,
        kernel: KernelId,
    },
    /// The launch that has just begun has a pointer into this block.
    Reach(u64),
    /// The launch that has just begun is to record some of its accesses to the blocks that it reaches.
    Sample,
    /// The launch may stand for several in a row that were alike, and in which nothing faulted.
    End {
        launch: u64,
        times: u64,
    },
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Reply {
    pub(super) events: Vec<Event>,
    /// Why a command could not be executed.
    pub(super) failure: Option<String>,
    /// Why system calls cannot be intercepted, so that no page is closed any more.
    pub(super) refusal: Option<String>,
    /// The kernels whose use of a block was not followed to its end, each with a count of launches.
    pub(super) incomplete: Vec<(KernelId, u64)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Event {
    Violation {
        kind: Violation,
        block: u64,
        kernel: KernelId,
        access: RawAccess,
    },
    /// A launch has made its first write to a block whose writes are followed.
    Written {
        block: u64,
        kernel: KernelId,
        access: RawAccess,
    },
    /// A later launch has read it.
    Read(u64),
    /// The launch that has just ended has made these accesses.
    Sampled(KernelId, Sample),
    /// This access ends the device.
    Fatal(RawAccess),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Violation {
    Overrun,
    Unwritten,
    Stale,
    /// An access to where the block was before.
    Dangling,
}

/// What an instruction did to memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct RawAccess {
    /// The first byte that it should not have touched.
    pub(super) address: u64,
    /// All that it touched, if that could be told.
    pub(super) bytes: Option<Range<u64>>,
    pub(super) writes: bool,
    /// What its base register held.
    pub(super) pointer: Option<u64>,
    /// Addresses within instructions, innermost first.
    pub(super) stack: Vec<u64>,
}

/// Some of the bytes that one instruction has read, or written, in one launch.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Sample {
    pub(super) writes: bool,
    pub(super) stack: Vec<u64>,
    pub(super) bytes: Vec<Range<u64>>,
}

pub(super) fn page_of(address: u64) -> u64 {
    address & !(PAGE - 1)
}

/// The whole pages that `bytes` lie on.
pub(super) fn pages_of(bytes: &Range<u64>) -> Range<u64> {
    page_of(bytes.start)..bytes.end.next_multiple_of(PAGE)
}

/// `bytes`, cut at every page's end.
pub(super) fn by_page(bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let pages = if bytes.is_empty() { 0..0 } else { pages_of(&bytes) };
    pages.step_by(PAGE as usize).map(move |page| overlap(&bytes, &(page..page + PAGE)))
}

/// The bytes that both ranges have. If there are none, the result is empty and may be reversed.
pub(super) fn overlap(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}

pub(super) fn length(bytes: &Range<u64>) -> u64 {
    bytes.end.saturating_sub(bytes.start)
}

/// Adds `bytes` to `list`, as part of the last range if the two touch.
pub(super) fn append(list: &mut Vec<Range<u64>>, bytes: Range<u64>) {
    match list.last_mut().filter(|last| bytes.start <= last.end && last.start <= bytes.end) {
        Some(last) => *last = hull(last, &bytes),
        None => list.push(bytes),
    }
}

/// The least range that holds both. An empty range counts as none.
pub(super) fn hull(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    match (one.is_empty(), other.is_empty()) {
        (true, _) => other.clone(),
        (_, true) => one.clone(),
        _ => one.start.min(other.start)..one.end.max(other.end),
    }
}
