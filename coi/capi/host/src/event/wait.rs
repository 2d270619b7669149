//! `COIEventWait`. An event counts as signalled only once its callback has returned.

use std::ptr::NonNull;
use std::time::{Duration, Instant};

use coi::Event;
use coi::raw::EventExt;
use offlane_coi_common::argument::{Out, filled};
use offlane_coi_common::{EventId, Result, Status, guard};

use super::{Resolver, Target, callback};
use crate::pipeline::replies;
use crate::process;

/// A user event belongs to no process. So a wait for one checks, this often, that some sink is
/// still alive.
const AUDIT_PERIOD: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
struct Deadline(Option<Instant>);

impl Deadline {
    /// How long to wait before checking again. It is zero once the deadline has passed.
    fn slice(self) -> Duration {
        self.0.map_or(AUDIT_PERIOD, |deadline| {
            deadline.saturating_duration_since(Instant::now()).min(AUDIT_PERIOD)
        })
    }
}

/// `None` if the deadline passes first.
#[inline]
fn wait_for(id: EventId, target: &Target, deadline: Deadline) -> Option<Result> {
    let outcome = if let Target::Over(outcome) = target {
        *outcome
    } else {
        loop {
            let slice = deadline.slice();
            match target.outcome_within(slice) {
                Some(outcome) => break outcome,
                None if slice.is_zero() => return None,
                None => {}
            }
            if let Err(status) = audit([target]) {
                return Some(Err(status));
            }
        }
    };
    if let Some(returned) = callback::pending(id) {
        Event::wait_all(
            &[returned],
            deadline.0.map(|at| at.saturating_duration_since(Instant::now())),
        )?
        .ok();
    }
    Some(outcome)
}

fn audit<'a>(targets: impl IntoIterator<Item = &'a Target>) -> Result {
    if targets.into_iter().all(|target| matches!(target, Target::User(_))) {
        process::check_any()
    } else {
        Ok(())
    }
}

/// Gives `signalled` the index and outcome of each event that is over by the deadline.
fn wait_for_all(
    ids: &[EventId],
    deadline: Deadline,
    signalled: &mut impl FnMut(usize, Result),
) -> Result {
    let (mut resolver, mut late) = (Resolver::default(), false);
    for (index, &id) in ids.iter().enumerate() {
        match wait_for(id, &resolver.resolve(id)?, deadline) {
            Some(outcome) => signalled(index, outcome),
            None => late = true,
        }
    }
    Status::TimeOutReached.when(late)
}

fn wait_for_any(
    ids: &[EventId],
    deadline: Deadline,
    signalled: &mut impl FnMut(usize, Result),
) -> Result {
    let mut resolver = Resolver::default();
    let targets = ids.iter().map(|&id| resolver.resolve(id)).collect::<Result<Vec<_>>>()?;
    let mut waited = false;
    loop {
        let (now, mut awaited, mut any) = (Deadline(Some(Instant::now())), Vec::new(), false);
        for (index, (&id, target)) in ids.iter().zip(&targets).enumerate() {
            let blocker = callback::pending(id).or_else(|| target.event().cloned());
            if let Some(outcome) = wait_for(id, target, now) {
                signalled(index, outcome);
                any = true;
            }
            awaited.extend(blocker);
        }
        let slice = deadline.slice();
        if any || slice.is_zero() {
            return Status::TimeOutReached.when(!any);
        }
        if std::mem::replace(&mut waited, true) {
            audit(&targets)?;
        }
        Event::first_within(&awaited, Some(slice));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIEventWait(
    count: u16,
    events: *const EventId,
    timeout: i32,
    all: u8,
    signalled_count: Out<'_, u32>,
    indexes: Option<NonNull<u32>>,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes `count` events.
        let ids = unsafe { filled(events, count) }?;
        let deadline = Deadline(super::timeout(timeout)?.map(|timeout| Instant::now() + timeout));
        let all = all != 0 || count == 1;
        Status::ArgumentMismatch
            .when(signalled_count.is_some() != indexes.is_some() || !all && indexes.is_none())?;

        let (mut signalled, mut failure) = (0, Ok(()));
        let mut note = |index: usize, outcome: Result| {
            if let Some(indexes) = indexes {
                // SAFETY: the caller has room for `count` indexes, and each event is noted once.
                unsafe { indexes.add(signalled).write(index as u32) };
            }
            signalled += 1;
            failure = failure.and(outcome);
        };
        let waited = if all {
            wait_for_all(ids, deadline, &mut note)
        } else {
            wait_for_any(ids, deadline, &mut note)
        };
        if waited == Err(Status::TimeOutReached) && timeout > 0 {
            let mut resolver = Resolver::default();
            let targets = ids.iter().filter_map(|&id| resolver.resolve(id).ok());
            targets.for_each(|target| target.event().into_iter().for_each(Event::give_up));
        }
        replies::deliver();
        signalled_count.map(|count| count.write(signalled as u32));
        failure.and(waited)
    })
}
