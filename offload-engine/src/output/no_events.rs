//! In place of `events`, when neither of its features is on.

use std::sync::Arc;

use crate::Result;
use crate::instance::Instance;

pub(super) fn are_wanted() -> bool {
    false
}

#[derive(Default)]
pub(crate) struct Events(());

impl Events {
    pub(super) fn begin(&self, _: &Arc<Instance>) -> Result<Option<u64>> {
        Ok(None)
    }

    pub(super) fn end(&self, _: Option<u64>) {}

    pub(crate) fn note_new_module(&self) {}
}
