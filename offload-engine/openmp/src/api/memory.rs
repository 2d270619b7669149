//! The routines that copy and fill memory by address, now or as a task.

use std::ptr::with_exposed_provenance_mut;

use coi::DeviceAddress;

use super::routines::{FAILURE, SUCCESS, routine};
use crate::check::Directive;
use crate::error::{Error, Result};
use crate::libomp::{Dependence, Libomp};
use crate::runtime::{Destination, Runtime};
use crate::transfer::{Direction, Transfer};

/// Fills, and copies between devices, go through this much of the host's memory at a time.
const STAGING_BYTES: usize = 256 << 10;

/// One end of a copy.
#[derive(Clone, Copy)]
struct End {
    destination: Destination,
    address: usize,
}

impl End {
    fn new(pointer: usize, device: i32) -> Result<Self> {
        if pointer == 0 {
            return Err(Error::Invalid(format!("the pointer for device {device} is null")));
        }
        // Shared memory may be given with any device's number.
        let (destination, is_shared) =
            (Destination::of_routine(device)?, Runtime::shared_holding(pointer).is_some());
        Ok(Self {
            destination: if is_shared { Destination::Host } else { destination },
            address: pointer,
        })
    }

    fn add(self, bytes: usize) -> Self {
        Self { address: self.address.wrapping_add(bytes), ..self }
    }

    /// Copies between this end and the host's `bytes`, which are either the program's or a staging buffer.
    ///
    /// # Safety
    /// Each end that is in the host has `length` bytes.
    unsafe fn exchange(
        self,
        direction: Direction,
        bytes: *mut u8,
        length: usize,
        is_staging: bool,
    ) -> Result {
        let Destination::Device(device) = self.destination else {
            let here = with_exposed_provenance_mut::<u8>(self.address);
            let (from, to) =
                if direction == Direction::ToDevice { (bytes, here) } else { (here, bytes) };
            // SAFETY: passed on to the caller.
            unsafe { to.copy_from(from, length) };
            return Ok(());
        };
        let address = DeviceAddress::new(self.address as u64);
        let transfer =
            Transfer::unnamed(direction, address, (!is_staging).then(|| bytes.addr()), length);
        let span = |start: usize| start as u64..start.saturating_add(length) as u64;
        let _directive =
            Directive::of_routine(device.target.number, span(self.address), span(bytes.addr()));
        // SAFETY: passed on to the caller.
        match device.with_data(|data, target| unsafe { data.copy(target, &transfer, bytes) }) {
            Err(Error::Coi(coi::Error::Refused(_))) => Err(Error::Invalid(format!(
                "the {length} bytes at {address} are not memory of device {}; check the order of \
                 the device numbers",
                device.target.number
            ))),
            outcome => outcome,
        }
    }
}

/// # Safety
/// Each end that is in the host has `length` bytes.
unsafe fn copy(to: End, from: End, length: usize) -> Result {
    let pointer = |end: End| with_exposed_provenance_mut(end.address);
    // SAFETY: passed on to the caller. The staging buffer is as long as each piece.
    unsafe {
        match (to.destination, from.destination) {
            _ if length == 0 => Ok(()),
            (Destination::Device(_), Destination::Device(_)) => {
                let mut staging = vec![0; length.min(STAGING_BYTES)];
                pieces(length).try_for_each(|(offset, length)| {
                    from.add(offset).exchange(
                        Direction::FromDevice,
                        staging.as_mut_ptr(),
                        length,
                        true,
                    )?;
                    to.add(offset).exchange(Direction::ToDevice, staging.as_mut_ptr(), length, true)
                })
            }
            (_, Destination::Device(_)) => {
                from.exchange(Direction::FromDevice, pointer(to), length, false)
            }
            _ => to.exchange(Direction::ToDevice, pointer(from), length, false),
        }
    }
}

/// The offset and the length of each piece that fits in a staging buffer.
fn pieces(length: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..length)
        .step_by(STAGING_BYTES)
        .map(move |offset| (offset, STAGING_BYTES.min(length - offset)))
}

/// One dimension of a rectangular copy, in elements. Pairs are the destination and the source.
#[derive(Clone, Copy)]
struct Extent {
    count: usize,
    offsets: [usize; 2],
    sizes: [usize; 2],
}

/// # Safety
/// Each end that is in the host is an array of these sizes.
unsafe fn copy_box(ends: [End; 2], element: usize, extents: &[Extent]) -> Result {
    let Some((outer, inner)) = extents.split_first() else { return Ok(()) };
    let at = |index: usize| {
        [0, 1].map(|side| {
            let row =
                inner.iter().map(|extent| extent.sizes[side]).fold(element, usize::wrapping_mul);
            ends[side].add(outer.offsets[side].wrapping_add(index).wrapping_mul(row))
        })
    };
    // SAFETY: passed on to the caller.
    unsafe {
        match (inner, at(0)) {
            ([], [to, from]) => copy(to, from, outer.count.saturating_mul(element)),
            _ => (0..outer.count).try_for_each(|index| copy_box(at(index), element, inner)),
        }
    }
}

