//! The machine that clients see: its agents and their memory pools. It never changes.
//!
//! Regions and pools are the same things under two names, and share their handles.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};

use hsa_sys::*;
use offlane_arch::Target;
use offlane_code_object::TargetId;
use offlane_isa::{Backend, Compile, Simd};
use offlane_settings::{AcceleratorKind, BadSetting};

use crate::status::Result;

/// The most scratch memory that a client may let the queues of one GPU keep.
pub(crate) const MAX_SCRATCH: u64 = 4 << 30;

/// What a GPU has by default, unless the host has less.
const DEFAULT_MEMORY: u64 = 16 << 30;

/// Handles count up from these, so that one kind is not mistaken for another.
const FIRST_AGENT: u64 = 0xa6e7_0000;
const FIRST_POOL: u64 = 0x9001_0000;

pub(crate) struct Topology {
    /// The CPU is the first.
    pub(crate) agents: Vec<Arc<Agent>>,
    pools: Vec<Arc<Pool>>,
    pub(crate) threads: usize,
    /// Whether kernels leave the host's AVX2 and FMA unused.
    pub(crate) backend: Backend,
}

pub(crate) struct Agent {
    pub(crate) handle: hsa_agent_t,
    pub(crate) node: u32,
    pub(crate) device: hsa_device_type_t,
    /// `Some` for a GPU.
    pub(crate) target: Option<&'static Target>,
    /// The GPU's model with its features, such as `xnack`.
    pub(crate) target_id: Option<TargetId>,
    pub(crate) profile: hsa_profile_t,
    /// Whether its kernels may access host memory that the runtime has neither allocated nor
    /// locked.
    pub(crate) reaches_host: bool,
    pub(crate) compute_units: u32,
    pub(crate) uuid: u64,
    /// The size of its memory, which all its global pools share.
    pub(crate) capacity: u64,
    pub(crate) used: AtomicU64,
    /// Stored only to be reported back, since emulated memory is always coherent.
    pub(crate) coherency: AtomicU32,
    /// Stored only to be reported back, since no queue keeps scratch memory.
    pub(crate) scratch_limit: AtomicU64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PoolKind {
    Fine,
    Kernarg,
    Coarse,
    /// The LDS, which cannot be allocated.
    Group,
}

pub(crate) struct Pool {
    pub(crate) handle: u64,
    pub(crate) kind: PoolKind,
    pub(crate) owner: Arc<Agent>,
}

fn backend() -> std::result::Result<Backend, BadSetting> {
    let simd =
        match (offlane_settings::gpus_are_portable()?, offlane_settings::gpus_avoid_avx512()?) {
            (true, _) => Simd::Portable,
            (_, true) => Simd::Avx2,
            _ => Simd::Avx512,
        };
    let compile = match offlane_settings::gpus_compile()? {
        None => Compile::WhenHot,
        Some(true) => Compile::Always,
        Some(false) => Compile::Never,
    };
    Ok(Backend { simd, compile })
}

impl Topology {
    pub(crate) fn from_environment() -> std::result::Result<Self, BadSetting> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let system = rustix::system::sysinfo();
        let host_memory = system.totalram * u64::from(system.mem_unit);
        let memory = offlane_settings::gpu_memory()?
            .map_or(DEFAULT_MEMORY.min(host_memory), |bytes| bytes as u64);
        let compute_units = offlane_settings::gpu_compute_units()? as u32;
        let all_reach_host = offlane_settings::gpus_reach_host_memory()?;
        let threads = offlane_settings::gpu_threads()?.unwrap_or(cores);
        let backend = backend()?;

        use PoolKind::*;
        let mut topology = Self { agents: Vec::new(), pools: Vec::new(), threads, backend };
        let cpu = topology.next_agent(HSA_DEVICE_TYPE_CPU, cores as u32, host_memory);
        topology.add(cpu, &[Fine, Kernarg, Coarse]);
        for accelerator in offlane_settings::accelerators()? {
            let (target, uuid) = (Target::named(accelerator.architecture), accelerator.uuid);
            let gpu = topology.next_agent(HSA_DEVICE_TYPE_GPU, compute_units, memory);
            let target_id = accelerator.target_id().and_then(|id| id.parse().ok());
            let gpu = Agent { target, target_id, uuid, ..gpu };
            let reaches_host = all_reach_host || accelerator.xnack;
            match accelerator.kind {
                // On an agent with the full profile, HIP does some work on the host instead.
                AcceleratorKind::Discrete => topology.add(
                    Agent { profile: HSA_PROFILE_BASE, reaches_host, ..gpu },
                    &[Coarse, Group],
                ),
                AcceleratorKind::Integrated => topology.add(gpu, &[Coarse, Fine, Group]),
                AcceleratorKind::Dsp => topology.add(
                    Agent { device: HSA_DEVICE_TYPE_DSP, target: None, ..gpu },
                    &[Fine, Coarse],
                ),
            }
        }
        Ok(topology)
    }

