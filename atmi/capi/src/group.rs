//! Task groups. A group's handle is its id in the `atmi` crate, except that the default one's is zero.

use std::sync::Arc;

use atmi::raw::GroupExt;
use atmi::{Error, Result, Runtime};
use foldhash::HashMap;
use parking_lot::RwLock;

use crate::argument::{Out, required};
use crate::place::ComputePlace;
use crate::session::Session;
use crate::status::{Status, refuse, status};

pub(crate) const DEFAULT_GROUP: u64 = 0;

#[unsafe(no_mangle)]
static mut ATMI_DEFAULT_TASKGROUP_HANDLE: u64 = DEFAULT_GROUP;

pub(crate) struct Group {
    pub(crate) tasks: atmi::Group<'static>,
    /// The place of the tasks that do not name one.
    pub(crate) place: ComputePlace,
}

pub(crate) struct Groups(RwLock<HashMap<u64, Arc<Group>>>);

impl Groups {
    pub(crate) fn new(runtime: &Runtime) -> Self {
        let default = Arc::new(Group { tasks: runtime.group(), place: ComputePlace::DEFAULT });
        Self(RwLock::new(HashMap::from_iter([(DEFAULT_GROUP, default)])))
    }

    #[inline]
    pub(crate) fn get(&self, handle: u64) -> Result<Arc<Group>> {
        self.0.read().get(&handle).cloned().ok_or_else(|| unknown(handle))
    }
}

fn unknown(handle: u64) -> Error {
    Error::NotFound(format!("{handle:#x} is not a task group; it may have been released"))
}

#[unsafe(no_mangle)]
extern "C" fn atmi_taskgroup_create(
    handle: Out<'_, u64>,
    is_ordered: u8,
    place: ComputePlace,
) -> Status {
    status("atmi_taskgroup_create", || {
        let (session, handle) = (Session::current()?, required("group", handle)?);
        let runtime = &session.runtime;
        // In C++ this is the default argument, so it must be accepted on a machine that has no GPU.
        if place != ComputePlace::DEFAULT {
            place.devices.first(runtime)?;
        }
        let tasks = if is_ordered == 0 { runtime.group() } else { runtime.ordered_group() };
        let id = *handle.write(tasks.id());
        session.groups.0.write().insert(id, Arc::new(Group { tasks, place }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn atmi_taskgroup_wait(handle: u64) -> Status {
    status("atmi_taskgroup_wait", || Session::current()?.wait_for_group(handle))
}

#[unsafe(no_mangle)]
extern "C" fn atmi_taskgroup_release(handle: u64) -> Status {
    status("atmi_taskgroup_release", || {
        if handle == DEFAULT_GROUP {
            refuse!("the default group lasts until atmi_finalize");
        }
        let released = Session::current()?.groups.0.write().remove(&handle);
        released.map(drop).ok_or_else(|| unknown(handle))
    })
}
