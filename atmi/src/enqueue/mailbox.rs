//! The *mailbox*: the memory in which a kernel writes its requests for new tasks.
//!
//! It holds the number of bytes used, the capacity, and then the records. A work-item claims room
//! by adding to the first word, and writes nothing if there is not enough.

use offlane_hsa::{Agent, Buffer, Grain};

use crate::{Error, Result};

/// The bytes for records.
pub(super) const CAPACITY: usize = 16 << 20;

const HEAD: [u64; 2] = [0, CAPACITY as u64];

/// The records that a kernel has written.
pub(crate) type Requests = Result<Vec<u8>>;

pub(crate) struct Mailbox(Buffer<u8>);

impl Mailbox {
    pub(crate) fn new(gpu: &Agent) -> Result<Self> {
        let pool = gpu.runtime().cpu()?.pool(Grain::Fine)?;
        let mut buffer = pool.allocate(size_of_val(&HEAD) + CAPACITY)?;
        buffer.write(0, bytemuck::bytes_of(&HEAD))?;
        Ok(Self(buffer))
    }

    pub(crate) fn address(&self) -> u64 {
        self.0.address()
    }

    /// Takes out what a kernel that has ended has left, if anything.
    pub(crate) fn empty(&mut self) -> Option<Box<Requests>> {
        let requests = self.take();
        (!requests.as_ref().is_ok_and(Vec::is_empty)).then(|| Box::new(requests))
    }

    fn take(&mut self) -> Requests {
        let mut used = 0_usize;
        self.0.read(0, bytemuck::bytes_of_mut(&mut used))?;
        self.0.write(0, bytemuck::bytes_of(&HEAD))?;
        if used > CAPACITY {
            return Err(Error::Invalid(format!(
                "the requests take {used} bytes, and one run of a kernel has {CAPACITY}; \
                 launch fewer tasks, with larger grids"
            )));
        }
        let mut records = vec![0; used];
        self.0.read(size_of_val(&HEAD), &mut records)?;
        Ok(records)
    }
}
