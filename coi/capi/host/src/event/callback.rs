//! `COIEventRegisterCallback`. An event has at most one callback, and a wait for the event also
//! waits until that callback has returned.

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

struct Registration {
    /// Taken when it starts to run.
    callback: Option<(Callback, usize)>,
    returned: UserEvent,
}

static REGISTRATIONS: Mutex<BTreeMap<EventId, Registration>> = Mutex::new(BTreeMap::new());

/// The number of registrations, so that a program without callbacks never takes their lock.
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

/// Whether this thread is in a callback. If so, it must not wait for another callback, which may be
/// queued behind it.
pub(crate) fn is_inside() -> bool {
    INSIDE.get()
}

/// Happens when the callback of `id` has returned, if there is one to wait for.
#[inline]
pub(super) fn pending(id: EventId) -> Option<Event> {
    if COUNT.load(SeqCst) == 0 || is_inside() {
        return None;
    }
    REGISTRATIONS.lock().get(&id).map(|registration| registration.returned.event())
}

fn fire(id: EventId, target: &Target) {
    let outcome = target.outcome_within(Duration::ZERO).unwrap_or(Err(Status::ResourceExhausted));
    let callback =
        REGISTRATIONS.lock().get_mut(&id).and_then(|registration| registration.callback.take());
    if let Some((function, data)) = callback {
        enter(|| function(id, outcome.err().unwrap_or(Status::Success), data));
        let registration = REGISTRATIONS.lock().remove(&id);
        COUNT.fetch_sub(1, SeqCst);
        registration.into_iter().for_each(|registration| registration.returned.signal());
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
        let mut registrations = REGISTRATIONS.lock();
        if let Some(outcome) = target.outcome_within(Duration::ZERO) {
            drop(registrations);
            enter(|| function(id, outcome.err().unwrap_or(Status::Success), data));
        } else if let Some(registration) = registrations.get_mut(&id) {
            registration.callback = Some((function, data));
        } else if let Some(event) = target.event() {
            let event = event.listen()?;
            registrations.insert(
                id,
                Registration { callback: Some((function, data)), returned: UserEvent::new() },
            );
            COUNT.fetch_add(1, SeqCst);
            drop(registrations);
            event.on_done(move |_| fire(id, &target));
        }
        Ok(())
    })
}
