//! Which types mean the same in every process.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::num::{self, Saturating, Wrapping};
use std::ops::{Range, RangeInclusive};
use std::sync::atomic;

use crate::{Arena, Barrier, Box, HashMap, Mutex, Semaphore, Shared, String, Thunk, Vec};

/// A type whose values mean the same in every process, and so can live in the shared heap.
///
/// [Derive it](macro@crate::Shareable). Numbers, atomics, arrays, tuples, `Option`, `Result` and
/// this crate's containers have it.
///
/// # Safety
/// A value holds no address outside the shared heap, and nothing else that belongs to one process,
/// such as a descriptor. If it can change behind `&`, it stays valid whenever a process is killed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot live in the shared heap",
    label = "this may point into one process's own memory",
    note = "for your own types, derive `myo_shim::Shareable`",
    note = "use myo_shim's `Box`, `Vec`, `String`, `HashMap` and `Mutex` instead of the standard ones",
    note = "use `Shared<T>` or an index for a reference, an enum for `dyn`, and `Thunk` for a function"
)]
pub unsafe trait Shareable: Send + Sync + 'static {
    /// Where the derive puts its checks. It is never called.
    #[doc(hidden)]
    fn __check_fields() {}
}

macro_rules! shareable {
    ($([$($generics:tt)*] $type:ty,)*) => {$(
        // SAFETY: see each use.
        #[diagnostic::do_not_recommend]
        unsafe impl<$($generics)*> Shareable for $type {}
    )*};
    ($($type:ty),*) => {
        shareable!($([] $type,)*);
    };
}

// These hold no address, and any atomic among them changes in one step.
shareable!((), bool, char, f32, f64, std::time::Duration, std::cmp::Ordering);
shareable!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
shareable!(num::NonZeroU8, num::NonZeroU16, num::NonZeroU32, num::NonZeroU64, num::NonZeroUsize);
shareable!(num::NonZeroI8, num::NonZeroI16, num::NonZeroI32, num::NonZeroI64, num::NonZeroIsize);
shareable!(atomic::AtomicU8, atomic::AtomicU16, atomic::AtomicU32, atomic::AtomicU64);
shareable!(atomic::AtomicI8, atomic::AtomicI16, atomic::AtomicI32, atomic::AtomicI64);
shareable!(atomic::AtomicBool, atomic::AtomicUsize, atomic::AtomicIsize);

// These hold only values that are shareable themselves.
shareable! {
    [T: Shareable, const N: usize] [T; N],
    [T: Shareable] Option<T>,
    [T: Shareable, E: Shareable] Result<T, E>,
    [T: Shareable] Range<T>,
    [T: Shareable] RangeInclusive<T>,
    [T: Shareable] Wrapping<T>,
    [T: Shareable] Saturating<T>,
    [T: Shareable] std::cmp::Reverse<T>,
    [T: ?Sized + Send + Sync + 'static] PhantomData<T>,
    [A: Shareable] (A,),
    [A: Shareable, B: Shareable] (A, B),
    [A: Shareable, B: Shareable, C: Shareable] (A, B, C),
    [A: Shareable, B: Shareable, C: Shareable, D: Shareable] (A, B, C, D),
    [A: Shareable, B: Shareable, C: Shareable, D: Shareable, E: Shareable] (A, B, C, D, E),
    [A: Shareable, B: Shareable, C: Shareable, D: Shareable, E: Shareable, F: Shareable] (A, B, C, D, E, F),
}

// They point only into the heap, as their modules explain, and a mutex is poisoned by a death.
shareable!(Arena, String, Semaphore, Barrier);
shareable! {
    [T: Shareable] Box<T>,
    [T: Shareable] Vec<T>,
    [K: Shareable, V: Shareable] HashMap<K, V>,
    [T: Shareable] Shared<T>,
    [T: Shareable] Mutex<T>,
    [A: 'static, R: 'static] Thunk<A, R>,
}
