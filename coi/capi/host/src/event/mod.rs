//! Finding out what a `COIEVENT` refers to.
//!
//! A C program never frees an event, so an event that has succeeded must take no memory. The event
//! of a plain call is just its pipeline and its number, and is stored nowhere. An event that can
//! fail in other ways is kept in a table until it has succeeded. So an event that is not in the
//! table has succeeded.

pub(crate) mod callback;
pub(crate) mod order;
pub(crate) mod user;
mod wait;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use coi::Event;
use offlane_coi_common::{EventId, Result, Status};
use parking_lot::Mutex;

use crate::handles::{HANDLES, Handle};
use crate::pipeline::{PIPELINES, Pipeline};

struct Tracked {
    events: BTreeMap<EventId, Event>,
    /// When the table reaches this size, the events that have succeeded are removed.
    sweep_at: usize,
}

static TRACKED: Mutex<Tracked> = Mutex::new(Tracked { events: BTreeMap::new(), sweep_at: 0 });

/// For each destroyed pipeline whose sink died under it, the first call that did not finish.
static LOST: Mutex<BTreeMap<Handle, u64>> = Mutex::new(BTreeMap::new());

static HOST_EVENTS: AtomicU64 = AtomicU64::new(0);

fn fresh_host_id() -> EventId {
    EventId { owner: EventId::HOST, serial: HOST_EVENTS.fetch_add(1, Relaxed) + 1 }
}

fn has_succeeded(event: &Event) -> bool {
    matches!(event.wait_timeout(Duration::ZERO), Some(Ok(())))
}

pub(crate) fn track(id: EventId, event: Event) {
    let mut tracked = TRACKED.lock();
    if tracked.events.len() >= tracked.sweep_at {
        tracked.events.retain(|_, event| !has_succeeded(event));
        tracked.sweep_at = 2 * tracked.events.len() + 16;
    }
    tracked.events.insert(id, event);
}

pub(crate) fn lose_from(first: EventId) {
    LOST.lock().insert(first.owner, first.serial);
}

/// COI's milliseconds, where -1 is for ever.
pub(crate) fn timeout(milliseconds: i32) -> Result<Option<Duration>> {
    Status::OutOfRange.when(milliseconds < -1)?;
    Ok(u64::try_from(milliseconds).ok().map(Duration::from_millis))
}

enum Target {
    Over(Result),
    Work(Event),
    User(Arc<user::User>),
}

impl Target {
    fn event(&self) -> Option<&Event> {
        match self {
            Self::Over(_) => None,
            Self::Work(event) => Some(event),
            Self::User(user) => Some(&user.event),
        }
    }

    /// `None` if `limit` passes first.
    #[inline]
    fn outcome_within(&self, limit: Duration) -> Option<Result> {
        match self {
            Self::Over(outcome) => Some(*outcome),
            Self::Work(event) => Some(event.wait_timeout(limit)?.map_err(Status::from)),
            Self::User(user) => user.outcome_within(limit),
        }
    }
}

/// Looks events up. Those in one list tend to be of one pipeline, so it remembers the last.
#[derive(Default)]
struct Resolver(Option<Arc<Pipeline>>);

impl Resolver {
    #[inline]
    fn resolve(&mut self, id: EventId) -> Result<Target> {
        let tracked = || TRACKED.lock().events.get(&id).cloned().map(Target::Work);
        match id.owner {
            0 => return Ok(Target::Over(Ok(()))),
            EventId::USER => return user::find(id.serial),
            EventId::HOST => {
                Status::InvalidHandle.when(id.serial > HOST_EVENTS.load(Relaxed))?;
                return Ok(tracked().unwrap_or(Target::Over(Ok(()))));
            }
            _ => {}
        }
        if self.0.as_ref().is_none_or(|pipeline| pipeline.handle != id.owner) {
            self.0 = PIPELINES.get(id.owner).ok();
        }
        let Some(pipeline) = &self.0 else {
            Status::InvalidHandle.when(!HANDLES.has_issued(id.owner))?;
            let lost = LOST.lock().get(&id.owner).is_some_and(|&first| id.serial >= first);
            return Ok(tracked().unwrap_or(Target::Over(Status::ProcessDied.when(lost))));
        };
        if id.serial <= pipeline.last_tracked.load(Relaxed)
            && let Some(target) = tracked()
        {
            return Ok(target);
        }
        if pipeline.calls.has_finished(id.serial) {
            return Ok(Target::Over(Ok(())));
        }
        pipeline.calls.event(id.serial).map(Target::Work).ok_or(Status::InvalidHandle)
    }
}
