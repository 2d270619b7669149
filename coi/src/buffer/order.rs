//! Ordering new work after the conflicting work that is already queued on its buffers.
//!
//! A *hazard* is unfinished work that writes what the new work uses, or reads what it writes. All
//! the buffers of the new work are locked together, in address order, while it finds its hazards
//! and is recorded. So work waits only for work that was recorded earlier, and calls cannot wait
//! for each other in a cycle.

use std::ops::{Deref, Range};
use std::sync::Arc;

use parking_lot::RwLockWriteGuard;
use smallvec::SmallVec;

use super::storage::{Memory, Tracker};
use super::{Access, Buffer, State};
use crate::pipeline::PipelineState;
use crate::{Error, Event, Result, UserEvent};

pub(crate) type Uses<'a> = SmallVec<[(&'a Buffer, Access); 4]>;

fn same_storage(left: &(&Buffer, Access), right: &(&Buffer, Access)) -> bool {
    Arc::ptr_eq(&left.0.storage, &right.0.storage)
}

/// Sorts `uses`, and returns one guard for each group of them that share a storage.
fn lock<'a>(uses: &mut Uses<'a>) -> SmallVec<[RwLockWriteGuard<'a, Tracker>; 4]> {
    uses.sort_unstable_by_key(|(buffer, _)| (Arc::as_ptr(&buffer.storage), buffer.offset));
    uses.chunk_by(same_storage).map(|run| run[0].0.storage.tracker.write()).collect()
}

/// Fails if the uses, which are sorted by offset, would give a function a `&mut` that overlaps
/// another slice.
fn check_disjoint(run: &[(&Buffer, Access)]) -> Result<()> {
    let (mut used_to, mut written_to) = (0, 0);
    for (buffer, access) in run.iter().filter(|(buffer, _)| !buffer.is_empty()) {
        let bytes = buffer.extent();
        if bytes.start < if *access == Access::Write { used_to } else { written_to } {
            return Err(Error::Invalid(format!(
                "a call is given bytes {bytes:?} of a buffer twice, and writes them; pass parts that do not overlap",
            )));
        }
        used_to = used_to.max(bytes.end);
        if *access == Access::Write {
            written_to = written_to.max(bytes.end);
        }
    }
    Ok(())
}

/// Records call number `call` of `pipeline` as a user of its buffers, and adds its hazards to
/// `hazards`.
///
/// If this succeeds, the call must be queued, because other work may already be waiting for it.
pub(crate) fn enter_call(
    mut uses: Uses<'_>,
    pipeline: &Arc<PipelineState>,
    call: u64,
    hazards: &mut Vec<Event>,
) -> Result<()> {
    if uses.iter().any(|(buffer, _)| !Arc::ptr_eq(buffer.link(), &pipeline.link)) {
        return Err(Error::Foreign("buffer"));
    }
    let mut trackers = lock(&mut uses);
    for (run, tracker) in uses.chunk_by(same_storage).zip(&trackers) {
        tracker.check_callable()?;
        // Device memory is not checked, since it can be wrapped twice anyway, and C functions allow
        // aliases.
        if !matches!(run[0].0.storage.memory, Memory::Device(_)) {
            check_disjoint(run)?;
        }
    }
    for (run, tracker) in uses.chunk_by(same_storage).zip(&mut trackers) {
        for &(buffer, access) in run {
            tracker.usage.hazards(&buffer.extent(), access, Some(pipeline), hazards);
            tracker.usage.record(buffer.extent(), access, pipeline, call);
            buffer.storage.prepare(tracker, State::Device, access);
        }
    }
    Ok(())
}

impl Buffer {
    /// Runs `work` with the tracker locked, once all work that conflicts with `access` to `bytes`
    /// has finished.
    pub(super) fn in_turn<Guard: Deref<Target = Tracker>>(
        &self,
        bytes: &Range<usize>,
        access: Access,
        lock: impl Fn() -> Guard,
        work: impl FnOnce(Guard) -> Result<()>,
    ) -> Result<()> {
        for _ in 0..2 {
            if let Some(tracker) = self.storage.try_settle(bytes, access, &lock)? {
                return work(tracker);
            }
        }
        // Other threads keep adding work, so take a place in the buffer's order instead of waiting
        // for a gap.
        let turn = UserEvent::new();
        Event::wait_all(&enter_deferred(&[self], &turn.event(), |it| Ok(it.clone()))?, None);
        self.link().check()?;
        work(lock())
    }
}

/// Records a host operation that ends with `done`, and returns the events that it must wait for,
/// each passed through `listen`. If `listen` fails, nothing is recorded.
pub(super) fn enter_deferred(
    buffers: &[&Buffer],
    done: &Event,
    listen: impl Fn(&Event) -> Result<Event>,
) -> Result<Vec<Event>> {
    let mut hazards = Vec::new();
    let mut trackers = lock(&mut buffers.iter().map(|&buffer| (buffer, Access::Write)).collect());
    for tracker in &trackers {
        tracker.usage.hazards(&(0..usize::MAX), Access::Write, None, &mut hazards);
    }
    let hazards = hazards.iter().map(listen).collect::<Result<_>>()?;
    trackers.iter_mut().for_each(|tracker| tracker.usage.deferred = Some(done.clone()));
    Ok(hazards)
}
