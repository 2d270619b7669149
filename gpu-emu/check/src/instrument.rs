//! Connects the checker to the emulator, as an [`Instrument`].
//!
//! A work-group can be as short as a few instructions, so the state for checking one group is
//! reused for the next.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use offlane_arch::Instruction;
use offlane_isa::ir::{Access, Operation};
use offlane_isa::{Addresses, Context, Event, Instrument, Launch, Observer, Position, Selector};
use parking_lot::Mutex;

use crate::checker::Checker;
use crate::dispatch::DispatchState;
use crate::group::GroupChecker;
use crate::hooks;
use crate::problem::Problem;
use crate::program::Work;

/// Checks one dispatch. Races with other dispatches are found only if [`Self::within`] names the
/// work that it is part of.
pub struct DispatchChecker {
    dispatch: Arc<DispatchState>,
    spares: Arc<Spares>,
}

/// The checkers of groups that have ended. Each is stored with the thread that last used it,
/// because that thread's caches still hold it.
type Spares = Mutex<Vec<(usize, Box<GroupChecker>)>>;

impl DispatchChecker {
    /// Creates the checker for a launch of the kernel whose mangled name is `kernel`. `report` is
    /// called on the workers' threads, before any fault of the same work-group is returned.
    pub fn new(
        checker: Arc<Checker>,
        launch: &Launch,
        kernel: &str,
        report: impl Fn(Problem) + Send + Sync + 'static,
    ) -> Self {
        let dispatch = Arc::new(DispatchState::new(checker, launch, kernel, Box::new(report)));
        Self { dispatch, spares: Arc::default() }
    }

    /// Makes the dispatch part of `work`. `is_copy` says that it runs a runtime's kernel for
    /// copying or filling, which may reach across the blocks of a pool.
    #[must_use]
    pub fn within(mut self, work: Option<Arc<Work>>, is_copy: bool) -> Self {
        if let Some(dispatch) = Arc::get_mut(&mut self.dispatch) {
            (dispatch.work, dispatch.is_copy) = (work, is_copy);
        }
        self
    }

    /// Says that GCC compiled the kernel, and makes a wave fault if it needs more than `size` bytes
    /// of stack. This has no effect once a group has been observed.
    #[must_use]
    pub fn with_gccs_stacks(mut self, size: Option<u64>) -> Self {
        Arc::get_mut(&mut self.dispatch).into_iter().for_each(|it| it.stack_size = size);
        self
    }
}

impl Instrument for DispatchChecker {
    fn selector(&self) -> Selector {
        if self.dispatch.stack_size.is_some() { hooks::select_for_gcc } else { hooks::select }
    }

    fn observe(&self, group: &Position) -> Box<dyn Observer> {
        self.dispatch.checker.progress.fetch_add(1, Relaxed);
        let (mut spares, thread) = (self.spares.lock(), this_thread());
        let used = spares.iter().position(|it| it.0 == thread).map(|it| spares.swap_remove(it).1);
        drop(spares);
        let checker = match used {
            Some(mut checker) => {
                checker.restart(group);
                checker
            }
            None => Box::new(GroupChecker::new(self.dispatch.clone(), group)),
        };
        Box::new(GroupObserver { checker: Some(checker), spares: self.spares.clone() })
    }
}

impl fmt::Debug for DispatchChecker {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("DispatchChecker").finish_non_exhaustive()
    }
}

/// A number that identifies this thread among all living threads.
fn this_thread() -> usize {
    thread_local!(static PLACE: u8 = const { 0 });
    PLACE.with(|place| std::ptr::from_ref(place).addr())
}

struct GroupObserver {
    /// This is `None` only while the observer is being dropped.
    checker: Option<Box<GroupChecker>>,
    spares: Arc<Spares>,
}

impl Observer for GroupObserver {
    fn instruction(&mut self, wave: &mut Context<'_>, instruction: &Instruction) {
        let Some(checker) = &mut self.checker else { return };
        checker.instruction(wave, instruction);
    }

    fn operation(&mut self, wave: &mut Context<'_>, operation: &Operation) {
        let Some(checker) = &mut self.checker else { return };
        checker.operation(wave, operation);
    }

    fn before_access(&mut self, wave: &mut Context<'_>, access: &Access, addresses: &Addresses) {
        let Some(checker) = &mut self.checker else { return };
        checker.before_access(wave, access, addresses);
    }

    fn after_access(&mut self, wave: &mut Context<'_>, access: &Access, addresses: &Addresses) {
        let Some(checker) = &mut self.checker else { return };
        checker.after_access(wave, access, addresses);
    }

    fn event(&mut self, wave: &mut Context<'_>, event: Event) {
        let Some(checker) = &mut self.checker else { return };
        checker.event(wave, event);
    }

    fn flush(&mut self) {
        let Some(checker) = &mut self.checker else { return };
        checker.flush();
    }
}

impl Drop for GroupObserver {
    fn drop(&mut self) {
        let Some(mut checker) = self.checker.take() else { return };
        checker.finish();
        self.spares.lock().push((this_thread(), checker));
    }
}
