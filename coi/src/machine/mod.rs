//! Engines: the places where device processes run. Each one is this machine.

mod cpu_mask;
pub(crate) mod memory;

use std::collections::BTreeMap;

pub use cpu_mask::CpuMask;

use crate::{Error, Result};

/// A place to run device processes. `OFFLOAD_EMUL_NUM` says how many there are; one by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Engine {
    index: usize,
}

/// What an [`Engine`] has to offer, within the affinity and control groups of the calling thread.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EngineInfo {
    /// Every CPU that a process may use.
    pub cpus: CpuMask,
    /// The same CPUs, grouped by the physical core that they share.
    pub cores: Vec<CpuMask>,
    /// Physical memory, in bytes.
    pub memory: u64,
    /// How much of it could be had now.
    pub free_memory: u64,
}

impl Engine {
    /// The number of engines.
    pub fn count() -> Result<usize> {
        Ok(offlane_settings::engine_count()?)
    }

    /// The engine with this index.
    pub fn get(index: usize) -> Result<Self> {
        match Self::count()? {
            count if index < count => Ok(Self { index }),
            count => Err(Error::Invalid(format!(
                "there is no engine {index} among {count}; set OFFLOAD_EMUL_NUM to at least {}",
                index.saturating_add(1),
            ))),
        }
    }

    /// The index that [`get`](Self::get) was given.
    pub fn index(self) -> usize {
        self.index
    }

    /// Reads the machine's topology and memory.
    pub fn info(self) -> Result<EngineInfo> {
        let cpus = CpuMask::of_this_thread().map_err(Error::os("read the CPU affinity"))?;
        let supply = memory::Supply::read().map_err(Error::os("read /proc/meminfo"))?;
        let mut cores = BTreeMap::<usize, CpuMask>::new();
        for cpu in cpus.iter() {
            cores.entry(first_sibling(cpu).unwrap_or(cpu)).or_default().insert(cpu)?;
        }
        Ok(EngineInfo {
            cpus,
            cores: cores.into_values().collect(),
            memory: supply.total,
            free_memory: supply.free,
        })
    }
}

/// The lowest CPU on the same core.
fn first_sibling(cpu: usize) -> Option<usize> {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
    std::fs::read_to_string(path).ok()?.split([',', '-', '\n']).next()?.parse().ok()
}
