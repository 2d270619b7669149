//! Putting new work in order with what is already queued on its buffers.
//!
//! All the buffers of one piece of work are locked together, in address order, while it looks for
//! hazards and records itself. So work only ever waits for work that was entered earlier, and no
//! two threads can make each other's calls wait in a circle.

use std::ops::{Deref, Range};
use std::sync::Arc;

use parking_lot::RwLockWriteGuard;
use smallvec::SmallVec;

use super::storage::{Ledger, Memory};
use super::{Access, Buffer, State};
use crate::pipeline::Lane;
use crate::{Error, Event, Result, UserEvent};

pub(crate) type Uses<'a> = SmallVec<[(&'a Buffer, Access); 4]>;

fn same_storage(left: &(&Buffer, Access), right: &(&Buffer, Access)) -> bool {
    Arc::ptr_eq(&left.0.storage, &right.0.storage)
}

/// Sorts `uses`, and returns one guard for each run of them that shares a storage.
fn lock<'a>(uses: &mut Uses<'a>) -> SmallVec<[RwLockWriteGuard<'a, Ledger>; 4]> {
    uses.sort_unstable_by_key(|(buffer, _)| (Arc::as_ptr(&buffer.storage), buffer.offset));
    uses.chunk_by(same_storage).map(|run| run[0].0.storage.ledger.write()).collect()
}

/// Refuses a run, sorted by offset, that would give a function a `&mut` with an alias.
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

/// Enters call number `call` of `lane`, and adds what it must wait for to `hazards`.
///
/// After success the call has to be pushed, since other work may be waiting for it.
pub(crate) fn enter_call(
    mut uses: Uses<'_>,
    lane: &Arc<Lane>,
    call: u64,
    hazards: &mut Vec<Event>,
) -> Result<()> {
    if uses.iter().any(|(buffer, _)| !Arc::ptr_eq(buffer.link(), &lane.link)) {
        return Err(Error::Foreign("buffer"));
    }
    let mut ledgers = lock(&mut uses);
    for (run, ledger) in uses.chunk_by(same_storage).zip(&ledgers) {
        ledger.check_callable()?;
        // Such memory can be wrapped twice in any case, and C functions allow aliases.
        if !matches!(run[0].0.storage.memory, Memory::Device(_)) {
            check_disjoint(run)?;
        }
    }
    for (run, ledger) in uses.chunk_by(same_storage).zip(&mut ledgers) {
        for &(buffer, access) in run {
            ledger.usage.hazards(&buffer.extent(), access, Some(lane), hazards);
            ledger.usage.record(buffer.extent(), access, lane, call);
            buffer.storage.prepare(ledger, State::Device, access);
        }
    }
    Ok(())
}

impl Buffer {
    /// Runs `work` on the locked ledger, after the work that conflicts with `access` to `bytes`.
    pub(super) fn in_turn<Guard: Deref<Target = Ledger>>(
        &self,
        bytes: &Range<usize>,
        access: Access,
        lock: impl Fn() -> Guard,
        work: impl FnOnce(Guard) -> Result<()>,
    ) -> Result<()> {
        for _ in 0..2 {
            if let Some(ledger) = self.storage.try_settle(bytes, access, &lock)? {
                return work(ledger);
            }
        }
        // Other threads keep the buffer busy, so queue among them.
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
    let mut ledgers = lock(&mut buffers.iter().map(|&buffer| (buffer, Access::Write)).collect());
    for ledger in &ledgers {
        ledger.usage.hazards(&(0..usize::MAX), Access::Write, None, &mut hazards);
    }
    let hazards = hazards.iter().map(listen).collect::<Result<_>>()?;
    ledgers.iter_mut().for_each(|ledger| ledger.usage.deferred = Some(done.clone()));
    Ok(hazards)
}
