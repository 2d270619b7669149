//! Benchmarks of Offlane against its *rivals*, which are other systems and bare lower bounds such
//! as `memcpy`. Run them with `cargo xtask bench`.
//!
//! Machines differ, and one machine differs from minute to minute, so every figure is a ratio to a
//! rival that was measured in turns with Offlane. A *contestant* is any side of such a comparison,
//! and a *partner* is a second process of this program.
//!
//! Words on the command line select the groups whose names contain them. `--kernels` prints the CPU
//! time of GPU kernels instead; `--kernels --help` has its options.

mod coi_c;
mod data;
mod gpu;
mod launch;
mod lifetime;
mod measure;
mod mpi;
mod openmp;
mod partner;
mod pool;
mod rivals;
mod sharing;
mod start_up;
mod table;
mod tables;
mod tasks;
mod tracing;

use anyhow::{Result, ensure};

use crate::table::Table;

type Group = fn(&mut Table) -> Result<()>;

/// Each group's name, the number of cores that it runs on (zero for all), and its function.
const GROUPS: &[(&str, usize, Group)] = &[
    ("two-cores", 2, launch::on_two_cores),
    ("one-core", 1, launch::on_one_core),
    ("busy", 2, launch::beside_busy_loops),
    ("queued", 2, launch::queued),
    ("buffers", 0, data::buffers),
    ("slices", 0, data::host_slice),
    ("pool-calls", 2, pool::empty_calls),
    ("pool-values", 0, pool::large_result),
    ("pool-requests", 0, pool::many_requests),
    ("coi-c", 2, coi_c::against_the_emulator),
    ("spawn", 0, lifetime::spawn),
    ("rayon", 0, data::rayon),
    ("idle", 0, lifetime::idle),
    ("tasks-tbb", 2, tasks::against_tbb),
    ("tasks-taskflow", 2, tasks::against_taskflow),
    ("tasks-starpu", 2, tasks::against_starpu),
    ("tasks-many", 2, tasks::ten_million),
    ("tasks-dispatch", 2, tasks::on_the_gpu),
    ("tables", 1, tables::scaling),
    ("tracing", 2, tracing::cost),
    ("gpu-pocl", 0, gpu::against_pocl),
    ("gpu-models", 0, gpu::on_newer_models),
    ("gpu-check-time", 0, gpu::checked),
    ("gpu-check-memory", 0, gpu::memory::checked),
    ("gpu-check-programs", 0, gpu::programs::checked),
    ("gpu-counts", 0, gpu::counted::cost),
    ("gpu-triton", 0, gpu::programs::triton),
    ("gpu-lanes", 0, gpu::with_one_lane),
    ("gpu-threads", 2, gpu::on_two_threads),
    ("gpu-oclgrind", 0, gpu::against_oclgrind),
    ("gpu-memory", 0, gpu::memory::with_the_grid),
    ("gpu-baseline", 0, gpu::programs::against_the_baseline),
    ("gpu-start-up", 0, start_up::against_the_fall_back),
    ("openmp-llvm", 0, openmp::against_llvm),
    ("openmp-checked", 0, openmp::checked),
    ("mpi-ping-pong", 2, mpi::ping_pong),
    ("mpi-four-ranks", 2, mpi::four_ranks),
    ("mpi-hpcc", 2, mpi::hpcc),
    // Last, since every device gets the shared heap once it is open.
    ("myo-calls", 2, sharing::calls),
    ("myo-records", 2, sharing::records::read_and_change),
    ("myo-allocation", 2, sharing::allocation::small_blocks),
    ("myo-memory", 0, sharing::records::memory),
];

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    if words.first().is_some_and(|word| word == partner::FLAG) {
        return rivals::run_partner(&words[1..]);
    }
    if words.first().is_some_and(|word| word == gpu::tuning::FLAG) {
        return gpu::tuning::run(&words);
    }
    procspawn::init();
    // Shared memory has small pages, so the rivals get small ones too.
    rustix::thread::disable_transparent_huge_pages(true)?;

    let selected =
        |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word.as_str()));
    let names = Vec::from_iter(GROUPS.iter().map(|(name, ..)| *name));
    ensure!(names.iter().copied().any(selected), "no group matches {words:?}; there are {names:?}");
    let mut table = Table::default();
    for (_, cores, group) in GROUPS.iter().copied().filter(|(name, ..)| selected(name)) {
        measure::on_cores(cores, || group(&mut table))?;
    }
    Ok(())
}