/// Runs `work` as a task that depends on `count` objects.
///
/// # Safety
/// `objects` has that many, from `depobj` directives.
unsafe fn defer(
    count: i32,
    objects: *const *const Dependence,
    work: impl FnOnce() + Send + 'static,
) {
    let Some(libomp) = Libomp::get() else { return work() };
    // SAFETY: passed on to the caller.
    unsafe {
        let objects =
            if count > 0 { std::slice::from_raw_parts(objects, count as usize) } else { &[] };
        libomp.defer(objects, Box::new(work));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy(
    to: usize,
    from: usize,
    length: usize,
    to_offset: usize,
    from_offset: usize,
    to_device: i32,
    from_device: i32,
) -> i32 {
    routine("omp_target_memcpy", FAILURE, || {
        if length > 0 {
            let (to, from) = (End::new(to, to_device)?, End::new(from, from_device)?);
            // SAFETY: the program vouches for its pointers.
            unsafe { copy(to.add(to_offset), from.add(from_offset), length) }?;
        }
        Ok(SUCCESS)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy_async(
    to: usize,
    from: usize,
    length: usize,
    to_offset: usize,
    from_offset: usize,
    to_device: i32,
    from_device: i32,
    count: i32,
    objects: *const *const Dependence,
) -> i32 {
    const NAME: &str = "omp_target_memcpy_async";
    routine(NAME, FAILURE, || {
        let (to, from) = (End::new(to, to_device)?, End::new(from, from_device)?);
        // SAFETY: the program vouches for its objects, and for its pointers until the task has run.
        unsafe {
            defer(count, objects, move || {
                routine(NAME, (), || copy(to.add(to_offset), from.add(from_offset), length))
            });
        }
        Ok(SUCCESS)
    })
}

/// The two forms differ only in their last parameters, and in when they run the copy.
macro_rules! rectangular_copy {
    ($name:ident($($parameter:ident: $type:ty),*), |$work:ident| $run:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            to: usize,
            from: usize,
            element: usize,
            dimensions: i32,
            volume: *const usize,
            to_offsets: *const usize,
            from_offsets: *const usize,
            to_sizes: *const usize,
            from_sizes: *const usize,
            to_device: i32,
            from_device: i32,
            $($parameter: $type),*
        ) -> i32 {
            // This asks how many dimensions there may be.
            if to == 0 && from == 0 {
                return i32::MAX;
            }
            routine(stringify!($name), FAILURE, || {
                let ends = [End::new(to, to_device)?, End::new(from, from_device)?];
                let arrays = [volume, to_offsets, from_offsets, to_sizes, from_sizes];
                // SAFETY: the program vouches for its arrays and objects, and for its pointers until
                // the copy is made.
                unsafe {
                    let extents = extents(dimensions, arrays)?;
                    let $work = move || copy_box(ends, element, &extents);
                    $run
                }
                Ok(SUCCESS)
            })
        }
    };
}

rectangular_copy!(omp_target_memcpy_rect(), |work| work()?);
rectangular_copy!(omp_target_memcpy_rect_async(count: i32, objects: *const *const Dependence), |work| {
    defer(count, objects, move || routine("omp_target_memcpy_rect_async", (), work))
});

/// # Safety
/// Each of `arrays` is null or has an element for each dimension.
unsafe fn extents(dimensions: i32, arrays: [*const usize; 5]) -> Result<Vec<Extent>> {
    if dimensions < 1 || arrays.iter().any(|array| array.is_null()) {
        return Err(Error::Invalid(format!(
            "it has {dimensions} dimensions, or a null array; give at least one, and all five arrays"
        )));
    }
    let extent = |index| {
        // SAFETY: passed on to the caller.
        let [count, to, from, to_size, from_size] =
            arrays.map(|array| unsafe { *array.add(index) });
        Extent { count, offsets: [to, from], sizes: [to_size, from_size] }
    };
    Ok((0..dimensions as usize).map(extent).collect())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memset(
    pointer: usize,
    value: i32,
    length: usize,
    device: i32,
) -> usize {
    routine("omp_target_memset", (), || {
        let mut staging = vec![value as u8; length.min(STAGING_BYTES)];
        pieces(length).try_for_each(|(offset, length)| {
            let end = End::new(pointer, device)?.add(offset);
            // SAFETY: the program vouches for its pointer, and the buffer is as long as each piece.
            unsafe { end.exchange(Direction::ToDevice, staging.as_mut_ptr(), length, true) }
        })
    });
    pointer
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memset_async(
    pointer: usize,
    value: i32,
    length: usize,
    device: i32,
    count: i32,
    objects: *const *const Dependence,
) -> usize {
    // SAFETY: the program vouches for its objects, and for its pointer until the task has run.
    unsafe { defer(count, objects, move || _ = omp_target_memset(pointer, value, length, device)) };
    pointer
}
