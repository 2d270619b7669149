//! Following one work-group for the checker, and for what the runtime itself reports of it.

use offlane_isa::{Access, Event, Observer, Site};

pub(crate) struct Watch {
    pub(super) checker: offlane_check::Watch,
    /// The group's index in its grid.
    pub(super) group: u64,
    /// Where a wave last gave up its turn.
    pub(super) paused: Option<Position>,
    /// The waves that have ended inside a call, which is how GCC's `abort` ends one.
    pub(super) ended_in_calls: Vec<Position>,
    /// Whether it has used host memory that is no allocation of the runtime's.
    pub(crate) has_reached_host: bool,
}

/// Where a wave stood.
pub(super) struct Position {
    pub(super) pc: u64,
    /// Outermost first.
    pub(super) callers: Vec<u64>,
    pub(super) wave: u32,
}

impl Watch {
    pub(super) fn new(checker: offlane_check::Watch, group: u64) -> Self {
        Self { checker, group, paused: None, ended_in_calls: Vec::new(), has_reached_host: false }
    }
}

impl Observer for Watch {
    fn read(&mut self, at: Site<'_>, access: &Access<'_>, undefined: &mut [u64; 64]) {
        self.checker.read(at, access, undefined);
    }

    fn write(&mut self, at: Site<'_>, access: &Access<'_>, undefined: &[u64; 64]) {
        self.checker.write(at, access, undefined);
    }

    fn notice(&mut self, at: Site<'_>, event: Event<'_>) {
        let position = || Position { pc: at.pc, callers: at.callers.to_vec(), wave: at.wave };
        match event {
            Event::Paused { .. } => self.paused = Some(position()),
            Event::Ended if !at.callers.is_empty() => self.ended_in_calls.push(position()),
            _ => {}
        }
        self.checker.notice(at, event);
    }
}
