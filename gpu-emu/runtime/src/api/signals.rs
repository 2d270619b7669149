//! Signals. Their operations take no lock and need no runtime, and all are sequentially consistent.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use hsa_sys::*;

use super::boundary::{Callback, Data, In, Out};
use crate::exit::after_callbacks;
use crate::process::Process;
use crate::runtime::Runtime;
use crate::signal::{self, Condition, Signal};
use crate::status::{Result, refuse, require, tell_once};

super::enter! {
    hsa_signal_create: create,
    hsa_amd_signal_create: create_with_attributes,
    hsa_signal_destroy: destroy,
    hsa_signal_load_scacquire: |signal: hsa_signal_t| after_callbacks(find(signal).map_or(0, Signal::load)),
    hsa_signal_store_screlease: |signal: hsa_signal_t, value: i64| _ = find(signal).map(|it| it.store(value)),
    hsa_signal_silent_store_screlease: silent_store,
    hsa_signal_exchange_scacq_screl: |signal: hsa_signal_t, value: i64| apply(signal, AtomicU64::swap, value),
    hsa_signal_add_scacq_screl: |signal: hsa_signal_t, value: i64| _ = apply(signal, AtomicU64::fetch_add, value),
    hsa_signal_subtract_scacq_screl: |signal: hsa_signal_t, value: i64| _ = apply(signal, AtomicU64::fetch_sub, value),
    hsa_signal_and_scacq_screl: |signal: hsa_signal_t, value: i64| _ = apply(signal, AtomicU64::fetch_and, value),
    hsa_signal_or_scacq_screl: |signal: hsa_signal_t, value: i64| _ = apply(signal, AtomicU64::fetch_or, value),
    hsa_signal_xor_scacq_screl: |signal: hsa_signal_t, value: i64| _ = apply(signal, AtomicU64::fetch_xor, value),
    hsa_signal_cas_scacq_screl: compare_and_swap,
    hsa_signal_wait_scacquire: wait,
    hsa_amd_signal_wait_any: wait_any,
    hsa_amd_signal_wait_all: wait_all,
    hsa_signal_group_create: create_group,
    hsa_signal_group_destroy: destroy_group,
    hsa_signal_group_wait_any_scacquire: wait_in_group,
    hsa_amd_signal_value_pointer: value_pointer,
    hsa_amd_signal_async_handler: async_handler,
    hsa_amd_profiling_get_dispatch_time: dispatch_time,
    hsa_amd_profiling_get_async_copy_time: copy_time,
}

/// Signal operations cannot return an error, so a bad handle only prints a message.
#[inline]
fn find(signal: hsa_signal_t) -> Option<Signal> {
    let found = Process::current().slabs().and_then(|slabs| slabs.signals.get(signal.handle));
    if found.is_none() {
        let handle = signal.handle;
        tell_once(
            "signal",
            format_args!(
                "{handle:#x} is used as an HSA signal, but this process made no such signal"
            ),
        );
    }
    found
}

fn create(
    runtime: &Runtime,
    value: i64,
    count: u32,
    consumers: In<hsa_agent_t>,
    signal: Out<hsa_signal_t>,
) -> Result {
    let consumers = consumers.slice(count as usize)?;
    for (index, &agent) in consumers.iter().enumerate() {
        require(runtime.topology.agent(agent).is_ok() && !consumers[..index].contains(&agent))?;
    }
    signal.put_with(|| Ok(runtime.signals().create(value)?.handle()))
}

fn create_with_attributes(
    runtime: &Runtime,
    value: i64,
    count: u32,
    consumers: In<hsa_agent_t>,
    attributes: u64,
    signal: Out<hsa_signal_t>,
) -> Result {
    // Every signal has the abilities that these attributes ask for, until it is exported.
    if attributes & !(HSA_AMD_SIGNAL_AMD_GPU_ONLY | HSA_AMD_SIGNAL_IPC) != 0 {
        let reason = format_args!("{attributes:#x} are not the attributes of a signal");
        return Err(refuse(HSA_STATUS_ERROR_INVALID_ARGUMENT, reason));
    }
    create(runtime, value, if attributes == 0 { count } else { 0 }, consumers, signal)
}

fn destroy(runtime: &Runtime, signal: hsa_signal_t) -> Result {
    require(signal.handle != 0)?;
    let signal = runtime.signals().live(signal)?;
    require(!signal.is_doorbell())?;
    runtime.signals().release(signal);
    Ok(())
}

fn silent_store(signal: hsa_signal_t, value: i64) {
    find(signal).inspect(|signal| signal.cell().store(value.cast_unsigned(), SeqCst));
}

fn apply(
    signal: hsa_signal_t,
    operation: impl Fn(&AtomicU64, u64, std::sync::atomic::Ordering) -> u64,
    operand: i64,
) -> i64 {
    find(signal)
        .map_or(0, |signal| signal.update(|cell| operation(cell, operand.cast_unsigned(), SeqCst)))
}

fn compare_and_swap(signal: hsa_signal_t, expected: i64, value: i64) -> i64 {
    let swap = |cell: &AtomicU64, value, order| {
        cell.compare_exchange(expected.cast_unsigned(), value, order, order)
            .unwrap_or_else(|found| found)
    };
    apply(signal, swap, value)
}

/// The clock ticks in nanoseconds.
fn limit(timeout: u64) -> Option<Duration> {
    (timeout != u64::MAX).then(|| Duration::from_nanos(timeout))
}

/// The wait-state hint is ignored. Each thread adapts its spinning time to how its earlier waits
/// went.
fn wait(
    signal: hsa_signal_t,
    relation: hsa_signal_condition_t,
    operand: i64,
    timeout: u64,
    _hint: hsa_wait_state_t,
) -> i64 {
    match (find(signal), Condition::new(relation, operand)) {
        (Some(signal), Ok(condition)) => after_callbacks(signal.wait(condition, limit(timeout))),
        (signal, _) => signal.map_or(0, Signal::load),
    }
}

