//! Spreading one CPU task's loop over the workers.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::scheduler::current_scheduler;
use crate::{BoxError, Error, Outcome, Result, Scope};

/// Enough pieces for each worker that uneven items even out.
const PIECES_PER_WORKER: usize = 8;

/// Calls `item` with each position of a grid, the first dimension fastest, until one call fails.
///
/// Inside a task, the calls are spread over the runtime's workers. Elsewhere they are made in turn.
pub fn for_each<R: Outcome>(
    size: [usize; 3],
    item: impl Fn([usize; 3]) -> R + Sync,
) -> Result<(), BoxError> {
    let count = size.iter().try_fold(1_usize, |count, &side| count.checked_mul(side));
    let count = count.ok_or_else(|| format!("a grid of {size:?} has too many items to count"))?;
    let run = |mut range: std::ops::Range<usize>| {
        let position = |n| [n % size[0], n / size[0] % size[1], n / size[0] / size[1]];
        range.try_for_each(|n| item(position(n)).into_result())
    };
    let Some(scheduler) = current_scheduler().filter(|it| it.workers() > 1 && count > 1) else {
        return run(0..count);
    };
    let piece = count.div_ceil(PIECES_PER_WORKER * scheduler.workers());
    let (next, first_failure) = (AtomicUsize::new(0), Mutex::new(None));
    let take = |start: usize| (start < count).then(|| start.saturating_add(piece));
    let share = || {
        while let Ok(start) = next.fetch_update(Relaxed, Relaxed, take) {
            let range = start..count.min(start.saturating_add(piece));
            let outcome = catch_unwind(AssertUnwindSafe(|| run(range)));
            if !matches!(outcome, Ok(Ok(()))) {
                next.store(count, Relaxed);
                first_failure.lock().get_or_insert(outcome);
            }
        }
    };
    Scope::run(&scheduler, |scope| {
        for _ in 1..scheduler.workers().min(count) {
            scope.task().name("for_each").spawn(share)?;
        }
        share();
        Ok::<_, Error>(())
    })?;
    first_failure.into_inner().map_or(Ok(()), |it| it.unwrap_or_else(|panic| resume_unwind(panic)))
}
