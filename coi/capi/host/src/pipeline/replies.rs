//! Copying the return values of asynchronous calls into the program's memory.
//!
//! A helper thread would cost each such call two wake-ups. Instead, every function that could tell
//! the program that a call has finished first copies the return values of all finished calls.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use coi::Pending;
use parking_lot::Mutex;

use crate::buffer::Memory;
use crate::handles::Handle;

/// Once this many values are waiting, the pipeline copies them itself, in case the program never
/// waits.
const BACKLOG: usize = 1024;

/// The values that have yet to be copied, by pipeline and in the order of the calls.
static OWED: Mutex<BTreeMap<Handle, VecDeque<(Pending<'static>, Memory)>>> =
    Mutex::new(BTreeMap::new());

/// Whether any value is waiting. It is cleared only after the last one has been copied.
static ANY: AtomicBool = AtomicBool::new(false);

/// Waits for a call, and copies its return value to `area`.
#[inline]
pub(super) fn collect(pending: Pending<'_>, mut area: Memory) -> coi::Result<()> {
    pending.wait_with(|reply| {
        // A sink whose memory is corrupt may claim any length.
        let length = reply.len().min(area.as_mut().len());
        area.as_mut()[..length].copy_from_slice(&reply[..length]);
        Ok(())
    })
}

pub(super) fn owe(pipeline: Handle, pending: Pending<'static>, area: Memory) {
    let mut owed = OWED.lock();
    let queue = owed.entry(pipeline).or_default();
    queue.push_back((pending, area));
    if queue.len().is_multiple_of(BACKLOG) {
        pay(queue);
    }
    ANY.store(true, Ordering::Release);
}

fn pay(queue: &mut VecDeque<(Pending<'static>, Memory)>) {
    while let Some((pending, area)) =
        queue.pop_front_if(|(pending, _)| pending.is_done_within(Duration::ZERO))
    {
        // A failure is reported through the call's event.
        let _ = collect(pending, area);
    }
}

#[inline]
pub(crate) fn deliver() {
    if ANY.load(Ordering::Acquire) {
        let mut owed = OWED.lock();
        owed.retain(|_, queue| {
            pay(queue);
            !queue.is_empty()
        });
        ANY.store(!owed.is_empty(), Ordering::Release);
    }
}
