//! Parallel-for: a range, a grain size and a closure, sent to a kernel that runs them on rayon.

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use offload_engine::raw::Argument;

use crate::arena::Exposure;
use crate::argument::{InPlace, Passed};
use crate::{Arena, Heap, Result, Shareable, Shared};

/// The largest grain that is chosen for you.
const LARGEST_GRAIN: u64 = 2048;

/// Calls `body` on rayon's threads with pieces of `range` no longer than `grain`.
///
/// A grain of zero is one that gives each thread about eight pieces.
pub fn split(range: Range<u64>, grain: u64, body: &(impl Fn(Range<u64>) + Sync)) {
    let length = range.end.saturating_sub(range.start);
    if grain == 0 {
        let pieces = 8 * rayon_core::current_num_threads() as u64;
        split(range, (length / pieces).clamp(1, LARGEST_GRAIN), body);
    } else if length > grain {
        let middle = range.start + length / 2;
        rayon_core::join(
            || split(range.start..middle, grain, body),
            || split(middle..range.end, grain, body),
        );
    } else if length > 0 {
        body(range);
    }
}

/// What a [`ParallelFor`] counts in: `u32` or `u64`.
pub trait LoopIndex: sealed::Sealed + Into<u64> + Copy + 'static {}

mod sealed {
    pub trait Sealed {
        fn narrow(wide: u64) -> Self;
    }
}

impl LoopIndex for u32 {}
impl LoopIndex for u64 {}

impl sealed::Sealed for u32 {
    fn narrow(wide: u64) -> Self {
        wide as u32
    }
}

impl sealed::Sealed for u64 {
    fn narrow(wide: u64) -> Self {
        wide
    }
}

/// A loop to offload, as the argument of the kernel that has its body.
///
/// Code cannot be sent, so the closure is a struct of what the body captures.
///
/// ```
/// # use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
/// # use myo_shim::{Heap, ParallelFor, Remote, Shareable, Shared};
/// # use offload_engine::{Devices, kernel};
/// #[derive(Clone, Shareable)]
/// struct Powers {
///     exponent: u32,
///     total: Shared<AtomicU64>,
/// }
///
/// #[kernel]
/// fn sum_powers(work: ParallelFor<Powers, u64>) -> myo_shim::Result<()> {
///     let Powers { exponent, total } = work.closure();
///     let total = &*total.read()?;
///     work.run(|piece| _ = total.fetch_add(piece.map(|n| n.pow(*exponent)).sum(), Relaxed));
///     Ok(())
/// }
///
/// // SAFETY: the only device is this program.
/// let arena = unsafe { Heap::open() }?.default_arena();
/// let powers = Powers { exponent: 2, total: Shared::new_in(AtomicU64::new(0), arena)? };
/// let remote = Remote::new(Devices::from_env()?);
/// remote.run(-2, sum_powers(ParallelFor::new_in(0..1000, 64, &powers, arena)?))??;
/// assert_eq!(powers.total.read()?.load(Relaxed), 332_833_500);
/// # Ok::<(), myo_shim::Error>(())
/// ```
pub struct ParallelFor<C, I> {
    range: Range<I>,
    grain: I,
    /// Never written, and no guard on it is ever given out.
    closure: Shared<C>,
    _exposed: Exposure,
}

impl<C: Shareable, I: LoopIndex> ParallelFor<C, I> {
    /// A loop over `range` in pieces of at most `grain`, or of a size chosen for you if that is zero.
    ///
    /// `closure` is cloned into `arena`, which for a `Copy` type copies its bytes. The clone is
    /// dropped when the loop is.
    pub fn new_in(range: Range<I>, grain: I, closure: &C, arena: Arena) -> Result<Self>
    where
        C: Clone,
    {
        let closure = Shared::new_in(closure.clone(), arena)?;
        Ok(Self { range, grain, closure, _exposed: arena.expose() })
    }

    /// What the body captures.
    pub fn closure(&self) -> &C {
        // SAFETY: the handle keeps it alive, and nobody can get a guard to write it.
        unsafe { &*self.closure.as_ptr() }
    }

    /// Calls `body` on rayon's threads, once for each piece of the range, and waits for them all.
    pub fn run(&self, body: impl Fn(Range<I>) + Sync) {
        let narrowed = |piece: Range<u64>| body(I::narrow(piece.start)..I::narrow(piece.end));
        split(self.range.start.into()..self.range.end.into(), self.grain.into(), &narrowed);
    }
}

impl<C: Shareable, I: LoopIndex> Argument for ParallelFor<C, I> {
    type Codec = InPlace;
}

impl<C: Shareable, I: LoopIndex> Passed for ParallelFor<C, I> {
    type Words = [u64; 5];

    fn send(&self) -> Result<Cow<'_, [u64; 5]>> {
        let ([address, layout], Range { start, end }) = (*self.closure.send()?, self.range.clone());
        Ok(Cow::Owned([start.into(), end.into(), self.grain.into(), address, layout]))
    }

    unsafe fn receive(heap: Heap, [bounds @ .., address, layout]: [u64; 5]) -> Result<Self> {
        // SAFETY: the caller's promise covers this part too.
        let closure: Shared<C> = unsafe { Shared::receive(heap, [address, layout]) }?;
        let ([start, end, grain], _exposed) = (bounds.map(I::narrow), closure.arena().expose());
        Ok(Self { range: start..end, grain, closure, _exposed })
    }
}

impl<C, I: fmt::Debug> fmt::Debug for ParallelFor<C, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { range, grain, .. } = self;
        f.debug_struct("ParallelFor")
            .field("range", range)
            .field("grain", grain)
            .finish_non_exhaustive()
    }
}
