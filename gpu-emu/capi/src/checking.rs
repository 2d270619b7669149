//! What `offlane check` needs of this library besides HSA: the program's calls, and the blocks of its pools.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

/// Under `offlane check`, the audit library has pointed this at its hook before any of our code runs.
#[unsafe(no_mangle)]
static offlane_hook: AtomicPtr<AtomicUsize> = AtomicPtr::new(std::ptr::null_mut());

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = set_hook;

extern "C" fn set_hook() {
    // SAFETY: it is null or the audit library's hook, and neither library is ever unloaded.
    offlane_ffi::catch(|| unsafe {
        offlane_hook.load(Relaxed).as_ref().map(|hook| offlane_gpu_runtime::set_hook(hook))
    });
}

/// See `offlane/pool.h`.
#[unsafe(no_mangle)]
extern "C" fn offlane_mark_block(block: *const c_void, size: usize, is_freed: c_int) {
    let size = (is_freed == 0).then_some(size as u64);
    offlane_ffi::catch(|| offlane_gpu_runtime::mark_block(block.addr() as u64, size));
}
