//! Moving lanes' data to and from memory that has been checked.
//!
//! A [`Window`] is a range of 32-bit offsets at which an item lies wholly in valid memory. A
//! [`Batch`] is a set of lanes whose offsets are in a window. Other threads may use the same
//! memory, so data is only ever copied, and no Rust reference points into that memory. The host
//! reads and writes aligned words without tearing.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use bytemuck::Pod;

use crate::addresses::MIRROR;
use crate::cpu::{Cpu, transposed};
use crate::lanes::{LANES, ROW, Vector, each_lane};
use crate::machine::Span;
use crate::state::Spares;

/// What one lane moves.
pub(crate) trait Item: Pod {
    const SIZE: u32 = size_of::<Self>() as u32;
    const WORDS: usize = size_of::<Self>().div_ceil(4);
    fn word(self, index: usize) -> u32;
    fn from_words(word: impl Fn(usize) -> u32) -> Self;
}

macro_rules! narrow_items {
    ($($name:ty)*) => {$(
        impl Item for $name {
            #[inline(always)]
            fn word(self, _: usize) -> u32 { self.into() }
            #[inline(always)]
            fn from_words(word: impl Fn(usize) -> u32) -> Self { word(0) as Self }
        }
    )*};
}

narrow_items!(u8 u16);

impl<const N: usize> Item for [u32; N] {
    #[inline(always)]
    fn word(self, index: usize) -> u32 {
        self[index]
    }

    #[inline(always)]
    fn from_words(word: impl Fn(usize) -> u32) -> Self {
        let mut words = [0; N];
        for (index, it) in words.iter_mut().enumerate() {
            *it = word(index);
        }
        words
    }
}

/// A span whose memory stays valid for `'a`.
#[derive(Clone, Copy)]
pub(crate) struct LiveSpan<'a> {
    pub(super) span: Span,
    /// Whether no other thread uses it.
    is_exclusive: bool,
    memory: PhantomData<&'a [u8]>,
}

impl<'a> LiveSpan<'a> {
    pub(crate) fn of_bytes(bytes: &'a mut [u8]) -> Self {
        let start = bytes.as_mut_ptr().expose_provenance() as u64;
        let span = Span { start, end: start + bytes.len() as u64, writable: true };
        Self { span, is_exclusive: true, memory: PhantomData }
    }

    pub(crate) fn of_shared_bytes(bytes: &'a [u8]) -> Self {
        let start = bytes.as_ptr().expose_provenance() as u64;
        let span = Span { start, end: start + bytes.len() as u64, writable: false };
        Self { span, is_exclusive: true, memory: PhantomData }
    }

    /// # Safety
    ///
    /// `span` must be as [`Machine`](crate::Machine) promises, for all of `'a`.
    #[inline(always)]
    pub(crate) unsafe fn new(span: Span) -> Self {
        Self { span, is_exclusive: false, memory: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn span(self) -> Span {
        self.span
    }

    #[inline(always)]
    pub(crate) fn size(self) -> u64 {
        self.span.end - self.span.start
    }

    pub(crate) fn to_vec(self) -> Vec<u8> {
        let mut bytes = vec![0; self.size() as usize];
        self.read(self.span.start, &mut bytes);
        bytes
    }

    /// The part that begins `offset` bytes in.
    pub(crate) fn part(self, offset: u64, size: u64) -> Self {
        let start = self.span.start.saturating_add(offset).min(self.span.end);
        let end = start.saturating_add(size).min(self.span.end);
        Self { span: Span { start, end, ..self.span }, ..self }
    }

    /// If an access of `size` bytes at `address` is allowed, returns how many bytes of the span lie
    /// below it and above it.
    #[inline(always)]
    fn room(self, address: u64, size: u32, write: bool) -> Option<(u64, u64)> {
        let above = self.span.end.checked_sub(address)?.checked_sub(size.into())?;
        (self.span.writable || !write).then_some((address.checked_sub(self.span.start)?, above))
    }

    /// The window in which `offset` stands for `address`.
    #[inline(always)]
    pub(crate) fn window<T: Item, const WRITE: bool>(
        self,
        address: u64,
        offset: u32,
    ) -> Option<Window<'a, T, WRITE>> {
        let (below, above) = self.room(address, T::SIZE, WRITE)?;
        let (below, above) = (below.min(offset.into()), above.min((!offset).into()));
        let (first, extent) = (offset - below as u32, (below + above) as u32);
        Some(Window {
            start: (address - below) & !MIRROR,
            first,
            extent,
            is_exclusive: self.is_exclusive,
            item: PhantomData,
        })
    }

    /// The window in which an offset plus `shift` is the distance from the start of the span.
    #[inline(always)]
    pub(crate) fn shifted_window<T: Item, const WRITE: bool>(
        self,
        shift: u32,
    ) -> Option<Window<'a, T, WRITE>> {
        Some(Window { first: shift.wrapping_neg(), ..self.window(self.span.start, 0)? })
    }

