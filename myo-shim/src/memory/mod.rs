//! The heap's address range, which is laid out alike in every process.
//!
//! ```text
//! | Local | private C area || Header | shared C area | bitmap | chunk table | chunks ...
//!   this process's own       one memory file, committed page by page as it is touched
//! ```
//!
//! Everything before the chunks is atomics, for which zeros are the initial state. None of it is
//! behind a lock that spans arenas, so a process that dies at any instruction leaves it usable.

mod address;
mod mapping;

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};

pub(crate) use address::negotiate;
pub(crate) use mapping::{Map, Reservation};
use serde::{Deserialize, Serialize};

use crate::allocator::{Chunk, ChunkPool};
use crate::arena::ArenaState;
use crate::directory::Directory;
use crate::members::Members;
use crate::shared::Tickets;

/// Change it with anything in this layout.
const VERSION: u32 = 3;

/// The unit in which arenas take memory from the heap.
pub(crate) const CHUNK: usize = 64 << 10;

pub(crate) const ARENAS: usize = 4096;

/// In debug mode each arena has an equal, fixed share of the chunks, so one call protects it.
pub(crate) const PROTECTED_ARENAS: usize = 64;

/// The size of the area that each process has to itself, for the use of the C libraries.
pub const PRIVATE_C_AREA: usize = 2 * CHUNK;

/// The size of the area that all processes share, for the use of the C libraries.
pub const SHARED_C_AREA: usize = 128 * CHUNK;

/// What one process knows about itself. Its modules share this, and a forked child sees zeros.
#[repr(C)]
pub(crate) struct Local {
    pub(crate) member: AtomicU32,
    pub(crate) member_index: AtomicU32,
    pub(crate) descriptor: AtomicI32,
    /// In debug mode, what keeps each arena accessible, and the lock for changing that.
    pub(crate) exposures: [AtomicU32; PROTECTED_ARENAS],
    pub(crate) exposing: AtomicBool,
}

#[repr(C)]
pub(crate) struct Header {
    pub(crate) members: Members,
    pub(crate) chunk_pool: ChunkPool,
    pub(crate) arenas: [ArenaState; ARENAS],
    pub(crate) directory: Directory,
    pub(crate) tickets: Tickets,
}

/// All that a process needs to know in order to map the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    version: u32,
    base: usize,
    chunks: usize,
    pub(crate) protected: bool,
    /// A random word that no program's data will hold by chance.
    pub(crate) secret: u64,
}

impl Plan {
    fn private_c_area(&self) -> usize {
        self.base + CHUNK
    }

    /// Where the file starts.
    fn header(&self) -> usize {
        self.private_c_area() + PRIVATE_C_AREA
    }

    fn shared_c_area(&self) -> usize {
        self.header() + size_of::<Header>().next_multiple_of(CHUNK)
    }

    fn bitmap(&self) -> usize {
        self.shared_c_area() + SHARED_C_AREA
    }

    fn bitmap_words(&self) -> usize {
        self.chunks.div_ceil(64)
    }

    fn chunk_table(&self) -> usize {
        self.bitmap() + (self.bitmap_words() * size_of::<AtomicU64>()).next_multiple_of(CHUNK)
    }

    fn data(&self) -> usize {
        self.chunk_table() + (self.chunks * size_of::<Chunk>()).next_multiple_of(CHUNK)
    }

    fn end(&self) -> usize {
        self.data() + self.chunks * CHUNK
    }

    fn file_size(&self) -> usize {
        self.end() - self.header()
    }
}
