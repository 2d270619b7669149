//! Explaining why a program has offloaded nothing, so that a fall-back to the host does not look
//! like a pass.
//!
//! Every cause was observed in this run, in the program's file or in a setting. None is a guess.

use anyhow::Result;
use offlane_audit::Event;

use crate::environment::Gpu;
use crate::home::Home;
use crate::notes::{Notes, REBUILD};
use crate::program::Program;

/// The most specific cause. `mismatch` is a process's message that it has no code for the GPU.
pub(crate) fn find(
    program: &Program,
    home: &Result<Home>,
    gpu: Gpu,
    notes: &Notes,
    mismatch: Option<String>,
) -> String {
    let path = &program.path;
    let [with_hsa, with_openmp] = [Event::OurHsa, Event::OurOpenmp].map(|it| notes.first_with(it));
    let needed_gpu = with_hsa.is_some() || gpu.is_wanted() && with_openmp.is_none();
    let of_settings = || if needed_gpu { of_gpus(gpu) } else { of_engines() };
    let of_bypass = || notes.bypasses().into_iter().next().map(|bypass| bypass.reason);
    let of_runtime = || {
        let is_linked = |name| program.library_starting(name).is_some();
        if ["libcoi_host.so", "libatmi_runtime.so"].into_iter().any(is_linked) {
            return Some(format!("{path:?} launched no kernel and copied no data"));
        }
        let user = with_openmp.or(with_hsa)?;
        Some(format!("{user:?} loaded our runtime, but launched no kernel and copied no data"))
    };
    let of_obstacle =
        || Some(format!("{path:?} cannot use our libraries: {}", program.obstacle()?));
    let of_libraries = || match home {
        Ok(home) => of_openmp_build(program, home),
        Err(missing) => Some(format!("{missing:#}")),
    };
    let cause =
        of_bypass().or_else(of_settings).or_else(|| Some(without_name(&mismatch?, program)));
    cause.or_else(of_runtime).or_else(of_obstacle).or_else(of_libraries).unwrap_or_else(|| {
        format!(
            "{path:?} launched no kernel and copied no data, and no process of the run loaded our \
             runtime for OpenMP or for the GPU"
        )
    })
}

/// Removes the program's name from the start of `mismatch`, since the user knows which program they
/// ran.
fn without_name(mismatch: &str, program: &Program) -> String {
    let start =
        format!("{:?} cannot use the GPU: ", program.path.canonicalize().unwrap_or_default());
    mismatch.strip_prefix(&start).unwrap_or(mismatch).into()
}

fn of_engines() -> Option<String> {
    match offlane_settings::engines_in_use() {
        Ok(engines) => engines.is_empty().then(|| "OFFLOAD_EMUL_NUM is 0".into()),
        Err(setting) => Some(setting.to_string()),
    }
}

fn of_gpus(gpu: Gpu) -> Option<String> {
    match gpu.accelerators() {
        Ok(all) if all.iter().any(|it| it.target_id().is_some()) => None,
        Ok(_) => Some("OFFLANE_GPUS and ROCR_VISIBLE_DEVICES leave no GPU".into()),
        Err(setting) => Some(setting.to_string()),
    }
}

fn of_openmp_build(program: &Program, home: &Home) -> Option<String> {
    let path = &program.path;
    match program.library_starting("libomptarget.so") {
        _ if program.needs_gpu() => None,
        Some(name) if !home.openmp().join(&name).exists() => {
            Some(format!("{path:?} needs {name}, from another LLVM; build it with {REBUILD}"))
        }
        Some(_) => None,
        None => program
            .library_starting("libomp.so")
            .map(|_| format!("{path:?} was built with no offload target; use {REBUILD}")),
    }
}
