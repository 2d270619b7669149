//! Telling apart processes that have one pid, as the ranks of an MPI job in containers do.
//!
//! In the log, a process is its pid and its [`Origin`]. In the trace it has one number, which is its
//! pid unless it belongs to a rank or that is taken.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable};

use crate::format::ChunkHeader;

/// Linux's pids have no more.
const PID_BITS: u32 = 22;

/// Where a process runs.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Origin {
    /// Differs between pid namespaces, and between kernels.
    pub(crate) pid_space: u32,
    /// One more than its MPI rank, or zero.
    place: u32,
}

impl Origin {
    pub(crate) fn own() -> Self {
        static OWN: OnceLock<Origin> = OnceLock::new();
        *OWN.get_or_init(|| {
            let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(0, |it| it.ino() as u32);
            let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
            let boot = boot.and_then(|id| u32::from_str_radix(id.get(..8)?, 16).ok());
            Self {
                pid_space: namespace
                    ^ boot.unwrap_or(0)
                    ^ namespace_start().unwrap_or(0).reverse_bits(),
                place: offlane_settings::mpi_rank().map_or(0, |rank| rank + 1),
            }
        })
    }

    pub(crate) fn rank(self) -> Option<u32> {
        self.place.checked_sub(1)
    }
}

/// When the first process of this pid namespace started, in clock ticks. Linux gives a new namespace
/// the inode of one that has ended, so the inode alone does not tell successive containers apart.
fn namespace_start() -> Option<u32> {
    let stat = std::fs::read("/proc/1/stat").ok()?;
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    after_name.split_whitespace().nth(19)?.parse::<u64>().ok().map(|ticks| ticks as u32)
}

/// A process as the trace shows it.
#[derive(Clone, Copy)]
pub(crate) struct Process {
    pub(crate) number: u32,
    pub(crate) rank: Option<u32>,
}

/// Numbers the processes of one log, as their chunks come.
#[derive(Default)]
pub(crate) struct Processes {
    /// By the pid space and the host. A device may have been given none of its host's variables.
    ranks: HashMap<(u32, u32), u32>,
    numbers: HashMap<(u32, u32, Option<u32>), u32>,
    taken: HashSet<u32>,
}

impl Processes {
    pub(crate) fn writer_of(&mut self, chunk: &ChunkHeader) -> Process {
        let host = (chunk.origin.pid_space, chunk.host);
        self.ranks.extend(chunk.origin.rank().map(|rank| (host, rank)));
        let rank = self.ranks.get(&host).copied();
        let number = self.numbers.entry((host.0, chunk.pid, rank)).or_insert_with(|| {
            // It follows from the rank, so that ranks stay apart when each adds to a trace in turn.
            let mut number = rank.map_or(0, |rank| (rank + 1) << PID_BITS) | chunk.pid;
            while !self.taken.insert(number) {
                // An odd step reaches every number.
                number = number.wrapping_add((1 << PID_BITS) + 1);
            }
            number
        });
        Process { number: *number, rank }
    }
}
