//! `COIEventRegisterCallback`: at most one for each event, which waiters wait for in turn.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use coi::raw::EventExt;
use coi::{Event, UserEvent};
use offlane_coi_common::{EventId, Status, guard};
use parking_lot::Mutex;

use super::{Resolver, Target};
use crate::pipeline::replies;

type Callback = extern "C" fn(EventId, Status, usize);

struct Slot {
    /// Taken when it starts to run.
    callback: Option<(Callback, usize)>,
    returned: UserEvent,
}

static SLOTS: Mutex<BTreeMap<EventId, Slot>> = Mutex::new(BTreeMap::new());

/// The number of slots, so that a program with no callbacks takes no lock for them.
static COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs the program's own code, which may look at the return value of any call that has finished.
pub(crate) fn enter(callback: impl FnOnce()) {
    replies::deliver();
    let outer = INSIDE.replace(true);
    callback();
    INSIDE.set(outer);
}

/// Whether this thread is in a callback. It must then wait for no other, which may be behind it.
pub(crate) fn is_inside() -> bool {
    INSIDE.get()
}

/// Happens when the callback of `id` has returned, if there is one to wait for.
#[inline]
pub(super) fn pending(id: EventId) -> Option<Event> {
    if COUNT.load(SeqCst) == 0 || is_inside() {
        return None;
    }
    SLOTS.lock().get(&id).map(|slot| slot.returned.event())
}

fn fire(id: EventId, target: &Target) {
    let outcome = target.outcome_within(Duration::ZERO).unwrap_or(Err(Status::ResourceExhausted));
    let callback = SLOTS.lock().get_mut(&id).and_then(|slot| slot.callback.take());
    if let Some((function, data)) = callback {
        enter(|| function(id, outcome.err().unwrap_or(Status::Success), data));
        let slot = SLOTS.lock().remove(&id);
        COUNT.fetch_sub(1, SeqCst);
        slot.into_iter().for_each(|slot| slot.returned.signal());
    }
}

#[unsafe(no_mangle)]
extern "C" fn COIEventRegisterCallback(
    id: EventId,
    function: Option<Callback>,
    data: usize,
    flags: u64,
) -> Status {
    guard(|| {
        let function = function.ok_or(Status::InvalidHandle)?;
        Status::ArgumentMismatch.when(flags != 0)?;
        let target = Resolver::default().resolve(id)?;
        let mut slots = SLOTS.lock();
        if let Some(outcome) = target.outcome_within(Duration::ZERO) {
            drop(slots);
            enter(|| function(id, outcome.err().unwrap_or(Status::Success), data));
        } else if let Some(slot) = slots.get_mut(&id) {
            slot.callback = Some((function, data));
        } else if let Some(event) = target.event() {
            let event = event.listen()?;
            slots.insert(id, Slot { callback: Some((function, data)), returned: UserEvent::new() });
            COUNT.fetch_add(1, SeqCst);
            drop(slots);
            event.on_done(move |_| fire(id, &target));
        }
        Ok(())
    })
}
