//! Ending a scope whose tasks come after the very task that has opened it.
//!
//! The scope cannot return while they hold their closures, and an edge cannot be taken back. So they
//! lose their closures and leave their groups, and fail whenever their turn comes.

use std::sync::atomic::Ordering::Relaxed;

use super::node::{NODES, NONE};
use super::{Local, Members, Scheduler, pass_on};
use crate::error::discard;
use crate::{Cause, Error, State};

impl Scheduler {
    /// Fails the members of a group that wait for other tasks. Nothing has run for a while.
    #[cold]
    pub(crate) fn expel(&self, local: &Local, members: &Members, error: &Error) {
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
