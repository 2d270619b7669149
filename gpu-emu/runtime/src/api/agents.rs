//! Agents and their caches. Where only hardware could know, a GPU answers as its real model would.

use std::sync::atomic::Ordering::Relaxed;

use hsa_sys::*;
use offlane_arch::Target;

use super::boundary::{Data, Info, Out, Visitor, visit};
use super::{images, isas, system};
use crate::runtime::Runtime;
use crate::status::{Result, require};
use crate::topology::{Agent, MAX_SCRATCH};
use crate::{clock, queue};

super::enter! {
    hsa_iterate_agents: iterate,
    hsa_agent_get_info: get_info,
    hsa_agent_get_exception_policies: exception_policies,
    hsa_agent_iterate_caches: iterate_caches,
    hsa_cache_get_info: cache_info,
    hsa_amd_coherency_get_type: coherency,
    hsa_amd_coherency_set_type: set_coherency,
    hsa_amd_agent_set_async_scratch_limit: set_scratch_limit,
}

pub(super) const MAX_GRID: hsa_dim3_t = hsa_dim3_t { x: u32::MAX, y: u32::MAX, z: u32::MAX };
pub(super) const MAX_FBARRIERS: u32 = 32;

/// The size in bytes of HSA's buffers for names.
const NAME: usize = 64;

/// A cache's handle is this, plus four times its agent's node, plus its level less one.
const FIRST_CACHE: u64 = 0xcac8_0000;

fn iterate(runtime: &Runtime, visitor: Visitor<hsa_agent_t>, data: Data) -> Result {
    visit(visitor, data, runtime.topology.agents.iter().map(|agent| agent.handle))
}

fn name(agent: &Agent) -> &'static str {
    match agent.target {
        Some(target) => target.name,
        None if agent.is_cpu() => "x86-64",
        None => "dsp",
    }
}

fn get_info(
    runtime: &Runtime,
    agent: hsa_agent_t,
    attribute: hsa_agent_info_t,
    value: Info,
) -> Result {
    let agent = runtime.topology.agent(agent)?;
    let is_gpu = agent.target.is_some();
    let if_gpu = |number: u32| value.answer(if is_gpu { number } else { 0 });
    let of_model = |number: fn(&Target) -> u32| value.answer(agent.target.map_or(0, number));
    match attribute {
        HSA_AGENT_INFO_NAME => value.answer_text(name(agent), NAME),
        HSA_AGENT_INFO_VENDOR_NAME => {
            value.answer_text(if agent.is_cpu() { "CPU" } else { "AMD" }, NAME)
        }
        HSA_AGENT_INFO_FEATURE if is_gpu => value.answer(HSA_AGENT_FEATURE_KERNEL_DISPATCH),
        HSA_AGENT_INFO_FEATURE => value.answer(HSA_AGENT_FEATURE_AGENT_DISPATCH),
        HSA_AGENT_INFO_MACHINE_MODEL => value.answer(HSA_MACHINE_MODEL_LARGE),
        HSA_AGENT_INFO_PROFILE => value.answer(agent.profile),
        HSA_AGENT_INFO_DEFAULT_FLOAT_ROUNDING_MODE => {
            value.answer(HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR)
        }
        HSA_AGENT_INFO_BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => {
            value.answer(1_u32 << HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR)
        }
        HSA_AGENT_INFO_FAST_F16_OPERATION => value.answer(is_gpu),
        HSA_AGENT_INFO_WAVEFRONT_SIZE => of_model(|it| it.wave_size().lanes()),
        HSA_AGENT_INFO_WORKGROUP_MAX_DIM => {
            value.answer([agent.target.map_or(0, |it| it.limits.group_items as u16); 3])
        }
        HSA_AGENT_INFO_WORKGROUP_MAX_SIZE => of_model(|it| it.limits.group_items),
        HSA_AGENT_INFO_GRID_MAX_DIM => {
            value.answer(if is_gpu { MAX_GRID } else { hsa_dim3_t::default() })
        }
        HSA_AGENT_INFO_GRID_MAX_SIZE => if_gpu(u32::MAX),
        HSA_AGENT_INFO_FBARRIER_MAX_SIZE => if_gpu(MAX_FBARRIERS),
        // Some clients create this many queues at once, so the answer is at most one GPU's share of
        // the limit.
        HSA_AGENT_INFO_QUEUES_MAX => {
            if_gpu(128.min(queue::MAX_QUEUES / runtime.topology.agents.len()) as u32)
        }
        HSA_AGENT_INFO_QUEUE_MIN_SIZE => if_gpu(queue::MIN_SIZE),
        HSA_AGENT_INFO_QUEUE_MAX_SIZE => if_gpu(queue::MAX_SIZE),
        HSA_AGENT_INFO_QUEUE_TYPE => value.answer(HSA_QUEUE_TYPE_MULTI),
        HSA_AGENT_INFO_NODE => value.answer(agent.node),
        HSA_AGENT_INFO_DEVICE => value.answer(agent.device),
        HSA_AGENT_INFO_CACHE_SIZE => value.answer(caches(agent)),
        HSA_AGENT_INFO_ISA => {
            value.answer(agent.target_id.as_ref().map(isas::handle).unwrap_or_default())
        }
        HSA_AGENT_INFO_EXTENSIONS => value.answer(system::extension_bits(is_gpu)),
        HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS
            ..=HSA_EXT_AGENT_INFO_IMAGE_LINEAR_ROW_PITCH_ALIGNMENT => {
            images::limit(agent, attribute, &value)
        }
        HSA_AGENT_INFO_VERSION_MAJOR => value.answer(system::VERSION[0]),
        HSA_AGENT_INFO_VERSION_MINOR => value.answer(system::VERSION[1]),
        _ => amd_info(runtime, agent, attribute, &value),
    }
}

