//! LLVM's libomp, which supplies threads, tasks and control variables on both sides.
//!
//! It is found by name in the process, so that this library is tied to no version of it.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{null, null_mut};

use once_cell::race::OnceBox;

use crate::source::Ident;

type Location = *const Ident;
type Work = Box<dyn FnOnce() + Send>;
type TaskBody = unsafe extern "C" fn(c_int, *mut Task) -> c_int;

/// Removes the file in which an earlier process with this pid registered its libomp. If that was
/// killed before it had filled the file in, ours would die of reading it.
pub(crate) fn clear_registration() {
    let (pid, user) = (std::process::id(), rustix::process::getuid().as_raw());
    let _ = std::fs::remove_file(format!("/dev/shm/__KMP_REGISTERED_LIB_{pid}_{user}"));
}

/// What `OMP_TARGET_OFFLOAD` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Policy {
    Disabled,
    Default,
    Mandatory,
}

/// `kmp_task_t`.
#[repr(C)]
struct Task {
    shared: *mut Work,
    _rest: [usize; 4],
}

/// `kmp_depend_info_t`. An `omp_depend_t` points to some, and the one before them holds their count.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Dependence {
    address: usize,
    _rest: [usize; 2],
}

macro_rules! functions {
    ($($field:ident = $name:literal: $type:ty,)*) => {
        pub(crate) struct Libomp { $($field: $type),* }

        impl Libomp {
            fn find() -> Option<Self> {
                // SAFETY: each has had this type since libomp 18.
                Some(Self { $($field: unsafe { std::mem::transmute::<*mut c_void, $type>(symbol($name)?) }),* })
            }
        }
    };
}

functions! {
    default_device = c"omp_get_default_device": extern "C" fn() -> c_int,
    level = c"omp_get_level": extern "C" fn() -> c_int,
    thread_limit = c"omp_get_thread_limit": extern "C" fn() -> c_int,
    policy = c"__kmpc_get_target_offload": extern "C" fn() -> c_int,
    thread = c"__kmpc_global_thread_num": extern "C" fn(Location) -> c_int,
    set_thread_limit = c"__kmpc_set_thread_limit": extern "C" fn(Location, c_int, c_int),
    new_task = c"__kmpc_omp_task_alloc":
        extern "C" fn(Location, c_int, c_int, usize, usize, TaskBody) -> *mut Task,
    start_task = c"__kmpc_omp_task_with_deps": unsafe extern "C" fn(
        Location, c_int, *mut Task, c_int, *mut Dependence, c_int, *const Dependence,
    ) -> c_int,
}

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: only looks a name up. glibc then keeps its library loaded for as long as this one.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }).filter(|it| !it.is_null())
}

impl Libomp {
    /// `None` while it is not loaded, as in a device whose kernels are all serial.
    #[inline]
    pub(crate) fn get() -> Option<&'static Self> {
        static FOUND: OnceBox<Libomp> = OnceBox::new();
        FOUND.get_or_try_init(|| Self::find().map(Box::new).ok_or(())).ok()
    }

    #[inline]
    pub(crate) fn default_device(&self) -> i32 {
        (self.default_device)()
    }

    pub(crate) fn is_in_parallel_region(&self) -> bool {
        (self.level)() > 0
    }

    pub(crate) fn policy(&self) -> Policy {
        match (self.policy)() {
            0 => Policy::Disabled,
            2 => Policy::Mandatory,
            _ => Policy::Default,
        }
    }

    pub(crate) fn thread_limit(&self) -> i32 {
        (self.thread_limit)()
    }

    /// Limits the parallel regions that this thread starts from now on.
    pub(crate) fn set_thread_limit(&self, limit: i32) {
        (self.set_thread_limit)(&Ident::UNKNOWN, (self.thread)(&Ident::UNKNOWN), limit);
    }

    /// Runs `work`, which must not unwind, as a task with the dependences in `objects`.
    ///
    /// # Safety
    /// Each object was initialised by a `depobj` directive.
    pub(crate) unsafe fn defer(&self, objects: &[*const Dependence], work: Work) {
        const TIED: c_int = 1;
        unsafe extern "C" fn run(_: c_int, task: *mut Task) -> c_int {
            // SAFETY: written below, and a task runs once.
            unsafe { (*task).shared.read()() };
            0
        }
        let mut dependences = Vec::new();
        for &object in objects {
            // SAFETY: the caller vouches for the object, which is laid out as `Dependence` says.
            dependences
                .extend(unsafe { std::slice::from_raw_parts(object, (*object.sub(1)).address) });
        }
        let (location, count) = (&Ident::UNKNOWN, dependences.len() as c_int);
        let thread = (self.thread)(location);
        let task =
            (self.new_task)(location, thread, TIED, size_of::<Task>(), size_of::<Work>(), run);
        let list = if count == 0 { null_mut() } else { dependences.as_mut_ptr() };
        // SAFETY: the task has aligned room for `work`, and libomp copies the list.
        unsafe {
            (*task).shared.write(work);
            (self.start_task)(location, thread, task, count, list, 0, null());
        }
    }
}
