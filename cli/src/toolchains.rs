//! What other projects' compilers need to be told before they build for the emulated GPU.

use std::path::Path;

use crate::environment::{Assignment, Gpu};
use crate::home::Home;

const TARGET_LIST: &str = "ROCM_TARGET_LST";

/// Has `rocm_agent_enumerator`, which hipcc and CMake ask, name the first GPU's architecture.
/// A list of the user's own is left alone.
pub(crate) fn target_list(home: &Home, gpu: Gpu) -> Option<Assignment> {
    let folder = home.gpu_targets();
    let is_ours = |list: &Path| list.parent().is_none_or(|it| it.ends_with("lib/gpu/targets"));
    let accelerators = gpu.accelerators().ok()?;
    let gpu = accelerators.iter().find(|it| it.target_id().is_some())?;
    let is_free = std::env::var_os(TARGET_LIST).is_none_or(|list| is_ours(list.as_ref()));
    is_free.then(|| (TARGET_LIST, folder.join(gpu.architecture).into()))
}
