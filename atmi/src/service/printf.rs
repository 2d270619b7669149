//! OpenCL's `printf`. A kernel appends records to a buffer, which the host prints when the kernel
//! has ended.
//!
//! The buffer starts with the number of bytes in use and its own size. A record is the id of a
//! format string in the code object's metadata, followed by the arguments. The kernel wrote all of
//! this, so all of it is checked.

use offlane_code_object::PrintfFormat;
use offlane_hsa::{Agent, Buffer, Grain};
use offlane_report::tell;

use super::Services;
use super::format::{Source, format};
use crate::Result;
use crate::raw::GpuCode;

/// What OpenCL promises a launch.
const CAPACITY: usize = 1 << 20;
const HEADER: usize = 8;
const ID: usize = 4;

pub(crate) struct PrintfBuffer(Buffer<u8>);

impl PrintfBuffer {
    pub(crate) fn new(agent: &Agent) -> Result<Self> {
        let mut memory = agent.runtime().cpu()?.pool(Grain::Fine)?.zeros(HEADER + CAPACITY)?;
        memory.write(0, bytemuck::bytes_of(&[0, (HEADER + CAPACITY) as u32]))?;
        Ok(Self(memory))
    }

    pub(crate) fn address(&self) -> u64 {
        self.0.address()
    }

    /// Takes out the records. It leaves zeros, so that a record that a fault cuts short has no id.
    pub(crate) fn drain(&mut self) -> Result<Vec<u8>> {
        let mut used = [0; 4];
        self.0.read(0, &mut used)?;
        let mut records = vec![0; CAPACITY.min(u32::from_le_bytes(used) as usize)];
        self.0.read(HEADER, &mut records)?;
        self.0.write(HEADER, &vec![0; records.len()])?;
        self.0.write(0, &[0; 4])?;
        Ok(records)
    }
}

struct Record<'a> {
    bytes: &'a [u8],
    sizes: &'a [u32],
}

impl<'a> Source<'a> for Record<'a> {
    fn value(&mut self) -> Option<&'a [u8]> {
        self.bytes.split_off(..*self.sizes.split_off_first()? as usize)
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        self.value()
    }
}

fn argument_bytes(call: &PrintfFormat) -> usize {
    call.argument_sizes.iter().map(|&size| size as usize).sum()
}

impl Services {
    /// Prints what a kernel has left in its buffer.
    pub(crate) fn print_records(&self, code: &GpuCode, records: &[u8]) {
        let (calls, mut rest, mut text) = (&code.printf_formats, records, Vec::new());
        while let Some(id) = rest.split_off(..ID)
            && let Some(call) = calls.iter().find(|call| call.id.to_le_bytes() == id)
            && let Some(bytes) = rest.split_off(..argument_bytes(call))
        {
            format(
                call.format.as_bytes(),
                &mut Record { bytes, sizes: &call.argument_sizes },
                &mut text,
            );
        }
        self.print(&text);
        if calls.iter().any(|call| records.len() + ID + argument_bytes(call) > CAPACITY) {
            let name = &code.metadata.name;
            tell(format_args!(
                "kernel `{name}` has filled the 1 MiB for `printf`, so output may be missing"
            ));
        }
    }
}
