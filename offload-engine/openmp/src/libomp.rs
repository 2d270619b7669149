//! LLVM's libomp, which supplies threads, tasks and control variables on both sides.
//!
//! It is found by name in the process, so that this library is tied to no version of it.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{null, null_mut};

use once_cell::race::OnceBox;

use crate::error::Error;
use crate::fatal;
use crate::source::{Ident, Site};

pub(crate) type Location = *const Ident;
/// The lock that the compiler makes for a `critical` construct or a reduction.
pub(crate) type Lock = *mut c_void;
/// `__kmpc_for_static_init_*`, for a counter and its signed type.
pub(crate) type StaticLoop<T, S> =
    unsafe extern "C" fn(Location, c_int, c_int, *mut c_int, *mut T, *mut T, *mut T, S, S);
type Reduce = unsafe extern "C" fn(Location, c_int, c_int, usize, usize, usize, Lock) -> c_int;
type WithLock = unsafe extern "C" fn(Location, c_int, Lock);
type Work = Box<dyn FnOnce() + Send>;
type TaskBody = unsafe extern "C" fn(c_int, *mut Task) -> c_int;

/// What `OMP_TARGET_OFFLOAD` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Policy {
    Disabled,
    Default,
    Mandatory,
}

/// The calls around one thread's part in a reduction.
pub(crate) struct Reduction {
    pub(crate) begin: Reduce,
    pub(crate) end: WithLock,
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
    ($($visibility:vis $field:ident = $name:literal: $type:ty,)*) => {
        pub(crate) struct Libomp { $($visibility $field: $type),* }

        impl Libomp {
            fn find() -> Option<Self> {
                // SAFETY: each has had this type since libomp 18.
                Some(Self { $($field: unsafe { std::mem::transmute::<*mut c_void, $type>(symbol($name)?) }),* })
            }
        }
    };
}

functions! {
    pub(crate) default_device = c"omp_get_default_device": extern "C" fn() -> c_int,
    pub(crate) set_default_device = c"omp_set_default_device": extern "C" fn(c_int),
    pub(crate) num_threads = c"omp_get_num_threads": extern "C" fn() -> c_int,
    pub(crate) max_threads = c"omp_get_max_threads": extern "C" fn() -> c_int,
    pub(crate) set_num_threads = c"omp_set_num_threads": extern "C" fn(c_int),
    pub(crate) max_teams = c"omp_get_max_teams": extern "C" fn() -> c_int,
    pub(crate) teams_thread_limit = c"omp_get_teams_thread_limit": extern "C" fn() -> c_int,
    pub(crate) stack_size = c"kmp_get_stacksize_s": extern "C" fn() -> usize,
    pub(crate) critical = c"__kmpc_critical": WithLock,
    pub(crate) end_critical = c"__kmpc_end_critical": WithLock,
    pub(crate) static_loop_4 = c"__kmpc_for_static_init_4": StaticLoop<i32, i32>,
    pub(crate) static_loop_4u = c"__kmpc_for_static_init_4u": StaticLoop<u32, i32>,
    pub(crate) static_loop_8 = c"__kmpc_for_static_init_8": StaticLoop<i64, i64>,
    pub(crate) static_loop_8u = c"__kmpc_for_static_init_8u": StaticLoop<u64, i64>,
    reduce = c"__kmpc_reduce": Reduce,
    reduce_nowait = c"__kmpc_reduce_nowait": Reduce,
    end_reduce = c"__kmpc_end_reduce": WithLock,
    end_reduce_nowait = c"__kmpc_end_reduce_nowait": WithLock,
    wait = c"__kmpc_omp_wait_deps":
        unsafe extern "C" fn(Location, c_int, c_int, *mut Dependence, c_int, *mut Dependence),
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

    /// For a function that an image calls in place of one of libomp's, which is therefore loaded.
    #[inline]
    pub(crate) fn of_kernel() -> &'static Self {
        Self::get().unwrap_or_else(|| {
            let absent = "a kernel needs LLVM's libomp, of version 18 or later; install that";
            fatal::fail(Site::default(), &Error::Invalid(absent.into()))
        })
    }

    /// Runs `work` with `device` as this thread's default.
    pub(crate) fn on_device(&self, device: i32, work: impl FnOnce()) {
        let previous = (self.default_device)();
        (self.set_default_device)(device);
        work();
        (self.set_default_device)(previous);
    }

    /// This thread's number among all threads of the process.
    pub(crate) fn thread_number(&self) -> i32 {
        (self.thread)(&Ident::UNKNOWN)
    }

    /// The calls of a reduction, which ends with a barrier if it `waits`.
    pub(crate) fn reduction(&self, waits: bool) -> Reduction {
        match waits {
            true => Reduction { begin: self.reduce, end: self.end_reduce },
            false => Reduction { begin: self.reduce_nowait, end: self.end_reduce_nowait },
        }
    }

    /// Waits for the tasks that `list` depends on.
    ///
    /// # Safety
    /// It has `count` dependences.
    pub(crate) unsafe fn wait_for(&self, count: i32, list: *mut Dependence) {
        if count > 0 {
            // SAFETY: passed on to the caller.
            unsafe {
                (self.wait)(&Ident::UNKNOWN, self.thread_number(), count, list, 0, null_mut())
            }
        }
    }

    /// How many parallel regions enclose this thread's task.
    pub(crate) fn level(&self) -> i32 {
        (self.level)()
    }

    pub(crate) fn is_in_parallel_region(&self) -> bool {
        self.level() > 0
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
        (self.set_thread_limit)(&Ident::UNKNOWN, self.thread_number(), limit);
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
