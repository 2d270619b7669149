//! `COIBuffer*MultiD`: copies between strided sections of arrays, element by element in row order.

use std::ptr::with_exposed_provenance_mut;

use offlane_coi_common::argument::required;
use offlane_coi_common::{EventId, Result, Status, guard};

use super::{BUFFERS, Memory, transfer};
use crate::event::order::{Completion, Order};
use crate::handles::Handle;

/// `dim_desc`. Index `i` is `(i - first_index) * size` bytes in.
#[derive(Clone, Copy)]
#[repr(C)]
struct Dimension {
    size: i64,
    first_index: i64,
    lower: i64,
    upper: i64,
    stride: i64,
}

/// The start of `arr_desc`. The caller need only have as many dimensions as the rank says.
#[repr(C)]
struct Array {
    base: u64,
    rank: i64,
    dimensions: [Dimension; 0],
}

const _: () = assert!(size_of::<Array>() + 3 * size_of::<Dimension>() == 136);

/// The contiguous runs of bytes that a section consists of. No offset in it overflows.
struct Section {
    /// From the array's base to the lowest byte, and to just past the highest.
    start: i64,
    end: i64,
    first: i64,
    run: usize,
    /// A count of steps and their length in bytes, outermost first.
    steps: [(i64, i64); 3],
    bytes: usize,
}

impl Section {
    /// # Safety
    /// `array` is null, or has as many dimensions as its rank.
    unsafe fn read(array: *const Array) -> Result<(u64, Self)> {
        // SAFETY: the caller's promise.
        let &Array { base, rank, .. } = required(unsafe { array.as_ref() })?;
        Status::NotSupported.when(!(1..=3).contains(&rank))?;
        // SAFETY: the caller's promise.
        let dimensions = unsafe { std::slice::from_raw_parts(array.add(1).cast(), rank as usize) };
        Ok((base, Self::new(dimensions).ok_or(Status::OutOfRange)?))
    }

    /// Returns `None` if the section is empty or impossibly large.
    fn new(dimensions: &[Dimension]) -> Option<Self> {
        let mut run = dimensions.last()?.size;
        let (mut first, mut before, mut after, mut bytes) = (0_i64, 0_i64, run, run);
        let (mut steps, mut contiguous) = ([(1, 0); 3], true);
        for (dimension, slot) in dimensions.iter().rev().zip(steps.iter_mut().rev()) {
            let Dimension { size, first_index, lower, upper, stride } = *dimension;
            let distance = upper.checked_sub(lower)?;
            let (last, step) = (distance.checked_div(stride)?, size.checked_mul(stride)?);
            if size <= 0 || distance.signum() * stride.signum() < 0 {
                return None;
            }
            let (count, reach) = (last.checked_add(1)?, last.checked_mul(step)?);
            first = first.checked_add(lower.checked_sub(first_index)?.checked_mul(size)?)?;
            (before, after) = (before.checked_add(reach.min(0))?, after.checked_add(reach.max(0))?);
            bytes = bytes.checked_mul(count)?;
            contiguous &= step == run || count == 1;
            if contiguous { run = bytes } else { *slot = (count, step) }
        }
        let (start, end) = (first.checked_add(before)?, first.checked_add(after)?);
        end.checked_sub(start)?;
        Some(Self { start, end, first, run: run as usize, steps, bytes: bytes as usize })
    }

    fn span(&self) -> usize {
        (self.end - self.start) as usize
    }

    /// The offset of each run from the lowest byte.
    fn runs(&self) -> impl Iterator<Item = usize> + use<> {
        let along =
            |from: i64, (count, step): (i64, i64)| (0..count).map(move |index| from + index * step);
        let [planes, rows, columns] = self.steps;
        let rows = along(self.first - self.start, planes).flat_map(move |plane| along(plane, rows));
        rows.flat_map(move |row| along(row, columns)).map(|offset| offset as usize)
    }

    /// Calls `copy` with an offset into each section and a length, for each piece that is whole in both.
    fn pair(
        &self,
        other: &Self,
        mut copy: impl FnMut(usize, usize, usize) -> coi::Result<()>,
    ) -> coi::Result<()> {
        let (mut others, mut rest) = (other.runs(), 0..0);
        for start in self.runs() {
            let mut own = start..start + self.run;
            while !own.is_empty() {
                if rest.is_empty() {
                    let Some(next) = others.next() else { return Ok(()) };
                    rest = next..next + other.run;
                }
                let length = own.len().min(rest.len());
                copy(own.start, rest.start, length)?;
                (own.start, rest.start) = (own.start + length, rest.start + length);
            }
        }
        Ok(())
    }
}

/// Copies between a section in a buffer and one in the host, to the buffer if `write`.
///
/// # Safety
/// The descriptors are as [`Section::read`] needs, and the host's section is left to the copy.
unsafe fn copy(
    (buffer, process, offset, kind): (Handle, Handle, u64, u32),
    in_buffer: *const Array,
    in_host: *const Array,
    order: Order,
    write: bool,
) -> Result {
    BUFFERS.get(buffer)?;
    // SAFETY: the caller's promise.
    let ((_, far), (base, near)) = unsafe { (Section::read(in_buffer)?, Section::read(in_host)?) };
    Status::InvalidPointer.when(base == 0)?;
    Status::SizeMismatch.when(far.bytes != near.bytes)?;
    // The offset may wrap: it is negative when the buffer holds only the array's later part.
    let offset = offset.wrapping_add_signed(far.start);
    let buffer = transfer::open(buffer, process, kind, offset, far.span() as u64)?;
    let (segment, lowest) = (buffer.segment.clone(), base.wrapping_add_signed(near.start) as usize);
    order.run(&[&buffer], move || {
        far.pair(&near, |far, near, length| {
            // SAFETY: this is a piece of the host's section.
            let mut piece = unsafe {
                Memory::new(with_exposed_provenance_mut(lowest.wrapping_add(near)), length)
            };
            let at = offset as usize + far;
            if write { segment.write(at, piece.as_ref()) } else { segment.read(at, piece.as_mut()) }
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIBufferWriteMultiD(
    buffer: Handle,
    process: Handle,
    offset: u64,
    target: *const Array,
    source: *const Array,
    kind: u32,
    count: u32,
    dependencies: *const EventId,
    completion: Completion,
) -> Status {
    // SAFETY: the header asks the same of the caller.
    guard(|| unsafe {
        copy(
            (buffer, process, offset, kind),
            target,
            source,
            Order::new(count, dependencies, completion)?,
            true,
        )
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIBufferReadMultiD(
    buffer: Handle,
    offset: u64,
    target: *const Array,
    source: *const Array,
    kind: u32,
    count: u32,
    dependencies: *const EventId,
    completion: Completion,
) -> Status {
    // SAFETY: the header asks the same of the caller.
    guard(|| unsafe {
        copy(
            (buffer, 0, offset, kind),
            source,
            target,
            Order::new(count, dependencies, completion)?,
            false,
        )
    })
}
