//! Turning a kernel's records into calls.

#![allow(unsafe_code)]

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

use super::KernelTypes;
use crate::raw::{KernelExt, LaunchExt};
use crate::{Call, Error, Kernel, Launch, Place, Result};

const ON_ANY: u32 = 0;
const ON_CPU: u32 = 1;
const ON_GPU: u32 = 2;

/// `atmi_request_t`, and the size of the arguments that follow it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Record {
    kernel_type: u32,
    implementation: i32,
    target: u32,
    device: i32,
    grid: [u32; 3],
    group: [u32; 3],
    size: u64,
}

impl KernelTypes {
    /// The calls that a kernel at `home` has asked for, unless one of them is wrong.
    ///
    /// # Safety
    /// Whoever made that kernel's call has vouched for these too.
    pub(crate) unsafe fn calls(&self, mut records: &[u8], home: Place) -> Result<Vec<Call>> {
        let (kernels, mut calls) = (self.kernels.read(), Vec::new());
        while !records.is_empty() {
            let garbled = || Error::Invalid("the mailbox has been overwritten".into());
            let (record, arguments) = split_off(&mut records).ok_or_else(garbled)?;
            let (number, count) = (record.kernel_type, kernels.len());
            let kernel = kernels.get(number as usize).ok_or_else(|| {
                Error::NotFound(format!(
                    "there is no kernel type {number}: the host has added {count}"
                ))
            })?;
            let id = (record.implementation != -1).then_some(record.implementation as u32);
            let place = record.place(kernel, id, home)?;
            let launch = Launch::loose(record.grid.map(u64::from), record.group.map(u64::from))?;
            let launch = id.map_or(launch, |id| launch.implementation(id)).on(place);
            let values = fields(kernel, arguments)?;
            // SAFETY: the caller's promise.
            calls.push(unsafe { kernel.call_with_bytes(launch, &values) }?);
        }
        Ok(calls)
    }
}

fn split_off<'a>(records: &mut &'a [u8]) -> Option<(Record, &'a [u8])> {
    let record: Record = bytemuck::pod_read_unaligned(records.split_off(..size_of::<Record>())?);
    let size = record.size as usize;
    let padded = records.split_off(..size.checked_next_multiple_of(align_of::<Record>())?)?;
    Some((record, &padded[..size]))
}

impl Record {
    fn place(&self, kernel: &Kernel, id: Option<u32>, home: Place) -> Result<Place> {
        // Any other negative number is then a GPU that does not exist.
        let gpu = if self.device == -1 { home } else { Place::gpu(self.device as u32 as usize) };
        match self.target {
            ON_ANY if kernel.runs_on(id, gpu) => Ok(gpu),
            ON_ANY => Ok(kernel.home(id)),
            ON_CPU => Ok(Place::cpu(0)),
            ON_GPU => Ok(gpu),
            _ => Err(Error::Invalid(format!(
                "kernel `{}` is asked for on neither a CPU nor a GPU, or with a size beyond 32 bits",
                kernel.name()
            ))),
        }
    }
}

/// Cuts a struct into a kernel's arguments. They lie as its GPU code has them, and without any, each
/// at a multiple of the largest power of two up to eight that divides its size.
fn fields<'a>(kernel: &Kernel, bytes: &'a [u8]) -> Result<SmallVec<[&'a [u8]; 8]>> {
    let mut declared = kernel.any_gpu_code().map(|code| code.metadata.explicit_arguments());
    let mut end = 0_usize;
    let field = |(index, &size): (usize, &usize)| {
        let (start, size) = match declared.as_mut().and_then(Iterator::next) {
            Some(argument) => (argument.offset as usize, size.min(argument.size as usize)),
            None => (end.next_multiple_of(1 << size.trailing_zeros().min(3)), size),
        };
        end = start.saturating_add(size);
        bytes.get(start..end).ok_or_else(|| {
            Error::Invalid(format!(
                "argument {index} of kernel `{}` ends at byte {end}, but the request has {}",
                kernel.name(),
                bytes.len()
            ))
        })
    };
    kernel.argument_sizes().iter().enumerate().map(field).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn garbled_records_are_refused() {
        let (types, mut kernel) = (KernelTypes::new(1), Kernel::new("sum", &[1, 8]));
        kernel.add_cpu(0, |_| ()).unwrap();
        types.add(&kernel).unwrap();
        let good = Record { grid: [1; 3], group: [1; 3], size: 16, ..Record::zeroed() };
        let read = |record: Record, length: usize| {
            let bytes = [bytemuck::bytes_of(&record), &[0; 16]].concat();
            // SAFETY: the kernel has no machine code.
            unsafe { types.calls(&bytes[..length], Place::gpu(0)) }.map(|calls| calls.len())
        };
        assert_eq!(read(good, 64).unwrap(), 1);
        assert!((1..64).all(|length| read(good, length).is_err()));
        for size in [0, 9, 17, u64::MAX] {
            assert!(read(Record { size, ..good }, 64).is_err(), "{size}");
        }
    }
}
