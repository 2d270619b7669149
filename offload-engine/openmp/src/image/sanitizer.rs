//! Keeping the host's sanitizer out of the device, unless an image was built with it.
//!
//! Its heap has the same addresses in every process, so the host's would be valid in the device.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::registry;

/// Those that replace `malloc`, and so must be the first library of a process.
const SANITIZERS: [&str; 3] = ["asan", "lsan", "tsan"];

/// Whether `library` is GCC's or LLVM's runtime for one.
pub(super) fn is_runtime(library: &Path) -> bool {
    let file = library.file_name().unwrap_or_default().to_string_lossy();
    let name = file.strip_prefix("libclang_rt.").or_else(|| file.strip_prefix("lib"));
    name.and_then(|name| name.split(['.', '-']).next()).is_some_and(|it| SANITIZERS.contains(&it))
}

/// Whether instrumented code calls `symbol`.
pub(super) fn is_hook(symbol: &CString) -> bool {
    let prefix = symbol.to_str().ok().and_then(|name| name.strip_prefix("__")?.split('_').next());
    prefix.is_some_and(|prefix| SANITIZERS.contains(&prefix))
}

/// What a new device is to preload: the runtime that an image needs, and the host's other preloads.
pub(crate) fn device_preloads() -> OsString {
    let needed =
        registry::modules().iter().find_map(|it| it.image.as_ref().ok()?.sanitizer.clone());
    let inherited = offlane_settings::preloads().unwrap_or_default();
    let others = inherited.as_bytes().split(|byte| b": ".contains(byte)).map(OsStr::from_bytes);
    let others = others.filter(|library| !library.is_empty() && !is_runtime(library.as_ref()));
    Vec::from_iter(needed.iter().map(|path| path.as_os_str()).chain(others)).join(OsStr::new(":"))
}