fn amd_info(runtime: &Runtime, agent: &Agent, attribute: hsa_agent_info_t, value: &Info) -> Result {
    let is_gpu = agent.target.is_some();
    let is_integrated = is_gpu && agent.profile == HSA_PROFILE_FULL;
    let if_gpu = |number: u32| value.answer(if is_gpu { number } else { 0 });
    let of_model = |number: fn(&Target) -> u32| value.answer(agent.target.map_or(0, number));
    match attribute {
        HSA_AMD_AGENT_INFO_CHIP_ID => of_model(|it| it.chip_id.unwrap_or(0).into()),
        HSA_AMD_AGENT_INFO_CACHELINE_SIZE => value.answer(64_u32),
        HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT
        | HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT => value.answer(agent.compute_units),
        // In MHz, and the rate of the counter that `s_memtime` reads.
        HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY => {
            value.answer((clock::FREQUENCY / 1_000_000) as u32)
        }
        HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY if is_gpu => value.answer(clock::GPU_FREQUENCY),
        HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY => value.answer(clock::FREQUENCY),
        HSA_AMD_AGENT_INFO_DRIVER_NODE_ID | HSA_AMD_AGENT_INFO_DRIVER_UID => {
            value.answer(agent.node)
        }
        // Each GPU gets its own PCI bus number, since clients tell GPUs apart by it.
        HSA_AMD_AGENT_INFO_BDFID => if_gpu((agent.uuid as u8 as u32 + 1) << 8),
        HSA_AMD_AGENT_INFO_MEMORY_WIDTH => if_gpu(4096),
        HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY => if_gpu(1000),
        HSA_AMD_AGENT_INFO_PRODUCT_NAME if agent.is_cpu() => value.answer_text("Host CPU", NAME),
        HSA_AMD_AGENT_INFO_PRODUCT_NAME => {
            value.answer_text(&format!("Offlane emulated {}", name(agent)), NAME)
        }
        HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU => of_model(|it| it.limits.waves_per_cu),
        HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU => of_model(|it| it.limits.simds_per_cu),
        HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES
        | HSA_AMD_AGENT_INFO_NUM_SHADER_ARRAYS_PER_SE
        | HSA_AMD_AGENT_INFO_ASIC_REVISION
        | HSA_AMD_AGENT_INFO_NUM_XCC => if_gpu(1),
        HSA_AMD_AGENT_INFO_NUM_SDMA_ENG => if_gpu(super::copies::ENGINES),
        HSA_AMD_AGENT_INFO_ASIC_FAMILY_ID => of_model(|it| it.asic_family),
        HSA_AMD_AGENT_INFO_MAX_ADDRESS_WATCH_POINTS
        | HSA_AMD_AGENT_INFO_DOMAIN
        | HSA_AMD_AGENT_INFO_UCODE_VERSION
        | HSA_AMD_AGENT_INFO_SDMA_UCODE_VERSION
        | HSA_AMD_AGENT_INFO_NUM_SDMA_XGMI_ENG
        | HSA_AMD_AGENT_INFO_IOMMU_SUPPORT => value.answer(0_u32),
        HSA_AMD_AGENT_INFO_HDP_FLUSH => {
            // Clients write these registers to flush a cache that we do not have.
            static IGNORED: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
            value.answer([IGNORED.as_ptr(); 2])
        }
        HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES => value.answer(is_gpu),
        HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS => value.answer(agent.is_cpu() || is_integrated),
        HSA_AMD_AGENT_INFO_UUID => {
            let text = match agent.device {
                HSA_DEVICE_TYPE_CPU => "CPU-XX".into(),
                HSA_DEVICE_TYPE_DSP => "DSP-XX".into(),
                _ => format!("GPU-{:016x}", agent.uuid),
            };
            value.answer_text(&text, text.len() + 1)
        }
        HSA_AMD_AGENT_INFO_MEMORY_AVAIL => value.answer(agent.capacity - agent.used.load(Relaxed)),
        HSA_AMD_AGENT_INFO_NEAREST_CPU if agent.is_cpu() => value.answer(hsa_agent_t::default()),
        HSA_AMD_AGENT_INFO_NEAREST_CPU => value.answer(runtime.topology.cpu().handle),
        HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES => value.answer(u64::from(is_integrated)),
        HSA_AMD_AGENT_INFO_AQL_EXTENSIONS => value.answer(0_u64),
        HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_MAX => value.answer(if is_gpu { MAX_SCRATCH } else { 0 }),
        HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_CURRENT => {
            value.answer(if is_gpu { agent.scratch_limit.load(Relaxed) } else { 0 })
        }
        HSA_AMD_AGENT_INFO_CLOCK_COUNTERS => {
            let now = clock::now();
            value.answer(hsa_amd_clock_counters_t {
                gpu_clock_counter: if is_gpu { clock::to_gpu(now) } else { now },
                cpu_clock_counter: now,
                system_clock_counter: now,
                system_clock_frequency: clock::FREQUENCY,
            })
        }
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}

/// Reports no policies, since floating-point exceptions are neither trapped nor recorded.
fn exception_policies(
    runtime: &Runtime,
    agent: hsa_agent_t,
    profile: hsa_profile_t,
    mask: Out<u16>,
) -> Result {
    runtime.topology.agent(agent)?;
    require(profile <= HSA_PROFILE_FULL)?;
    mask.put(0)
}

fn iterate_caches(
    runtime: &Runtime,
    agent: hsa_agent_t,
    visitor: Visitor<hsa_cache_t>,
    data: Data,
) -> Result {
    let agent = runtime.topology.agent(agent)?;
    let caches = (FIRST_CACHE + 4 * u64::from(agent.node)..)
        .zip(caches(agent))
        .filter(|&(_, size)| size > 0);
    visit(visitor, data, caches.map(|(handle, _)| hsa_cache_t { handle }))
}

fn caches(agent: &Agent) -> [u32; 4] {
    agent.target.map_or([0; 4], |target| target.caches)
}

fn cache_info(
    runtime: &Runtime,
    cache: hsa_cache_t,
    attribute: hsa_cache_info_t,
    value: Info,
) -> Result {
    let number = cache.handle.wrapping_sub(FIRST_CACHE) as usize;
    let (agent, index) = (runtime.topology.agents.get(number / 4), number % 4);
    let size = agent
        .map(|it| caches(it)[index])
        .filter(|&size| size > 0)
        .ok_or(HSA_STATUS_ERROR_INVALID_CACHE)?;
    let name = format!("L{}", index + 1);
    match attribute {
        HSA_CACHE_INFO_NAME_LENGTH => value.answer(name.len() as u32),
        HSA_CACHE_INFO_NAME => value.answer_text(&name, name.len() + 1),
        HSA_CACHE_INFO_LEVEL => value.answer(index as u8 + 1),
        HSA_CACHE_INFO_SIZE => value.answer(size),
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}

fn coherency(runtime: &Runtime, agent: hsa_agent_t, kind: Out<hsa_amd_coherency_type_t>) -> Result {
    kind.put(runtime.topology.agent(agent)?.coherency.load(Relaxed))
}

fn set_coherency(runtime: &Runtime, agent: hsa_agent_t, kind: hsa_amd_coherency_type_t) -> Result {
    require(kind <= HSA_AMD_COHERENCY_TYPE_NONCOHERENT)?;
    runtime.topology.agent(agent)?.coherency.store(kind, Relaxed);
    Ok(())
}

fn set_scratch_limit(runtime: &Runtime, agent: hsa_agent_t, limit: usize) -> Result {
    let agent = runtime.topology.agent(agent)?;
    require(limit as u64 <= MAX_SCRATCH)?;
    agent.scratch_limit.store(limit as u64, Relaxed);
    Ok(())
}
