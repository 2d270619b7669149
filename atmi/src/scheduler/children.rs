//! The tasks that a kernel has launched.
//!
//! When the kernel ends, its node stays alive and waits for those tasks. So whatever waits for the
//! kernel also waits for them, and fails if they do.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::node::{JOIN, node};
use super::{Extras, Local, Members, Request, Scheduler, current_scheduler};
use crate::call::GpuCall;
use crate::enqueue::Requests;
use crate::work::sealed::IntoJob;
use crate::{Cause, Error, Result};

impl Scheduler {
    /// Launches the `requests` that `call` has left. The call's node `index` must still be waiting
    /// for one event.
    #[cold]
    pub(crate) fn adopt(&self, local: &Local, index: u32, call: Box<GpuCall>, requests: Requests) {
        let this = node(index);
        let mut contents = this.contents.lock();
        if contents.error.is_some() {
            return;
        }
        let name = format!("requests of {}", contents.name().unwrap_or(call.name()));
        let home = call.place;
        // This closure never runs. It only keeps alive the buffers that the kernel may have passed
        // to its tasks.
        contents.job = Some((move || drop(call)).into_job().0);
        drop(contents);
        this.flags.fetch_or(JOIN, Relaxed);
        let children = Arc::new(Members::children());
        let members = children.clone();
        let launch_all = move || {
            let scheduler = current_scheduler().ok_or(Error::Stopped)?;
            // SAFETY: the promise for a call covers what its kernel launches.
            let calls = unsafe { scheduler.kernel_types.calls(&requests?, home) }?;
            Local::with(|local| {
                calls.into_iter().try_for_each(|child| {
                    scheduler
                        .launch(local, &members, &mut Request::default(), child.job())
                        .map(drop)
                })
            })
        };
        let extras = Extras { name: Some(name.clone().into()), ..Extras::default() };
        let request = &mut Request { extras: Some(Box::new(extras)), ..Request::default() };
        // With the edges reserved, nothing can fail once the task is launched.
        let launched = local
            .reserve(0, 2)
            .and_then(|()| self.launch(local, &children, request, launch_all.into_job().0));
        if let Err(error) = launched.and_then(|_| self.follow(local, &children, index)) {
            this.fail(Error::failed(&name, Cause::Refused(Box::new(error))));
        }
    }

    /// Has the node `index`, which is not ready, wait for a group too.
    fn follow(&self, local: &Local, members: &Members, index: u32) -> Result<()> {
        if let Some(join) = self.seal(local, members)? {
            node(index).postpone();
            if !self.link(local, join, index) {
                node(index).count_down(1);
            }
        }
        Ok(())
    }
}
