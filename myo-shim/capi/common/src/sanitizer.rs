//! Telling ThreadSanitizer, if the program uses it, about the synchronisation in this library,
//! which it cannot see.

use std::ffi::{CStr, c_void};
use std::sync::LazyLock;

type Annotation = Option<extern "C" fn(usize)>;

static ANNOTATIONS: LazyLock<[Annotation; 2]> = LazyLock::new(|| {
    // SAFETY: each is absent, or takes an address that it uses only as a key.
    let find = |name: &CStr| unsafe {
        std::mem::transmute::<*mut c_void, Annotation>(libc::dlsym(
            libc::RTLD_DEFAULT,
            name.as_ptr(),
        ))
    };
    [c"__tsan_release", c"__tsan_acquire"].map(find)
});

/// What this thread has done happens before any later [`acquire`] of `key`.
#[inline]
pub(crate) fn release<T>(key: &T) {
    ANNOTATIONS[0].inspect(|release| release(std::ptr::from_ref(key).addr()));
}

#[inline]
pub(crate) fn acquire<T>(key: &T) {
    ANNOTATIONS[1].inspect(|acquire| acquire(std::ptr::from_ref(key).addr()));
}
