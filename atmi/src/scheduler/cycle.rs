//! Breaking a dependency cycle in which a scope's tasks depend on the very task that opened the
//! scope.
//!
//! The scope cannot return while those tasks hold closures that borrow from it, and a dependency
//! cannot be removed. So their closures are dropped and they leave their groups. They fail when
//! they later become ready.

use std::sync::atomic::Ordering::Relaxed;

use super::node::{NODES, NONE};
use super::{Local, Members, Scheduler, pass_on};
use crate::error::discard;
use crate::{Cause, Error, State};

impl Scheduler {
    /// Fails the members of a group that are still waiting for other tasks. Call it only when
    /// nothing has run for a while.
    #[cold]
    pub(crate) fn fail_waiting_members(&self, local: &Local, members: &Members, error: &Error) {
        for (index, this) in (0..).map_while(|index| Some((index, NODES.get(index)?))) {
            // A task cannot end while its node has its job.
            let mut contents = this.contents.lock();
            let is_stuck = contents.job.is_some()
                && this.group.load(Relaxed) == members.id
                && this.state() == State::Waiting;
            let Some(join) = this.join().filter(|_| is_stuck && this.postpone()) else { continue };
            let cause = Cause::Refused(Box::new(error.clone()));
            let error = Error::failed(contents.name().unwrap_or_default(), cause);
            let job = contents.job.take();
            contents.error = Some(Box::new(error.clone()));
            drop(contents);
            discard(job);
            this.join.store(NONE, Relaxed);
            pass_on(&error, join);
            self.release(local, join, 1);
            self.release(local, index, 1);
        }
    }
}
