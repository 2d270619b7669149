//! The places in the program from which it calls a runtime, each with its stack of calls.
//!
//! Unwinding takes longer than a short launch. So each stack is unwound only once, and is
//! afterwards recognised by checking that the same return addresses are still at the same stack
//! addresses.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use offlane_report::{AddressSpace, Frame, symbolise};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::interpose::Invocation;

const MOST_FRAMES: usize = 24;

/// The limits of the cache: the number of stacks that share their innermost slot, and the number of
/// different innermost slots.
const MOST_ALIKE: usize = 16;
const MOST_PLACES: usize = 1 << 14;

/// An address within each call, innermost first.
pub(super) type Calls = SmallVec<[u64; MOST_FRAMES]>;

/// The programming interface that a call belongs to. A finding gives its advice in that interface's
/// terms.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Interface {
    Hip,
    OpenAcc,
    OpenMp,
}

pub(crate) struct Site {
    /// The name of the function that is called.
    pub(super) function: &'static str,
    pub(super) interface: Interface,
    pub(super) calls: Calls,
    visits: AtomicU64,
    /// How many calls from this site have not used host memory since the last one that did. Only
    /// calls whose work was drained count.
    pub(super) quiet_calls: AtomicU32,
    /// The length in bytes of the longest copy from this site.
    pub(super) longest_copy: AtomicU64,
    /// Whether the program looks at what the function returns.
    pub(super) uses_result: OnceLock<bool>,
    frames: OnceLock<Vec<Frame>>,
}

#[derive(Default)]
pub(super) struct Sites(Mutex<Tables>);

/// The place of a return address on the stack, and its value.
pub(super) type Slot = (u64, u64);

/// The slots by which a site is recognised.
type Stack = (Vec<Slot>, Arc<Site>);

#[derive(Default)]
struct Tables {
    by_innermost_slot: HashMap<(Slot, &'static str), Vec<Stack>>,
    by_calls: HashMap<(Calls, &'static str), Arc<Site>>,
}

impl Sites {
    pub(super) fn of(&self, invocation: &Invocation<'_>, interface: Interface) -> Arc<Site> {
        let key = (invocation.return_slot(), invocation.name);
        // Slots are compared from the innermost outwards, so a slot is read only if all the frames
        // below it are unchanged.
        let is_current = |slots: &[Slot]| slots.iter().all(|&(place, value)| read(place) == value);
        let known = self.0.lock().by_innermost_slot.get(&key).and_then(|alike| {
            alike.iter().find(|(slots, _)| is_current(slots)).map(|it| it.1.clone())
        });
        let site = known.unwrap_or_else(|| self.unwind(key, interface));
        site.visits.fetch_add(1, Relaxed);
        site
    }

    #[cold]
    fn unwind(
        &self,
        key @ (first, function): (Slot, &'static str),
        interface: Interface,
    ) -> Arc<Site> {
        let mut slots = slots_from(first.1);
        let mut calls = Calls::from_iter(slots.iter().map(|it| it.1 - 1));
        calls.extend(slots.is_empty().then_some(first.1 - 1));
        // A signal's frame does not keep its return address in the usual slot, so use only the
        // slots below such a frame.
        slots.truncate(slots.iter().take_while(|&&(place, value)| read(place) == value).count());

        let tables = &mut *self.0.lock();
        if tables.by_innermost_slot.len().max(tables.by_calls.len()) >= MOST_PLACES {
            tables.by_innermost_slot.clear();
            tables.by_calls.retain(|_, site| Arc::strong_count(site) > 1);
        }
        let site = tables.by_calls.entry((calls.clone(), function)).or_insert_with(|| {
            let (visits, quiet_calls, longest_copy, uses_result, frames) = Default::default();
            Arc::new(Site {
                function,
                interface,
                calls,
                visits,
                quiet_calls,
                longest_copy,
                uses_result,
                frames,
            })
        });
        let alike = tables.by_innermost_slot.entry(key).or_default();
        alike.truncate(MOST_ALIKE - 1);
        alike.insert(0, (slots, site.clone()));
        site.clone()
    }
}

fn read(place: u64) -> u64 {
    // SAFETY: `place` is in a frame of this thread's stack.
    unsafe { std::ptr::with_exposed_provenance::<u64>(place as usize).read_volatile() }
}

/// Visits this thread's frames outwards, starting with the first frame whose instruction pointer is
/// `position`.
fn walk(position: u64, mut visit: impl FnMut(Slot)) {
    let mut count = 0;
    let frame = |frame: &backtrace::Frame| {
        let address = frame.ip().addr() as u64;
        if address != 0 && (count > 0 || address == position) {
            visit((frame.sp().expose_provenance() as u64 - 8, address));
            count += 1;
        }
        count < MOST_FRAMES
    };
    // SAFETY: libgcc's unwinder needs no synchronisation.
    unsafe { backtrace::trace_unsynchronized(frame) };
}

/// The slots of this thread's stack, from the one that holds the return address `position`
/// outwards.
pub(super) fn slots_from(position: u64) -> Vec<Slot> {
    let mut slots = Vec::new();
    walk(position, |slot| slots.push(slot));
    slots
}

/// The calls of this thread, from the frame whose instruction pointer is `position` outwards.
/// `position` is a return address, unless a signal has interrupted that frame.
pub(super) fn calls_from(position: u64, is_interrupted: bool) -> Calls {
    let mut calls = Calls::new();
    walk(position, |(_, address)| calls.push(address - 1));
    calls.extend(calls.is_empty().then_some(position - 1));
    calls[0] += u64::from(is_interrupted);
    calls
}

/// The frames of `calls`, without the start-up code or the stubs that compilers make to launch
/// kernels.
pub(super) fn frames(calls: &[u64]) -> Vec<Frame> {
    let mut frames = symbolise(&AddressSpace::of_this_process(), calls);
    let is_named =
        |frame: &Frame, part| frame.function.as_ref().is_some_and(|it| it.contains(part));
    frames.retain(|frame| !is_named(frame, "__device_stub__"));
    let last =
        frames.iter().position(|it| matches!(it.function.as_deref(), Some("main" | "MAIN__")));
    let last = last.or_else(|| frames.iter().rposition(|frame| frame.line.is_some()));
    frames.truncate(last.map_or(usize::MAX, |last| last + 1));
    frames
}

impl Site {
    pub(super) fn frames(&self) -> Vec<Frame> {
        self.frames.get_or_init(|| frames(&self.calls)).clone()
    }

    /// How many calls have been made here, counting any that is under way.
    pub(super) fn visits(&self) -> u64 {
        self.visits.load(Relaxed)
    }
}
