//! Allocating and freeing, under all their names.

use std::alloc::Layout;
use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};

use myo_shim::Error;

use crate::arenas::{DEFAULT, find};
use crate::{Status, guard, guard_or, heap, sanitizer};

/// As `malloc` has.
const ALIGNMENT: usize = 16;

/// For ThreadSanitizer: a free is ordered before every later allocation, which may return the same
/// bytes.
static REUSE: u64 = 0;

#[unsafe(no_mangle)]
extern "C" fn myoArenaAlignedMalloc(arena: u32, size: usize, alignment: usize) -> *mut c_void {
    guard_or(null_mut(), || {
        let fits = alignment == 0 || alignment.is_power_of_two();
        let layout = Layout::from_size_align(size, alignment.max(ALIGNMENT)).ok().filter(|_| fits);
        let layout = layout.ok_or_else(|| {
            Status::InvalidArgument.because(format_args!(
                "cannot allocate {size} bytes at an alignment of {alignment}; ask for less, or for a power of two"
            ))
        })?;
        let block = find(arena)?.allocate(layout)?;
        sanitizer::acquire(&REUSE);
        Ok(block.as_ptr().cast())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn myoSharedFree(block: *mut u8) {
    guard(|| {
        let Some(block) = NonNull::new(block) else { return Ok(()) };
        sanitizer::release(&REUSE);
        // SAFETY: the caller has finished with it.
        Ok(unsafe { heap()?.free(block) }?)
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn myoArenaFree(arena: u32, block: *mut u8) {
    guard(|| match (find(arena)?, heap()?.arena_of(block)) {
        (named, Some(actual)) if named != actual => {
            let actual = actual.id();
            Err(Error::Invalid(format!(
                "{block:p} is in arena {actual}, not {arena}; free it there"
            ))
            .into())
        }
        _ => {
            // SAFETY: the caller has finished with it.
            unsafe { myoSharedFree(block) };
            Ok(())
        }
    });
}

/// Exports each line under every name in its brackets.
macro_rules! synonyms {
    ($([$($name:ident),+] $parameters:tt -> $result:ty = $body:expr;)*) => {$($(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, clippy::unused_unit)]
        unsafe extern "C" fn $name $parameters -> $result {
            // SAFETY: the caller promises what the function that it stands for asks.
            unsafe { $body }
        }
    )+)*};
}

synonyms! {
    [myoArenaMalloc](arena: u32, size: usize) -> *mut c_void =
        myoArenaAlignedMalloc(arena, size, 0);
    [myoSharedMalloc, _Offload_shared_malloc](size: usize) -> *mut c_void =
        myoArenaAlignedMalloc(DEFAULT, size, 0);
    [myoSharedAlignedMalloc, _Offload_shared_aligned_malloc](size: usize, alignment: usize)
        -> *mut c_void = myoArenaAlignedMalloc(DEFAULT, size, alignment);
    [myoSharedAlignedFree, _Offload_shared_free, _Offload_shared_aligned_free](block: *mut u8)
        -> () = myoSharedFree(block);
    [myoArenaAlignedFree](arena: u32, block: *mut u8) -> () = myoArenaFree(arena, block);
}