    #[inline(always)]
    pub(crate) fn read(self, address: u64, bytes: &mut [u8]) -> Option<()> {
        self.room(address, bytes.len().try_into().ok()?, false)?;
        // SAFETY: `room` has checked that the source lies in the span, which is valid. `bytes`
        // cannot overlap it, because no reference points into the span.
        unsafe { ptr::copy_nonoverlapping(at(address), bytes.as_mut_ptr(), bytes.len()) };
        Some(())
    }

    pub(crate) fn write(self, address: u64, bytes: &[u8]) -> Option<()> {
        self.room(address, bytes.len().try_into().ok()?, true)?;
        // SAFETY: `room` has checked that the destination lies in the span, which is valid and
        // writable. `bytes` cannot overlap it, because no reference points into the span.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), at(address), bytes.len()) };
        Some(())
    }
}

#[inline(always)]
fn at<T>(address: u64) -> *mut T {
    ptr::with_exposed_provenance_mut((address & !MIRROR) as usize)
}

#[derive(Clone, Copy)]
pub(crate) struct Window<'a, T, const WRITE: bool> {
    /// The address for the offset `first`.
    start: u64,
    first: u32,
    /// The last offset's distance from `first`. Offsets wrap.
    extent: u32,
    is_exclusive: bool,
    item: PhantomData<&'a T>,
}

impl<'a, T: Item, const WRITE: bool> Window<'a, T, WRITE> {
    /// Returns a batch of all `lanes`, if the items of each row are inside the window and are
    /// consecutive. For a load, a row's lanes may also all use the same item. `lanes` must lie in
    /// the first `ROWS` rows. A load overwrites those rows completely, so the step must have no
    /// other batch.
    #[inline(always)]
    pub(crate) fn regular<const ROWS: usize>(
        self,
        cpu: impl Cpu,
        offsets: &'a Vector,
        lanes: u64,
    ) -> Option<Batch<'a, T, WRITE>> {
        let stride = offsets[1].wrapping_sub(offsets[0]);
        // Inactive lanes may be read along with the others, but not written.
        if WRITE && lanes != u64::MAX >> (LANES - ROWS * ROW)
            || stride != T::SIZE && (WRITE || stride != 0)
        {
            return None;
        }
        let rows = &offsets.rows()[..ROWS];
        if !(if stride == 0 { cpu.is_stepped(rows, 0) } else { cpu.is_stepped(rows, T::SIZE) }) {
            return None;
        }
        let (mut distances, limit) =
            ([0; LANES / ROW], self.extent.checked_sub((ROW as u32 - 1) * stride)?);
        for (distance, row) in distances.iter_mut().zip(rows) {
            *distance =
                Some(row[0].wrapping_sub(self.first)).filter(|&distance| distance <= limit)?;
        }
        let shape = if stride == 0 { Shape::Broadcasts(distances) } else { Shape::Runs(distances) };
        Some(Batch { window: self, offsets, lanes, shape, rows: ROWS })
    }

    /// Returns a batch of those `lanes` whose offsets are inside the window. If `highs` is given, a
    /// lane's upper address word must also equal the given word.
    #[inline(always)]
    pub(crate) fn select(
        self,
        cpu: impl Cpu,
        offsets: &'a Vector,
        highs: Option<(&Vector, u32)>,
        lanes: u64,
    ) -> Batch<'a, T, WRITE> {
        let mismatch = |lane: usize| highs.map_or(0, |(highs, high)| highs[lane] ^ high);
        let inside = cpu.lanes_where(
            #[inline(always)]
            |lane| (offsets[lane].wrapping_sub(self.first) <= self.extent) & (mismatch(lane) == 0),
        );
        Batch { window: self, offsets, lanes: lanes & inside, shape: Shape::Scattered, rows: 0 }
    }
}

pub(crate) struct Batch<'a, T, const WRITE: bool> {
    window: Window<'a, T, WRITE>,
    offsets: &'a Vector,
    lanes: u64,
    shape: Shape,
    /// How many rows have that shape.
    rows: usize,
}

/// The layout of each row's items. Unless they are `Scattered`, the items of inactive lanes are in
/// the window too.
#[derive(Clone, Copy)]
enum Shape {
    /// Each row's items are consecutive, and start at these distances into the window.
    Runs([u32; LANES / ROW]),
    /// Each row's lanes all use one item, at these distances into the window.
    Broadcasts([u32; LANES / ROW]),
    Scattered,
}

