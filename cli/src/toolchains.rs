//! What other projects' compilers and runtimes need to be told before they use the emulated GPU.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::environment::Assignment;
use crate::home::Home;

const TARGET_LIST: &str = "ROCM_TARGET_LST";

/// Has `rocm_agent_enumerator`, which hipcc and CMake ask, name the first GPU's architecture.
/// A list of the user's own is left alone.
pub(crate) fn target_list(home: &Home) -> Option<Assignment> {
    let folder = home.gpu_targets();
    let is_ours = |list: &Path| list.parent().is_none_or(|it| it.ends_with("lib/gpu/targets"));
    let accelerators = offlane_settings::accelerators().ok()?;
    let gpu = accelerators.iter().find(|it| it.target_id().is_some())?;
    let is_free = std::env::var_os(TARGET_LIST).is_none_or(|list| is_ours(list.as_ref()));
    is_free.then(|| (TARGET_LIST, folder.join(gpu.architecture).into()))
}

/// The folders of LLVM's `libomptarget`, which Debian's clang links but does not let programs find.
pub(crate) fn openmp_folders() -> Vec<PathBuf> {
    let installed = starting_with(Path::new("/usr/lib"), "llvm-").map(|llvm| llvm.join("lib"));
    let mut folders: Vec<_> =
        installed.filter(|lib| starting_with(lib, "libomptarget.so").next().is_some()).collect();
    // The newest first, for the libraries whose names have no version.
    folders.sort_by(|left, right| right.cmp(left));
    folders
}

fn starting_with(folder: &Path, prefix: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|it| it.file_name().as_bytes().starts_with(prefix.as_bytes()))
        .map(|it| it.path())
}