    fn next_agent(&self, device: hsa_device_type_t, compute_units: u32, memory: u64) -> Agent {
        let node = self.agents.len() as u32;
        Agent {
            handle: hsa_agent_t { handle: FIRST_AGENT + u64::from(node) },
            node,
            device,
            target: None,
            target_id: None,
            profile: HSA_PROFILE_FULL,
            reaches_host: true,
            compute_units,
            uuid: 0,
            capacity: memory - memory % crate::memory::GRANULE,
            used: AtomicU64::new(0),
            coherency: AtomicU32::new(HSA_AMD_COHERENCY_TYPE_COHERENT),
            scratch_limit: AtomicU64::new(MAX_SCRATCH),
        }
    }

    fn add(&mut self, agent: Agent, pools: &[PoolKind]) {
        let owner = Arc::new(agent);
        for &kind in pools {
            let handle = FIRST_POOL + self.pools.len() as u64;
            self.pools.push(Arc::new(Pool { handle, kind, owner: owner.clone() }));
        }
        self.agents.push(owner);
    }

    pub(crate) fn cpu(&self) -> &Arc<Agent> {
        &self.agents[0]
    }

    /// Whether there are GPUs, and all retry after a page fault. AMD's driver decides that for a whole process.
    pub(crate) fn has_xnack(&self) -> bool {
        let mut gpus = self.agents.iter().filter_map(|it| it.target_id.as_ref()).peekable();
        gpus.peek().is_some() && gpus.all(|it| it.xnack() == Some(true))
    }

    pub(crate) fn agent(&self, agent: hsa_agent_t) -> Result<&Arc<Agent>> {
        let index = agent.handle.wrapping_sub(FIRST_AGENT) as usize;
        self.agents.get(index).ok_or(HSA_STATUS_ERROR_INVALID_AGENT)
    }

    pub(crate) fn pool(&self, pool: hsa_amd_memory_pool_t) -> Result<&Arc<Pool>> {
        let index = pool.handle.wrapping_sub(FIRST_POOL) as usize;
        self.pools.get(index).ok_or(HSA_STATUS_ERROR_INVALID_MEMORY_POOL)
    }

    pub(crate) fn region(&self, hsa_region_t { handle }: hsa_region_t) -> Result<&Arc<Pool>> {
        self.pool(hsa_amd_memory_pool_t { handle }).or(Err(HSA_STATUS_ERROR_INVALID_REGION))
    }

    pub(crate) fn pools_of<'a>(&'a self, agent: &'a Agent) -> impl Iterator<Item = &'a Arc<Pool>> {
        self.pools.iter().filter(|pool| pool.owner.node == agent.node)
    }

    /// The pool that is charged for memory imported from another process. It belongs to the agent
    /// whose UUID is `owner`, or else to the first accelerator.
    pub(crate) fn pool_for_imports(&self, owner: Option<u64>) -> &Arc<Pool> {
        let same = self.pools.iter().find(|pool| Some(pool.owner.uuid) == owner);
        same.or_else(|| self.pools.iter().find(|pool| !pool.owner.is_cpu()))
            .unwrap_or(&self.pools[0])
    }

    /// Its own pools, and for an accelerator also the host's fine-grained ones.
    pub(crate) fn regions_of<'a>(
        &'a self,
        agent: &'a Agent,
    ) -> impl Iterator<Item = &'a Arc<Pool>> {
        let shared =
            self.pools_of(self.cpu()).filter(|it| !agent.is_cpu() && it.kind != PoolKind::Coarse);
        self.pools_of(agent).chain(shared)
    }
}

impl Agent {
    pub(crate) fn is_cpu(&self) -> bool {
        self.device == HSA_DEVICE_TYPE_CPU
    }
}

impl Pool {
    /// The same bits for a region and for a pool.
    pub(crate) fn flags(&self) -> u32 {
        match self.kind {
            PoolKind::Fine => HSA_REGION_GLOBAL_FLAG_FINE_GRAINED,
            PoolKind::Kernarg => {
                HSA_REGION_GLOBAL_FLAG_FINE_GRAINED | HSA_REGION_GLOBAL_FLAG_KERNARG
            }
            PoolKind::Coarse => HSA_REGION_GLOBAL_FLAG_COARSE_GRAINED,
            PoolKind::Group => 0,
        }
    }

    pub(crate) fn size(&self) -> u64 {
        match (self.kind, self.owner.target) {
            (PoolKind::Group, Some(target)) => target.limits.lds_size.into(),
            _ => self.owner.capacity,
        }
    }

    /// Whether this is a discrete GPU's own memory, which the host is meant to access only by
    /// copies.
    pub(crate) fn is_hidden(&self) -> bool {
        self.kind == PoolKind::Coarse
            && self.owner.profile == HSA_PROFILE_BASE
            && !self.owner.reaches_host
    }

    /// What hardware would answer. Here, any agent can in fact reach any allocation.
    pub(crate) fn access(&self, agent: &Agent) -> hsa_amd_memory_pool_access_t {
        match self.kind {
            _ if agent.node == self.owner.node => HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT,
            PoolKind::Group => HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED,
            _ => HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT,
        }
    }
}
