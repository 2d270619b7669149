//! User events. Unregistering one lets its dependents run, and tells its waiters that it was cancelled.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use coi::{Event, UserEvent};
use offlane_coi_common::argument::{Out, required};
use offlane_coi_common::{EventId, Result, Status, guard};
use parking_lot::Mutex;

use super::Target;
use crate::handles::{HANDLES, Handle, Table};
use crate::process::PROCESSES;
use crate::process::notification::{Context, Stage};

/// An event's serial is its handle here.
static REGISTERED: Table<Arc<User>> = Table::new();

pub(super) struct User {
    pub(super) event: Event,
    trigger: Mutex<Option<UserEvent>>,
    /// Set before the event happens, so whoever sees the event sees this too.
    cancelled: AtomicBool,
    context: Context,
}

impl User {
    pub(super) fn outcome_within(&self, limit: Duration) -> Option<Result> {
        let outcome = self.event.wait_timeout(limit)?.map_err(Status::from);
        Some(outcome.and(Status::EventCanceled.when(self.cancelled.load(Relaxed))))
    }

    /// Runs `first` and makes the event happen, unless it has.
    fn fire(&self, first: impl FnOnce()) {
        let Some(trigger) = self.trigger.lock().take() else { return };
        first();
        trigger.signal();
    }
}

pub(super) fn find(serial: u64) -> Result<Target> {
    Status::InvalidHandle.when(!HANDLES.has_issued(serial))?;
    Ok(REGISTERED.get(serial).map_or(Target::Over(Err(Status::EventCanceled)), Target::User))
}

/// Handles a sink's signal of the event `serial`. The sink may have passed any number.
pub(crate) fn signalled_by(process: Handle, serial: u64) {
    let Ok(user) = REGISTERED.get(serial) else { return };
    user.fire(|| {
        if let Ok(process) = PROCESSES.get(process) {
            process.notify(
                Stage::UserEventSignalled,
                EventId { owner: EventId::USER, serial },
                user.context,
            );
        }
    });
}

fn serial_of(id: EventId) -> Result<u64> {
    Status::InvalidHandle.when(id.owner != EventId::USER).map(|()| id.serial)
}

#[unsafe(no_mangle)]
extern "C" fn COIEventRegisterUserEvent(id: Out<'_, EventId>) -> Status {
    guard(|| {
        let (id, trigger) = (required(id)?, UserEvent::new());
        let user = User {
            event: trigger.event(),
            trigger: Mutex::new(Some(trigger)),
            cancelled: AtomicBool::new(false),
            context: Context::current(),
        };
        id.write(EventId { owner: EventId::USER, serial: REGISTERED.add(Arc::new(user)) });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn COIEventSignalUserEvent(id: EventId) -> Status {
    guard(|| REGISTERED.get(serial_of(id)?).map(|user| user.fire(|| ())))
}

#[unsafe(no_mangle)]
extern "C" fn COIEventUnregisterUserEvent(id: EventId) -> Status {
    guard(|| {
        REGISTERED
            .remove(serial_of(id)?)
            .map(|user| user.fire(|| user.cancelled.store(true, Relaxed)))
    })
}