fn conditions(
    count: usize,
    relations: &In<hsa_signal_condition_t>,
    operands: &In<i64>,
) -> Result<Vec<Condition>> {
    let pairs = relations.slice(count)?.iter().zip(operands.slice(count)?);
    pairs.map(|(&relation, &operand)| Condition::new(relation, operand)).collect()
}

fn wait_any(
    count: u32,
    signals: Out<hsa_signal_t>,
    relations: Out<hsa_signal_condition_t>,
    operands: Out<i64>,
    timeout: u64,
    _hint: hsa_wait_state_t,
    value: Out<i64>,
) -> u32 {
    let wait = || {
        let conditions = conditions(count as usize, &relations.input(), &operands.input()).ok()?;
        let signals = signals.input();
        // Null handles are skipped, but still count in the index that is returned.
        let given = signals.slice(count as usize).ok()?.iter().zip(conditions).enumerate();
        let given = given.filter(|(_, (signal, _))| signal.handle != 0);
        let (places, waits): (Vec<_>, Vec<_>) =
            given.filter_map(|(place, (&signal, it))| Some((place, (find(signal)?, it)))).unzip();
        let (index, found) = signal::wait_any(&waits, limit(timeout))?;
        let _optional = value.put(found);
        Some(places[index] as u32)
    };
    wait().unwrap_or(u32::MAX)
}

/// Zero once each signal has been seen to meet its condition. A null handle counts as met.
fn wait_all(
    count: u32,
    signals: Out<hsa_signal_t>,
    relations: Out<hsa_signal_condition_t>,
    operands: Out<i64>,
    timeout: u64,
    _hint: hsa_wait_state_t,
    values: Out<i64>,
) -> u32 {
    let wait = || {
        let conditions = conditions(count as usize, &relations.input(), &operands.input()).ok()?;
        let (signals, start) = (signals.input(), Instant::now());
        let given = signals.slice(count as usize).ok()?.iter().zip(conditions);
        for (place, (&signal, condition)) in given.enumerate() {
            let left = limit(timeout).map(|it| it.saturating_sub(start.elapsed()));
            let value = match (signal.handle != 0).then(|| find(signal)).flatten() {
                Some(signal) => signal::wait_any(&[(signal, condition)], left)?.1,
                None => 0,
            };
            let _optional = values.at(place).put(value);
        }
        Some(0)
    };
    wait().unwrap_or(u32::MAX)
}

fn create_group(
    runtime: &Runtime,
    count: u32,
    signals: In<hsa_signal_t>,
    consumer_count: u32,
    consumers: In<hsa_agent_t>,
    group: Out<hsa_signal_group_t>,
) -> Result {
    require(count > 0 && consumer_count > 0)?;
    super::memory::agents(runtime, consumers.slice(consumer_count as usize)?)?;
    let signals = signals.slice(count as usize)?.iter().map(|&it| runtime.signals().live(it));
    let signals = signals.collect::<Result<Vec<_>>>()?;
    group.put_with(|| Ok(hsa_signal_group_t { handle: runtime.signal_groups.add(signals) }))
}

fn destroy_group(runtime: &Runtime, group: hsa_signal_group_t) -> Result {
    runtime.signal_groups.remove(group.handle).map(drop)
}

fn wait_in_group(
    runtime: &Runtime,
    group: hsa_signal_group_t,
    relations: In<hsa_signal_condition_t>,
    operands: In<i64>,
    _hint: hsa_wait_state_t,
    signal: Out<hsa_signal_t>,
    value: Out<i64>,
) -> Result {
    let signals = runtime.signal_groups.get(group.handle)?;
    require(signal.is_given() && value.is_given())?;
    let waits: Vec<_> =
        signals.iter().copied().zip(conditions(signals.len(), &relations, &operands)?).collect();
    let (index, found) = signal::wait_any(&waits, None).ok_or(HSA_STATUS_ERROR_INVALID_SIGNAL)?;
    signal.put(signals[index].handle())?;
    value.put(found)
}

fn value_pointer(runtime: &Runtime, signal: hsa_signal_t, pointer: Out<*mut i64>) -> Result {
    let signal = runtime.signals().live(signal)?;
    pointer
        .put_with(|| runtime.services.events.poll(signal).map(|()| signal.cell().as_ptr().cast()))
}

fn async_handler(
    runtime: &Runtime,
    signal: hsa_signal_t,
    relation: hsa_signal_condition_t,
    operand: i64,
    handler: Callback<unsafe extern "C" fn(i64, *mut c_void) -> bool>,
    data: Data,
) -> Result {
    let (signal, handler) = (runtime.signals().live(signal)?, handler.get()?);
    let condition = Condition::new(relation, operand)?;
    runtime.services.events.handle(signal, condition, move |value| handler(value, data.pointer()))
}

fn dispatch_time(
    runtime: &Runtime,
    agent: hsa_agent_t,
    signal: hsa_signal_t,
    time: Out<hsa_amd_profiling_dispatch_time_t>,
) -> Result {
    runtime.topology.agent(agent)?;
    let [start, end] = runtime.signals().live(signal)?.times();
    time.put(hsa_amd_profiling_dispatch_time_t { start, end })
}

fn copy_time(
    runtime: &Runtime,
    signal: hsa_signal_t,
    time: Out<hsa_amd_profiling_async_copy_time_t>,
) -> Result {
    let [start, end] = runtime.signals().live(signal)?.times();
    time.put(hsa_amd_profiling_async_copy_time_t { start, end })
}
