//! Naming a pipeline's calls by number, for callers that cannot keep an [`Event`] for each.

use std::fmt;
use std::sync::Arc;

use super::PipelineState;
use crate::Event;

/// The calls that a [`Pipeline`](crate::Pipeline) has been given, numbered from one.
#[derive(Clone)]
pub struct Calls(pub(super) Arc<PipelineState>);

impl Calls {
    /// How many there have been.
    #[inline]
    pub fn count(&self) -> u64 {
        self.0.pushed()
    }

    /// Whether the device is past call `number`. Zero is always finished.
    #[inline]
    pub fn has_finished(&self, number: u64) -> bool {
        self.0.link.origin.is_here() && self.0.has_finished(number)
    }

    /// The end of call `number`, if there has been one. It succeeds even if the call was skipped.
    #[inline]
    pub fn event(&self, number: u64) -> Option<Event> {
        (number <= self.count()).then(|| Event::of_call(&self.0, number, None))
    }
}

impl fmt::Debug for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Calls").field("count", &self.count()).finish()
    }
}
