//! The environment variables that Offlane reads, parsed in one place.
//!
//! Letter case and space around a value are ignored, and a blank value is the same as none. A bad
//! value is an error that names the variable, the value and what would be accepted; it never
//! becomes the default.

mod atmi;
#[cfg(feature = "gpu")]
mod gpu;
mod mpi;
mod prefix;
mod recording;
mod variable;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use atmi::{
    ATMI_CPU_WORKERS, ATMI_GPU_WORKERS, ATMI_HELP, ATMI_QUEUE_SIZE, ATMI_SIGNALS, Count,
    atmi_debug, atmi_help, atmi_kernel_types, atmi_uses_barrier_packets, hsa_is_emulated,
};
#[cfg(feature = "gpu")]
pub use gpu::{
    Accelerator, AcceleratorKind, GPU_ARCH, SEED, accelerators, accelerators_of, check_patience,
    gpu_architecture, gpu_architectures, gpu_compute_units, gpu_memory, gpu_threads,
    gpus_are_portable, gpus_avoid_avx512, gpus_compile, gpus_reach_host_memory,
    parse_gpu_architecture, prefer_gpu_architecture, seed, with_xnack,
};
pub use mpi::{MPI_REGION, MPI_REPORT, mpi_rank, mpi_region, mpi_reports};
pub use recording::{COUNTS, Counted, LAUNCHES, counts, launches_folder};
use variable::Variable;

/// The most engines that `OFFLOAD_EMUL_NUM` may ask for.
pub const MAX_ENGINES: usize = 128;

/// The most threads that one copy may use.
pub const MAX_COPY_THREADS: usize = 64;

/// Names the file that a trace goes to.
pub const TRACE: &str = "OFFLANE_TRACE";

/// Set by `offlane run`: names a file to create once anything has been offloaded.
pub const OFFLOAD_MARKER: &str = "OFFLANE_OFFLOAD_MARKER";

/// Set by `offlane check`: names the file that findings are added to, and so turns the checks on.
pub const FINDINGS: &str = "OFFLANE_FINDINGS";

/// Set by `--report`: OpenMP programs list what they leave on their devices.
pub const LIST_MAPPINGS: &str = "OFFLANE_LIST_MAPPINGS";

/// The dynamic linker's list of libraries to load first.
pub const PRELOAD: &str = "LD_PRELOAD";

type Setting<T> = Result<T, BadSetting>;

/// An environment variable holds a value that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{variable} is {value:?}; set it to {accepted}")]
pub struct BadSetting {
    variable: String,
    value: String,
    accepted: String,
}

/// When the devices of a set are started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// All of them, when the set is made.
    AtOnce,
    /// Each when it is first used.
    #[default]
    OnFirstUse,
    /// All of them, when any is first used.
    AllOnFirstUse,
}

/// Which of the free CPUs a stream gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Affinity {
    /// As few cores as possible, so that its threads share caches.
    #[default]
    Compact,
    /// As many cores as possible, so that they do not.
    Scatter,
}

/// `OFFLOAD_EMUL_NUM`: how many engines there are. One by default.
pub fn engine_count() -> Setting<usize> {
    Ok(Variable::read("OFFLOAD_EMUL_NUM").number(0, MAX_ENGINES)?.unwrap_or(1))
}

/// `OFFLOAD_EMUL_RUN`: the command that device processes run under, split as a shell would.
pub fn device_wrapper() -> Setting<Vec<OsString>> {
    Variable::read("OFFLOAD_EMUL_RUN").command()
}

/// Whether this process runs under valgrind, or its devices will.
pub fn involves_valgrind() -> bool {
    let has = |name, word| Variable::read(name).value.to_string_lossy().contains(word);
    has(PRELOAD, "vgpreload") || has("OFFLOAD_EMUL_RUN", "valgrind")
}

/// `OFFLOAD_DEVICES`: the engines to use. All by default.
pub fn engines_in_use() -> Setting<Vec<usize>> {
    let count = engine_count()?;
    Ok(Variable::read("OFFLOAD_DEVICES").list(count)?.unwrap_or_else(|| (0..count).collect()))
}

