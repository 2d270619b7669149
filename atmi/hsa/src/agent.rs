//! Processors. What never changes about one is read once.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::result::{call, list, output, text};
use crate::sys::{self, Api, hsa_agent_info_t, hsa_agent_t};
use crate::{Error, Grain, Pool, Result, Runtime};

/// The size of the attributes that are names.
const NAME_BYTES: usize = 64;

/// What an agent is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AgentKind {
    /// The host's processor.
    Cpu,
    /// A GPU.
    Gpu,
    /// A signal processor.
    Dsp,
    /// A kind that HSA did not have when this was written.
    Other,
}

impl fmt::Display for AgentKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["CPU", "GPU", "DSP", "other"][*self as usize])
    }
}

#[derive(Debug)]
struct Facts {
    runtime: Runtime,
    raw: hsa_agent_t,
    kind: AgentKind,
    name: String,
    isa: Option<String>,
    full_profile: bool,
    compute_units: u32,
    waves_per_compute_unit: u32,
    queue_sizes: RangeInclusive<u32>,
    max_group_size: u32,
}

/// A processor.
#[derive(Clone, Debug)]
pub struct Agent(Arc<Facts>);

impl Agent {
    pub(crate) fn describe(runtime: &Runtime, raw: hsa_agent_t) -> Result<Self> {
        let api = runtime.api();
        let number = |attribute: hsa_agent_info_t| {
            // SAFETY: each attribute below has 32 bits.
            output(|to: *mut u32| unsafe {
                call!(api, hsa_agent_get_info(raw, attribute, to.cast()))
            })
        };
        let kind = match number(sys::HSA_AGENT_INFO_DEVICE)? {
            sys::HSA_DEVICE_TYPE_CPU => AgentKind::Cpu,
            sys::HSA_DEVICE_TYPE_GPU => AgentKind::Gpu,
            sys::HSA_DEVICE_TYPE_DSP => AgentKind::Dsp,
            _ => AgentKind::Other,
        };
        // An agent that runs no kernels may lack these attributes.
        let or_zero = |attribute| number(attribute).unwrap_or(0);
        Ok(Self(Arc::new(Facts {
            runtime: runtime.clone(),
            raw,
            kind,
            // SAFETY: there is room for a name.
            name: text(NAME_BYTES, |to| unsafe {
                call!(api, hsa_agent_get_info(raw, sys::HSA_AGENT_INFO_NAME, to))
            })?,
            isa: if kind == AgentKind::Gpu { isa_name(api, raw)? } else { None },
            full_profile: or_zero(sys::HSA_AGENT_INFO_PROFILE) == sys::HSA_PROFILE_FULL,
            compute_units: or_zero(sys::HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT),
            waves_per_compute_unit: or_zero(sys::HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU),
            queue_sizes: or_zero(sys::HSA_AGENT_INFO_QUEUE_MIN_SIZE)
                ..=or_zero(sys::HSA_AGENT_INFO_QUEUE_MAX_SIZE),
            max_group_size: or_zero(sys::HSA_AGENT_INFO_WORKGROUP_MAX_SIZE),
        })))
    }

    /// The runtime that it belongs to.
    pub fn runtime(&self) -> &Runtime {
        &self.0.runtime
    }

    /// Its handle.
    pub fn raw(&self) -> hsa_agent_t {
        self.0.raw
    }

    /// What it is.
    pub fn kind(&self) -> AgentKind {
        self.0.kind
    }

    /// Its name, which for a GPU is that of its processor: `gfx906`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// A GPU's instruction set: `amdgcn-amd-amdhsa--gfx906:sramecc+:xnack-`.
    pub fn isa(&self) -> Option<&str> {
        self.0.isa.as_deref()
    }

    /// Whether it reaches all of the host's memory, as an integrated GPU does.
    pub fn has_full_profile(&self) -> bool {
        self.0.full_profile
    }

    /// Its compute units, or a CPU's threads.
    pub fn compute_units(&self) -> u32 {
        self.0.compute_units
    }

    /// The most waves that are resident on one of its compute units.
    pub fn waves_per_compute_unit(&self) -> u32 {
        self.0.waves_per_compute_unit
    }

    /// The fewest and the most packets that one of its queues can hold.
    pub fn queue_sizes(&self) -> RangeInclusive<u32> {
        self.0.queue_sizes.clone()
    }

    /// The most work-items in a work-group.
    pub fn max_group_size(&self) -> u32 {
        self.0.max_group_size
    }

    /// The pools that it owns.
    pub fn pools(&self) -> Result<Vec<Pool>> {
        // SAFETY: the callback and its data belong together.
        let pools = list(|each, data| unsafe {
            call!(self.runtime().api(), hsa_amd_agent_iterate_memory_pools(self.raw(), each, data))
        });
        pools?.into_iter().map(|raw| Pool::describe(self, raw)).collect()
    }

    /// Its first pool of that grain.
    pub fn pool(&self, grain: Grain) -> Result<Pool> {
        let pool = self.pools()?.into_iter().find(|pool| pool.grain() == grain);
        pool.ok_or_else(|| Error::NotFound(format!("{} has no {grain} memory", self.name())))
    }

    /// The pool that suits its own data: coarse-grained if it has one, or else the host's.
    pub fn memory(&self) -> Result<Pool> {
        self.pool(Grain::Coarse).or_else(|_| self.runtime().cpu()?.pool(Grain::Fine))
    }
}

impl PartialEq for Agent {
    fn eq(&self, other: &Self) -> bool {
        self.raw() == other.raw() && std::ptr::eq(self.runtime().api(), other.runtime().api())
    }
}

fn isa_name(api: &Api, agent: hsa_agent_t) -> Result<Option<String>> {
    // SAFETY: the callback and its data belong together, and the name gets the room that it asks.
    unsafe {
        let isas = list(|each, data| call!(api, hsa_agent_iterate_isas(agent, each, data)))?;
        let Some(&isa) = isas.first() else { return Ok(None) };
        let length = output(|to: *mut u32| {
            call!(api, hsa_isa_get_info_alt(isa, sys::HSA_ISA_INFO_NAME_LENGTH, to.cast()))
        })?;
        text(length as usize, |to| {
            call!(api, hsa_isa_get_info_alt(isa, sys::HSA_ISA_INFO_NAME, to))
        })
        .map(Some)
    }
}
