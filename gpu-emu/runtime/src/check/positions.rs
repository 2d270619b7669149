//! The instrument that tells the runtime where waves are. The runtime uses that to record the
//! progress of a long kernel, and to notice a wave that ends inside `abort`.

use std::sync::Arc;

use offlane_isa::{Context, Event, Hooks, Instrument, Observer, Position, Selector};

use super::DispatchChecks;
use super::context::Site;

pub(super) struct Positions(pub(super) Arc<DispatchChecks>);

struct Group {
    dispatch: Arc<DispatchChecks>,
    id: [u32; 3],
}

impl Instrument for Positions {
    fn selector(&self) -> Selector {
        |_| Hooks::NONE
    }

    fn observe(&self, group: &Position) -> Box<dyn Observer> {
        Box::new(Group { dispatch: self.0.clone(), id: group.id })
    }
}

impl Observer for Group {
    fn event(&mut self, wave: &mut Context<'_>, event: Event) {
        let (pc, callers) = (wave.pc(), wave.callers());
        let site = Site { pc, callers, group: self.id, wave: wave.number(), lane: None };
        match event {
            Event::Paused => self.dispatch.note_position(site),
            Event::Ended if !callers.is_empty() => self.dispatch.report_abort(site),
            _ => {}
        }
    }
}
