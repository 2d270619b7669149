//! The directive or the copying routine that this thread is carrying out, if it could race with a `nowait` task.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use offlane_report::findings::Recorder;

use super::effects::{Effect, report_conflicts};
use super::graph::{self, Footprint};
use super::tool;
use crate::check::bounds::Bound;
use crate::check::monitor;
use crate::check::task::Task;
use crate::item::{Item, MapType};
use crate::source::Site;

thread_local! {
    /// The task that runs this thread's directive, if that has `nowait`.
    static DEFERRED: Cell<Option<Task>> = const { Cell::new(None) };
    /// Whether [`EXAMINATION`] holds one. That cannot be asked while the thread is ending.
    static IS_EXAMINED: Cell<bool> = const { Cell::new(false) };
    static EXAMINATION: RefCell<Option<Examination>> = const { RefCell::new(None) };
}

/// What is collected while a directive is examined.
pub(in crate::check) struct Examination {
    /// The id of its task, if it has `nowait`.
    pub(in crate::check) task: Option<u32>,
    pub(in crate::check) is_kernel: bool,
    pub(in crate::check) footprint: Footprint,
    pub(in crate::check) effects: Vec<Effect>,
    unordered: Vec<Arc<[Effect]>>,
}

/// It lasts from before a directive locks its device until the directive has ended.
pub(crate) struct Directive(bool);

impl Directive {
    /// For a directive with `items` on a device process. It may wait for tasks that use the same data.
    #[inline]
    pub(crate) fn begin(site: Site, device: usize, items: &[Item], is_kernel: bool) -> Self {
        if !tool::is_followed() {
            return Self(false);
        }
        monitor::active_watches(|watches| watches.forget_unmapped());
        let range = |item: &Item| {
            let (start, size) = match item.kind {
                kind if kind.contains(MapType::LITERAL) => (item.base, 1),
                kind if kind.contains(MapType::STRIDED) => (item.origin(), 1),
                _ => (item.begin, item.size.max(1)),
            };
            (start as u64..start.saturating_add(size) as u64, item.kind.contains(MapType::FROM))
        };
        // A small literal is a number and no pointer.
        let ranges = || items.iter().map(range).filter(|(it, _)| it.start >= 1 << 16).collect();
        Self::examine(site.address(), is_kernel, || Footprint {
            device,
            ranges: ranges(),
            has_variables: is_kernel,
        })
    }

    /// For a routine that copies between `here` on the device and `there` in the host.
    pub(crate) fn of_routine(device: usize, here: Range<u64>, there: Range<u64>) -> Self {
        if !tool::is_followed() {
            return Self(false);
        }
        let ranges = || vec![(here.clone(), false), (there, true)];
        // A routine has no directive, so copies to one neighbourhood count as one.
        Self::examine(here.start as usize >> 16, false, || Footprint {
            device,
            ranges: ranges(),
            has_variables: false,
        })
    }

    /// For a directive that uses no device process, and so has nothing for its task's creator to wait for.
    pub(crate) fn skip() {
        if let Some((task, true)) = tool::deferred_task() {
            graph::finish(task.id, Footprint::default(), Vec::new());
        }
    }

    fn examine(directive: usize, is_kernel: bool, footprint: impl FnOnce() -> Footprint) -> Self {
        let deferred = tool::deferred_task();
        DEFERRED.set(deferred.map(|(task, _)| task));
        let task = match deferred {
            Some((task, true)) => Some(task.id),
            None if graph::has_records() => None,
            _ => return Self(true),
        };
        let mut footprint = footprint();
        let unordered = graph::unordered(task, directive, &footprint);
        if task.is_some() || !unordered.is_empty() {
            // The launch says whether there are any.
            footprint.has_variables = false;
            let examination =
                Examination { task, is_kernel, footprint, effects: Vec::new(), unordered };
            IS_EXAMINED.set(EXAMINATION.try_with(|it| it.replace(Some(examination))).is_ok());
        }
        Self(true)
    }
}

impl Drop for Directive {
    #[inline]
    fn drop(&mut self) {
        if self.0 {
            DEFERRED.set(None);
            IS_EXAMINED
                .take()
                .then(|| EXAMINATION.take())
                .flatten()
                .into_iter()
                .for_each(Examination::end);
        }
    }
}

impl Examination {
    /// Lets the task's creator go on, since the kernel's data is known now.
    pub(in crate::check) fn start_kernel(&self) {
        self.task.into_iter().for_each(|task| graph::start(task, self.footprint.clone()));
    }

    fn end(self) {
        self.unordered.iter().for_each(|earlier| report_conflicts(&self.effects, earlier));
        if let Some(task) = self.task
            && graph::finish(task, self.footprint, self.effects)
            && let Ok(Some(recorder)) = Recorder::current()
        {
            Bound::Waits.report(recorder, None, 1);
        }
    }
}

/// The task that runs this thread's directive, if that has `nowait`.
#[inline]
pub(in crate::check) fn deferred() -> Option<Task> {
    DEFERRED.get()
}

/// Runs `work` if this thread's directive is being examined.
#[inline]
pub(in crate::check) fn examined<T>(work: impl FnOnce(&mut Examination) -> T) -> Option<T> {
    IS_EXAMINED.get().then(|| EXAMINATION.with_borrow_mut(|it| it.as_mut().map(work))).flatten()
}
