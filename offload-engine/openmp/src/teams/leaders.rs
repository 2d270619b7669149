//! The threads that help a league. They are started on demand and kept, each with its threads in libomp.

use std::collections::VecDeque;
use std::sync::Arc;

use offlane_channel::fork_count;
use offlane_thread::{Thread, USER_STACK_BYTES};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::league::League;
use crate::libomp::Libomp;

type Job = fn(&Arc<League>);

struct Pool {
    jobs: VecDeque<(Arc<League>, Job)>,
    /// The threads that have no job, counting those that are still starting.
    idle: usize,
    forks: u32,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { jobs: VecDeque::new(), idle: 0, forks: 0 });
static ASKED: Condvar = Condvar::new();

/// Has `threads` others each do `job`. If the system refuses some, the league just has fewer leaders.
pub(super) fn ask(league: &Arc<League>, threads: usize, job: Job) {
    let mut pool = POOL.lock();
    // A forked child has none of its parent's threads.
    if std::mem::replace(&mut pool.forks, fork_count()) != fork_count() {
        (pool.jobs, pool.idle) = (VecDeque::new(), 0);
    }
    for _ in 0..threads {
        pool.jobs.push_back((league.clone(), job));
        if pool.jobs.len() <= pool.idle {
            ASKED.notify_one();
            continue;
        }
        let stack = (Libomp::of_kernel().stack_size)().max(USER_STACK_BYTES);
        pool.idle += usize::from(Thread::start(c"offlane-team", stack, serve).is_ok());
    }
}

/// Takes back the jobs for `league` that no thread has begun.
pub(super) fn withdraw(league: &Arc<League>) {
    POOL.lock().jobs.retain(|(other, _)| !Arc::ptr_eq(league, other));
}

fn serve() {
    let mut pool = POOL.lock();
    loop {
        let Some((league, job)) = pool.jobs.pop_front() else {
            ASKED.wait(&mut pool);
            continue;
        };
        pool.idle -= 1;
        MutexGuard::unlocked(&mut pool, move || job(&league));
        pool.idle += 1;
    }
}