/// `OFFLOAD_INIT`.
pub fn start() -> Setting<Start> {
    let choices = [
        ("on_start", Start::AtOnce),
        ("on_offload", Start::OnFirstUse),
        ("on_offload_all", Start::AllOnFirstUse),
    ];
    Ok(Variable::read("OFFLOAD_INIT").choice(&choices)?.unwrap_or_default())
}

/// `OFFLOAD_REPORT`: zero for no report at exit, one for kernels, and more for transfers too.
/// `ATMI_PROFILE` asks for at least one.
pub fn report_level() -> Setting<usize> {
    let level = Variable::read("OFFLOAD_REPORT").number(0, 3)?.unwrap_or(0);
    Ok(level.max(atmi::atmi_profile()?.into()))
}

/// `OFFLOAD_STREAM_AFFINITY`.
pub fn stream_affinity() -> Setting<Affinity> {
    let choices = [("compact", Affinity::Compact), ("scatter", Affinity::Scatter)];
    Ok(Variable::read("OFFLOAD_STREAM_AFFINITY").choice(&choices)?.unwrap_or_default())
}

/// `OFFLOAD_DMA_CHANNEL_COUNT`: the threads that share a large copy.
pub fn copy_threads() -> Setting<Option<usize>> {
    Variable::read("OFFLOAD_DMA_CHANNEL_COUNT").number(1, MAX_COPY_THREADS)
}

/// `COI_DMA_CHANNEL_COUNT`: the same for COI's C library, where it wins over [`copy_threads`].
///
/// Zero turns the extra channels off, and so means one.
pub fn coi_copy_threads() -> Setting<Option<usize>> {
    match Variable::read("COI_DMA_CHANNEL_COUNT").number(0, MAX_COPY_THREADS)? {
        Some(channels) => Ok(Some(channels.max(1))),
        None => copy_threads(),
    }
}

/// `MIC_STACKSIZE`: the stack of a kernel, in bytes.
pub fn stack_size() -> Setting<Option<usize>> {
    Variable::read("MIC_STACKSIZE").size()
}

/// The bytes of a device's pool to fault in at its start: `MIC_BUFFERSIZE`, or the sum of
/// `MIC_4K_BUFFER_RESERVE_SIZE` and `MIC_2M_BUFFER_RESERVE_SIZE` if that is more.
pub fn reserved_bytes() -> Setting<usize> {
    let size = |name| Variable::read(name).size().map(Option::unwrap_or_default);
    Ok(size("MIC_BUFFERSIZE")?
        .max(size("MIC_4K_BUFFER_RESERVE_SIZE")? + size("MIC_2M_BUFFER_RESERVE_SIZE")?))
}

/// `MIC_LD_LIBRARY_PATH`: folders that a device searches for libraries first.
pub fn device_library_path() -> Option<OsString> {
    Variable::read("MIC_LD_LIBRARY_PATH").trimmed()
}

/// `SINK_LD_LIBRARY_PATH`: the folders of a C sink's libraries, if its host names none.
pub fn sink_library_path() -> Option<OsString> {
    Variable::read("SINK_LD_LIBRARY_PATH").trimmed()
}

/// `SINK_LD_PRELOAD`: libraries that a C sink preloads.
pub fn sink_preloads() -> Option<OsString> {
    Variable::read("SINK_LD_PRELOAD").trimmed()
}

/// See [`PRELOAD`].
pub fn preloads() -> Option<OsString> {
    Variable::read(PRELOAD).trimmed()
}

/// `MIC_PROXY_IO`: whether a device's output is shown. It is by default.
pub fn shows_device_output() -> Setting<bool> {
    Ok(Variable::read("MIC_PROXY_IO").switch()?.unwrap_or(true))
}

/// With `MIC_ENV_PREFIX`, the whole environment of device number `device`. Later entries win.
pub fn device_environment(device: usize) -> Setting<Option<Vec<(OsString, OsString)>>> {
    let prefix = Variable::read("MIC_ENV_PREFIX").trimmed();
    prefix
        .map(|prefix| prefix::select(&prefix.to_string_lossy(), device, std::env::vars_os()))
        .transpose()
}

