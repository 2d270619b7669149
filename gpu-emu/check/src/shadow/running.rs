//! Keeps the histories of dispatches apart when they run at the same time and share a page.
//!
//! A page holds the histories of one dispatch. When another dispatch accesses the page, those
//! histories are set aside here until their own dispatch returns to the page or ends. So one
//! dispatch never hides a race within another.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::history::{Granule, History};

/// For each running dispatch, the histories that are set aside, by the numbers of their pages.
type Dispatches = HashMap<u64, HashMap<u64, Box<[History]>>>;

#[derive(Default)]
pub(crate) struct RunningDispatches {
    dispatches: Mutex<Dispatches>,
    /// Whether any page may have histories to set aside or to restore.
    has_overlap: AtomicBool,
}

impl RunningDispatches {
    pub(crate) fn begin(&self, dispatch: u64) {
        self.change(|all| all.insert(dispatch, HashMap::default()));
    }

    /// Notes that `dispatch` has ended. Calling this twice is harmless.
    pub(crate) fn end(&self, dispatch: u64) {
        self.change(|all| all.remove(&dispatch));
    }

    fn change<T>(&self, change: impl FnOnce(&mut Dispatches) -> T) -> T {
        let all = &mut *self.dispatches.lock();
        let result = change(all);
        let has_overlap = all.len() > 1 || all.values().any(|pages| !pages.is_empty());
        self.has_overlap.store(has_overlap, SeqCst);
        result
    }

    /// Gives the `granules` of a `page` the histories of the dispatch `next`, in place of those of `last`.
    #[inline(never)]
    pub(super) fn switch(&self, page: u64, granules: &mut [Granule], [last, next]: [u64; 2]) {
        let mut resumed = None;
        if self.has_overlap.load(SeqCst) {
            let all = &mut *self.dispatches.lock();
            if let Some(pages) = all.get_mut(&last) {
                let histories = granules.iter_mut().map(|it| std::mem::take(&mut it.history));
                pages.insert(page, histories.collect());
            }
            resumed = all.get_mut(&next).and_then(|pages| pages.remove(&page));
        }
        match resumed {
            Some(histories) => {
                granules.iter_mut().zip(histories).for_each(|(it, history)| it.history = history)
            }
            None => granules.iter_mut().for_each(|it| it.history.clear()),
        }
    }
}
