//! Buffer operations that wait for events instead of blocking their caller.
//!
//! Each operation is put in the buffer's order at once. It runs on the thread that completes its
//! last dependency, or on the caller's thread if it has none.

use super::storage::Memory;
use super::{Buffer, mapping, order};
use crate::event::Source;
use crate::raw::EventExt;
use crate::{Event, Result, UserEvent};

impl Buffer {
    /// Writes `bytes` at `offset` once `dependencies` have succeeded.
    pub fn write_after(
        &self,
        dependencies: &[Event],
        offset: usize,
        bytes: Vec<u8>,
    ) -> Result<Event> {
        let target = self.sub_buffer(offset, bytes.len())?;
        defer(&[self], dependencies, move || target.store(&bytes))
    }

    /// Gives a copy of `length` bytes at `offset` to `receive` once `dependencies` have succeeded.
    ///
    /// Later work on the buffer waits for `receive`, which must therefore not use the buffer.
    pub fn read_after(
        &self,
        dependencies: &[Event],
        offset: usize,
        length: usize,
        receive: impl FnOnce(Vec<u8>) + Send + 'static,
    ) -> Result<Event> {
        let source = self.sub_buffer(offset, length)?;
        defer(&[self], dependencies, move || source.load().map(receive))
    }

    /// Copies all of `source` to `offset` once `dependencies` have succeeded.
    ///
    /// The two may overlap, and may belong to different processes.
    pub fn copy_after(
        &self,
        dependencies: &[Event],
        offset: usize,
        source: &Self,
    ) -> Result<Event> {
        let (to, from) = (self.sub_buffer(offset, source.len())?, source.clone());
        defer(&[self, source], dependencies, move || {
            match (&from.storage.memory, &to.storage.memory) {
                (Memory::Shared(source), Memory::Shared(target)) => {
                    from.link().check().and(to.link().check())?;
                    let ((source, from_start), (target, to_start)) =
                        (source.place(), target.place());
                    mapping::copy_between(
                        (source, from_start + from.offset),
                        (target, to_start + to.offset),
                        from.len(),
                    );
                    Ok(())
                }
                _ => to.store(&from.load()?),
            }
        })
    }

    fn load(&self) -> Result<Vec<u8>> {
        self.link().check()?;
        let mut bytes = crate::memory::zeroed_vec(self.len())?;
        self.storage.read(&self.storage.tracker.read(), self.offset, &mut bytes)?;
        Ok(bytes)
    }

    fn store(&self, bytes: &[u8]) -> Result<()> {
        self.link().check()?;
        self.storage.write(&mut self.storage.tracker.write(), self.offset, bytes)
    }
}

fn defer(
    buffers: &[&Buffer],
    dependencies: &[Event],
    job: impl FnOnce() -> Result<()> + Send + 'static,
) -> Result<Event> {
    buffers.iter().try_for_each(|buffer| buffer.link().check())?;
    let dependencies = Event::listen_to_all(dependencies)?;
    let done = UserEvent::new();
    let event = done.event();
    let hazards = order::enter_deferred(buffers, &event, Event::listen)?;
    let turn = Event::join(&dependencies, &hazards);
    done.follow(&Event(Source::Host(turn.clone())));
    turn.add_listener(
        Event::new_key(),
        Box::new(move |ready| done.finish(ready.and_then(|()| job()))),
    );
    Ok(event)
}