impl<T: Item, const WRITE: bool> Batch<'_, T, WRITE> {
    #[inline(always)]
    pub(crate) fn lanes(&self) -> u64 {
        self.lanes
    }

    #[inline(always)]
    fn at<U>(&self, distance: u32) -> *mut U {
        ptr::with_exposed_provenance_mut(self.window.start.wrapping_add(distance.into()) as usize)
    }

    /// The address of a lane's item. It is valid only for a lane of the batch.
    #[inline(always)]
    fn item(&self, lane: usize) -> *mut T {
        self.at(self.offsets[lane].wrapping_sub(self.window.first))
    }

    /// Leaves the lanes of other batches in `result` as they are.
    #[inline(always)]
    pub(crate) fn load(&self, result: &mut Spares<'_>) {
        // SAFETY: this closure is called only for lanes of the batch, whose items are in the
        // window.
        let item = |lane: usize| unsafe { self.item(lane).read_unaligned() };
        match self.shape {
            Shape::Runs(distances) => {
                for (row, &distance) in distances.iter().enumerate().take(self.rows) {
                    // SAFETY: these are the items of the row's lanes, which are in the window.
                    put_row(result, row, unsafe { self.at::<[T; ROW]>(distance).read_unaligned() });
                }
            }
            Shape::Broadcasts(distances) => {
                for (row, &distance) in distances.iter().enumerate().take(self.rows) {
                    // SAFETY: as above.
                    put_row(result, row, [unsafe { self.at::<T>(distance).read_unaligned() }; ROW]);
                }
            }
            Shape::Scattered if self.lanes == u64::MAX => {
                for lane in 0..LANES {
                    put(result, lane, item(lane));
                }
            }
            Shape::Scattered => {
                for lane in each_lane(self.lanes) {
                    put(result, lane, item(lane));
                }
            }
        }
    }
}

#[inline(always)]
fn put<T: Item>(result: &mut Spares<'_>, lane: usize, item: T) {
    for (word, vector) in result.iter_mut().enumerate().take(T::WORDS) {
        vector[lane] = item.word(word);
    }
}

#[inline(always)]
fn put_row<T: Item>(result: &mut Spares<'_>, row: usize, items: [T; ROW]) {
    if let Ok(halves) = bytemuck::try_cast::<_, [[[u32; 4]; 4]; 2]>(items) {
        let (first, second) = (transposed(halves[0]), transposed(halves[1]));
        for (word, vector) in result.iter_mut().enumerate() {
            vector.rows_mut()[row] = bytemuck::must_cast([first[word], second[word]]);
        }
        return;
    }
    for (word, vector) in result.iter_mut().enumerate().take(T::WORDS) {
        vector.rows_mut()[row] = Item::from_words(|lane| items[lane].word(word));
    }
}

impl<T: Item> Batch<'_, T, true> {
    /// If several lanes have the same address, the highest lane's value stays.
    #[inline(always)]
    pub(crate) fn store(&self, data: [&Vector; 4]) {
        let Shape::Runs(distances) = self.shape else {
            for lane in each_lane(self.lanes) {
                // SAFETY: the lane is in the batch, and the window is writable.
                unsafe { self.item(lane).write_unaligned(T::from_words(|word| data[word][lane])) };
            }
            return;
        };
        for (row, &distance) in distances.iter().enumerate().take(self.rows) {
            let item = |lane: usize| T::from_words(|word| data[word].rows()[row][lane]);
            let items = [item(0), item(1), item(2), item(3), item(4), item(5), item(6), item(7)];
            // SAFETY: these are the items of eight lanes of the batch, in a writable window.
            unsafe { self.at::<[T; ROW]>(distance).write_unaligned(items) };
        }
    }
}

/// An item that the host can update atomically.
pub(crate) trait Word: Item {
    fn bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;

    /// # Safety
    ///
    /// `item` must be live, writable and aligned to its size.
    unsafe fn update(item: *mut Self, change: impl Fn(u64) -> u64) -> u64;
}

macro_rules! words {
    ($($count:literal $bits:ident $atomic:ident;)*) => {$(
        impl Word for [u32; $count] {
            #[inline(always)]
            fn bits(self) -> u64 { bytemuck::must_cast::<_, $bits>(self).into() }
            #[inline(always)]
            fn from_bits(bits: u64) -> Self { bytemuck::must_cast(bits as $bits) }
            #[inline(always)]
            unsafe fn update(item: *mut Self, change: impl Fn(u64) -> u64) -> u64 {
                // SAFETY: the caller guarantees that `item` is live, writable and aligned.
                let atomic = unsafe { $atomic::from_ptr(item.cast()) };
                let (Ok(old) | Err(old)) = atomic.fetch_update(SeqCst, SeqCst, |old| Some(change(old.into()) as $bits));
                old.into()
            }
        }
    )*};
}

words! {
    1 u32 AtomicU32;
    2 u64 AtomicU64;
}

impl<T: Word> Batch<'_, T, true> {
    /// Updates each lane's item in turn, and puts the old values in `olds`. Stops at the first lane
    /// whose address is not aligned, and returns that lane and its address.
    #[inline(always)]
    pub(crate) fn update(
        &self,
        olds: &mut Spares<'_>,
        change: impl Fn(usize, u64) -> u64,
    ) -> Result<(), (usize, u64)> {
        for lane in each_lane(self.lanes) {
            let item = self.item(lane);
            let old = if !item.addr().is_multiple_of(size_of::<T>()) {
                return Err((lane, item.addr() as u64));
            } else if self.window.is_exclusive {
                // SAFETY: the lane is in the batch, the window is writable, and the item is
                // aligned.
                unsafe { item.replace(T::from_bits(change(lane, item.read().bits()))).bits() }
            } else {
                // SAFETY: as above.
                unsafe { T::update(item, |old| change(lane, old)) }
            };
            put(olds, lane, T::from_bits(old));
        }
        Ok(())
    }
}
