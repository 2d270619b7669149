//! Why a program has offloaded nothing. A fall-back to the host must not look like a pass.

use anyhow::Result;
use offlane_code_object::TargetId;

use crate::home::Home;
use crate::program::Program;

/// The first of the causes that we can see or that a process has `told`, or else what the program
/// has to do.
pub(crate) fn likely(
    program: &Program,
    home: &Result<Home>,
    with_gpu: bool,
    told: Option<String>,
) -> String {
    let path = &program.path;
    let of_devices = if with_gpu { of_gpus(program) } else { of_engines() };
    let of_devices = of_devices.or_else(|| of_openmp(program, home.as_ref().ok()?, with_gpu));
    match (of_devices.or(told), program.obstacle(), home) {
        (Some(cause), ..) => cause,
        (_, Some(obstacle), _) => format!("{path:?} cannot use our libraries: {obstacle}"),
        (.., Err(missing)) => format!("{missing:#}"),
        _ if with_gpu => format!(
            "{path:?} launched no kernel; it must be built for the GPU that `offlane devices` \
             shows, with offload turned on"
        ),
        _ => format!(
            "{path:?} used no device; it must use OpenMP's `target`, COI or `offload-engine`, \
             with offload turned on, or be given --gpu"
        ),
    }
}

fn of_engines() -> Option<String> {
    match offlane_settings::engines_in_use() {
        Ok(engines) => engines.is_empty().then(|| "OFFLOAD_EMUL_NUM is 0".into()),
        Err(setting) => Some(setting.to_string()),
    }
}

fn of_openmp(program: &Program, home: &Home, with_gpu: bool) -> Option<String> {
    const REBUILD: &str = "clang 19 to 22 and `-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu`";
    let (path, links) = (&program.path, |prefix| program.library_starting(prefix));
    let policy = std::env::var("OMP_TARGET_OFFLOAD").unwrap_or_default();
    if policy.trim().eq_ignore_ascii_case("disabled") {
        return Some(format!("OMP_TARGET_OFFLOAD is {policy:?}"));
    }
    match links("libomptarget.so") {
        _ if program.needs_gpu() => None,
        Some(_) if with_gpu => Some(format!("{path:?} has no code for a GPU; leave out --gpu")),
        _ if with_gpu => None,
        Some(name) if !home.openmp().join(&name).exists() => {
            Some(format!("{path:?} needs {name}, from another LLVM; build it with {REBUILD}"))
        }
        Some(_) => None,
        None if links("libgomp.so").is_some() => Some(format!(
            "GCC runs target regions on the host; build {path:?} for the GPU, or with {REBUILD}"
        )),
        None => links("libomp.so")
            .map(|_| format!("{path:?} was built with no offload target; use {REBUILD}")),
    }
}

fn of_gpus(program: &Program) -> Option<String> {
    let gpus: Vec<TargetId> = match offlane_settings::accelerators() {
        Ok(all) => all.iter().filter_map(|it| it.target_id()?.parse().ok()).collect(),
        Err(setting) => return Some(setting.to_string()),
    };
    if gpus.is_empty() {
        return Some("OFFLANE_GPUS and ROCR_VISIBLE_DEVICES leave no GPU".into());
    }
    let code = Some(program.gpu_targets()).filter(|code| !code.is_empty())?;
    let mismatches: Option<Vec<_>> =
        gpus.iter().map(|gpu| gpu.choose(&code, |it| *it).err()).collect();
    Some(mismatches?.first()?.to_string())
}
