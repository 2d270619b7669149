//! The order among a segment's calls, mappings and changes of state.
//!
//! Invariants:
//! - A call waits for the host's unfinished operations, and for conflicting calls in any process.
//! - A host operation waits for conflicting calls, but not for other host operations.
//! - Neither moves the bytes between the host and the device until all that it waits for has
//!   finished.

use std::ops::Range;
use std::sync::Arc;

use super::{Backing, Segment, Side, meet};
use crate::buffer::mapping::HostMemory;
use crate::event::Source;
use crate::memory::zeroed_vec;
use crate::raw::EventExt;
use crate::{Access, Buffer, Contents, Error, Event, Process, Result};

#[derive(Default)]
pub(super) struct Schedule {
    /// One entry for each mapping that has not been asked to end.
    mapped: Vec<Range<usize>>,
    operations: Vec<Event>,
}

/// Part of a [`Segment`] in the host. Calls refuse those bytes until it is unmapped or dropped.
pub struct SegmentMapping {
    segment: Segment,
    address: usize,
    ready: Event,
    /// The host's copy of device memory.
    staged: Option<Arc<HostMemory>>,
    /// `None` once it has been unmapped.
    access: Option<Access>,
}

fn after(required: &[Event], earlier: &[Event]) -> Event {
    Event(Source::Host(Event::join(required, earlier)))
}

impl Segment {
    /// Returns the buffer to give to a call in `process`, and an event that the call must wait for,
    /// if any.
    ///
    /// Calls in different processes are ordered only if each is submitted before this is called for
    /// the next.
    pub fn lend(&self, process: &Process, access: Access) -> Result<(&Buffer, Option<Event>)> {
        let is_own = |view: &&Buffer| Arc::ptr_eq(view.link(), process.link());
        let view = self.views.iter().find(is_own).ok_or(Error::Foreign("segment"))?;
        process.check()?;
        let mut earlier = {
            let mut schedule = self.allocation.schedule.lock();
            if schedule.mapped.iter().any(|mapped| meet(mapped, &self.bytes)) {
                return Err(Error::Mapped);
            }
            schedule.operations.retain(|event| !event.is_done());
            schedule.operations.clone()
        };
        earlier.extend(self.calls_in(self.views.iter().filter(|view| !is_own(view)), access));
        if earlier.is_empty() {
            self.allocation.backing.prepare(Side::Device, access);
            return Ok((view, None));
        }
        let earlier = Event::listen_to_all(&earlier)?;
        let allocation = self.allocation.clone();
        let prepare =
            move |turn: Result<()>| turn.map(|()| allocation.backing.prepare(Side::Device, access));
        Ok((view, Some(after(&[], &earlier).then(prepare))))
    }

    /// The unfinished calls that `access` would have to wait for.
    pub fn conflicts(&self, access: Access) -> Vec<Event> {
        self.calls_in(self.views.iter(), access)
    }

    fn calls_in<'a>(&self, views: impl Iterator<Item = &'a Buffer>, access: Access) -> Vec<Event> {
        let (bytes, mut found) = (self.moved_together(), Vec::new());
        for view in views.filter(|view| view.link().is_usable()) {
            view.storage.tracker.read().usage.hazards(&bytes, access, None, &mut found);
        }
        found
    }

    /// Wrapped host memory moves between its two copies as a whole.
    fn moved_together(&self) -> Range<usize> {
        if let Backing::Mirrored(..) = self.allocation.backing {
            0..usize::MAX
        } else {
            self.bytes.clone()
        }
    }

    /// Whether a mapping has any of these bytes.
    pub fn is_mapped(&self) -> bool {
        self.allocation.schedule.lock().mapped.iter().any(|mapped| meet(mapped, &self.bytes))
    }

    /// Runs `job` when `required` have succeeded and `earlier` are over. Later calls wait for it.
    fn operate(
        &self,
        required: &[Event],
        earlier: &[Event],
        job: impl FnOnce(&Self) -> Result<()> + Send + 'static,
    ) -> Event {
        let segment = self.clone();
        let done = after(required, earlier).then(move |turn| {
            turn.and_then(|()| segment.check())?;
            job(&segment)
        });
        if !done.is_done() {
            let operations = &mut self.allocation.schedule.lock().operations;
            operations.retain(|event| !event.is_done());
            operations.push(done.clone());
        }
        done
    }

    /// Declares the copy on `side` valid or not, after `dependencies` and the queued calls.
    ///
    /// Only wrapped host memory has two copies. The last valid one stays valid.
    pub fn set_valid(
        &self,
        dependencies: &[Event],
        side: Side,
        valid: bool,
        contents: Contents,
    ) -> Event {
        self.operate(dependencies, &self.conflicts(Access::Write), move |segment| {
            segment.allocation.backing.set_valid(side, valid, contents);
            Ok(())
        })
    }

    /// Maps the segment, once `dependencies` have succeeded and conflicting calls have finished.
    pub fn map(&self, dependencies: &[Event], access: Access) -> Result<SegmentMapping> {
        self.check()?;
        let dependencies = Event::listen_to_all(dependencies)?;
        let conflicts = Event::listen_to_all(&self.conflicts(access))?;
        let (start, size, mut staged) = (self.bytes.start, self.size(), None);
        let pointer = match &self.allocation.backing {
            Backing::Shared(shared) => shared.pages.pointer().wrapping_add(start),
            Backing::Mirrored(_, host_copy) => host_copy.lock().memory.pointer(start, size),
            Backing::Device(_) => staged
                .insert(Arc::new(HostMemory::new(Box::new(zeroed_vec(size)?))))
                .pointer(0, size),
        };
        self.allocation.schedule.lock().mapped.push(self.moved_together());
        let target = staged.clone();
        let ready = self.operate(&dependencies, &conflicts, move |segment| {
            segment.allocation.backing.prepare(Side::Host, access);
            target.map_or(Ok(()), |target| target.with_mut(0, size, |bytes| segment.read(0, bytes)))
        });
        let address = pointer.expose_provenance();
        Ok(SegmentMapping { segment: self.clone(), address, ready, staged, access: Some(access) })
    }
}

impl SegmentMapping {
    /// The first byte. The bytes may be used from when they are [ready](Self::ready) until the unmap.
    pub fn as_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    /// Happens when the bytes are up to date.
    pub fn ready(&self) -> &Event {
        &self.ready
    }

    /// Ends the mapping once `dependencies` have succeeded. From now on, calls wait for that.
    pub fn unmap(mut self, dependencies: &[Event]) -> Event {
        self.end(dependencies)
    }

    fn end(&mut self, dependencies: &[Event]) -> Event {
        let (written, ready) = (self.access.take() == Some(Access::Write), self.ready.clone());
        let staged = self.staged.take();
        let store = move |segment: &Segment| match staged {
            Some(staged) if written && ready.wait().is_ok() => {
                staged.with(0, staged.len(), |bytes| segment.write(0, bytes))
            }
            _ => Ok(()),
        };
        let done = self.segment.operate(dependencies, std::slice::from_ref(&self.ready), store);
        let (bytes, mapped) =
            (self.segment.moved_together(), &mut self.segment.allocation.schedule.lock().mapped);
        if let Some(index) = mapped.iter().position(|other| *other == bytes) {
            mapped.swap_remove(index);
        }
        done
    }
}

impl Drop for SegmentMapping {
    fn drop(&mut self) {
        if self.access.is_some() && self.segment.views[0].link().origin.is_here() {
            self.end(&[]);
        }
    }
}

impl std::fmt::Debug for SegmentMapping {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SegmentMapping").field("segment", &self.segment).finish_non_exhaustive()
    }
}
