//! Queues. The operations on their indices take no lock and need no runtime.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use hsa_sys::*;

use super::boundary::{Callback, Data, In, Info, Out};
use crate::check::note_submitter;
use crate::process::Process;
use crate::queue::{Consumer, ErrorCallback, Header, Queue};
use crate::runtime::Runtime;
use crate::status::{Result, require, tell_once};

type Handle = *const hsa_queue_t;

super::enter! {
    hsa_queue_create: create,
    hsa_soft_queue_create: create_soft,
    hsa_queue_destroy: destroy,
    hsa_queue_inactivate: inactivate,
    hsa_queue_load_read_index_scacquire: |queue: Handle| with(queue, |it| it.read_index().load(Acquire)),
    hsa_queue_load_write_index_scacquire: |queue: Handle| with(queue, |it| it.write_index().load(Acquire)),
    hsa_queue_store_read_index_screlease: |queue: Handle, index: u64| with(queue, |it| it.read_index().store(index, Release)),
    hsa_queue_store_write_index_screlease: |queue: Handle, index: u64| with(queue, |it| note_submitter(queue as u64, it.write_index().swap(index, Release))),
    hsa_queue_add_write_index_scacq_screl: add,
    hsa_queue_cas_write_index_scacq_screl: compare_and_swap,
    hsa_amd_queue_cu_set_mask: set_mask,
    hsa_amd_queue_cu_get_mask: get_mask,
    hsa_amd_queue_set_priority: set_priority,
    hsa_amd_queue_get_info: get_info,
    hsa_amd_profiling_set_profiler_enabled: set_profiling,
}

/// Runs `operation` on the queue's header. These operations cannot return an error, so a bad
/// pointer only prints a message.
#[inline]
fn with<T: Default>(queue: Handle, operation: impl FnOnce(Header) -> T) -> T {
    let header = Process::current().slabs().and_then(|slabs| slabs.queues.get(queue as u64));
    header.map(operation).unwrap_or_else(|| {
        tell_once(
            "queue",
            format_args!("{queue:p} is used as an HSA queue, but this process made no such queue"),
        );
        T::default()
    })
}

fn add(queue: Handle, count: u64) -> u64 {
    let first = with(queue, |it| it.write_index().fetch_add(count, SeqCst));
    note_submitter(queue as u64, first);
    first
}

fn compare_and_swap(queue: Handle, expected: u64, index: u64) -> u64 {
    with(queue, |it| {
        it.write_index()
            .compare_exchange(expected, index, SeqCst, SeqCst)
            .inspect(|&first| note_submitter(queue as u64, first))
            .unwrap_or_else(|found| found)
    })
}

/// For the functions to which a null queue is an invalid argument, and not an invalid queue.
fn find(runtime: &Runtime, queue: Handle) -> Result<Arc<Queue>> {
    require(!queue.is_null())?;
    runtime.queues.get(queue as u64)
}

fn register(runtime: &Runtime, queue: Arc<Queue>) -> *mut hsa_queue_t {
    let address = queue.header.address();
    runtime.queues.insert(address, queue);
    address as *mut hsa_queue_t
}

/// The sizes of the segments are hints, and each dispatch gets what it asks for.
fn create(
    runtime: &Runtime,
    agent: hsa_agent_t,
    size: u32,
    kind: hsa_queue_type_t,
    callback: Callback<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>,
    data: Data,
    _private_segment_size: u32,
    _group_segment_size: u32,
    queue: Out<*mut hsa_queue_t>,
) -> Result {
    let agent = runtime.topology.agent(agent)?;
    let on_error = callback.get().ok().map(|callback| -> ErrorCallback {
        Box::new(move |status, queue| callback(status, queue as *mut _, data.pointer()))
    });
    let create = || Queue::create(&runtime.services, agent, size, kind, Consumer::Gpu { on_error });
    queue.put_with(|| Ok(register(runtime, create()?)))
}

fn create_soft(
    runtime: &Runtime,
    region: hsa_region_t,
    size: u32,
    kind: hsa_queue_type_t,
    features: u32,
    doorbell: hsa_signal_t,
    queue: Out<*mut hsa_queue_t>,
) -> Result {
    let owner = &runtime.topology.region(region)?.owner;
    require(doorbell.handle != 0)?;
    let consumer = Consumer::Client { features, doorbell: runtime.signals().live(doorbell)? };
    let create = || Queue::create(&runtime.services, owner, size, kind, consumer);
    queue.put_with(|| Ok(register(runtime, create()?)))
}

fn destroy(runtime: &Runtime, queue: *mut hsa_queue_t) -> Result {
    inactivate(runtime, queue)?;
    runtime.queues.remove(queue as u64).map(|queue| queue.release())
}

fn inactivate(runtime: &Runtime, queue: *mut hsa_queue_t) -> Result {
    find(runtime, queue).map(|queue| queue.inactivate())
}

fn set_mask(runtime: &Runtime, queue: Handle, bits: u32, mask: In<u32>) -> Result {
    // HSA asks for whole words, but clients also pass the number of compute units.
    runtime.queues.get(queue as u64)?.set_mask(mask.slice(bits.div_ceil(32) as usize)?);
    Ok(())
}

fn get_mask(runtime: &Runtime, queue: Handle, bits: u32, mask: Out<u32>) -> Result {
    require(bits > 0 && bits.is_multiple_of(32))?;
    let words = runtime.queues.get(queue as u64)?.mask().into_iter().chain(std::iter::repeat(0));
    mask.put_all(words.take(bits as usize / 32))
}

/// The priority is ignored. All queues take turns, which is a valid order for any priorities.
fn set_priority(
    runtime: &Runtime,
    queue: *mut hsa_queue_t,
    priority: hsa_amd_queue_priority_t,
) -> Result {
    runtime.queues.get(queue as u64)?;
    require(priority <= HSA_AMD_QUEUE_PRIORITY_HIGH)
}

fn get_info(
    runtime: &Runtime,
    queue: *mut hsa_queue_t,
    attribute: hsa_queue_info_attribute_t,
    value: Info,
) -> Result {
    let queue = find(runtime, queue)?;
    match attribute {
        HSA_AMD_QUEUE_INFO_AGENT => value.answer(queue.agent.handle),
        HSA_AMD_QUEUE_INFO_DOORBELL_ID => value.answer(queue.doorbell.handle()),
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}

fn set_profiling(runtime: &Runtime, queue: *mut hsa_queue_t, enable: c_int) -> Result {
    find(runtime, queue).map(|queue| queue.header.set_profiling(enable != 0))
}
