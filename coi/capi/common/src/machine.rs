//! `COIPerf*` and `COISys*`: the clock, and the CPUs that the process may use.
//!
//! Threads, cores and caches are numbered from zero among those of the main thread's affinity, so
//! an index is below its count even in a cpuset with holes.

#![allow(unsafe_code)]

use std::collections::BTreeSet;

use offlane_os::clock;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu};

/// The file in a CPU's sysfs folder that lists the CPUs which share a core or a cache with it.
type Part = Option<&'static str>;

const THREAD: Part = None;
const CORE: Part = Some("topology/thread_siblings_list");
const L2: Part = Some("cache/index2/shared_cpu_list");

/// Identifies a core or a cache by the lowest CPU that shares it.
fn first_sharer(cpu: usize, part: Part) -> usize {
    let read = |file| {
        let list = std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/{file}"));
        list.ok()?.split([',', '-', '\n']).next()?.parse().ok()
    };
    part.and_then(read).unwrap_or(cpu)
}

fn all(part: Part) -> BTreeSet<usize> {
    let allowed = sched_getaffinity(Some(rustix::process::getpid())).unwrap_or_default();
    let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    cpus.map(|cpu| first_sharer(cpu, part)).collect()
}

fn index(part: Part) -> u32 {
    let own = first_sharer(sched_getcpu(), part);
    all(part).iter().position(|&other| other == own).map_or(u32::MAX, |index| index as u32)
}

macro_rules! topology {
    ($($part:ident: $count:ident, $index:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $count() -> u32 {
            all($part).len() as u32
        }

        #[unsafe(no_mangle)]
        extern "C" fn $index() -> u32 {
            index($part)
        }
    )*};
}

topology! {
    THREAD: COISysGetHardwareThreadCount, COISysGetHardwareThreadIndex;
    CORE: COISysGetCoreCount, COISysGetCoreIndex;
    L2: COISysGetL2CacheCount, COISysGetL2CacheIndex;
}

#[unsafe(no_mangle)]
extern "C" fn COISysGetAPICID() -> u32 {
    std::arch::x86_64::__cpuid(1).ebx >> 24
}

#[unsafe(no_mangle)]
extern "C" fn COIPerfGetCycleFrequency() -> u64 {
    clock::FREQUENCY
}

/// The monotonic clock, so the host's and the sink's readings can be compared.
#[unsafe(no_mangle)]
extern "C" fn COIPerfGetCycleCounter() -> u64 {
    clock::nanoseconds()
}