/// `OFFLANE_WAIT_FOR_DEBUGGER`: whether a new device waits until a debugger has attached.
pub fn waits_for_debugger() -> Setting<bool> {
    Ok(Variable::read("OFFLANE_WAIT_FOR_DEBUGGER").switch()?.unwrap_or(false))
}

/// `OFFLANE_MYO_HEAP`: the most that the shared heap may hold, in bytes.
pub fn shared_heap_size() -> Setting<Option<usize>> {
    Variable::read("OFFLANE_MYO_HEAP").size()
}

/// `OFFLANE_MYO_DEBUG`: whether arenas are protected outside acquire and release.
pub fn protects_arenas() -> Setting<bool> {
    Ok(Variable::read("OFFLANE_MYO_DEBUG").switch()?.unwrap_or(false))
}

/// See [`TRACE`].
pub fn trace_file() -> Option<PathBuf> {
    Variable::read(TRACE).trimmed().map(PathBuf::from)
}

/// The file in which a process that cannot offload says why. It lies beside the [marker
/// file](OFFLOAD_MARKER).
pub fn reason_file(marker: &Path) -> PathBuf {
    marker.with_extension("reason")
}

/// See [`OFFLOAD_MARKER`].
pub fn offload_marker() -> Option<PathBuf> {
    Variable::read(OFFLOAD_MARKER).trimmed().map(PathBuf::from)
}

/// See [`LIST_MAPPINGS`].
pub fn lists_mappings() -> bool {
    Variable::read(LIST_MAPPINGS).trimmed().is_some()
}

/// `OFFLANE_CHECK_BUDGET`: how many accesses the checker of an OpenMP device may save up to
/// single-step through. `None` removes every limit on its cost.
pub fn check_budget(default: u64) -> Setting<Option<u64>> {
    let parse =
        |text: &str| if text == "unlimited" { Some(None) } else { text.parse().ok().map(Some) };
    let budget = Variable::read("OFFLANE_CHECK_BUDGET")
        .parse("a number of accesses, or unlimited", parse)?;
    Ok(budget.unwrap_or(Some(default)))
}

/// The size up to which LLVM's `libomptarget` keeps freed blocks for later mappings.
pub const OPENMP_POOL_THRESHOLD: &str = "LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD";

/// Whether [`OPENMP_POOL_THRESHOLD`] leaves that pool on.
pub fn has_openmp_pool() -> bool {
    Variable::read(OPENMP_POOL_THRESHOLD).trimmed().is_none_or(|it| it != "0")
}

/// See [`FINDINGS`].
pub fn findings_file() -> Option<PathBuf> {
    Variable::read(FINDINGS).trimmed().map(PathBuf::from)
}

/// `PYTEST_CURRENT_TEST`: the test that pytest is running now, without its phase.
pub fn pytest_test() -> Option<String> {
    let value = Variable::read("PYTEST_CURRENT_TEST").trimmed()?.to_string_lossy().into_owned();
    let phases = [" (setup)", " (call)", " (teardown)"];
    Some(phases.iter().find_map(|it| value.strip_suffix(it)).unwrap_or(&value).into())
}

/// The variables that decide how kernels are compiled.
pub const COMPILER_VARIABLES: [&str; 3] = ["OFFLANE_CLANG", "OFFLANE_DEVICE_LIBS", "ROCM_PATH"];

/// `OFFLANE_CLANG`: the compiler for GPU kernels.
pub fn clang() -> Option<PathBuf> {
    Variable::read("OFFLANE_CLANG").trimmed().map(PathBuf::from)
}

/// `OFFLANE_DEVICE_LIBS`: the folder of ROCm's device libraries.
pub fn device_libraries() -> Option<PathBuf> {
    Variable::read("OFFLANE_DEVICE_LIBS").trimmed().map(PathBuf::from)
}

/// `ROCM_PATH`: where ROCm is installed.
pub fn rocm_folder() -> Option<PathBuf> {
    Variable::read("ROCM_PATH").trimmed().map(PathBuf::from)
}

/// `OUT_DIR`, which cargo sets for a build script.
pub fn build_script_folder() -> Option<PathBuf> {
    std::env::var_os("OUT_DIR").map(PathBuf::from)
}
