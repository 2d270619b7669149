//! The attributes of shared virtual memory, page by page. No page ever moves, so they are only remembered.

use std::ops::Range;

use foldhash::HashMap;
use hsa_sys::*;
use parking_lot::Mutex;
use rangemap::RangeMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Attribute(hsa_amd_svm_attribute_t),
    /// The kind of access that this agent has.
    Access(hsa_agent_t),
}

#[derive(Default)]
pub(crate) struct Advice(Mutex<HashMap<Subject, RangeMap<u64, u64>>>);

impl Advice {
    /// No range here may be empty.
    pub(crate) fn set(&self, pages: Range<u64>, subject: Subject, value: u64) {
        self.0.lock().entry(subject).or_default().insert(pages, value);
    }

    /// The value that all `pages` have, counting one without any as having the `default`.
    pub(crate) fn get(&self, pages: Range<u64>, subject: Subject, default: u64) -> Option<u64> {
        let mut subjects = self.0.lock();
        let values = subjects.entry(subject).or_default();
        let gap = values.gaps(&pages).next().map(|_| default);
        let mut found = values.overlapping(&pages).map(|(_, &value)| value).chain(gap);
        found.next().filter(|&first| found.all(|other| other == first))
    }

    pub(super) fn clear(&self, pages: Range<u64>) {
        self.0.lock().values_mut().for_each(|values| values.remove(pages.clone()));
    }
}
