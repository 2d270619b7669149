//! The records that a process writes for the `offlane` command: the progress of its kernels, and
//! their counts.
//!
//! Only addresses are recorded. The command looks up their source lines in a copy of the code
//! object.

mod counting;
mod launches;

use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use offlane_report::records::Records;
use parking_lot::Mutex;

pub(crate) use self::counting::Counting;
pub(crate) use self::launches::Launches;
use crate::loader::Object;
use crate::memory::{Memory, Role};

/// A folder of records, with the code objects that have been added to it.
struct Store {
    records: Records,
    memory: Arc<Memory>,
    /// The id of each loaded object, by its handle.
    codes: Mutex<HashMap<u64, u64>>,
}

impl Store {
    fn new(records: Records, memory: &Arc<Memory>) -> Self {
        Self { records, memory: memory.clone(), codes: Mutex::default() }
    }

    fn object_at(&self, address: u64) -> Option<Arc<Object>> {
        match &self.memory.find(address)?.role {
            Role::Segment(segment) => Some(segment.object.clone()),
            _ => None,
        }
    }

    /// The id of `object` in the records, or zero if it has no source lines.
    fn code(&self, object: &Object) -> io::Result<u64> {
        let mut codes = self.codes.lock();
        if let Some(&id) = codes.get(&object.handle) {
            return Ok(id);
        }
        self.records
            .add_code(&object.source.bytes)
            .inspect(|&id| _ = codes.insert(object.handle, id))
    }
}
