//! The functions of libomp that an image gets from us instead.
//!
//! Under unified shared memory, libomp comes first in the process and cannot be displaced by name. So their
//! addresses are written into the image before it is loaded, there and on a device alike.

use std::ffi::c_int;

use coi::device::Invocation;

use crate::teams::distribute::static_loop;
use crate::teams::membership::device_num;
use crate::teams::{self, end_reduce, reduce};

/// The service that takes an image's [`counts_threads`](crate::image::Imports::counts_threads), as a byte,
/// and answers with the device's [`addresses`].
pub(crate) const SERVICE: &str = "bindings";

macro_rules! bindings {
    ($($name:literal => $function:expr,)*) => {
        pub(crate) const NAMES: &[&str] = &[$($name),*];

        fn table<const COUNTS_THREADS: bool>() -> Vec<u64> {
            vec![$(($function as *const ()).expose_provenance() as u64),*]
        }
    };
}

bindings! {
    "__kmpc_push_num_teams" => teams::push_num_teams,
    "__kmpc_push_num_teams_51" => teams::push_bounds,
    "__kmpc_fork_teams" => teams::fork_teams,
    "__kmpc_for_static_init_4" => static_loop::<i32, COUNTS_THREADS>,
    "__kmpc_for_static_init_4u" => static_loop::<u32, COUNTS_THREADS>,
    "__kmpc_for_static_init_8" => static_loop::<i64, COUNTS_THREADS>,
    "__kmpc_for_static_init_8u" => static_loop::<u64, COUNTS_THREADS>,
    "__kmpc_reduce" => reduce::<true>,
    "__kmpc_reduce_nowait" => reduce::<false>,
    "__kmpc_end_reduce" => end_reduce::<true>,
    "__kmpc_end_reduce_nowait" => end_reduce::<false>,
    "omp_get_team_num" => teams::team_num,
    "omp_get_num_teams" => teams::num_teams,
    "omp_get_device_num" => device_num,
    "omp_get_default_device" => device_num,
    "omp_set_default_device" => set_default_device,
    "omp_is_initial_device" => is_initial_device,
}

/// Where this process has the function for each of the [`NAMES`].
pub(crate) fn addresses(counts_threads: bool) -> Vec<u64> {
    if counts_threads { table::<true>() } else { table::<false>() }
}

pub(crate) fn serve(invocation: &mut Invocation<'_>) -> Result<(), String> {
    let addresses = addresses(invocation.data() == [1]);
    invocation.reply(bytemuck::cast_slice(&addresses));
    Ok(())
}

/// This does nothing. OpenMP gives the call no meaning in a kernel, and we use the default device to record [which
/// team](teams::membership) a thread is in.
extern "C" fn set_default_device(_: c_int) {}

extern "C" fn is_initial_device() -> c_int {
    0
}
