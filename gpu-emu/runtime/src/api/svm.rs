//! Shared virtual memory, which HIP calls managed: opening it to the GPUs, advice, and prefetches.

use hsa_sys::*;

use super::boundary::{In, Out};
use crate::memory::{Request, Subject};
use crate::runtime::Runtime;
use crate::status::Result;

type Pair = hsa_amd_svm_attribute_pair_t;

super::enter! {
    hsa_amd_svm_attributes_set: set,
    hsa_amd_svm_attributes_get: get,
    hsa_amd_svm_prefetch_async: prefetch,
}

/// The driver moves pages in blocks of 2⁹ by default, and of 2¹⁸ at most.
const DEFAULT_GRANULARITY: u64 = 9;
const MAX_GRANULARITY: u64 = 18;

/// What `pair` sets, and to which value.
fn setting(runtime: &Runtime, &Pair { attribute, value }: &Pair) -> Result<(Subject, u64)> {
    let agent = || runtime.topology.agent(hsa_agent_t { handle: value }).map(|it| it.handle);
    let value = match attribute {
        HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE..=HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS => {
            return Ok((Subject::Access(agent()?), attribute));
        }
        HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG if value <= HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED => value,
        HSA_AMD_SVM_ATTRIB_READ_ONLY
        | HSA_AMD_SVM_ATTRIB_HIVE_LOCAL
        | HSA_AMD_SVM_ATTRIB_READ_MOSTLY
        | HSA_AMD_SVM_ATTRIB_GPU_EXEC => u64::from(value != 0),
        HSA_AMD_SVM_ATTRIB_MIGRATION_GRANULARITY => value.min(MAX_GRANULARITY),
        HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION if value == 0 => 0,
        HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION => agent()?.handle,
        _ => return Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    };
    Ok((Subject::Attribute(attribute), value))
}

fn set(
    runtime: &Runtime,
    start: *mut c_void,
    size: usize,
    pairs: Out<Pair>,
    count: usize,
) -> Result {
    let (memory, start, pairs) = (runtime.memory(), start as u64, pairs.input());
    let (pages, pairs) = (memory.pages_to_manage(start, size as u64)?, pairs.slice(count)?);
    let settings = pairs.iter().map(|pair| setting(runtime, pair)).collect::<Result<Vec<_>>>()?;
    let opens = |pair: &Pair| {
        matches!(
            pair.attribute,
            HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE | HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE
        ) && pair.value != runtime.topology.cpu().handle.handle
    };
    if pairs.iter().any(opens) {
        // Where kernels reach all the host's memory, they may use the addresses after it is unmapped.
        let is_exact =
            runtime.topology.agents.iter().all(|it| it.target.is_none() || !it.reaches_host);
        let request =
            match pairs.iter().all(|it| it.attribute == HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE) {
                true => Request::Allocation { is_exact },
                false => Request::Advice,
            };
        memory.open_to_gpus(start..start + size as u64, request);
    }
    settings
        .into_iter()
        .for_each(|(subject, value)| memory.advice.set(pages.clone(), subject, value));
    Ok(())
}

fn get(
    runtime: &Runtime,
    start: *mut c_void,
    size: usize,
    pairs: Out<Pair>,
    count: usize,
) -> Result {
    let pages = runtime.memory().pages_to_manage(start as u64, size as u64)?;
    let answer = |&Pair { attribute, value }: &Pair| {
        let uniform =
            |subject, default| runtime.memory().advice.get(pages.clone(), subject, default);
        // The attribute's initial value for a page, and the answer for a range whose pages differ.
        let (default, mixed) = match attribute {
            HSA_AMD_SVM_ATTRIB_ACCESS_QUERY => {
                let agent = runtime.topology.agent(hsa_agent_t { handle: value })?;
                let none = HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS;
                let default =
                    if agent.reaches_host { HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE } else { none };
                let attribute = uniform(Subject::Access(agent.handle), default).unwrap_or(none);
                return Ok(Pair { attribute, value });
            }
            HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG => {
                (HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED, HSA_AMD_SVM_GLOBAL_FLAG_INDETERMINATE)
            }
            HSA_AMD_SVM_ATTRIB_MIGRATION_GRANULARITY => (DEFAULT_GRANULARITY, 0),
            HSA_AMD_SVM_ATTRIB_READ_ONLY..=HSA_AMD_SVM_ATTRIB_GPU_EXEC => (0, 0),
            _ => return Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
        };
        Ok(Pair {
            attribute,
            value: uniform(Subject::Attribute(attribute), default).unwrap_or(mixed),
        })
    };
    let answers = pairs.input().slice(count)?.iter().map(answer).collect::<Result<Vec<_>>>()?;
    pairs.put_all(answers)
}

/// Moves no data, but waits for the dependencies and completes the signal as a copy would.
fn prefetch(
    runtime: &Runtime,
    start: *mut c_void,
    size: usize,
    agent: hsa_agent_t,
    count: u32,
    after: In<hsa_signal_t>,
    completion: hsa_signal_t,
) -> Result {
    runtime.topology.agent(agent)?;
    let pages = runtime.memory().pages_to_manage(start as u64, size as u64)?;
    let after = super::copies::dependencies(runtime, count, &after)?;
    runtime.memory().advice.set(
        pages,
        Subject::Attribute(HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION),
        agent.handle,
    );
    match completion.handle {
        0 => Ok(()),
        _ => super::copies::submit(runtime, [agent; 2], None, after, completion),
    }
}
