//! The devices, their memories, and the places that name them.

use std::fmt;

use bytemuck::Pod;
use offlane_hsa::{Agent, AgentKind, Grain, Pool};

use crate::{Buffer, Error, Result};

/// What a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The host's processor.
    Cpu,
    /// A GPU that reaches all of the host's memory.
    IntegratedGpu,
    /// A GPU with memory of its own.
    DiscreteGpu,
    /// A signal processor. It has memory, but runs no tasks.
    Dsp,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["CPU", "integrated GPU", "discrete GPU", "DSP"][*self as usize])
    }
}

/// A device by its number among CPUs, GPUs or DSPs, and the compute units to use on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    kind: AgentKind,
    index: usize,
    mask: u64,
}

impl Place {
    pub(crate) const ALL_UNITS: u64 = u64::MAX;

    /// A CPU. Tasks for all CPUs share the workers.
    pub const fn cpu(index: usize) -> Self {
        Self { kind: AgentKind::Cpu, index, mask: Self::ALL_UNITS }
    }

    /// A GPU. Integrated and discrete ones are counted together.
    pub const fn gpu(index: usize) -> Self {
        Self { kind: AgentKind::Gpu, ..Self::cpu(index) }
    }

    /// A DSP.
    pub const fn dsp(index: usize) -> Self {
        Self { kind: AgentKind::Dsp, ..Self::cpu(index) }
    }

    /// Confines kernels to the GPU's compute units whose bits are set. All ones means all units.
    #[must_use]
    pub const fn compute_units(self, mask: u64) -> Self {
        Self { mask, ..self }
    }

    /// Its number among the devices of its kind.
    pub fn index(self) -> usize {
        self.index
    }

    pub(crate) fn kind(self) -> AgentKind {
        self.kind
    }

    pub(crate) fn mask(self) -> u64 {
        self.mask
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{} {}", self.kind, self.index))
    }
}

/// A processor.
#[derive(Clone, Debug)]
pub struct Device {
    agent: Agent,
    place: Place,
    memories: Vec<Memory>,
}

impl Device {
    /// Describes those of `agents` that are of a known kind: the CPUs, then the GPUs, then the DSPs.
    pub(crate) fn describe_all(agents: &[Agent]) -> Result<Vec<Self>> {
        let mut pools = Vec::new();
        for agent in agents {
            pools.extend(agent.pools()?);
        }
        pools.retain(|pool| matches!(pool.grain(), Grain::Fine | Grain::Coarse | Grain::Kernarg));
        let describe = |kind, (index, agent): (usize, &Agent)| {
            let own = pools.iter().filter(|pool| pool.owner() == agent);
            let others = pools.iter().filter(|pool| pool.owner() != agent && pool.admits(agent));
            let memories = own.chain(others).cloned().map(Memory).collect();
            Self { agent: agent.clone(), place: Place { kind, ..Place::cpu(index) }, memories }
        };
        let of_kind = |kind| {
            let agents = agents.iter().filter(move |agent| agent.kind() == kind);
            agents.enumerate().map(move |numbered| describe(kind, numbered))
        };
        Ok([AgentKind::Cpu, AgentKind::Gpu, AgentKind::Dsp].into_iter().flat_map(of_kind).collect())
    }

    /// What it is.
    pub fn kind(&self) -> DeviceKind {
        match self.place.kind {
            AgentKind::Gpu if self.agent.has_full_profile() => DeviceKind::IntegratedGpu,
            AgentKind::Gpu => DeviceKind::DiscreteGpu,
            AgentKind::Dsp => DeviceKind::Dsp,
            _ => DeviceKind::Cpu,
        }
    }

    /// The place that names it.
    pub fn place(&self) -> Place {
        self.place
    }

    /// Its HSA agent, which has its name, its instruction set and its number of compute units.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// The memories that it can reach, its own first.
    pub fn memories(&self) -> &[Memory] {
        &self.memories
    }

    /// The first of its memories that has that grain.
    pub fn memory(&self, grain: Grain) -> Result<&Memory> {
        let memory = self.memories.iter().find(|memory| memory.0.grain() == grain);
        memory.ok_or_else(|| Error::NotFound(format!("{} reaches no {grain} memory", self.place)))
    }
}

/// Where buffers come from. Every device can use a CPU's buffer, and only its owner a GPU's.
#[derive(Clone, Debug)]
pub struct Memory(Pool);

impl Memory {
    /// Its HSA pool, which has its owner, its grain and its size.
    pub fn pool(&self) -> &Pool {
        &self.0
    }

    /// Allocates `len` zeros.
    pub fn zeros<T: Pod + Send + Sync>(&self, len: usize) -> Result<Buffer<T>> {
        Ok(Buffer::new(self.0.zeros(len)?))
    }

    /// Allocates a copy of `values`.
    pub fn upload<T: Pod + Send + Sync>(&self, values: &[T]) -> Result<Buffer<T>> {
        Ok(Buffer::new(self.0.upload(values)?))
    }
}
