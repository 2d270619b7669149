//! The modules that are registered in this process, in order. A forked child inherits them.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use super::Module;

type Guard = MutexGuard<'static, Vec<Arc<Module>>>;

/// The standard library's lock, which a forked child can release.
static MODULES: Mutex<Vec<Arc<Module>>> = Mutex::new(Vec::new());
static ADDITIONS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static HELD_FOR_FORK: Cell<Option<ManuallyDrop<Guard>>> = const { Cell::new(None) };
}

fn lock() -> Guard {
    MODULES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn add(module: Module) {
    extern "C" fn hold() {
        HELD_FOR_FORK.set(Some(ManuallyDrop::new(lock())));
    }
    extern "C" fn release() {
        drop(HELD_FOR_FORK.take().map(ManuallyDrop::into_inner));
    }
    static WATCH_FORKS: Once = Once::new();
    WATCH_FORKS.call_once(|| {
        // SAFETY: the handlers do not unwind, and this library is never unloaded.
        _ = unsafe { libc::pthread_atfork(Some(hold), Some(release), Some(release)) }
    });
    lock().push(Arc::new(module));
    ADDITIONS.fetch_add(1, Ordering::Release);
}

/// Takes out the library with this key. The program itself stays, for whatever runs during its exit.
pub(crate) fn remove(key: usize) -> Option<Arc<Module>> {
    lock().extract_if(.., |module| module.key == key && !module.is_program).next()
}

pub(crate) fn modules() -> Vec<Arc<Module>> {
    lock().clone()
}

/// A number that changes whenever a module is added.
#[inline]
pub(crate) fn additions() -> u64 {
    ADDITIONS.load(Ordering::Acquire)
}
